package outbox

import (
	"context"
	"fmt"
	"time"

	"github.com/retry/retry/durable/internal/sqldb"
)

const pruneBatch = 500

// Prune deletes the operations that have been settled for longer than age, in
// all accounts, and returns how many. It works in short transactions, and after
// each that deleted any it calls progress, if that is not nil, with the total so
// far. It never deletes an operation that is not settled.
//
// A pruned key is free again: enqueueing it makes a new operation, with the same
// ID, that is sent. So age must cover the latest that a caller may repeat a key.
func (o *Outbox) Prune(ctx context.Context, age time.Duration, progress func(deleted int)) (int, error) {
	if age <= 0 {
		return 0, invalid("the age to prune at is %v; it must be positive", age)
	}
	return o.prune(ctx, age, func(*row) bool { return true }, progress)
}

// pruneRegularly applies Config.Retention until ctx ends.
func (o *Outbox) pruneRegularly(ctx context.Context) {
	if o.cfg.Retention == 0 {
		return
	}
	known := func(r *row) bool { return find(o.registered(), r.action, r.version) != nil }
	for {
		if _, err := o.prune(ctx, o.cfg.Retention, known, nil); err != nil {
			o.logFailure(ctx, "prune", err)
		}
		if !sleep(ctx, max(min(o.cfg.Retention/10, 10*time.Minute), o.cfg.PollInterval)) {
			return
		}
	}
}

func (o *Outbox) prune(ctx context.Context, age time.Duration, ours func(*row) bool, progress func(int)) (total int, _ error) {
	pace := o.db.Pace()
	for _, state := range []State{Succeeded, Failed, Cancelled} {
		for after, more := int64(0), true; more; {
			pace(ctx)
			var seqs []int64
			err := o.transact(ctx, func(ctx context.Context, tx sqldb.Conn, now moment) error {
				rows, err := selectRows(ctx, tx, withoutPayload, "WHERE s.state = $1 AND s.seq > $2 ORDER BY s.seq LIMIT $3"+lockFree(tx),
					string(state), after, pruneBatch)
				if err != nil {
					return err
				}
				cutoff := now.store.Add(-age)
				for _, r := range rows {
					if after = r.seq; r.Next == "" && later(r.created, r.Updated).Before(cutoff) && ours(r) {
						seqs = append(seqs, r.seq)
					}
				}
				// What was enqueued after the cutoff cannot have settled before it.
				more = len(rows) == pruneBatch && rows[pruneBatch-1].created.Before(cutoff)
				return remove(ctx, tx, seqs)
			})
			if err != nil {
				return total, fmt.Errorf("outbox: prune: %w", err)
			}
			if total += len(seqs); len(seqs) > 0 && progress != nil {
				progress(total)
			}
		}
	}
	return total, nil
}

func remove(ctx context.Context, tx sqldb.Conn, seqs []int64) error {
	if len(seqs) == 0 {
		return nil
	}
	for _, table := range []string{"retry_outbox_history", "retry_outbox_status", "retry_outbox"} {
		if _, err := tx.Exec(ctx, "DELETE FROM "+table+" WHERE "+tx.In("seq", "$1"), tx.List(seqs)); err != nil {
			return err
		}
	}
	return nil
}
