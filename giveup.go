package retry

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/retry/retry/internal/nest"
)

// This file has how a call that fails ends: its error, and what it tells the call around it.

// refusal is the error of a call whose policy or op is not valid.
func (c *call) refusal(problem error) *Error {
	if errors.Is(problem, ErrKeyRequired) {
		return c.newError(ErrKeyRequired)
	}
	e := c.newError(ErrInvalid)
	e.problem = problem
	return e
}

// newError is the error of a call that made no attempt.
func (c *call) newError(reason error) *Error {
	e := &Error{Reason: publicReason(reason), Effect: EffectNone, Name: c.policy.Name, Key: c.op.Key}
	if e.Reason != reason { //nolint:errorlint // the very same
		e.detail = reason
	}
	return e
}

// errorAfter is the error of a call whose last attempt was t.
func (c *call) errorAfter(t *try, d *Decision, history []Failure, nestedUncertain bool) *Error {
	last := &history[len(history)-1]
	e := c.newError(d.Reason)
	e.Err, e.Attempts, e.Effect, e.RetryAt = last.Err, d.State.Attempts, d.State.Effect, cmp.Or(d.RetryAt, last.retryAt())
	e.History, e.count, e.reconcileErr = slices.Clone(history), d.State.Count, t.reconcileErr
	e.guarded = c.request != nil && c.request.Guarded && c.policy.limit() == 1
	if t.nested.Committed && errors.Is(e.Reason, ErrNotRetryable) {
		e.detail = errCommitted
	}
	if e.Effect == EffectNone && (c.node.Checkpointed() || t.nested.Committed) {
		e.Effect = EffectUnknown // some of it has happened
	}

	mayHaveRun := e.Effect != EffectNone || c.failover != nil && c.failover.mayHaveRun
	switch {
	case last.Unsafe != nil, e.Effect != EffectNone && !c.op.Idempotent, mayHaveRun && nestedUncertain:
		e.certainty = uncertain
	case e.Effect == EffectNone && errors.Is(e.Err, ErrUncertain):
		e.certainty = settled
	}
	return e
}

// giveUp ends the call with e, and tells the enclosing call. The last attempt, t, may be nil.
func (c *call) giveUp(e *Error, t *try) error {
	e.cause = cmp.Or(context.Cause(c.ctx), c.ended())
	if errors.Is(e.Reason, ErrOpen) && c.policy.Breaker != nil {
		c.policy.Breaker.explain(e, c.clock.Now())
	}
	up := c.evidenceOf(e, t)
	if c.failover != nil {
		c.failover.giveUp(e)
	}
	if errors.Is(e, ErrUncertain) {
		e.doubt = c.node.Doubt(c.ctx, e.Effect != EffectNone)
		e.doubt.NewKey = c.request != nil && c.request.NewKey
	}
	c.observeFailure(e)
	c.node.Leave(&up)
	return e
}

// evidenceOf returns what the enclosing call learns from this one's failure.
func (c *call) evidenceOf(e *Error, t *try) nest.Evidence {
	up := nest.Evidence{Last: e, Cost: e.count}
	switch own := c.node.OwnWrite(); e.Effect {
	case EffectNone:
	case EffectApplied:
		up.Writes.Done = own
	default:
		up.Writes.Uncertain = own
	}

	if t != nil {
		up.UsedUp, up.ServerExhausted = t.nested.UsedUp, t.nested.ServerExhausted
		up.Withheld = c.withheldByNested(t)
	}
	switch {
	case c.policy.NoRetries:
		up.Withheld = errNoRetries
	case up.Withheld == nil && (errors.Is(e.Reason, ErrSuppressed) || errors.Is(e.Reason, ErrOpen)):
		up.Withheld = e.Reason
	}
	up.UsedUp = up.UsedUp || up.Withheld != nil && e.verdict().Class.retryable() ||
		errors.Is(e.Reason, ErrBudget) && e.count > 0 || errors.Is(e.Reason, ErrExhausted) && e.count > 1
	return up
}
