package outbox

import (
	"context"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/contain"
)

// No panic of the application's may end the process: the operation that caused it
// is stored, and would end the next process too.

// contain calls one of the application's functions for an operation, or for an action
// if r has no ID. It logs a panic, and returns it as a transient error with an unknown
// effect, as a crash would have been.
func (o *Outbox) contain(ctx context.Context, function string, r *row, run func() error) (err error) {
	caught := contain.Run(func() { err = run() })
	if caught == nil {
		return err
	}
	o.cfg.Logger.ErrorContext(ctx, "outbox: a function of the application panicked",
		r.attrs("function", function, "panic", caught.Summary(), "stack", caught.Stack)...)
	return retry.Transient(caught)
}

// survive is contain for a function without which the operation goes on. It reports whether that returned.
func (o *Outbox) survive(ctx context.Context, function string, r *row, run func()) bool {
	return o.contain(ctx, function, r, func() error { run(); return nil }) == nil
}

// containWaits makes safe the functions by which the state machine chooses a
// wait. The default stands in for one that panics.
func (o *Outbox) containWaits(a *action) {
	ctx, of, p := context.Background(), &row{action: a.name}, &a.policy
	contained := func(curve, fallback retry.Backoff) retry.Backoff {
		return retry.BackoffFunc(func(n int, random float64) (wait time.Duration) {
			if !o.survive(ctx, "Policy.Backoff", of, func() { wait = curve.Delay(n, random) }) {
				return fallback.Delay(n, random)
			}
			return wait
		})
	}
	p.Backoff = contained(p.Backoff, defaultCurve)
	if choose := p.BackoffFor; choose != nil {
		p.BackoffFor = func(f retry.Failure) (curve retry.Backoff) {
			if o.survive(ctx, "Policy.BackoffFor", of, func() { curve = choose(f) }); curve == nil {
				return nil
			}
			return contained(curve, p.Backoff)
		}
	}
	if draw := p.Rand; draw != nil {
		p.Rand = func() float64 {
			random := jitter()
			o.survive(ctx, "Policy.Rand", of, func() { random = draw() })
			return random
		}
	}
}
