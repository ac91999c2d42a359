package outgoing

import (
	"context"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/nest"
	"github.com/retry/retry/internal/timer"
)

// A Scope is what is around a request. An adapter can use it to skip work that nothing would read.
type Scope struct{ limits nest.Limits }

// ScopeOf returns the scope of a request made under ctx.
func ScopeOf(ctx context.Context) Scope { return Scope{nest.From(ctx)} }

// Nested reports whether there is an op, or an incoming request, that will learn of the request.
func (s Scope) Nested() bool { return s.limits.Attempt != nil }

// AtMostOnce reports whether the nearest op is one that must not be repeated. A request
// that is idempotent only by convention, as a PUT is, is then a write like any other.
func (s Scope) AtMostOnce() bool { return s.Nested() && s.limits.Attempt.Kind() == nest.AtMostOnce }

// InDoubt reports whether an enclosing op has sent a request like r that may have taken effect.
func (s Scope) InDoubt(r Request) bool { return (&call{Request: r, limits: s.limits}).inDoubt() }

// Extras returns how many sends have been added within the attempt: by [Scope.Charge], and by the retries and hedges of nested calls.
func (s Scope) Extras() int { return s.limits.Attempt.NestedExtras() }

// Budgeted reports whether a budget is in force.
func (s Scope) Budgeted() bool { return s.limits.Budgeted() }

// IsLast reports whether the attempt limits or a budget leave room for no attempt after the current one.
func (s Scope) IsLast() bool { return s.limits.Attempt.IsLast() }

// Charge counts against every budget a send that the protocol's own library adds
// to an attempt. If it returns false, one is spent, and the send must not go out.
func (s Scope) Charge() bool {
	paid := s.limits.TakeExtra()
	if paid {
		s.limits.CountAttempt()
	}
	return paid
}

// Clock returns the clock of the enclosing call, or nil for real time.
func (s Scope) Clock() retry.Clock { return s.limits.Clock }

// Now returns the time on that clock.
func (s Scope) Now() time.Time { return timer.OrReal(s.limits.Clock).Now() }

func (c *call) now() time.Time { return Scope{c.limits}.Now() }
