package outbox

import (
	"context"
	"time"

	"github.com/retry/retry/durable/internal/store"
	"github.com/retry/retry/durable/internal/upkeep"
)

// Prunable counts what [Outbox.Prune] would delete now, for a person to decide. It also returns
// a Prune that keeps to that count: it leaves what comes of age while they think.
func (o *Outbox) Prunable(ctx context.Context, age time.Duration) (n int, prune func(context.Context, func(deleted int)) (int, error), _ error) {
	if err := upkeep.CheckAge(pkg, age); err != nil {
		return 0, nil, err
	}
	var counted time.Time
	err := o.count(ctx, func(c counter) error {
		counted = c.now
		for _, state := range States() {
			if !state.Final() {
				continue
			}
			more, err := c.prunable(ctx, state, age)
			if n += more; err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return 0, nil, err
	}
	left := n
	return n, func(ctx context.Context, progress func(int)) (int, error) {
		return o.prune(ctx, age, func(r *row) bool {
			if left == 0 || !r.prunableAt(counted, age) {
				return false
			}
			left--
			return true
		}, progress)
	}, nil
}

func (c counter) prunable(ctx context.Context, state State, age time.Duration) (n int, _ error) {
	for page := (store.Page{Limit: upkeep.PruneBatch}); ; {
		rows, err := allRows(c.tx.Outbox().List(ctx, AllAccounts().selection(state, Filter{}), page))
		for _, r := range rows {
			if page.After = r.seq; r.prunableAt(c.now, age) {
				n++
			}
		}
		// What was enqueued after the cutoff cannot have settled before it.
		if len(rows) < page.Limit || !rows[len(rows)-1].created.Before(c.now.Add(-age)) {
			return n, err
		}
	}
}

// prunableAt reports whether r, which is final, has by now been settled for longer than age.
func (r *row) prunableAt(now time.Time, age time.Duration) bool {
	return r.Next == "" && r.changed().Before(now.Add(-age))
}
