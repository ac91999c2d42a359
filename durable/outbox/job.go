package outbox

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/retry/retry"
)

// Why the context of a step ends early.
var (
	errShutdown  = errors.New("outbox: shutting down")
	errLeaseLost = errors.New("outbox: the operation was cancelled, or taken over by another worker")
)

// A job is a step that this process holds the lease for.
type job struct {
	*row    // as the claim left it
	action  *action
	claimed time.Time // on this machine's clock, no later than row.Started
	cancel  context.CancelCauseFunc
	watched atomic.Bool // it is running, and has not been reported as stuck

	mu        sync.Mutex
	announced int // attempts that are stored

	result result
}

// perform takes the step, and leaves its result in j. Store outlives ctx.
func (o *Outbox) perform(ctx, store context.Context, j *job) {
	// This stands if the action ends the goroutine.
	j.result = result{
		step: j.Next, epoch: j.Epoch, started: j.Started, outcome: OutcomeUnknown,
		verdict: retry.Verdict{Class: retry.ClassTransient}, text: "the action did not return",
	}
	if j.Next == StepSettle {
		return // the hook runs where the result is stored
	}
	j.announced = j.Cost
	j.watched.Store(true)
	defer func() {
		if j.watched.Store(false); j.result.outcome != OutcomeNotRun {
			j.result.used = j.attempts()
		}
	}()

	// A Classifier can panic too, and so can a nil pointer returned as an error.
	// That loses what the core knew of the writes beneath Send.
	if err := protect(func() error { o.attempt(ctx, store, j); return nil }); err != nil {
		j.result.err, j.result.text, j.result.unsafe = err, describe(err), j.Next == StepSend
	}
	o.logPanic(ctx, j.row, j.result.err)
}

// attempt runs the step as one attempt of the core's, which judges its error and
// the calls nested in it.
func (o *Outbox) attempt(ctx, store context.Context, j *job) {
	fns, err := j.action.bind(j.row)
	if err != nil {
		j.withhold(retry.ClassPermanent, err)
		return
	}
	var outcome Outcome
	run := func(ctx context.Context) error {
		return protect(func() (err error) {
			outcome, j.result.reference, err = j.call(ctx, fns)
			return err
		})
	}
	step, op := retry.NewWorkflow(ctx), retry.Idempotent(run)
	if j.Next == StepSend {
		o.observe(step, j.row, j.action, retry.Event{Kind: retry.EventAttempt, Attempt: j.Attempts + 1}, j.Started)
		budget := retry.NewBudgetFunc(j.action.remaining(&j.ledger), func(used int) bool { return o.announce(store, j, used) })
		step, op = retry.WithBudget(step, budget), j.action.op(j.id, run)
	}

	// Others reckon with the deadline that was stored, so a stall shortens the
	// step. One with little time left would only end in doubt.
	policy, timeout := &j.action.policy, j.action.timeout(&j.ledger)
	if policy.Clock == nil {
		if stalled := time.Since(j.claimed); stalled > timeout/2 || stalled >= o.cfg.Lease {
			j.withhold(retry.ClassTransient, fmt.Errorf("the worker stalled for %v before the step", stalled.Round(time.Millisecond)))
			return
		}
		var cancel context.CancelFunc
		step, cancel = context.WithDeadline(step, j.claimed.Add(timeout))
		defer cancel()
	}

	once := retry.Policy{MaxAttempts: 1, AttemptTimeout: timeout, Classifier: policy.Classifier, Clock: policy.Clock}
	if failure, failed := errors.AsType[*retry.Error](once.Do(step, op)); failed {
		j.fail(ctx, failure)
		return
	}
	j.result.outcome, j.result.verdict, j.result.text = outcome, retry.Verdict{}, ""
}

// call runs the action's function for the step. The action may have lost the
// function since the step was scheduled.
func (j *job) call(ctx context.Context, fns calls) (Outcome, string, error) {
	var (
		receipt Receipt
		err     error
	)
	switch {
	case j.Next == StepSend:
		receipt, err = fns.send(ctx)
	case j.Next == StepPoll && j.action.canPoll && j.Receipt != nil:
		receipt, err = fns.poll(ctx, *j.Receipt)
	case j.Next == StepLookup && j.action.canLookup:
		var effect retry.Effect
		effect, receipt, err = fns.lookup(ctx)
		if err == nil && effect == retry.EffectNone && receipt.Progress == Completed {
			return OutcomeNoEffect, "", nil
		}
		if err == nil && effect != retry.EffectApplied && receipt.Progress == Completed {
			return OutcomeUnknown, "", nil
		}
	default:
		return OutcomeUnknown, "", nil
	}
	switch {
	case err != nil:
		return "", "", err
	case receipt.Progress > Declined:
		return "", "", retry.Permanent(fmt.Errorf("the receipt has the invalid Progress %d", receipt.Progress))
	}
	return [...]Outcome{OutcomeCompleted, OutcomeAccepted, OutcomeDeclined}[receipt.Progress], receipt.Reference, nil
}

// fail takes the core's judgement of a step that returned an error.
func (j *job) fail(ctx context.Context, e *retry.Error) {
	if len(e.History) == 0 {
		j.withhold(retry.ClassTransient, e.Reason)
		return
	}
	f, r := e.History[len(e.History)-1], &j.result
	r.err, r.text, r.verdict = f.Err, describe(f.Err), f.Verdict
	if j.Next == StepSend {
		r.cost, r.unsafe = f.Cost, f.Unsafe != nil
		if r.unsafe {
			r.text = describe(fmt.Errorf("%w; %w", f.Err, f.Unsafe))
		} else if f.Verdict.Effect == retry.EffectNone {
			r.outcome = OutcomeNoEffect
		}
	}
	// We cut it off, so the error says nothing about whether to try again.
	if ctx.Err() != nil && (f.Verdict.Class == retry.ClassUnknown || f.Verdict.Class == retry.ClassTransient) {
		r.outcome, r.verdict.Class = OutcomeInterrupted, retry.ClassTransient
	}
}

// withhold reports a step that never reached the action.
func (j *job) withhold(class retry.Class, err error) {
	j.result.err, j.result.text = err, describe(err)
	j.result.outcome, j.result.verdict = OutcomeNotRun, retry.Verdict{Class: class, Effect: retry.EffectNone}
}

// announce stores a nested attempt before it starts, so that a crash cannot give
// it back. It refuses the attempt if that fails, or if the record has changed.
func (o *Outbox) announce(ctx context.Context, j *job, used int) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if used <= j.announced {
		return true // the claim stored the first
	}
	held, err := o.storeCost(ctx, j, used)
	if err != nil {
		o.logFailure(ctx, "store a nested attempt", err)
	}
	if held {
		j.announced = used
	}
	return held
}

func (j *job) attempts() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.announced
}

func (a *action) random() float64 {
	if a.policy.Rand != nil {
		return a.policy.Rand()
	}
	return rand.Float64() //nolint:gosec // jitter needs no secrecy
}

// panicError is a panic in the application's code.
type panicError struct {
	text  string
	stack []byte
}

func (e *panicError) Error() string { return e.text }

// protect turns a panic into a transient error with an unknown effect, as a
// crash would have been.
func protect(run func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = retry.Transient(&panicError{fmt.Sprint("panic: ", value), debug.Stack()})
		}
	}()
	return run()
}

// describe returns err's text as it is stored: short, and in the core's wording,
// which is one line with no secrets from URLs.
func describe(err error) string {
	const limit = 1024
	text := strings.TrimPrefix((&retry.Error{Err: err}).Error(), new(retry.Error).Error()+": ")
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.ToValidUTF8(text, "")
}
