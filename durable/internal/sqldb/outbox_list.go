package sqldb

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/retry/retry/durable/internal/store"
)

// List implements store.Listings.
func (o Outbox) List(ctx context.Context, s store.Selection, page store.Page) ([]store.Operation, error) {
	seqs, err := o.Numbers(ctx, s, page)
	if err != nil || len(seqs) == 0 {
		return nil, err
	}
	ops, err := o.Numbered(ctx, seqs)
	if page.NewestFirst {
		slices.Reverse(ops)
	}
	return ops, err
}

// Numbers implements store.Listings.
func (o Outbox) Numbers(ctx context.Context, s store.Selection, page store.Page) (seqs []int64, _ error) {
	if page.NewestFirst && page.After == 0 {
		page.After = math.MaxInt64
	}
	searches, err := o.searches(ctx, s)
	for _, q := range searches {
		q = q.beyond(page.After, page.NewestFirst)
		query := "SELECT seq" + q.from + q.order + " LIMIT " + q.arg(page.Limit)
		more, err := Column[int64](ctx, o.Conn, query, q.args...)
		if err != nil {
			return nil, err
		}
		seqs = append(seqs, more...)
		if slices.Sort(seqs); page.NewestFirst {
			slices.Reverse(seqs)
		}
		seqs = seqs[:min(len(seqs), page.Limit)]
	}
	return seqs, err
}

// LastNumber implements store.Listings.
func (o Outbox) LastNumber(ctx context.Context) (seq int64, _ error) {
	err := o.Scan(ctx, []any{&seq}, "SELECT coalesce(max(seq), 0) FROM "+statusTable)
	return seq, err
}

// Numbered implements store.Listings.
func (o Outbox) Numbered(ctx context.Context, seqs []int64) ([]store.Operation, error) {
	ops, err := o.selectOperations(ctx, withoutPayload, "WHERE s.seq"+o.InList, seqs)
	slices.SortFunc(ops, func(a, b store.Operation) int { return cmp.Compare(a.Seq, b.Seq) })
	return ops, err
}

// createdAt is when the operation with a number was created, or 0 if there is none.
func createdAt(seq string) string {
	return "coalesce((SELECT o.created_at FROM {schema}.retry_outbox o WHERE o.seq = " + seq + "), 0)"
}

// Count implements store.Listings. It reads each range once: up to its oldest row, and then on from there.
func (o Outbox) Count(ctx context.Context, s store.Selection, limit int64) (total int64, oldest time.Time, _ error) {
	searches, err := o.searches(ctx, s)
	for _, q := range searches {
		var seq, created, more int64
		first := q.beyond(0, false)
		err := o.Scan(ctx, []any{&seq, &created}, "SELECT low, "+createdAt("low")+" FROM (SELECT seq AS low"+first.from+first.order+" LIMIT 1) AS oldest", first.args...)
		if err == nil && seq != 0 {
			more, err = o.countBeyond(ctx, q, seq, limit-total)
			if total = min(total+1+more, limit); oldest.IsZero() || Time(created).Before(oldest) {
				oldest = Time(created)
			}
		}
		if err != nil {
			return 0, time.Time{}, err
		}
	}
	return total, oldest, err
}

func (o Outbox) countBeyond(ctx context.Context, q search, seq, limit int64) (n int64, _ error) {
	q = q.beyond(seq, false)
	query := "SELECT count(*)" + q.from
	if limit < math.MaxInt32 { // which makes it slower
		query = "SELECT count(*) FROM (SELECT 1" + q.from + q.order + " LIMIT " + q.arg(limit) + ") AS counted"
	}
	err := o.Scan(ctx, []any{&n}, query, q.args...)
	return n, err
}

// CountKinds implements store.Listings.
func (o Outbox) CountKinds(ctx context.Context, s store.Selection) (counts []store.KindCount, _ error) {
	searches, err := o.searches(ctx, s)
	for _, q := range searches {
		more, err := collect(ctx, o.Conn, func(r Row, c *store.KindCount) error {
			var created int64
			err := r.Scan(&c.Action, &c.Version, &c.Count, &created)
			c.Oldest = Time(created)
			return err
		}, "SELECT action, version, n, "+createdAt("low")+
			" FROM (SELECT action, version, count(*) AS n, min(seq) AS low"+q.from+" GROUP BY action, version) AS counted", q.args...)
		if err != nil {
			return nil, err
		}
		counts = append(counts, more...)
	}
	return counts, err
}

// LaneNames implements store.Listings.
func (o Outbox) LaneNames(ctx context.Context, s store.Selection, from string, limit int) ([]string, error) {
	q := o.searchLanes(s)
	q.and("lane <> '' AND lane >=", from)
	query := "SELECT DISTINCT lane" + q.from + " ORDER BY lane LIMIT " + q.arg(limit)
	return Column[string](ctx, o.Conn, query, q.args...)
}

// LaneShares implements store.Listings.
func (o Outbox) LaneShares(ctx context.Context, s store.Selection, first, last string) ([]store.LaneShare, error) {
	q := o.searchLanes(s)
	q.and("lane <> '' AND lane >=", first)
	q.and("lane <=", last)
	return collect(ctx, o.Conn, func(r Row, l *store.LaneShare) error {
		var created int64
		err := r.Scan(&l.Lane.Within, &l.Lane.Name, &l.Account, &l.Count, &created, &l.Running)
		l.Oldest = Time(created)
		return err
	}, "SELECT action, lane, account, n, "+createdAt("low")+", coalesce(calls, 0) FROM (SELECT action, lane, account, count(*) AS n, min(seq) AS low"+q.from+
		` GROUP BY lane, action, account) AS c LEFT JOIN (SELECT action, lane, account, count(*) AS calls FROM `+statusTable+`
			WHERE running = 1 AND state || '' = $1 GROUP BY action, lane, account) AS r USING (action, lane, account)`, q.args...)
}
