package outgoing

import (
	"context"
	"errors"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/message"
	"github.com/retry/retry/internal/nest"
	"github.com/retry/retry/internal/timer"
)

// An Ending says how a call ended, when it was not [Do] that ended it. It is adapter.Ending.
type Ending struct {
	Reason      error
	Attempts    int
	Effect      retry.Effect
	Last        retry.Failure
	Why, Advice string
}

// NewError returns the error that [Do] would give for such an ending. It matches
// retry.ErrUncertain if r is a write, not idempotent, that may have had an effect.
func NewError(p retry.Policy, r Request, end Ending) *retry.Error { return newError(nil, p, r, end) }

// newError is NewError for a request whose context was detached from an attempt, or from none.
func newError(apart *nest.Attempt, p retry.Policy, r Request, end Ending) *retry.Error {
	e := &retry.Error{Reason: end.Reason, Err: end.Last.Err, Attempts: end.Attempts, Effect: end.Effect, Name: p.Name}
	if r.Kind == Keyed {
		e.Key = r.Key
	}
	if last := end.Last; last.Err != nil && end.Attempts > 0 {
		if last.Attempt = end.Attempts; last.Verdict == (retry.Verdict{}) {
			last.Verdict = p.Classify(retry.Op{Key: e.Key}, last.Err)
		}
		if e.History = []retry.Failure{last}; last.Verdict.After > 0 && !last.End.IsZero() {
			e.RetryAt = last.End.Add(last.Verdict.After)
		}
	}

	note := &message.Note{Err: e.Err, Why: end.Why, Advice: end.Advice}
	if end.Effect != retry.EffectNone && !r.Kind.inTree().Idempotent() || errors.Is(end.Reason, retry.ErrUncertain) {
		note.Also, note.Doubt = retry.ErrUncertain, nest.Doubt{Own: r.writer(), Apart: apart, NewKey: r.NewKey}
	}
	if note.Why != "" || note.Err != nil {
		e.Err = note
	}
	return e
}

// Refuse is [NewError] for a request that is not sent. It also tells p's observer,
// as Do does when it refuses one. With no Last failure, the effect is none.
func Refuse(ctx context.Context, p retry.Policy, r Request, end Ending) *retry.Error {
	if end.Last.Err == nil {
		end.Effect = retry.EffectNone
	}
	e := newError(nest.ApartFrom(ctx), p, r, end)
	observe(ctx, p, r, e)
	return e
}

// ObserveBreak tells p's observer of e, the error of [Broke]. To cancel is a common way to leave a stream, and no failure.
func ObserveBreak(ctx context.Context, p retry.Policy, r Request, e *retry.Error) {
	if ctx.Err() == nil || timer.Expired(ctx) || errors.Is(e, retry.ErrUncertain) {
		observe(ctx, p, r, e)
	}
}

// observe tells p's observer, if there is one, that r has ended with e.
func observe(ctx context.Context, p retry.Policy, r Request, e *retry.Error) {
	if p.Observe == nil {
		return
	}
	event := retry.Event{
		Kind: retry.EventGiveUp, Name: e.Name, Key: e.Key, Host: r.Dependency.Host, Method: r.Dependency.Method,
		Attempt: e.Attempts, Err: e, Reason: e.Reason, Uncertain: errors.Is(e, retry.ErrUncertain),
	}
	if len(e.History) > 0 {
		event.Verdict = e.History[0].Verdict
	}
	p.Observe(ctx, event)
}
