package inbox

import (
	"context"
	"fmt"
	"time"

	"github.com/retry/retry/durable/internal/sqldb"
)

const pruneBatch = 500

// Prune deletes the keys that have been settled for longer than age, in all
// accounts, and returns how many. It works in short transactions, and after each
// that deleted any it calls progress, if that is not nil, with the total so far.
// It never deletes a key that is Running or Uncertain.
//
// A pruned key is new again, and a request that carries it runs. So age must
// cover the latest that a caller may repeat a key: an outbox's KeyRetention.
func (in *Inbox) Prune(ctx context.Context, age time.Duration, progress func(deleted int)) (int, error) {
	if age <= 0 {
		return 0, invalid("the age to prune at is %v; it must be positive", age)
	}
	total, pace := 0, in.db.Pace()
	for _, state := range []State{Completed, Released} {
		for deleted := pruneBatch; deleted == pruneBatch; {
			pace(ctx)
			var err error
			if deleted, err = in.pruneSome(ctx, state, age); err != nil {
				return total, fmt.Errorf("inbox: prune: %w", err)
			}
			if total += deleted; deleted > 0 && progress != nil {
				progress(total)
			}
		}
	}
	return total, nil
}

func (in *Inbox) pruneSome(ctx context.Context, state State, age time.Duration) (int, error) {
	var deleted int64
	err := in.briefly(ctx, func(tx sqldb.Conn) (err error) {
		if err := tx.UseIndexes(ctx); err != nil {
			return err
		}
		now, micros := in.now()
		deleted, err = tx.Exec(ctx, `DELETE FROM retry_inbox WHERE (account, key) IN (SELECT account, key FROM retry_inbox
			WHERE state = $2 AND updated_at < `+now+" - $3 ORDER BY updated_at LIMIT $4"+tx.SkipLocked()+")",
			micros, state.column(), age.Microseconds(), pruneBatch)
		return err
	})
	return int(deleted), err
}
