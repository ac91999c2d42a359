package sqldb

import (
	"context"
	"slices"
	"time"

	"github.com/retry/retry/durable/internal/store"
)

// These are the scheduler's statements that the databases share. Each has its own for a claim.

// TicketColumns is what ReadTickets reads, from the ticket table k.
const TicketColumns = "action, version, track, account, lane, at, turn, from_due, from_seq, lane_full = 1, " + IsPaused

// NotParked is the condition of the index retry_outbox_ticket_next.
const NotParked = "at < 9223372036854775807"

// ReadTickets returns a function that adds to tickets each row of TicketColumns that it is given.
func ReadTickets(tickets *[]store.Ticket) func(Row) error {
	var t store.Ticket
	dest := []any{
		&t.Action, &t.Version, (*int64)(&t.Track), &t.Account, &t.Lane, &t.At.Time, &t.At.Number, &t.From.Time, &t.From.Number, &t.LaneFull, &t.Paused,
	}
	return func(r Row) error {
		err := r.Scan(dest...)
		*tickets = append(*tickets, t)
		return err
	}
}

// ReadLanes runs a query that has one row for each call in a lane, or one with a seq of 0 if there is none.
// Its columns are the action, the lane, its floor, the end of its hold, and the call's seq and due time.
func (o Outbox) ReadLanes(ctx context.Context, now time.Time, query string, names []store.Group) (map[store.Group]*store.Lane, error) {
	if len(names) == 0 {
		return nil, nil
	}
	lanes := make(map[store.Group]*store.Lane, len(names))
	return lanes, o.Each(ctx, func(r Row) error {
		var (
			name                  store.Group
			floor, held, seq, due int64
		)
		err := r.Scan(&name.Within, &name.Name, &floor, &held, &seq, &due)
		if lanes[name] == nil {
			lanes[name] = &store.Lane{Floor: floor, HeldUntil: Time(held)}
		}
		if seq != 0 {
			lanes[name].Add(seq, Time(due), now)
		}
		return err
	}, query, Groups(names), Micros(now))
}

// SavedLanes implements store.Tickets.
func (o Outbox) SavedLanes(ctx context.Context, after store.Group, limit int) ([]store.Group, error) {
	return collect(ctx, o.Conn, scanGroup, "SELECT action, name FROM {schema}.retry_outbox_lane WHERE (action, name) > ($1, $2) ORDER BY action, name LIMIT $3",
		after.Within, after.Name, limit)
}

// DropLanes implements store.Tickets.
func (o Outbox) DropLanes(ctx context.Context, names []store.Group) error {
	return o.Do(ctx, "DELETE FROM {schema}.retry_outbox_lane WHERE (action, name) IN (SELECT a, b FROM "+o.Table()+")", Groups(names))
}

// IsCalling is the condition that a worker is calling the receiver for the operation s.
const IsCalling = "s.running + 0 = 1 AND s.state || '' IN ('sending', 'accepted', 'pending')"

// Outlook implements store.Tickets.
func (o Outbox) Outlook(ctx context.Context, marks []store.Mark) (map[store.Queue]time.Time, time.Time, error) {
	var now int64
	first := make(map[store.Queue]time.Time)
	err := o.Each(ctx, func(r Row) error {
		var (
			q  store.Queue
			at int64
		)
		err := r.Scan(&q.Action, &q.Version, (*int64)(&q.Track), &at, &now)
		if at != 0 {
			first[q] = Time(at)
		}
		return err
	}, `SELECT a, v, n, coalesce(CASE
			WHEN n = 6 THEN (SELECT due_at FROM {schema}.retry_outbox_status WHERE action = a AND version = v AND running = 1 ORDER BY due_at LIMIT 1)
			WHEN n > 2 OR (SELECT 1 FROM {schema}.retry_outbox_pause WHERE action = a AND account = '' AND lane = '' AND ended_at IS NULL) IS NULL
			THEN (SELECT at FROM {schema}.retry_outbox_ticket WHERE action = a AND version = v AND track = n
				AND (at, turn) >= (from_at, from_turn) AND `+NotParked+` ORDER BY at, turn LIMIT 1) END, 0), (SELECT `+o.Clock+`)
		FROM (SELECT a, CAST(b AS bigint) AS v, CAST(c AS bigint) AS n, CAST(d AS bigint) AS from_at, CAST(e AS bigint) AS from_turn FROM `+o.Table()+") AS mark",
		Tuples(marks, func(m store.Mark) []any { return []any{m.Action, m.Version, m.Track, m.From.Time, m.From.Number} }))
	return first, Time(o.At(Time(now))), err
}

