package outbox

import (
	"context"
	"slices"
	"time"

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
