package outbox

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/retry/retry/durable/internal/store"
)

// maxFinalCount is where counting stops in a final state, which only grows.
const maxFinalCount = 100_000

// Count is how many operations are in one state.
type Count struct {
	State  State
	Count  int64
	More   bool          // counting stopped at Count: at 100,000, and only in a final state
	Oldest time.Duration // since the oldest of them was enqueued

	// Unsettled is how many of those in a final state still wait for
	// Action.OnSettle to succeed. It has no limit.
	Unsettled int64

	// Overdue is how long the step that has waited longest for a worker has been due,
	// or a lease has been lapsed. It leaves out whatever has a Record.WaitsFor, so it
	// grows only when workers are gone, or too few. It may be too low when more than
	// 500 lanes or accounts have a backlog in one action.
	Overdue time.Duration
}

// Counts returns a Count for each of [States], in that order.
func (o *Outbox) Counts(ctx context.Context, scope Scope) ([]Count, error) {
	return o.CountMatching(ctx, scope, Filter{})
}

// CountMatching is Counts for the operations that f keeps: it returns a Count for each
// of f.States, or for all if that is empty. It ignores f.Limit and f.After.
func (o *Outbox) CountMatching(ctx context.Context, scope Scope, f Filter) (counts []Count, _ error) {
	if err := f.validate(); err != nil {
		return nil, err
	}
	err := o.count(ctx, func(c counter) error {
		for _, state := range f.states() {
			count, err := c.state(ctx, scope.selection(state, f))
			if err != nil {
				return err
			}
			counts = append(counts, count)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return counts, nil
}

// counter counts on one snapshot.
type counter struct {
	outbox *Outbox
	tx     store.Session
	now    time.Time
}

func (o *Outbox) count(ctx context.Context, run func(counter) error) error {
	err := o.db.Read(ctx, func(tx store.Session) error {
		now, err := o.now(ctx, tx)
		if err != nil {
			return err
		}
		return run(counter{o, tx, now})
	})
	if err != nil {
		return fmt.Errorf("outbox: count: %w", err)
	}
	return nil
}

// state returns the whole Count of a selection.
func (c counter) state(ctx context.Context, s store.Selection) (Count, error) {
	final, limit := State(s.State).Final(), int64(math.MaxInt64)
	if final {
		limit = maxFinalCount + 1
	}
	n, oldest, err := c.tx.Outbox().Count(ctx, s, limit)
	count := Count{State: State(s.State), Count: min(n, limit-1), More: n == limit, Oldest: c.since(oldest)}
	if err == nil && n > 0 && final {
		s.Unsettled = true
		n, _, err = c.tx.Outbox().Count(ctx, s, math.MaxInt64)
		count.Unsettled = n
	}
	if err != nil || n == 0 {
		return count, err
	}
	late, err := c.overdue(ctx, s)
	for _, d := range late {
		count.Overdue = max(count.Overdue, d)
	}
	return count, err
}

// overdue returns Count.Overdue for each kind in a selection.
func (c counter) overdue(ctx context.Context, s store.Selection) (map[store.Kind]time.Duration, error) {
	if State(s.State).NeedsPerson() { // no worker comes for these
		return nil, nil
	}
	rows, err := allRows(c.tx.Outbox().Foremost(ctx, s, c.now))
	if err != nil {
		return nil, err
	}
	around, err := c.outbox.survey(ctx, c.tx, rows)
	late := map[store.Kind]time.Duration{}
	for _, r := range rows {
		if around.record(r).WaitsFor == "" {
			late[r.kind()] = max(late[r.kind()], c.since(around.freeSince(r)))
		}
	}
	return late, err
}

// freeSince returns when r fell due or, if that is later, when a pause or its lane last let it go.
func (s *surroundings) freeSince(r *row) time.Time {
	if !r.idle() {
		return r.Due
	}
	since := r.Due
	for _, p := range s.pauses.covering(r) {
		since = later(since, p.End)
	}
	return since
}

// since returns 0 for the zero time.
func (c counter) since(t time.Time) time.Duration {
	if t.IsZero() {
		return 0
	}
	return max(c.now.Sub(t), 0)
}
