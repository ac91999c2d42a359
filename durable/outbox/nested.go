package outbox

import (
	"context"
	"errors"
	"time"

	"github.com/retry/retry/adapter"
	"github.com/retry/retry/durable/internal/store"
)

// An announcement is what a running send has stored of itself. Each thing is stored
// before it is done, so that a crash ends as a failure would.
type announcement struct {
	attempts int // nested ones included
	unsafe   store.Unsafe
}

// errNotAnnounced refuses what a send could not store first.
var errNotAnnounced = errors.New("outbox: could not store that the operation must not be sent again")

// announceUnsafe stores that j is about to commit, or else to make an unsafe write.
func (o *Outbox) announceUnsafe(ctx context.Context, j *job, commit bool) error {
	var a announcement
	switch {
	case commit:
		a.unsafe = store.Committed
	case j.action.request(j.id).Kind != adapter.AtMostOnce: // to which every write is unsafe
		a.unsafe = store.UnsafeWrite
	}
	if !o.announce(ctx, j, a) {
		return errNotAnnounced
	}
	return nil
}

// announce adds a to what j has stored. It reports false if that fails, if the
// record has changed, or if its workflow has no attempts left.
func (o *Outbox) announce(ctx context.Context, j *job, a announcement) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	was := j.announced
	if a = (announcement{max(a.attempts, was.attempts), max(a.unsafe, was.unsafe)}); a == was {
		return true
	}
	err := o.transact(ctx, func(ctx context.Context, tx store.Session, _ time.Time) error {
		allowed, err := tx.Outbox().Announce(ctx, j.seq, j.revision, a.attempts, a.unsafe)
		if err == nil && allowed && j.workflow != "" && a.attempts > was.attempts {
			allowed, err = tx.Outbox().Spend(ctx, map[store.Group]int{j.itsWorkflow(): a.attempts - was.attempts})
		}
		if err == nil && !allowed {
			return errUnchanged
		}
		return err
	})
	if err == nil {
		j.announced = a
	} else if !errors.Is(err, errUnchanged) {
		o.logFailure(ctx, "store what a send is about to do", err)
	}
	return err == nil
}

func (j *job) announcement() announcement {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.announced
}
