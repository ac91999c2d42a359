// Package nest keeps the tree of running calls that a context carries.
// Limits, budgets and keys flow down the tree; costs and evidence flow up.
// It records facts and decides nothing: package retry does that.
package nest

import (
	"context"
	"math"
	"time"
)

// Clock mirrors retry.Clock, which this package cannot import.
type Clock interface {
	Now() time.Time
	Sleep(ctx context.Context, d time.Duration) error
	WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc)
}

// Scope is what a context tells a call that starts under it.
// The zero Scope is the top of a workflow.
type Scope struct {
	Attempt *Attempt // of the nearest call that is still running, or nil
	Clock   Clock    // nil is real time
	budgets *budgetList
}

type scopeKey struct{}

// From returns the scope of ctx. Calls that have returned are not part of it.
func From(ctx context.Context) Scope {
	var s Scope
	switch v := ctx.Value(scopeKey{}).(type) {
	case *Attempt:
		s = Scope{Attempt: v, Clock: v.call.clock, budgets: v.call.budgets}
	case *Scope:
		s = *v
	}
	if live := s.Attempt.live(); live != s.Attempt {
		s.Attempt, s.Clock = live, nil
		if live != nil {
			s.Clock = live.call.clock
		}
	}
	return s
}

// With returns a copy of ctx whose scope is s.
func With(ctx context.Context, s Scope) context.Context {
	return context.WithValue(ctx, scopeKey{}, &s)
}

// Key returns the key of the nearest keyed call, or "".
func (s Scope) Key() string {
	for a := s.Attempt; a != nil; a = a.outer() {
		if a.call.key != "" {
			return a.call.key
		}
	}
	return ""
}

// Kind returns the kind of the nearest call, or Workflow if there is none.
func (s Scope) Kind() Kind {
	if s.Attempt == nil {
		return Workflow
	}
	return s.Attempt.call.kind
}

// Allowance returns the largest attempt limit among the enclosing calls, and
// what their earlier attempts cost.
func (s Scope) Allowance() (limit, spent int) {
	for a := s.Attempt; a != nil; a = a.outer() {
		limit = max(limit, int(a.call.limit))
		spent += a.Earlier
	}
	if limit == noLimit {
		limit = math.MaxInt
	}
	return limit, spent
}
