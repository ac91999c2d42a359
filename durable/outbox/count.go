package outbox

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/retry/retry/durable/internal/sqldb"
)

// maxFinalCount is where counting stops in a final state, which only grows.
const maxFinalCount = 100_000

// Count is how many operations are in one state.
type Count struct {
	State  State
	Count  int64
	More   bool          // counting stopped at Count: at 100,000, and only in a final state
	Oldest time.Duration // since the oldest of them was enqueued
}

// Counts returns a Count for each of [States], in that order.
func (o *Outbox) Counts(ctx context.Context, scope Scope) ([]Count, error) {
	return o.count(ctx, scope, States())
}

// Measure calls report for each state that is not final, empty ones too, over all
// accounts. It suits a metrics callback: its cost does not grow with the number of
// settled operations.
func (o *Outbox) Measure(ctx context.Context, report func(state string, count int64, oldest time.Duration)) error {
	counts, err := o.count(ctx, AllAccounts(), slices.DeleteFunc(States(), State.Final))
	for _, c := range counts {
		report(string(c.State), c.Count, c.Oldest)
	}
	return err
}

func (o *Outbox) count(ctx context.Context, scope Scope, states []State) ([]Count, error) {
	counts := make([]Count, len(states))
	err := o.db.Read(ctx, func(tx sqldb.Conn) error {
		now, err := o.now(ctx, tx)
		for i := 0; i < len(states) && err == nil; i++ {
			counts[i], err = countState(ctx, tx, scope, states[i], now)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("outbox: count: %w", err)
	}
	return counts, nil
}

func countState(ctx context.Context, tx sqldb.Conn, scope Scope, state State, now time.Time) (Count, error) {
	c, limit := Count{State: state}, int64(math.MaxInt64)
	if state.Final() {
		limit = maxFinalCount + 1
	}
	err := scope.each(state, []any{nil}, func(where string, args []any) error {
		var n, created int64
		args[0] = limit - c.Count
		inOrder := "SELECT seq FROM retry_outbox_status WHERE " + where + " ORDER BY seq LIMIT "
		err := tx.Get(ctx, []any{&n, &created}, "SELECT (SELECT count(*) FROM ("+inOrder+"$1) AS counted), "+
			"coalesce((SELECT created_at FROM retry_outbox WHERE seq = ("+inOrder+"1)), 0)", args...)
		if c.Count += n; created != 0 {
			c.Oldest = max(c.Oldest, now.Sub(sqldb.Time(created)))
		}
		return err
	})
	if c.Count == limit {
		c.Count, c.More = maxFinalCount, true
	}
	return c, err
}
