package outbox

import (
	"cmp"
	"math"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// rules is what the state machine needs to know of an action.
type rules struct {
	policy             retry.Policy // with the defaults filled in
	idempotent         bool
	retention          time.Duration
	settling           time.Duration
	canPoll, canLookup bool
	callback           bool
}

// request declares a send, as the action does.
func (r *rules) request(id retry.Key) adapter.Request {
	switch {
	case r.idempotent:
		return adapter.Request{Kind: adapter.Idempotent}
	case r.retention > 0:
		return adapter.Request{Kind: adapter.Keyed, Key: id, KeyRetention: r.keyLife()}
	}
	return adapter.Request{Kind: adapter.AtMostOnce}
}

// op is request, for the core's decision.
func (r *rules) op() retry.Op {
	q := r.request("key")
	return retry.Op{Idempotent: q.Kind == adapter.Idempotent, Key: q.Key, KeyRetention: q.KeyRetention, AtMostOnce: q.Kind == adapter.AtMostOnce}
}

// keyLife is how long a repeat may start after the first attempt that may have had
// an effect. The last tenth of the receiver's retention is the margin.
func (r *rules) keyLife() time.Duration { return r.retention - r.retention/10 }

// keyExpires returns when repeats must stop, or zero if no key limits them.
func (r *rules) keyExpires(l *ledger) time.Time {
	if r.retention == 0 || l.UncertainSince.IsZero() {
		return time.Time{}
	}
	return cmp.Or(l.Notes.KeySeen, l.UncertainSince).Add(r.keyLife())
}

// timeout returns how long the running step may take. A repeat that relies on
// a key ends halfway through the margin, if not before.
func (r *rules) timeout(l *ledger) time.Duration {
	if expires := r.keyExpires(l); l.Next == StepSend && !expires.IsZero() {
		return min(r.policy.AttemptTimeout, expires.Sub(l.Started)+r.retention/20)
	}
	return r.policy.AttemptTimeout
}

// remaining returns how many more attempts are allowed, nested ones included.
func (r *rules) remaining(l *ledger) int {
	if l.Shared.limited {
		return min(r.ownRemaining(l), l.Shared.attempts)
	}
	return r.ownRemaining(l)
}

// ownRemaining is remaining, without regard to a workflow.
func (r *rules) ownRemaining(l *ledger) int {
	limit := r.policy.MaxAttempts
	if limit == retry.Unlimited {
		limit = math.MaxInt
	}
	switch {
	case l.Count >= limit:
		return 0
	case r.policy.Budget > 0:
		return r.policy.Budget - l.Spent
	}
	return limit - l.Count
}
