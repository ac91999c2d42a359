package retry

import (
	"math"
	"sync/atomic"

	"github.com/retry/retry/internal/nest"
)

// A Throttle limits retries across calls, so that an outage does not multiply
// the load on a dependency. It never holds back a first attempt. Share one
// between all calls to a dependency; it is safe for concurrent use.
//
// A retry takes a token, and without one the call ends with [ErrSuppressed].
// So do the calls around it, unless they are [Unlimited]. Each success adds a
// fraction of a token, and a retry that succeeds gets its token back. Layers
// that share a throttle count each success once.
type Throttle struct {
	burst, ratio int64 // in parts of a token
	taken        atomic.Int64
	problem      error
	meter        nest.Meter
}

// Whole parts keep ten tenths of a token equal to one.
const partsPerToken = 1_000_000

// NewThrottle returns a throttle that holds up to burst tokens, starts full and
// earns ratio of a token for each success. NewThrottle(100, 0.1) suits most
// services. Negative arguments make any policy that uses it invalid.
func NewThrottle(burst int, ratio float64) *Throttle {
	if burst < 0 || ratio < 0 || math.IsNaN(ratio) || math.IsInf(ratio, 0) {
		return &Throttle{problem: invalid("Policy.Throttle has burst %d and ratio %v; want finite numbers, not negative", burst, ratio)}
	}
	const most = math.MaxInt32
	return &Throttle{burst: int64(min(burst, most)) * partsPerToken, ratio: int64(math.Round(min(ratio, most) * partsPerToken))}
}

// A token has paid for one retry. The zero token is none.
type token struct{ from *Throttle }

// take returns a token, if there is one. A nil throttle permits every retry, and needs none.
func (t *Throttle) take() (_ token, ok bool) {
	for t != nil {
		taken := t.taken.Load()
		if taken+partsPerToken > t.burst {
			return token{}, false
		}
		if t.taken.CompareAndSwap(taken, taken+partsPerToken) {
			break
		}
	}
	return token{t}, true
}

// giveBack returns the token of a retry that succeeded, or was not made.
func (k *token) giveBack() {
	if k.from != nil {
		k.from.add(partsPerToken)
		k.from = nil
	}
}

func (t *Throttle) add(parts int64) {
	for {
		taken := t.taken.Load()
		if taken == 0 || t.taken.CompareAndSwap(taken, max(taken-parts, 0)) {
			return
		}
	}
}

// tellThrottleOfSuccess earns a part of a token, unless a nested call answers to the same throttle.
func (c *call) tellThrottleOfSuccess(a *attempt) {
	if t := c.policy.Throttle; t != nil && !a.ctx.Shared(nest.Throttle) {
		t.add(t.ratio)
	}
}
