package inbox

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/retry/retry/durable/internal/store"
	"github.com/retry/retry/durable/internal/upkeep"
)

// outcome is what a run reports of work that no transaction covers.
type outcome struct {
	state    State    // Completed, Released or Uncertain
	response Response // if Completed
	why      string   // for the history
	retake   bool     // the run's hold on the key may have been rolled back
}

var errResolved = errors.New("inbox: the lease lapsed, and the key was resolved")

// lease commits c's key as Running, calls work, and stores its outcome. An error
// means that work was not called.
func (in *Inbox) lease(ctx context.Context, c *claim, work func(context.Context) outcome) error {
	taken := false
	err := in.db.Transact(ctx, func(tx store.Session) error {
		err := in.take(ctx, tx, c, in.cfg.Lease)
		taken = err == nil
		return err
	})
	if err != nil {
		if taken { // the commit may have gone through
			in.report(ctx, c, outcome{state: Released, why: "the handler was not called"}, func() {})
		}
		return err
	}

	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	// Renewal goes on after ctx has ended, because a handler that has not returned can still act.
	stopRenewing := upkeep.KeepRenewing(context.WithoutCancel(ctx), in.cfg.Lease, func(ctx context.Context) {
		if held, err := in.renew(ctx, c); err == nil && !held {
			abort(errResolved)
		} else if err != nil && ctx.Err() == nil {
			in.logFailure(ctx, c.identity, "cannot renew a lease", err)
		}
	})
	result := outcome{state: Uncertain, why: "the handler panicked"} // unless it returns
	defer func() { in.report(ctx, c, result, stopRenewing) }()
	result = work(ctx)
	return nil
}

// renew takes up even a lease that has lapsed, if nobody has resolved the key.
func (in *Inbox) renew(ctx context.Context, c *claim) (held bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, max(in.cfg.Lease/2, time.Second))
	defer cancel()
	err = in.briefly(ctx, func(keys store.Inbox, now time.Time) (err error) {
		held, err = keys.Renew(ctx, now, c.stored(), c.run, in.cfg.Lease)
		return err
	})
	return held, err
}

// keepOutcome is how long an outcome is kept in memory while it cannot be stored.
const keepOutcome = 10 * time.Minute

// report stores the outcome of c's run, and then calls done. If the database fails
// or is busy, report returns after a while, so that the caller gets its response,
// and the storing goes on in the background. The key counts as running until then.
func (in *Inbox) report(ctx context.Context, c *claim, o outcome, done func()) {
	ctx = context.WithoutCancel(ctx)
	_, release := in.running.hold(c.identity)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer release()
		defer done()
		in.storeOutcome(ctx, c, o)
	}()
	select {
	case <-ended:
	case <-time.After(min(briefPatience, max(in.cfg.Timeout, time.Second))):
		in.log(ctx, slog.LevelWarn, "answering before the outcome is stored", c.attrs(o.attrs()...)...)
	}
}

var errReported = errors.New("inbox: nothing to store")

func (in *Inbox) storeOutcome(ctx context.Context, c *claim, o outcome) {
	keeping, cancel := context.WithTimeout(ctx, keepOutcome)
	defer cancel()
	var late, logged bool
	err := upkeep.Persist(keeping, func() error {
		ctx, cancel := context.WithTimeout(keeping, briefPatience)
		defer cancel()
		if o.retake { // if it fails, so does what follows; or another run has the key, and this one is late
			_ = in.db.Transact(ctx, func(tx store.Session) error { return in.take(ctx, tx, c, in.cfg.Lease) })
		}
		_, err := in.amend(ctx, c.identity, func(r *row) (err error) {
			late, err = in.apply(r, c, o)
			return err
		})
		if errors.Is(err, errReported) || errors.Is(err, ErrNotFound) && !o.retake {
			return nil
		}
		if err != nil && !logged {
			logged = true
			in.logFailure(ctx, c.identity, "cannot store an outcome, and will keep trying", err)
		}
		return err
	})
	switch {
	case err != nil:
		in.logFailure(ctx, c.identity, "gave up storing an outcome", err)
	case late:
		in.log(ctx, slog.LevelError, "a handler reported after its key had been resolved", c.attrs(o.attrs()...)...)
	case o.state == Uncertain:
		in.log(ctx, slog.LevelWarn, "a key is uncertain", c.attrs(o.attrs()...)...)
	}
}

// apply changes r by the outcome of c's run. A run is late if its key was resolved
// meanwhile. Its word then goes in the history, and changes the key only so as to
// forbid another run; it never replaces a stored response.
func (in *Inbox) apply(r *row, c *claim, o outcome) (late bool, _ error) {
	latest := r.run == c.run
	late = !latest || r.State.Settled()
	if latest && r.leaseUntil.IsZero() || late && o.state == Released {
		return false, errReported
	}
	if late || o.state == Uncertain || r.State == Uncertain {
		r.note(Entry{At: r.now, Source: SourceHandler, State: o.state, Why: o.why, Late: late})
	}
	if latest {
		r.leaseUntil = time.Time{}
	}
	switch {
	case r.State == Completed, !c.matches(r):
	case o.state == Completed:
		r.State = Completed
		r.Response, r.BodyOmitted = in.toStore(o.response)
	case latest:
		r.State = o.state
	}
	if r.State == Released && r.contradicted() {
		r.State, r.leaseUntil = Uncertain, time.Time{}
	}
	return late, nil
}

// contradicted reports whether a late run has spoken since the key was last
// resolved. A newer run that does nothing does not make the key certain again.
func (r *row) contradicted() bool {
	for _, e := range slices.Backward(r.History) {
		if e.Late || e.Source == SourceOperator || e.Source == SourceReconcile {
			return e.Late
		}
	}
	return false
}
