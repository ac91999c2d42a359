package nest

import (
	"sync"
	"sync/atomic"
)

// The hedges of an attempt, and the extra attempts of the calls nested in it, draw on one limit at the same time.

// extras are the attempts, other than first ones, that have been added while an attempt runs.
type extras struct {
	mu     sync.Mutex   // of the outermost hedged attempt, makes a check and its count one step
	added  atomic.Int64 // beside it or nested in it
	beside atomic.Int64 // those of them that are its own hedges
}

// addAttempt counts one more attempt against each attempt of l. If any of those is hedged, it asks fits first.
func (l Limits) addAttempt(fits func() bool) bool {
	var hedged *extras
	for a := range l.Enclosing() {
		if a.call.Hedged {
			hedged = &ensure(&a.state).extras
		}
	}
	if hedged != nil {
		hedged.mu.Lock()
		defer hedged.mu.Unlock()
		if !fits() {
			return false
		}
	}
	for a := range l.Enclosing() {
		ensure(&a.state).extras.added.Add(1)
	}
	return true
}

// CountAttempt counts an extra attempt under l that no limit can refuse.
func (l Limits) CountAttempt() { l.addAttempt(func() bool { return true }) }

// AddRetry counts a retry of c, whose attempts have cost so much. It reports
// false if a hedge has just taken the last of the limit.
func (c *Call) AddRetry(count int) bool {
	return c.Outer().addAttempt(func() bool { return count < c.Allowed() })
}

// AddHedge is AddRetry for an attempt beside a, which the calls nested in a then cannot have.
func (a *Attempt) AddHedge() bool {
	return Limits{Attempt: a}.addAttempt(func() bool {
		if a.Count() >= a.call.Allowed() {
			return false
		}
		a.state.Load().extras.beside.Add(1)
		return true
	})
}

// Count returns what a's call has cost so far, with a and all that has overlapped it.
func (a *Attempt) Count() int { return a.Spent + 1 + int(ensure(&a.state).extras.added.Load()) }

// NestedExtras returns how many attempts the calls nested in a have added to their first ones.
func (a *Attempt) NestedExtras() int {
	s := a.state.Load()
	if s == nil {
		return 0
	}
	return int(s.extras.added.Load() - s.extras.beside.Load())
}

// CouldOverlap returns the sorts of write that w would be to the hedged calls around it.
func (l Limits) CouldOverlap(w Writer) (sorts Write) {
	if l.Attempt == nil || w.Kind.Idempotent() {
		return 0
	}
	write := l.Attempt.WriteOf(w)
	for a := range l.Enclosing() {
		if a.call.Hedged {
			sorts |= write
		}
		write = a.call.outward(write)
	}
	return sorts
}

// Hold keeps a running until Release, even if its call returns first. Otherwise
// a hedge's loser, and the calls nested in it, would pass for the enclosing attempt.
func (a *Attempt) Hold() { ensure(&a.state).held.Store(true) }

// Release undoes Hold.
func (a *Attempt) Release() { ensure(&a.state).held.Store(false) }

func (a *Attempt) held() bool {
	s := a.state.Load()
	return s != nil && s.held.Load()
}
