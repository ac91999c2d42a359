//go:build unix

package crashtest_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/outbox"
)

// A killPoint kills the worker that sends an action's nth request, before that is answered.
type killPoint struct {
	action  string
	nth     int
	applied bool // the request has its effect first
}

var killPoints = []killPoint{
	{notify, 12, true}, {notify, 24, false}, {ship, 12, true}, {ship, 24, false}, {charge, 30, true}, {charge, 90, false},
}

// A visit is one request for a task.
type visit struct {
	task
	arrived time.Time
}

// referee is a fleet's receiver. It judges each request as it arrives, and kills workers.
type referee struct {
	t       *testing.T
	db      *sql.DB
	queues  map[string]*outbox.Queue[task]
	allBusy chan struct{} // no request is answered until each of the first workers has sent one

	mu       sync.Mutex
	alive    map[string]worker
	seen     map[string]bool // workers
	toKill   []killPoint
	unpaused bool
	requests map[string]int      // by action, by group and by operation
	open     map[string][]*visit // the requests that are not answered, by lane
	overlaps [][]*visit          // what was open in its lane as each request arrived, with that one last
	applied  map[retry.Key]bool
	ended    map[retry.Key]bool // a notification was applied, or a shipment reported on
}

func newReferee(t *testing.T, db *sql.DB) *referee {
	return &referee{
		t: t, db: db, allBusy: make(chan struct{}), alive: map[string]worker{}, seen: map[string]bool{}, toKill: slices.Clone(killPoints),
		requests: map[string]int{}, open: map[string][]*visit{},
		applied: map[retry.Key]bool{}, ended: map[retry.Key]bool{},
	}
}

func (r *referee) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	var k task
	if json.NewDecoder(req.Body).Decode(&k) != nil {
		return // its worker was killed
	}
	sender := req.Header.Get("Worker")
	v := r.arrive(k, sender)
	select {
	case <-r.allBusy:
		time.Sleep(10 * time.Millisecond) // so that requests overlap
	case <-req.Context().Done():
	}
	status := r.answer(v, sender)
	if status == http.StatusAccepted && k.N%2 == 0 {
		r.report(k) // before Send has returned
	}
	if status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(status)
}

func (r *referee) arrive(k task, sender string) *visit {
	r.mu.Lock()
	defer r.mu.Unlock()
	v := &visit{k, time.Now()}
	if !r.seen[sender] {
		if r.seen[sender] = true; len(r.seen) == fleetSize {
			close(r.allBusy)
		}
	}
	r.requests[k.Action]++
	r.requests[k.group()]++
	r.requests[string(k.id())]++
	assert.False(r.t, time.Now().Before(k.NotBefore), "%v came too early", k)
	if k.Action == charge {
		return v
	}
	r.open[k.lane()] = append(r.open[k.lane()], v)
	r.overlaps = append(r.overlaps, slices.Clone(r.open[k.lane()]))
	assert.True(r.t, r.unpaused || k.Action != notify || k.Tenant != pausedTenant, "%v came during its pause", k)
	before := k
	before.N--
	assert.True(r.t, k.N == 0 || r.ended[before.id()], "%v overtook the one before", k)
	return v
}

func (r *referee) answer(v *visit, sender string) (status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	k := v.task
	if i := slices.Index(r.open[k.lane()], v); i >= 0 {
		r.open[k.lane()] = slices.Delete(r.open[k.lane()], i, i+1)
	}
	point, killed := r.killIfDue(k.Action, sender)
	switch id := k.id(); {
	case killed && !point.applied, k.Action == charge && k.N%2 == 1: // these spend their workflows
		return http.StatusServiceUnavailable
	case k.Action == ship:
		r.applied[id] = r.applied[id] || !r.ended[id] // what was declined stays so
		if killed {
			return http.StatusServiceUnavailable // the report comes once it is Uncertain
		}
		return http.StatusAccepted
	case !killed && k.lane() == notify+"/a" && k.Group == "g1" && k.N == 1 && r.requests[string(id)] == 1:
		return http.StatusTooManyRequests // which holds the lane
	default:
		r.applied[id], r.ended[id] = true, true
		return http.StatusOK
	}
}

func (r *referee) killIfDue(action, sender string) (killPoint, bool) {
	victim, alive := r.alive[sender]
	i := slices.IndexFunc(r.toKill, func(p killPoint) bool { return p.action == action && r.requests[action] >= p.nth })
	if i < 0 || !alive {
		return killPoint{}, false
	}
	point := r.toKill[i]
	r.toKill = slices.Delete(r.toKill, i, i+1)
	delete(r.alive, sender)
	victim.kill()
	return point, true
}

