package retryhttp

import (
	"context"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/outgoing"
)

// limits hold Policy.Budget and Policy.Timeout outside the policy. To package retry, each hop
// of a redirect and each resume of a download is a call of its own, and would get them anew.
// A nil *limits has neither.
type limits struct {
	budget   *retry.Budget // nil for none
	deadline time.Time     // for the last hop's headers; zero for none
	clock    retry.Clock   // of the deadline; nil is real time
	left     time.Duration // until the deadline, when this hop began; zero for none
}

// setLimits gives x what earlier hops have left, or what its own policy allows if that is less.
// It returns why the request must not be sent, or nil.
func (x *exchange) setLimits() *outgoing.Ending {
	p, l := x.policy, x.from.takeLimits()
	if l == nil && p.Budget == 0 && p.Timeout == 0 || p.Validate() != nil { // the call refuses a bad policy
		return nil
	}
	if l == nil {
		l = new(limits)
	}
	if !l.deadline.IsZero() {
		if l.left = l.deadline.Sub(l.now()); l.left <= 0 {
			return &outgoing.Ending{Reason: context.DeadlineExceeded, Why: "not sent: earlier redirects have used up Policy.Timeout"}
		}
		x.request.Streaming = true
	}

	if p.Budget > 0 && (l.budget == nil || p.Budget < l.budget.Remaining()) {
		l.budget = retry.NewBudget(p.Budget)
	}
	if p.Timeout > 0 && (l.deadline.IsZero() || p.Timeout < l.left) {
		if l.clock = p.Clock; l.clock == nil {
			l.clock = x.scope.Clock()
		}
		l.deadline, l.left = l.now().Add(p.Timeout), p.Timeout
	}
	x.limits = l
	return nil
}

// withBudget returns the context and the policy for a call that draws on the budget of l, and has none of its own.
func (l *limits) withBudget(ctx context.Context, p retry.Policy) (context.Context, retry.Policy) {
	if l == nil {
		return ctx, p
	}
	p.Budget = 0
	return retry.WithBudget(ctx, l.budget), p
}

func (l *limits) now() time.Time {
	if l.clock == nil {
		return time.Now()
	}
	return l.clock.Now()
}
