package faults_test

import (
	"context"
	"net/http"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

const attemptTime, callTime, clientTime = time.Second, 20 * time.Second, 3 * time.Millisecond

// A client makes a trial's request for one tier, as a program would.
type client struct {
	*caller

	trial *trial
	visit int // as in message
	clock *retrytest.Clock
	link  *link
	to    *site
}

func (c *client) isApplication() bool { return c.visit == 0 }

func (c *client) call(ctx context.Context, m message) error {
	m.visit = c.visit
	ctx = c.withBudget(ctx)

	// Each layer runs the next. The last of the detached ones ignores the context that it is given.
	var layer func(context.Context, int, message) error
	layer = func(outer context.Context, n int, m message) error {
		if n == c.Detached {
			outer = ctx
		}
		if n == len(c.Ops) {
			return c.work(outer, m)
		}
		next := func(m message) retry.Op {
			return c.declare(c.Ops[n].Kind, m, func(inner context.Context) error { return layer(inner, n+1, m) })
		}
		o, p := next(m), c.policy(n, c.Ops[n].Attempts)
		switch {
		case n == 0 && c.Decides:
			return queue(outer, p, o)
		case n == 0 && c.trial.Hop == gateway && !c.isApplication():
			m.receiver++
			o = retry.Failover(o, next(m))
		}
		return p.Do(outer, o)
	}
	return layer(ctx, 0, m)
}

func (c *client) declare(kind opKind, m message, run func(context.Context) error) retry.Op {
	o := retry.Op{Run: run, Idempotent: kind == idempotentOp, AtMostOnce: kind == atMostOnceOp}
	if kind == keyedOp {
		if o.Key = retry.Key(m.key); o.Key == "" {
			o.Key = "never-sent"
		}
	}
	return o
}

// queue runs o as a job queue would, which has only the error to go by.
func queue(ctx context.Context, p retry.Policy, o retry.Op) error {
	var state retry.State
	for {
		err := o.Run(ctx)
		if err == nil {
			return nil
		}
		next := p.Decide(o, state, retry.Failure{Err: err, Verdict: p.Classify(o, err), End: p.Clock.Now()}, 0.5)
		if state = next.State; next.Reason != nil {
			return &deadJobError{err, state.Effect}
		}
	}
}

type deadJobError struct {
	last   error
	effect retry.Effect
}

func (e *deadJobError) Error() string { return "queue: " + e.last.Error() }

func (c *client) withBudget(ctx context.Context) context.Context {
	if c.Budget == 0 {
		return ctx
	}
	return retry.WithBudget(ctx, retry.NewBudget(c.Budget))
}

// policy returns that of one layer: an op's, counted from the outermost, or else the adapter's.
func (c *client) policy(layer, attempts int) retry.Policy {
	p := retry.Policy{MaxAttempts: attempts, Clock: c.clock}
	switch timeout := c.trial.Timeout; {
	case !c.isApplication():
	case timeout == attemptTimeout && layer == len(c.Ops), timeout == opTimeout && layer == len(c.Ops)-1:
		p.AttemptTimeout = attemptTime
	case timeout == callTimeout && layer == c.Detached:
		p.Timeout = callTime
	}
	return p
}

func (c *client) adapterPolicy() retry.Policy { return c.policy(len(c.Ops), c.Attempts) }

// work is what the innermost op does.
func (c *client) work(ctx context.Context, m message) (err error) {
	switch {
	case !c.isApplication():
	case c.Request == madeUpKey:
		m.key = string(retry.NewKey())
	case c.Request == conditional:
		for range 1 + min(len(c.attached()), 1) { // in an op, it reads again after a conflict
			m.condition = c.trial.version()
			if err = c.throughSDK(ctx, m); httpStatus(err) != http.StatusPreconditionFailed {
				break
			}
		}
		return err
	}
	return c.throughSDK(ctx, m)
}

// addsKey reports whether the adapter, left to add a key, would add one as good as m's.
func (c *client) addsKey(m message) bool {
	switch {
	case m.key == "":
		return false
	case c.isApplication() && c.Request == madeUpKey:
		return c.leavesNewKeyToAdapter()
	case c.inKeyedOp():
		return c.AddKey
	}
	return c.leavesNewKeyToAdapter() && c.isApplication() && len(c.Ops) == 0 && c.trial.Hop != inboxed
}