func (r *referee) employ(name string, w worker) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.alive[name] = w
}

func (r *referee) killed() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(killPoints) - len(r.toKill)
}

// endPause reports, once, that the pause has outlived two workers.
func (r *referee) endPause() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unpaused || len(r.toKill) > len(killPoints)-2 {
		return false
	}
	r.unpaused = true
	return true
}

// report tells the outbox, twice, what became of a shipment. One that has not happened by now never will.
func (r *referee) report(k task) {
	r.mu.Lock()
	r.ended[k.id()] = true
	receipt := outbox.Receipt{Progress: outbox.Declined}
	if r.applied[k.id()] {
		receipt.Progress = outbox.Completed
	}
	r.mu.Unlock()

	for range 2 {
		tx, err := retry.Get(r.t.Context(), whileLocked, func(context.Context) (*sql.Tx, error) { return r.db.BeginTx(r.t.Context(), nil) })
		if !assert.NoError(r.t, err) {
			return
		}
		_, err = r.queues[k.Action].Report(r.t.Context(), tx, outbox.Accounts(k.Tenant), k.id(), receipt)
		assert.NoError(r.t, err)
		assert.NoError(r.t, tx.Commit())
	}
}

// compare checks what the outbox says of tasks against what arrived here.
func (r *referee) compare(tasks []task, records []outbox.Record, lease time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t, attempts, crashes := r.t, map[string]int{}, map[string]int{}
	histories := map[retry.Key][]outbox.Entry{}
	for i, k := range tasks {
		got, requests := records[i], r.requests[string(k.id())]
		lost := 0
		for _, e := range got.History {
			if e.Outcome == outbox.OutcomeLeaseLost {
				lost++
			}
		}
		crashes[k.Action] += lost
		histories[k.id()] = got.History
		attempts[k.group()] += got.Attempts

		assert.LessOrEqual(t, requests, got.Attempts, "%v was sent with no attempt stored", k)
		assert.False(t, got.Contradicted, "%+v", got)
		if got.State != outbox.Uncertain {
			assert.Equal(t, r.applied[k.id()], got.State == outbox.Succeeded, "%+v", got)
		}
		switch k.Action {
		case notify:
			assert.Equal(t, outbox.Succeeded, got.State, "%+v", got)
			assert.LessOrEqual(t, requests, 1+lost+throttles(got), "%v was sent again for no reason", k)
		case ship:
			assert.True(t, got.State.Final(), "%+v", got)
			assert.Equal(t, 1, got.Attempts, "%v has no key, so it is sent once", k)
		case charge:
			assert.Equal(t, workflowTotal, got.WorkflowUsed, "%v", k)
		}
	}
	for _, k := range tasks {
		if k.Action == charge && k.N == 0 {
			assert.Equal(t, workflowTotal, attempts[k.group()], k.group())
			assert.LessOrEqual(t, r.requests[k.group()], workflowTotal, k.group())
		}
	}
	// A lease that has lapsed stops counting against its lane, though its request may still be open.
	var fullest []visit
	for _, open := range r.overlaps {
		var leased []visit
		for _, v := range open {
			if !v.lapsedBy(open[len(open)-1].arrived, histories[v.id()], lease) {
				leased = append(leased, *v)
			}
		}
		if len(leased) > len(fullest) {
			fullest = leased
		}
	}
	assert.Len(t, fullest, laneLimit, "the most at once in a lane")
	for _, p := range killPoints {
		assert.Positive(t, crashes[p.action], "no kill cut short an attempt to %s", p.action)
	}
}

// lapsedBy reports whether the attempt that made this request lost its lease, and was a whole
// lease old at t. That attempt is the last to have started when the request arrived.
func (v *visit) lapsedBy(t time.Time, history []outbox.Entry, lease time.Duration) bool {
	for _, e := range slices.Backward(history) {
		if e.Step == outbox.StepSend && !e.Late && !e.Start.IsZero() && !e.Start.After(v.arrived) {
			return e.Outcome == outbox.OutcomeLeaseLost && !t.Before(e.Start.Add(lease))
		}
	}
	return false
}

func throttles(r outbox.Record) (n int) {
	for _, e := range r.History {
		if e.Reason == outbox.ReasonThrottled {
			n++
		}
	}
	return n
}
