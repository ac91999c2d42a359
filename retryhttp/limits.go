package retryhttp

import (
	"context"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/outgoing"
)

// limits hold Policy.Budget and Policy.Timeout outside the policy. To package retry, each hop
// of a redirect and each resume of a download is a call of its own, and would get them anew.
type limits struct {
	budget   *retry.Budget // nil for none
	deadline time.Time     // for the last hop's headers; zero for none
	clock    retry.Clock   // of the deadline; nil is real time
}

// setLimits gives x what earlier hops have left, or what its own policy allows if that is less.
// It returns why the request must not be sent, or nil.
func (x *exchange) setLimits() *outgoing.Ending {
	l, p := &x.limits, &x.policy
	if x.from != nil {
		*l = x.from.takeLimits()
	}
	if p.Budget > 0 {
		if l.budget == nil || p.Budget < l.budget.Remaining() {
			l.budget = retry.NewBudget(p.Budget)
		}
		p.Budget = 0
	}

	if !l.deadline.IsZero() {
		left := l.deadline.Sub(l.now())
		if left <= 0 {
			return &outgoing.Ending{Reason: context.DeadlineExceeded, Why: "not sent: earlier redirects have used up Policy.Timeout"}
		}
		if p.Timeout == 0 || left < p.Timeout {
			x.timeout, x.request.Streaming = left, true
			return nil
		}
	}
	if p.Timeout > 0 {
		if l.clock = p.Clock; l.clock == nil {
			l.clock = x.scope.Clock()
		}
		l.deadline = l.now().Add(p.Timeout)
	}
	return nil
}

func (l *limits) now() time.Time {
	if l.clock == nil {
		return time.Now()
	}
	return l.clock.Now()
}
