package inbox

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/sqldb"
)

// outcome is what a run outside a transaction reports.
type outcome struct {
	state    State    // Completed, Released or Uncertain
	response Response // if Completed
	why      string   // for the history
}

var errResolved = errors.New("inbox: the lease lapsed, and the key was resolved")

// lease commits c's key as Running, calls work, and stores its outcome. An error
// means that work was not called. If the outcome cannot be stored, the lease lapses.
func (in *Inbox) lease(ctx context.Context, c *claim, work func(context.Context) outcome) error {
	taken := false
	err := in.db.Transact(ctx, func(tx sqldb.Conn) error {
		err := in.take(ctx, tx, c, in.cfg.Lease)
		taken = err == nil
		return err
	})
	if err != nil {
		if taken { // the commit may have gone through
			in.report(ctx, c, outcome{state: Released, why: "the handler was not called"})
		}
		return err
	}

	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	stopRenewing := in.keepRenewing(ctx, c, abort)
	result := outcome{state: Uncertain, why: "the handler panicked"} // unless it returns
	defer func() {
		stopRenewing()
		in.report(ctx, c, result)
	}()
	result = work(ctx)
	return nil
}

// keepRenewing extends c's lease until stop is called. It goes on after ctx has
// ended, because a handler that has not returned can still act.
func (in *Inbox) keepRenewing(ctx context.Context, c *claim, abort context.CancelCauseFunc) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for tick := time.Tick(in.cfg.Lease / 4); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
			}
			if err := in.renew(ctx, c); errors.Is(err, errResolved) {
				abort(err)
				return
			} else if err != nil && ctx.Err() == nil {
				in.logFailure(ctx, c, "cannot renew a lease", err)
			}
		}
	}()
	return func() { cancel(); <-stopped }
}

// renew takes up even a lease that has lapsed, if nobody has resolved the key.
func (in *Inbox) renew(ctx context.Context, c *claim) error {
	ctx, cancel := context.WithTimeout(ctx, max(in.cfg.Lease/2, time.Second))
	defer cancel()
	return in.briefly(ctx, func(tx sqldb.Conn) error {
		now, micros := in.now()
		n, err := tx.Exec(ctx, "UPDATE retry_inbox SET lease_until = "+now+` + $5
			WHERE account = $2 AND key = $3 AND run = $4 AND state NOT IN ('completed', 'released')`,
			micros, c.account, string(c.key), c.run, in.cfg.Lease.Microseconds())
		if err == nil && n == 0 {
			return errResolved
		}
		return err
	})
}

// reportPatience is how long a response is held back while its outcome cannot be stored.
const reportPatience = 15 * time.Second

var errReported = errors.New("inbox: nothing to store")

// report stores the outcome of c's run, trying again if the database fails.
func (in *Inbox) report(ctx context.Context, c *claim, o outcome) {
	ctx = retry.NewWorkflow(context.WithoutCancel(ctx))
	patient := retry.Policy{
		MaxAttempts: retry.Unlimited, Timeout: min(reportPatience, max(in.cfg.Timeout, time.Second)),
		Backoff: retry.FullJitter{Base: 20 * time.Millisecond, Cap: time.Second},
	}
	var late bool
	err := patient.Do(ctx, retry.Idempotent(func(ctx context.Context) error {
		_, err := in.amend(ctx, c.identity, func(r *row) (err error) {
			late, err = in.apply(r, c, o)
			return err
		})
		if errors.Is(err, errReported) || errors.Is(err, ErrNotFound) {
			return nil
		}
		return retry.Transient(err)
	}))
	about := []any{"account", c.account, "key", string(c.key), "outcome", string(o.state), "why", o.why}
	switch {
	case err != nil:
		in.logFailure(ctx, c, "cannot store an outcome, so the key will be uncertain", err)
	case late:
		in.cfg.Logger.ErrorContext(ctx, "inbox: a handler reported after its key had been resolved", about...)
	case o.state == Uncertain:
		in.cfg.Logger.WarnContext(ctx, "inbox: a key is uncertain", about...)
	}
}

// apply changes r by the outcome of c's run. A run is late if its key was resolved
// meanwhile. Its word then goes in the history, and changes the key only so as to
// forbid another run; it never replaces a stored response.
func (in *Inbox) apply(r *row, c *claim, o outcome) (late bool, _ error) {
	latest := r.run == c.run
	late = !latest || r.State.Settled()
	if latest && r.leaseUntil == 0 || late && o.state == Released {
		return false, errReported
	}
	if late || o.state == Uncertain || r.State == Uncertain {
		r.note(Entry{At: r.now, Source: SourceHandler, State: o.state, Why: o.why, Late: late})
	}
	if latest {
		r.leaseUntil = 0
	}
	switch {
	case r.State == Completed, !bytes.Equal(r.fingerprint, c.fingerprint):
	case o.state == Completed:
		r.State = Completed
		r.Response, r.BodyOmitted = in.toStore(o.response)
	case latest:
		r.State = o.state
	}
	if r.State == Released && r.contradicted() {
		r.State, r.leaseUntil = Uncertain, 0
	}
	return late, nil
}

// contradicted reports whether a late run has spoken since the key was last
// resolved. A newer run that does nothing cannot clear that doubt.
func (r *row) contradicted() bool {
	for _, e := range slices.Backward(r.History) {
		if e.Late || e.Source == SourceOperator || e.Source == SourceReconcile {
			return e.Late
		}
	}
	return false
}
