package outgoing

import (
	"github.com/retry/retry"
	"github.com/retry/retry/internal/nest"
)

// An op stops when running it again could repeat a write. But a loop inside the op,
// such as an SDK's, can repeat one too, and an op's word does not cover a write that
// comes back changed. This file refuses those requests.

// admitWrite returns why a write inside an op must not be sent, or nil.
func (c *call) admitWrite() *Ending {
	if d := c.forbiddenRepeat(); d != nil {
		return d.refusal("an earlier write like this one may have taken effect, and could do so twice")
	}
	if d := c.findDoubt(conditional); d != nil && d.condition != c.Condition {
		c.limits.Attempt.Tell(&nest.Evidence{Writes: nest.Writes{Uncertain: nest.Conditional}})
		return d.refusal("an earlier write to this target may have been applied, and this one could apply the same change again")
	}
	if d := c.findDoubt(underKey); d != nil && d.key != c.Key && !c.keyWasSent() {
		c.limits.Attempt.Tell(&nest.Evidence{Writes: nest.Writes{Uncertain: nest.Rekeyed}})
		end := d.refusal("this write may have taken effect under another idempotency key, and could do so twice")
		end.Advice = "make the key once, outside the op"
		return end
	}
	if c.Kind == Keyed && c.Digest != nil && c.limits.Owns(string(c.Key)) && !c.limits.BindKey(string(c.Key), c.Digest()) {
		return &Ending{
			Reason: retry.ErrKeyConflict, Effect: retry.EffectNone,
			Why:    "not sent: the op's idempotency key has already been sent with another request",
			Advice: "send the same request on every attempt, and give each write its own Key.Step",
		}
	}
	return nil
}

// forbiddenRepeat returns the write that c would repeat, where an op does not allow that, or nil.
func (c *call) forbiddenRepeat() *doubt {
	if d := c.findDoubt(unrepeatable); d != nil || c.Call == "" {
		return d
	}
	for op, m := range c.ops() {
		if !c.binds(unrepeatable, op) {
			break
		}
		if _, accepted := m.accepted[idOf(c.Call, "")]; accepted {
			return &doubt{failure: errReplyRejected}
		}
	}
	return nil
}

// keyWasSent reports whether c repeats a write under the key that it had. Its
// twin may be in doubt, since two equal orders are still two orders.
func (c *call) keyWasSent() bool {
	for _, m := range c.ops() {
		if _, sent := m.keys.entries[idOf(string(c.Key), "")]; sent {
			return true
		}
	}
	return false
}

// rememberWrite records a write inside an op. E is its failure, or nil.
func (c *call) rememberWrite(e *retry.Error) {
	if c.Kind == Keyed {
		for _, m := range c.ops() {
			m.keys.put(idOf(string(c.Key), ""), struct{}{})
		}
	}

	switch {
	case e == nil:
		c.settleDoubts()
		c.rememberAccepted()
		if c.Condition != "" { // a server may not invite a repeat now; like a keyed write, this one stops no op
			c.limits.Attempt.Tell(&nest.Evidence{Writes: nest.Writes{Done: nest.OwnKey}, LastCount: c.before.sends + c.sends, LastWrote: true})
		}
	case e.Effect != retry.EffectNone:
		c.addDoubt(e)
		if c.Condition != "" { // a server must pass this on: its caller's repeat could meet the failed precondition
			c.limits.Attempt.Tell(&nest.Evidence{Writes: nest.Writes{Uncertain: nest.Declared}, Last: e, LastWrote: true})
		}
	}
}

// rememberAccepted has no bound. It costs a few bytes a write, and only in a keyed
// or at-most-once op, which is one piece of work.
func (c *call) rememberAccepted() {
	for op, m := range c.ops() {
		if c.Call == "" || !c.binds(unrepeatable, op) {
			break
		}
		if m.accepted == nil {
			m.accepted = make(map[id]struct{})
		}
		m.accepted[idOf(c.Call, "")] = struct{}{}
	}
}
