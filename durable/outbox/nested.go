package outbox

import (
	"context"
	"errors"
	"time"

	"github.com/retry/retry/durable/internal/store"
)

// An announcement is what a running send has stored of itself. Each thing is stored
// before it is done, so that a crash ends as a failure would.
type announcement struct {
	attempts int  // nested ones included
	unsafe   bool // a Commit, or a write that the action's declaration does not cover
}

// errNotAnnounced refuses what a send could not store first.
var errNotAnnounced = errors.New("outbox: could not store that the operation must not be sent again")

// announce adds a to what j has stored. It reports false if that fails, if the
// record has changed, or if its workflow has no attempts left.
func (o *Outbox) announce(ctx context.Context, j *job, a announcement) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	was := j.announced
	if a = (announcement{max(a.attempts, was.attempts), a.unsafe || was.unsafe}); a == was {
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
