package retry

import (
	"context"
	"time"

	"github.com/retry/retry/internal/nest"
	"github.com/retry/retry/internal/seam"
)

// try is one attempt, and how it ended.
type try struct {
	ctx         *nest.Attempt
	start       time.Time          // zero unless a setting needs the time
	cancel      context.CancelFunc // of its deadline; may be nil
	untilCommit bool               // its Timer is that of CommitTimeout
	hasToken    bool               // a token of the throttle has paid for it, or for the next

	err      error
	timedOut bool   // it ran into the deadline of AttemptTimeout
	cutOff   bool   // or into its Timer
	release  func() // frees what an adapter holds of it; may be nil

	nested       nest.Evidence
	reconcileErr error
}

// admit charges the next attempt to the budgets, or returns why it may not start.
func (c *call) admit(now *situation, first bool) error {
	if c.policy.Breaker != nil && (!first || !c.node.Admitted()) {
		c.askBreaker(now)
	}
	now.budgetSpent = now.refusal() == nil && !c.node.TakeBudget()
	return now.refusal()
}

// attempt calls run once, under a context that nested calls can find, and fills in t.
// A nil position is that of the first attempt.
func (c *call) attempt(t *try, run func(context.Context) error, at *nest.Position) {
	switch {
	case !c.timed:
		t.ctx = c.node.Begin(c.ctx, at)
		t.err = run(t.ctx)
	case c.hedge != nil:
		c.race(t, at)
	case c.failover != nil:
		c.begin(t, at)
		t.perform(c.op.Run, c.policy.AttemptTimeout)
	default:
		c.begin(t, at)
		t.perform(run, c.policy.AttemptTimeout)
	}
}

// classify describes, in f, the failure of t.
func (c *call) classify(t *try, f *Failure) {
	if told, ok := t.err.(*seam.Failure); ok { //nolint:errorlint // an adapter returns it unwrapped
		t.err, t.release = told.Err, told.Release
	}
	t.err = readable(t.err)
	if w := writesIn(t.err, c.node, c.op.Key); w != 0 {
		c.node.AddWrites(nest.Writes{Uncertain: w})
	}
	if t.cutOff {
		t.err = timerFired(t.err, t.untilCommit)
	}
	f.Attempt, f.Err, f.Cost, f.Start, f.End = t.ctx.Number, t.err, 1, t.start, c.clock.Now()
	if !c.node.Alone() {
		t.nested = t.ctx.Evidence()
		f.Cost = c.nestedCost(t)
	}

	j := judge{classifier: c.policy.Classifier, kind: t.ctx.Kind(), now: f.End, timedOut: t.timedOut}
	f.Verdict, _ = j.classify(t.err, &t.nested)
	if c.shares {
		c.countFailure(t, f)
	}
	if t.nested.Committed {
		f.Verdict = afterCommit(f.Verdict)
	}
}

// wait lets the failed attempt release what it holds, and sleeps. It returns why the call has ended, if it has.
func (c *call) wait(t *try, f *Failure, d time.Duration) error {
	switch {
	case c.policy.Observe == nil:
	case f.notYet():
		c.observe(Event{Kind: EventNotYet, Attempt: f.Attempt, Wait: d})
	default:
		c.observe(Event{Kind: EventRetry, Attempt: f.Attempt, Wait: d, Err: f.Err, Verdict: f.Verdict})
	}
	if t.release != nil {
		t.release()
		t.release = nil
	}
	if err := c.clock.Sleep(c.ctx, d); err != nil {
		return err
	}
	return c.ended()
}
