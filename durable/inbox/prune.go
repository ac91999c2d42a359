package inbox

import (
	"context"
	"time"

	"github.com/retry/retry/durable/internal/store"
	"github.com/retry/retry/durable/internal/upkeep"
)

// Prune deletes the keys that have been settled for longer than age, in all
// accounts, and returns how many. It works in short transactions, and after each
// that deleted any it calls progress, if that is not nil, with the total so far.
// It never deletes a key that is Running or Uncertain. On SQLite the responses leave
// the file and its log too or, if a long reader prevents that, at the next prune.
//
// A pruned key is new again, and a request that carries it runs. So age must
// cover the latest that a caller may repeat a key: an outbox's KeyRetention.
func (in *Inbox) Prune(ctx context.Context, age time.Duration, progress func(deleted int)) (int, error) {
	tell := func(deleted int) {
		if progress != nil {
			_ = in.protect(ctx, "Prune's progress", func() { progress(deleted) }) // it is logged
		}
	}
	return upkeep.Prune(ctx, pkg, in.db, age, tell, in.pruneState(Completed), in.pruneState(Released))
}

func (in *Inbox) pruneState(state State) upkeep.Batch {
	return func(ctx context.Context, age time.Duration) (deleted int, more bool, err error) {
		err = in.briefly(ctx, func(keys store.Inbox, now time.Time) (err error) {
			deleted, err = keys.Prune(ctx, string(state), now.Add(-age), upkeep.PruneBatch)
			return err
		})
		return deleted, deleted == upkeep.PruneBatch, err
	}
}
