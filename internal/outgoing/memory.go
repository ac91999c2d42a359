package outgoing

import (
	"hash/maphash"
	"iter"
	"sync"

	"github.com/retry/retry/internal/nest"
)

// memory is what one op remembers of the writes in it, over all its attempts.
type memory struct {
	mu sync.Mutex

	doubts   [doubtSorts]table[*doubt]
	keys     table[struct{}] // that have been sent
	accepted map[id]struct{} // the Request.Call of each write that succeeded, and must not be repeated

	bodies       table[body]
	recent       []id // the names in bodies that were sent since Advance, which then need not go through them all
	remains      map[id][]remains
	bodiesMissed map[string]int // for each method, the first attempt with a body that did not fit
}

func newMemory() nest.CallMemo {
	return &memory{remains: map[id][]remains{}, bodiesMissed: map[string]int{}}
}

// Settle implements nest.CallMemo.
func (m *memory) Settle() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, doubts := range m.doubts {
		for _, d := range doubts.entries {
			d.settled.Store(true)
		}
	}
	m.doubts, m.accepted = [doubtSorts]table[*doubt]{}, nil
}

// ops yields the enclosing ops, innermost first, each with its memory locked.
func (c *call) ops() iter.Seq2[*nest.Attempt, *memory] {
	limits := c.limits
	return func(yield func(*nest.Attempt, *memory) bool) {
		for op := range limits.Enclosing() {
			if op.Kind() == nest.Workflow {
				return
			}
			m := op.CallMemo(newMemory).(*memory)
			if !m.visit(op, yield) {
				return
			}
		}
	}
}

func (m *memory) visit(op *nest.Attempt, yield func(*nest.Attempt, *memory) bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return yield(op, m)
}

// An id stands for a request, or for a part of one, in a few bytes.
type id uint64

var seed = maphash.MakeSeed()

func idOf(first, second string) id {
	return id(maphash.Comparable(seed, [...]string{first, second}))
}

// maxRemembered bounds each table, since an op may run for days.
const maxRemembered = 1 << 16

// A table drops no entry to make room. Once one has not fitted, it says so, and
// whoever finds nothing in it must assume the worst.
type table[V any] struct {
	entries    map[id]V
	incomplete bool
}

// put stores v, and reports whether there was room.
func (t *table[V]) put(name id, v V) bool {
	if _, known := t.entries[name]; !known && len(t.entries) >= maxRemembered {
		t.incomplete = true
		return false
	}
	if t.entries == nil {
		t.entries = make(map[id]V)
	}
	t.entries[name] = v
	return true
}
