package outbox

import (
	"context"
	"errors"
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
	announced announcement

	result   result
	slow     bool // it took so long that its receiver may be hanging
	released bool // its worker is free again; only the dispatcher uses this
}

// slowStep is slow for any receiver, whatever its timeout.
const slowStep = 5 * time.Second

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
	j.announced = announcement{attempts: j.Cost} // by the claim
	judged := false
	j.watched.Store(true)
	defer func() {
		j.slow = o.orClock(j.Started.Add(time.Since(j.claimed))).Sub(j.Started) >= min(j.action.policy.AttemptTimeout/2, slowStep)
		stored := j.announcement()
		if j.watched.Store(false); j.result.outcome != OutcomeNotRun {
			j.result.used = stored.attempts
		}
		if !judged {
			j.result.assume(stored.unsafe)
		}
	}()

	ctx, end := o.trace(ctx, j.row, j.Next)
	defer func() { end(j.result.err) }()

	// A Classifier can panic too, and so can the methods of an error.
	// That loses what the core knew of the writes nested in Send.
	if err := o.contain(ctx, "Policy.Classifier, or an error's method", j.row, func() error { o.attempt(ctx, store, j); return nil }); err != nil {
		j.result.err, j.result.text, j.result.unsafe = err, describe(err), j.Next == StepSend
		return
	}
	judged = true
}
