package parity_test

import (
	"fmt"
	"sync"
	"time"
)

// A record is what became of one call of one client. All but the last
// group of fields is seen from the network and the server.
type record struct {
	*call

	mu  sync.Mutex
	met []*fault // the part of the script that has been used

	link          *link  // the latest that the client picked
	keyed         bool   // the client wrote a key
	sends         int    // that were written to a connection, in part at least
	disproved     int    // of those, the ones that the client was told had no effect
	ignored       int    // and of those, the ones that HTTP/2 turned away
	lastIgnoredBy *fault // refusedStream, or goAwayBelow for any GOAWAY

	runs    int // how often the server received the whole request and carried it out
	effects int // of those, the ones that neither the method nor a key made harmless
	keys    map[string]bool
	garbled bool // the server received a whole body that is not the caller's

	waited time.Duration // for the headers of the last response
	err    error         // nil if the caller read the whole of a good response
}

func newRecord(c *call) *record { return &record{call: c, keys: map[string]bool{}} }

func (r *record) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

// nextFault uses up the next fault of the script, if a send that has come to this stage meets it.
func (r *record) nextFault(at stage) *fault {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.met) == len(r.script) {
		return healthy
	}
	f := r.script[len(r.met)]
	if min(f.stage, arrived) != at {
		return healthy
	}
	r.met = append(r.met, f)
	return f
}

// lastFault returns the latest fault that the call met, or healthy.
func (r *record) lastFault() *fault {
	if len(r.met) == 0 {
		return healthy
	}
	return r.met[len(r.met)-1]
}

// disprove notes that the server says, over l, that a send had no effect.
func (r *record) disprove(l *link) {
	if l.is(up) {
		r.update(func() { r.disproved++ })
	}
}

// ignore is disprove for a send that the server never took up.
func (r *record) ignore(l *link, by *fault) {
	if r.disprove(l); l.is(up) {
		r.update(func() { r.ignored, r.lastIgnoredBy = r.ignored+1, by })
	}
}

// run carries out the request. Key is its Idempotency-Key, which the server honours.
func (r *record) run(key string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.runs++
	if (r.kind == keyedPost || r.kind == keylessPost) && (key == "" || !r.keys[key]) {
		r.effects++
	}
	r.keys[key] = true
}

func (r *record) result() string {
	if r.err != nil {
		return r.err.Error()
	}
	return "completed"
}

func (r *record) String() string {
	return fmt.Sprintf("%d sends (%d disproved), %d runs, %d effects, waited %v, met %q: %s",
		r.sends, r.disproved, r.runs, r.effects, r.waited, r.met, r.result())
}
