package outbox

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/store"
	"github.com/retry/retry/durable/internal/upkeep"
)

// lastWrite is how long a write may go on once its context has ended.
const lastWrite = 5 * time.Second

// untilLastWrite returns a context that outlasts ctx by lastWrite.
func untilLastWrite(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		upkeep.Sleep(longer, lastWrite)
		cancel()
	})
	return longer, func() { stop(); cancel() }
}

// patience is how long a transaction may take, so that a connection that hangs
// costs no more than a lease.
func (o *Outbox) patience() time.Duration { return max(o.cfg.Lease, 15*time.Second) }

// A moment is the store's time, and this machine's from just before that was read.
type moment struct{ store, local time.Time }

// A transactor is store.DB's Transact, or its Work.
type transactor func(context.Context, func(store.Session) error) error

// ours returns the transactor for transactions in which no hook will run, and which may be silent for idle.
func (o *Outbox) ours(idle time.Duration) transactor {
	return func(ctx context.Context, run func(store.Session) error) error { return o.db.Work(ctx, idle, run) }
}

// A task is the statements of a transaction that does no harm if it is lost or repeated.
type task func(ctx context.Context, tx store.Session, now time.Time) error

func (o *Outbox) transact(ctx context.Context, run task) error {
	return o.transactWithin(ctx, o.patience(), run)
}

func (o *Outbox) transactWithin(ctx context.Context, idle time.Duration, run task) error {
	ctx, cancel := context.WithTimeout(ctx, o.patience())
	defer cancel()
	return o.db.Work(ctx, idle, func(tx store.Session) error {
		now, err := o.now(ctx, tx)
		if err != nil {
			return err
		}
		return run(ctx, tx, now)
	})
}

// commit runs a transaction for up to limit, and returns the changes that write
// saved in it. If it returns some together with an error, it was the commit that
// failed, and they may be stored all the same: ask confirm.
func (o *Outbox) commit(ctx context.Context, limit time.Duration, transact transactor, write func(context.Context, store.Session) ([]*change, error)) ([]*change, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	giveUp := time.AfterFunc(limit, cancel)
	defer giveUp.Stop()

	var saved []*change
	err := transact(ctx, func(tx store.Session) error {
		changes, err := write(ctx, tx)
		if err != nil {
			return err
		}
		// A claim's lease is running. Wait for the reply no longer than leaves time to confirm it.
		if saved = changes; slices.ContainsFunc(saved, (*change).running) {
			giveUp.Reset(max(upkeep.RenewEvery(o.cfg.Lease), time.Second))
		}
		return nil
	})
	return saved, err
}

// confirm returns those of changes that are stored, after a commit that failed:
// the database may have carried it out, and only the reply been lost. It keeps
// asking until ctx ends, and then returns none.
func (o *Outbox) confirm(ctx context.Context, changes []*change) (stored []*change) {
	if len(changes) == 0 {
		return nil
	}
	err := upkeep.Persist(ctx, func() error {
		stored = nil
		err := o.transact(ctx, func(ctx context.Context, tx store.Session, _ time.Time) error {
			if err := awaitEnd(ctx, tx, changes); err != nil {
				return err
			}
			for _, c := range changes {
				if ok, err := c.isStored(ctx, tx); err != nil {
					return err
				} else if ok {
					stored = append(stored, c)
				}
			}
			return nil
		})
		if err != nil {
			o.logFailure(ctx, "find out whether a commit went through", err)
		}
		return err
	})
	if err != nil {
		return nil
	}
	return stored
}

// awaitEnd waits until the transaction that saved changes has ended, as its commit may still be on
// its way. A row that is free, or that has moved on, shows that without a wait for the application's lock.
func awaitEnd(ctx context.Context, tx store.Session, changes []*change) error {
	seqs := make([]int64, len(changes))
	for i, c := range changes {
		seqs[i] = c.seq
	}
	free, err := tx.Outbox().LockEach(ctx, seqs)
	if err != nil || len(free) > 0 {
		return err
	}
	op, err := tx.Outbox().Get(ctx, string(changes[0].id))
	if op != nil && op.Revision < changes[0].revision {
		_, err = tx.Outbox().Lock(ctx, op.ID)
	}
	return err
}

// An edit applies events to an operation that tx has locked, or returns errUnchanged.
type edit func(ctx context.Context, tx store.Session, c *change, now moment) error

// A locker is store.Outbox's Lock, or its TryLock.
type locker func(store.Outbox, context.Context, string) (*store.Operation, error)

// errUnchanged ends an update that finds nothing to do.
var errUnchanged = errors.New("nothing to change")