// Peek implements store.Tickets.
func (o Outbox) Peek(ctx context.Context, m store.Mark) (tickets []store.Ticket, _ error) {
	err := o.Each(ctx, ReadTickets(&tickets), "SELECT "+TicketColumns+` FROM {schema}.retry_outbox_ticket k WHERE action = $1 AND version = $2 AND track = $3
		AND (at, turn) >= ($4, $5) AND `+NotParked+" ORDER BY at, turn LIMIT $6", m.Action, m.Version, int64(m.Track), m.From.Time, m.From.Number, m.Limit)
	return tickets, err
}

// LockLapsed implements store.Tickets.
func (o Outbox) LockLapsed(ctx context.Context, kind store.Kind, now time.Time, limit int) ([]store.Operation, error) {
	return o.selectOperations(ctx, withoutPayload, "WHERE s.action = $1 AND s.version = $2 AND s.running = 1 AND s.due_at <= $3 ORDER BY s.due_at LIMIT $4"+o.LockFree,
		kind.Action, kind.Version, Micros(now), limit)
}

// firstInLine is the number of the first step in the line of the ticket k, or NULL.
const firstInLine = `(SELECT s.seq FROM {schema}.retry_outbox_status s WHERE s.account = k.account AND s.lane = k.lane AND s.action = k.action
	AND s.version = k.version AND s.track = k.track AND s.due_at >= k.from_due ORDER BY s.due_at, s.seq LIMIT 1)`

// SpareLines implements store.Tickets.
func (o Outbox) SpareLines(ctx context.Context, after store.Line, limit int) ([]store.Line, error) {
	lines, err := collect(ctx, o.Conn, func(r Row, l *store.Line) error {
		return r.Scan(&l.Account, &l.Lane, &l.Action, &l.Version, (*int64)(&l.Track))
	}, `SELECT account, lane, action, version, track FROM {schema}.retry_outbox_ticket k
		WHERE (account, lane, action, version, track) >= ($1, $2, $3, $4, $5) AND `+firstInLine+` IS NULL
		ORDER BY account, lane, action, version, track LIMIT $6`, after.Account, after.Lane, after.Action, after.Version, int64(after.Track)+1, limit)
	return slices.Compact(lines), err
}

// foremost is how many operations Foremost takes from each place in which it looks.
const foremost = 500

// Foremost implements store.Listings.
func (o Outbox) Foremost(ctx context.Context, s store.Selection, now time.Time) ([]store.Operation, error) {
	seqs, err := o.Numbers(ctx, s, store.Page{Limit: foremost})
	if err != nil || len(seqs) == 0 {
		return nil, err
	}
	if len(seqs) == foremost { // else that is all of them
		more, err := o.longestDue(ctx, now)
		if seqs = append(seqs, more...); err != nil {
			return nil, err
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

// longestDue returns the operations whose leases ended first, and those that each queue's oldest tickets stand for.
func (o Outbox) longestDue(ctx context.Context, now time.Time) ([]int64, error) {
	const next = `CASE WHEN track <> 5 THEN ` + firstInLine + ` ELSE (SELECT q.seq FROM {schema}.retry_outbox_status q WHERE q.account = k.account
		AND q.sequence = k.lane AND q.sequence <> '' AND q.place BETWEEN 'behind' AND 'behind' ORDER BY q.place, q.seq LIMIT 1) END`
	seqs, err := Column[int64](ctx, o.Conn, "SELECT seq FROM "+statusTable+" WHERE running = 1 AND due_at <= $1 ORDER BY due_at LIMIT $2", Micros(now), foremost)
	for q := (store.Queue{}); err == nil; {
		last := q
		err = o.Scan(ctx, []any{&q.Action, &q.Version, (*int64)(&q.Track)}, `SELECT action, version, track FROM {schema}.retry_outbox_ticket
			WHERE (action, version, track) >= ($1, $2, $3) AND `+NotParked+" ORDER BY action, version, track LIMIT 1", q.Action, q.Version, int64(q.Track)+1)
		if q == last || err != nil {
			break
		}
		var more []int64
		more, err = Column[int64](ctx, o.Conn, "SELECT coalesce("+next+`, 0) FROM {schema}.retry_outbox_ticket k WHERE action = $1 AND version = $2 AND track = $3
			AND at <= $4 AND `+NotParked+" AND (track > 2 OR NOT "+IsPaused+") ORDER BY at, turn LIMIT $5", q.Action, q.Version, int64(q.Track), Micros(now), foremost)
		seqs = append(seqs, more...)
	}
	return seqs, err
}
