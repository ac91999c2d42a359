package retry

import (
	"github.com/retry/retry/internal/nest"
)

// This file has what the calls around a call, and those nested in it, mean for its next attempt.

// addLayers adds what they know to now, and to the state s before the failure f.
func (c *call) addLayers(t *try, s *State, f *Failure, now *situation) {
	c.addWrites(t, f)
	s.KeyExpires = nest.Earliest(s.KeyExpires, c.node.KeyExpires())
	now.limit, now.budgetSpent = c.limit(), c.node.BudgetSpent()
	if !f.notYet() {
		now.serverExhausted, now.withheld = t.nested.ServerExhausted, c.withheldByNested(t)
	}
}

// limit returns the count of attempts at which the call stops.
func (c *call) limit() int {
	limit := c.node.Outer().Allowance().Limit(c.policy.limit())
	if c.request != nil {
		limit -= c.request.Spent
	}
	return limit
}

// nestedCost returns what t costs its call.
func (c *call) nestedCost(t *try) int {
	if t.nested.LastCount > max(t.nested.Cost, 1) && lookUp(t.err, false).mayBeInsideSuccess() {
		return t.nested.LastCount // an SDK found an error inside the reply that looked like a success
	}
	return max(t.nested.Cost, 1)
}

// addWrites adds to f what the call's nested writes did or may have done.
func (c *call) addWrites(t *try, f *Failure) {
	f.Unsafe = nil
	writes := c.node.NestedWrites().Any()
	if writes == 0 {
		return
	}
	if f.Verdict.Effect == EffectNone {
		f.Verdict.Effect = EffectUnknown
	}
	f.Unsafe = whyUnsafe(writes, t.ctx.Kind())
}

// announce lets a queue around the call record that its writes are about to be made.
// It returns why they must not be, or nil.
func (c *call) announce() error {
	if c.node.Alone() {
		return nil
	}
	outer, writes := c.node.Outer(), c.node.OwnWrite()
	if c.failover != nil && outer.Attempt != nil {
		for _, r := range c.failover.receivers[1:] {
			writes |= outer.Attempt.WriteOf(nest.Writer{Kind: r.op.kind(), Key: string(r.op.Key), Failover: true})
		}
	}
	if writes != 0 && outer.Announce(writes) != nil {
		return errNotRecorded
	}
	return nil
}

// keyLapsed reports whether an earlier call used the op's key, and the receiver has forgotten it since.
func (c *call) keyLapsed() bool {
	if c.op.Key == "" {
		return false
	}
	at := c.node.KeyLapses()
	return !at.IsZero() && !c.clock.Now().Before(at)
}

// unsafeAfterWait reports whether the wait made a repeat unsafe: it can overrun the
// key's life, and goroutines that the attempt left behind can have written meanwhile.
func (c *call) unsafeAfterWait(t *try, s *State, f *Failure) bool {
	c.addWrites(t, f)
	s.addEffect(f)
	return s.forbidsRepeat(&c.op, f) || !s.KeyExpires.IsZero() && s.keyForgottenBy(c.clock.Now()) || c.keyLapsed()
}
