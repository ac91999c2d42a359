package adapter

import "sync"

const (
	maxTargets = 4096
	maxUses    = 255
)

// PerTarget returns a function that keeps one value, such as a breaker, for each target
// that it is asked about. It is safe for concurrent use. A nil newValue makes zero
// values. Past 4,096 targets, a new one displaces one that has been used little of late.
func PerTarget[T any](newValue func() *T) func(target string) *T {
	if newValue == nil {
		newValue = func() *T { return new(T) }
	}
	return (&targets[T]{newValue: newValue, byName: map[string]*target[T]{}}).of
}

// targets are kept in a ring. The search for one to displace goes round it, and takes a use from each that it passes.
type targets[T any] struct {
	newValue func() *T

	mu     sync.Mutex
	byName map[string]*target[T]
	ring   []*target[T]
	next   int
}

type target[T any] struct {
	name  string
	value *T
	uses  int
}

func (ts *targets[T]) of(name string) *T {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t, ok := ts.byName[name]; ok {
		t.uses = min(t.uses+1, maxUses)
		return t.value
	}
	t := &target[T]{name: name, value: ts.newValue()}
	if ts.byName[name] = t; len(ts.ring) < maxTargets {
		ts.ring = append(ts.ring, t)
		return t.value
	}
	for ; ts.ring[ts.next].uses > 0; ts.next = (ts.next + 1) % maxTargets {
		ts.ring[ts.next].uses--
	}
	delete(ts.byName, ts.ring[ts.next].name)
	ts.ring[ts.next], ts.next = t, (ts.next+1)%maxTargets
	return t.value
}
