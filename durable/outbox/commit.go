package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/retry/retry/durable/internal/sqldb"
)

// lastWrite is how long a result may take to be stored once its context has ended.
const lastWrite = 5 * time.Second

// A moment is the store's time, and this machine's from just before that was read.
type moment struct{ store, local time.Time }

// transact runs a transaction of the workers', and gives it the time. A
// connection that hangs costs no more than a lease.
func (o *Outbox) transact(ctx context.Context, run func(ctx context.Context, tx sqldb.Conn, now moment) error) error {
	ctx, cancel := context.WithTimeout(ctx, o.patience())
	defer cancel()
	return o.db.Transact(ctx, func(tx sqldb.Conn) error {
		local := time.Now()
		now, err := tx.BeginWork(ctx, o.patience())
		if err != nil {
			return err
		}
		return run(ctx, tx, moment{o.orClock(now), local})
	})
}

func (o *Outbox) patience() time.Duration { return max(o.cfg.Lease, 15*time.Second) }

// hookPatience is patience for a transaction in which a hook may run.
func (o *Outbox) hookPatience() time.Duration {
	var hook time.Duration
	for _, a := range o.registered() {
		if a.hooked {
			hook = max(hook, min(a.policy.AttemptTimeout, 24*time.Hour))
		}
	}
	return o.patience() + hook
}

// amend changes the one operation that where picks, in a transaction of its own.
// Edit applies events to it under its lock, or returns errUnchanged.
//
// If that leaves the hook to run and the action is known, it runs in the same
// transaction. Should that fail, the change is made again without it.
func (o *Outbox) amend(ctx context.Context, where string, arg any, edit func(*change, moment) error) (*change, error) {
	var (
		c       *change
		hookRan bool
		hookErr error
	)
	attempt := func(tx sqldb.Conn) error {
		if err := tx.LimitIdle(ctx, o.hookPatience()); err != nil {
			return err
		}
		r, err := selectRow(ctx, tx, where+lock(tx), arg)
		if err != nil {
			return err
		}
		local := time.Now()
		now, err := o.now(ctx, tx)
		if err != nil {
			return err
		}
		c = newChange(r, find(o.registered(), r.action, r.version))
		if err := edit(c, moment{now, local}); err != nil {
			return err
		}
		if c.Next == StepSettle && c.action != nil {
			ended := event{kind: hookEnded, now: now}
			if hookErr != nil {
				ended.result.text = describe(fmt.Errorf("OnSettle: %w", hookErr))
			} else if err := o.runHook(ctx, tx, c, &hookRan); err != nil {
				return err
			}
			c.apply(ended)
		}
		_, err = write(ctx, tx, []*change{c})
		return err
	}

	err := o.db.Transact(ctx, attempt)
	if err != nil && hookRan { // the commit may be what fails, on a deferred constraint
		hookErr = err
		o.cfg.Logger.ErrorContext(ctx, "outbox: OnSettle failed, and will run again", c.attrs("error", describe(err))...)
		o.logPanic(ctx, &c.row, err)
		err = o.db.Transact(ctx, attempt)
	}
	if err != nil {
		return c, err
	}
	o.report(ctx, c)
	return c, nil
}

// errUnchanged ends an amend that finds nothing to do.
var errUnchanged = errors.New("nothing to change")

func (o *Outbox) runHook(ctx context.Context, tx sqldb.Conn, c *change, ran *bool) error {
	*ran = true
	fns, err := c.action.bind(&c.row)
	if err != nil {
		return err
	}
	record := c.record()
	record.Next, record.NextAt, record.LastError = "", time.Time{}, c.LastError // as it will be

	hook, cancel := context.WithTimeout(ctx, c.action.policy.AttemptTimeout)
	defer cancel()
	if err := protect(func() error { return fns.settle(hook, tx.Native, record) }); err != nil {
		return err
	}
	return hook.Err() // a statement that it cut off may have ended the transaction
}

// record stores j's result by itself, against the row as it now is. It keeps
// trying until ctx ends.
func (o *Outbox) record(ctx context.Context, j *job) error {
	for pause := minPause; ; pause = min(pause*2, maxPause) {
		try, cancel := context.WithTimeout(ctx, o.hookPatience())
		_, err := o.amend(try, "WHERE s.seq = $1", j.seq, func(c *change, now moment) error {
			if j.Next != StepSettle {
				c.apply(event{kind: stepEnded, now: now.store, result: j.result})
			} else if !c.heldAt(j.Epoch) || c.Next != StepSettle {
				return errUnchanged
			}
			return nil
		})
		cancel()
		if err == nil || errors.Is(err, errUnchanged) || errors.Is(err, ErrNotFound) {
			return nil
		}
		o.logFailure(ctx, "store a result", err)
		if !sleep(ctx, pause) {
			return err
		}
	}
}

// The bounds on the pause after a database failure.
const (
	minPause = 20 * time.Millisecond
	maxPause = 2 * time.Second
)

// storeCost reports whether j's row is as j left it, and if so stores its attempts.
func (o *Outbox) storeCost(ctx context.Context, j *job, used int) (held bool, err error) {
	var n int64
	err = o.transact(ctx, func(ctx context.Context, tx sqldb.Conn, _ moment) (err error) {
		n, err = tx.Exec(ctx, "UPDATE retry_outbox_status SET cost = $1 WHERE seq = $2 AND revision = $3", used, j.seq, j.revision)
		return err
	})
	return err == nil && n == 1, err
}