// update changes one operation, in a transaction of its own.
//
// If that leaves the hook to run and the action is known, it runs in the same
// transaction. Should that fail, the change is made again without it.
func (o *Outbox) update(ctx context.Context, id retry.Key, lock locker, e edit) (*change, error) {
	var h hookCall
	c, err := o.updateOnce(ctx, id, lock, e, &h)
	if err != nil && h.of != nil { // the commit may be what failed, on a deferred constraint
		h.failure = o.logHookFailure(ctx, h.of, cmp.Or(h.err, err))
		_ = upkeep.Persist(ctx, func() error { // the first transaction may still have the row
			if c, err = o.updateOnce(ctx, id, lock, e, &h); errors.Is(err, store.ErrLocked) {
				return err
			}
			return nil
		})
	}
	if err != nil {
		return nil, err
	}
	o.tellObservers(ctx, c)
	return c, nil
}

// A hookCall is what became of the hook during one update.
type hookCall struct {
	of      *change // for which it was called, if it was
	err     error   // its own
	failure string  // to store, in place of calling it again
}

var errHookFailed = errors.New("the hook failed")

func (o *Outbox) updateOnce(ctx context.Context, id retry.Key, lock locker, e edit, h *hookCall) (*change, error) {
	limit := o.patience() + o.longestHook()
	txCtx, abandon := context.WithCancel(ctx)
	defer abandon()
	saved, err := o.commit(txCtx, limit, o.db.Transact, func(ctx context.Context, tx store.Session) ([]*change, error) {
		if err := tx.LimitIdle(ctx, limit); err != nil {
			return nil, err
		}
		c, now, err := o.lock(ctx, tx, id, lock)
		if err != nil {
			return nil, err
		}
		if err := e(ctx, tx, c, now); err != nil {
			return nil, err
		}
		settles := c.Next == StepSettle && c.action != nil
		if settles {
			c.apply(event{kind: hookEnded, now: now.store, result: result{text: h.failure}})
		}
		saved := []*change{c} // first, since the hook may use the outbox, and must find its own operation settled
		if err := save(ctx, tx, saved); err != nil {
			return nil, err
		}
		if settles && h.failure == "" {
			if h.of, h.err = c, o.runHook(ctx, tx, c); h.err != nil {
				abandon() // the hook may still be running, and a rollback would wait for it
				return nil, errHookFailed
			}
		}
		return saved, nil
	})
	if err != nil {
		asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWrite)
		defer cancel()
		if saved = o.confirm(asking, saved); len(saved) == 0 {
			return nil, err
		}
	}
	return saved[0], nil
}

// lock begins a change of one operation. The time is read once the lock is held.
func (o *Outbox) lock(ctx context.Context, tx store.Session, id retry.Key, lock locker) (*change, moment, error) {
	r, err := oneRow(lock(tx.Outbox(), ctx, string(id)))
	if err != nil {
		return nil, moment{}, err
	}
	local := time.Now()
	now, err := o.now(ctx, tx)
	if err != nil {
		return nil, moment{}, err
	}
	changes, _, err := o.prepare(ctx, tx, []*row{r}, now, store.NoLock)
	if err != nil {
		return nil, moment{}, err
	}
	return changes[0], moment{now, local}, nil
}

// prepare begins a change of each of rows, with what it must know of its workflow and its pauses.
func (o *Outbox) prepare(ctx context.Context, tx store.Session, rows []*row, now time.Time, lock store.WorkflowLock) ([]*change, workflows, error) {
	shared, err := readWorkflows(ctx, tx, rows, lock)
	if err != nil {
		return nil, nil, err
	}
	pauses, err := readPauses(ctx, tx, rows, func(r *row) bool { return r.idle() && !r.Deadline.IsZero() })
	changes, actions := make([]*change, len(rows)), o.registered()
	for i, r := range rows {
		c := newChange(r, find(actions, r.action, r.version))
		c.Shared, c.paused = shared.allowance(r), pauses.held(r, now)
		changes[i] = c
	}
	return changes, shared, err
}

// record stores j's result by itself, against the row as it now is. If that is
// locked, as by a transaction of the application's, it returns store.ErrLocked.
func (o *Outbox) record(ctx context.Context, j *job) error {
	_, err := o.update(ctx, j.id, store.Outbox.TryLock, func(_ context.Context, _ store.Session, c *change, now moment) error {
		switch {
		case c.seq != j.seq: // it was pruned, and its key used again
			return errUnchanged
		case j.Next != StepSettle:
			c.apply(event{kind: stepEnded, now: now.store, result: j.result})
		case !c.heldAt(j.Epoch) || c.Next != StepSettle:
			return errUnchanged
		}
		return nil
	})
	switch {
	case errors.Is(err, errUnchanged), errors.Is(err, ErrNotFound):
		return nil
	case err != nil && !errors.Is(err, store.ErrLocked):
		o.logFailure(ctx, "store a result", err)
	}
	return err
}
