package outgoing

import (
	"context"
	"math"

	"github.com/retry/retry/internal/nest"
)

// Resends returns how many more times the protocol's own library may send r, within the
// one send that [Do] gave ctx to, before the attempt limits are reached. Pay for each
// with [Scope.Charge], and report them in SendError.Resends.
func Resends(ctx context.Context, r *Request) int {
	limits := nest.From(ctx)
	if limits.Attempt == nil {
		return 0
	}
	own, before := limits.Attempt.Left(), 0
	if r.Guarded { // the limit is that of the op around the loop, if there is one
		c := call{Request: *r, limits: limits.Attempt.Outer()}
		own, before, limits = math.MaxInt, r.Spent+c.latestRun().cost(), c.limits
	}
	switch all := limits.Allowance(); {
	case all.OneAttempt:
		return 0
	case all.Largest > 0:
		own = min(own, all.Largest-all.Spent-before)
	}
	return max(own-1, 0)
}
