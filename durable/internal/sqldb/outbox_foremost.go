package sqldb

import (
	"context"
	"time"

	"github.com/retry/retry/durable/internal/store"
)

// foremost is how many operations Foremost takes from each place in which it looks.
const foremost = 500

// selectForemost has, of the kind in $2 and $3, the earliest $4 operations that are scheduled
// by $1, and the first that is ready of up to $4 lines. Each line costs a step or two in the index.
const selectForemost = `WITH RECURSIVE heads (head, its_lane, its_account, n) AS (
		SELECT * FROM (SELECT seq, lane, account, 1` + fromReady + ` ORDER BY lane, account, due_at LIMIT 1) AS first
		UNION ALL SELECT s.seq, s.lane, s.account, n + 1 FROM heads CROSS JOIN ` + statusTable + ` s WHERE n < $4 AND s.seq = coalesce(
			(SELECT seq` + fromReady + ` AND lane = its_lane AND account > its_account ORDER BY account, due_at LIMIT 1),
			(SELECT seq` + fromReady + ` AND lane > its_lane ORDER BY lane, account, due_at LIMIT 1)))
	SELECT head FROM heads UNION ALL SELECT * FROM (
		SELECT seq FROM ` + statusTable + " WHERE " + ofKind + " AND " + isScheduled + " AND due_at <= $1 ORDER BY due_at LIMIT $4) AS scheduled"

const fromReady = " FROM " + statusTable + " WHERE " + Ready

// Foremost implements store.Listings.
func (o Outbox) Foremost(ctx context.Context, s store.Selection, now time.Time) ([]store.Operation, error) {
	seqs, err := o.Numbers(ctx, s, store.Page{Limit: foremost})
	if err != nil || len(seqs) == 0 {
		return nil, err
	}
	if len(seqs) == foremost { // else that is all of them
		kinds, err := o.kindsDue(ctx, s.Action)
		if err != nil {
			return nil, err
		}
		for kind := range kinds {
			more, err := Column[int64](ctx, o.Conn, selectForemost, Micros(now), kind.Action, kind.Version, foremost)
			if err != nil {
				return nil, err
			}
			seqs = append(seqs, more...)
		}
	}
	q := o.searchIn("", "true", s)
	q.and("due_at + 0 <=", Micros(now))
	query := "SELECT seq" + q.from + " AND seq" + asParameter(q.arg(seqs), o.InList)
	if seqs, err = Column[int64](ctx, o.Conn, query, q.args...); err != nil || len(seqs) == 0 {
		return nil, err
	}
	return o.selectOperations(ctx, withoutPayload, "WHERE s.seq"+o.InList, seqs)
}

// kindsDue returns the kinds that have a step to come, of one action or of all. Each costs a statement or two.
func (o Outbox) kindsDue(ctx context.Context, action string) (map[store.Kind]bool, error) {
	first := func(condition string, args ...any) (stored store.Kind, _ error) {
		err := o.Scan(ctx, []any{&stored.Action, &stored.Version},
			"SELECT action, version FROM "+statusTable+" WHERE due_at IS NOT NULL AND "+condition+" ORDER BY action, version LIMIT 1", args...)
		return stored, err
	}
	kinds := map[store.Kind]bool{}
	next, err := first("action >= $1", action)
	for err == nil && next.Action != "" && (action == "" || next.Action == action) {
		last := next
		kinds[last] = true
		if next, err = first("action = $1 AND version > $2", last.Action, last.Version); err == nil && next.Action == "" {
			next, err = first("action > $1", last.Action)
		}
	}
	return kinds, err
}
