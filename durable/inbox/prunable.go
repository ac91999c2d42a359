package inbox

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/retry/retry/durable/internal/store"
	"github.com/retry/retry/durable/internal/upkeep"
)

// Prunable counts what [Inbox.Prune] would delete now, for a person to decide. It also returns
// a Prune that keeps to that count: it leaves what comes of age while they think.
func (in *Inbox) Prunable(ctx context.Context, age time.Duration) (n int, prune func(context.Context, func(deleted int)) (int, error), _ error) {
	if err := upkeep.CheckAge(pkg, age); err != nil {
		return 0, nil, err
	}
	var batches []upkeep.Batch
	err := in.db.Read(ctx, func(tx store.Session) error {
		now, err := tx.Now(ctx)
		if err != nil {
			return err
		}
		cutoff := cmp.Or(in.now(), now).Add(-age)
		for _, state := range []State{Completed, Released} {
			more, err := countBefore(ctx, tx.Inbox(), state, cutoff)
			if err != nil {
				return err
			}
			n, batches = n+more, append(batches, in.pruneCounted(state, cutoff, more))
		}
		return nil
	})
	if err != nil {
		return 0, nil, fmt.Errorf("inbox: count: %w", err)
	}
	return n, func(ctx context.Context, progress func(int)) (int, error) {
		return upkeep.Prune(ctx, pkg, in.db, age, progress, batches...)
	}, nil
}

// countBefore counts the keys that reached a settled state before cutoff.
func countBefore(ctx context.Context, keys store.Inbox, state State, cutoff time.Time) (n int, _ error) {
	for which := (store.KeySelection{State: string(state)}); ; {
		page, err := keys.List(ctx, cutoff, which, upkeep.PruneBatch)
		for _, k := range page {
			if !k.Updated.Before(cutoff) {
				return n, err
			}
			n, which.AfterUpdated, which.After = n+1, k.Updated, k.KeyID
		}
		if len(page) < upkeep.PruneBatch {
			return n, err
		}
	}
}

// pruneCounted deletes up to left of those keys.
func (in *Inbox) pruneCounted(state State, cutoff time.Time, left int) upkeep.Batch {
	return func(ctx context.Context, _ time.Duration) (deleted int, more bool, err error) {
		err = in.briefly(ctx, func(keys store.Inbox, _ time.Time) (err error) {
			deleted, err = keys.Prune(ctx, string(state), cutoff, min(left, upkeep.PruneBatch))
			return err
		})
		left -= deleted
		return deleted, deleted == upkeep.PruneBatch, err
	}
}
