package faults_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/retry/retry/retrytest"
)

// A trial is one call, and the servers' record of it.
type trial struct {
	plan

	number       int
	faultPercent int
	clock        *retrytest.Clock // the application's
	canceller    atomic.Pointer[context.CancelFunc]
	numbers      atomic.Int64
	sends        atomic.Int64   // of the application, over HTTP
	fruitful     map[int64]bool // those of them that brought new bytes of a download
	pieces       atomic.Int64   // of a download, that the origin began to send
	replacements atomic.Int64   // of the file to download
	lostReply    atomic.Bool    // in any tier
	lostOwnReply atomic.Bool    // one to the application
	over         atomic.Bool    // the call has returned
	err          error

	mu           sync.Mutex
	faults       *rand.Rand
	arrivals     map[int]int // by visit
	redirects    map[int]int // the arrivals that were answered with one
	atOrigin     int
	unseen       map[int]bool // the unseen calls that have arrived
	bodies       map[bodyPlace]uint32
	done         map[deed]bool
	effects      int
	laterEffects int // those of them that tryLater had
	found        map[breach]bool
	story        [][]any // the faults and errors, to explain a breach
}

// A bodyPlace is a request, and the server that received its whole body.
type bodyPlace struct{ request, proxies int }

// A deed is what the origin does only once: a key at one receiver, or an unseen call.
type deed struct {
	receiver   int
	key        string
	unseenCall int
}

func newTrial(number int, m mistake) *trial {
	r := rand.New(rand.NewPCG(*seed, uint64(number)))
	t := &trial{
		plan: draw(r), number: number, faultPercent: pick(r, 30, 60, 90), faults: r, clock: retrytest.NewClock(),
		fruitful: map[int64]bool{}, arrivals: map[int]int{}, redirects: map[int]int{}, unseen: map[int]bool{},
		bodies: map[bodyPlace]uint32{}, done: map[deed]bool{}, found: map[breach]bool{},
	}
	t.Mistake = m
	return t
}

func (t *trial) cancel() { (*t.canceller.Load())() }

func (t *trial) newNumber() int { return int(t.numbers.Add(1)) }

func (t *trial) random(n int) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.faults.IntN(n)
}

func (t *trial) note(event ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.story = append(t.story, event)
}

func (t *trial) String() string {
	text := fmt.Sprintf("%+v\n  arrivals %v, redirects %v, effects %d\n", t.plan, t.arrivals, t.redirects, t.effects)
	for _, event := range t.story {
		text += "    " + fmt.Sprintln(event...)
	}
	return fmt.Sprint(text, "  result: ", t.err)
}

// breach records one that shows while the call runs.
func (t *trial) breach(b breach) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.found[b] = true
}

func (t *trial) arrive(m message, atOrigin bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.unseen[m.unseenCall] {
		return
	}
	t.unseen[m.unseenCall] = m.unseenCall != 0
	if t.arrivals[m.visit]++; atOrigin {
		t.atOrigin++
	}
}

func (t *trial) redirect(m message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if m.unseenCall == 0 {
		t.redirects[m.visit]++
	}
}

// uncountedHeader marks a request that is made where nothing of ours lies between it and the network.
const uncountedHeader = "Uncounted"

func (t *trial) arriveHTTP(r *http.Request, m message, atOrigin bool) {
	if from := t.callerOf(m.visit); from.Adapter == guard && r.Header.Get(tokenHeader) != "" && strings.HasPrefix(r.Host, otherHost) {
		t.breach(lostSecret)
	}
	if r.Header.Get(uncountedHeader) == "" {
		t.arrive(m, atOrigin)
	}
}

// readRequest reads r's body, and abandons r if that is not whole.
func (t *trial) readRequest(r *http.Request, m message) {
	text, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	at, sum := bodyPlace{m.request, m.proxies}, crc32.ChecksumIEEE(text)
	if before, again := t.bodies[at]; again && before != sum && !t.callerOf(m.visit).plain() {
		t.found[otherBody] = true
	}
	t.bodies[at] = sum
}

// act carries the request out, or returns the status of its refusal.
func (t *trial) act(m message) (refusal int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	d := deed{receiver: m.receiver, key: m.key}
	if m.key == "" {
		d.unseenCall = m.unseenCall
	}
	switch what := t.Front.Request; {
	case m.condition != "" && m.condition != strconv.Itoa(t.effects):
		return http.StatusPreconditionFailed
	case what == remove && t.effects > 0:
		return http.StatusNotFound
	case what.isRead(), t.done[d]:
	case what == put:
		t.effects = 1
	default:
		t.effects++
		t.done[d] = d != deed{}
		if m.later {
			t.laterEffects++
		}
	}
	return 0
}

func (t *trial) version() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strconv.Itoa(t.effects)
}

func (t *trial) callerOf(visit int) *caller {
	if visit == 0 {
		return &t.Front
	}
	return &t.Back
}

// retried reports whether any tier sent again after a failure.
func (t *trial) retried() bool {
	for visit, n := range t.arrivals {
		if n-t.redirects[visit] > 1 {
			return true
		}
	}
	return false
}
