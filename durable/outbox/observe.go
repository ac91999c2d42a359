package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/retry/retry"
)

// report tells the log and the observers of a change that has committed.
func (o *Outbox) report(ctx context.Context, c *change) {
	active := !c.was.State.Final() && !c.was.State.NeedsPerson()
	if active && c.State.NeedsPerson() {
		o.cfg.Logger.WarnContext(ctx, "outbox: an operation needs a person", c.attrs("state", c.State, "reason", c.Reason, "error", c.LastError)...)
	}
	if (c.was.State == Failed || c.was.State == Cancelled) && c.effect() != c.was.effect() {
		o.cfg.Logger.ErrorContext(ctx, "outbox: a stale worker reports that an operation reached the receiver after all",
			c.attrs("state", c.State, "effect", c.effect())...)
	}
	if !active || o.cfg.Observe == nil && (c.action == nil || c.action.policy.Observe == nil) {
		return
	}

	e := retry.Event{Attempt: c.Attempts, Err: c.result.err, Verdict: c.result.verdict}
	if e.Err == nil && c.was.running() {
		e.Verdict.Class = retry.ClassTransient // a lost lease, or a failure that a lookup absolved
	}
	if c.was.Next == StepLookup && c.was.heldAt(c.result.epoch) {
		o.observe(ctx, &c.row, c.action, retry.Event{
			Kind: retry.EventReconcile, Attempt: c.Attempts, Err: c.result.err, Verdict: retry.Verdict{Effect: c.result.found()},
		}, c.Updated)
	}
	switch {
	case c.State == Succeeded:
		e = retry.Event{Kind: retry.EventSuccess, Attempt: c.Attempts}
	case c.State.Final() || c.State.NeedsPerson():
		e.Kind, e.Reason, e.Uncertain = retry.EventGiveUp, c.stopReason(), c.effect() != retry.EffectNone
		e.Err = c.failure(e.Reason, e.Uncertain)
	case c.Next == StepSend && c.was.running() && !c.running() && c.result.outcome != OutcomeNotRun:
		e.Kind, e.Wait = retry.EventRetry, c.Due.Sub(c.Updated)
		e.Err = cmp.Or(e.Err, errors.New(c.Reason.Explain()))
	default:
		return
	}
	o.observe(ctx, &c.row, c.action, e, c.Updated)
}

// found is a lookup's answer.
func (r *result) found() retry.Effect {
	switch r.outcome {
	case OutcomeCompleted:
		return retry.EffectApplied
	case OutcomeNoEffect, OutcomeDeclined:
		return retry.EffectNone
	default:
		return retry.EffectUnknown
	}
}

// stopReason puts the reason for a state in the core's terms.
func (l *ledger) stopReason() error {
	switch l.Reason {
	case ReasonExhausted:
		return retry.ErrExhausted
	case ReasonDeadline:
		return context.DeadlineExceeded
	case ReasonCancelled, ReasonInterrupted:
		return context.Canceled
	case ReasonUnsafe, ReasonKeyExpired, ReasonAccepted:
		return retry.ErrUncertain
	default:
		return retry.ErrNotRetryable
	}
}

// failure is the error of an operation that did not succeed.
func (c *change) failure(reason error, uncertain bool) error {
	e := &retry.Error{
		Reason: reason, Err: cmp.Or(c.result.err, errors.New(cmp.Or(c.LastError, c.Reason.Explain()))),
		Attempts: c.Attempts, Effect: c.effect(), Name: c.row.action, Key: c.id,
	}
	if c.result.err != nil {
		e.History = []retry.Failure{{Attempt: c.Attempts, Err: c.result.err, Verdict: c.result.verdict}}
	}
	if uncertain && !errors.Is(e, retry.ErrUncertain) {
		return fmt.Errorf("%w (%w)", e, retry.ErrUncertain)
	}
	return e
}

func (o *Outbox) observe(ctx context.Context, r *row, a *action, e retry.Event, now time.Time) {
	e.Name, e.Key, e.Elapsed = r.action, r.id, now.Sub(r.created)
	if a != nil {
		if e.Name = a.policy.Name; a.policy.Observe != nil {
			a.policy.Observe(ctx, e)
		}
	}
	if o.cfg.Observe != nil {
		o.cfg.Observe(ctx, e)
	}
}

func (r *row) attrs(more ...any) []any {
	return append([]any{"action", r.action, "id", string(r.id)}, more...)
}

// logFailure logs a database failure, unless it comes of ctx having ended.
func (o *Outbox) logFailure(ctx context.Context, task string, err error) {
	if ctx.Err() == nil {
		o.cfg.Logger.ErrorContext(ctx, "outbox: could not "+task, "error", describe(err))
	}
}

func (o *Outbox) logPanic(ctx context.Context, r *row, err error) {
	if p, ok := errors.AsType[*panicError](err); ok {
		o.cfg.Logger.ErrorContext(ctx, "outbox: an action panicked", r.attrs("error", describe(p), "stack", string(p.stack))...)
	}
}
