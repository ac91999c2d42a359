package sqlite

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/retry/retry/durable/internal/sqldb"
	"github.com/retry/retry/durable/internal/store"
)

// The write lock is every lock. And SQLite keeps no old index entries, so a search needs no floor.

func (outbox) LockLanes(context.Context, []string) error { return nil }

const (
	// ofLine takes the first of lineArgs. A plus hides a value from the planner, which
	// would otherwise compile the statement again for each.
	ofLine = "account = +?1 AND lane = +?2 AND action = +?3 AND version = +?4 AND track = +?5"

	addTicket   = "INSERT INTO main.retry_outbox_ticket (account, lane, action, version, track, turn, lane_full, at, from_due, from_seq) SELECT ?1, ?2, ?3, ?4, ?5, nullif(?6, 0), ?7, "
	readTickets = "SELECT " + sqldb.TicketColumns + " FROM main.retry_outbox_ticket k "
)

func lineArgs(l store.Line, more ...any) []any {
	return append([]any{l.Account, l.Lane, l.Action, l.Version, int64(l.Track)}, more...)
}

func ticketArgs(t store.Ticket) []any {
	return lineArgs(t.Line, t.At.Number, sqldb.Bit(t.LaneFull), t.At.Time, t.From.Time, t.From.Number)
}

func (o outbox) Put(ctx context.Context, tickets []store.Ticket) error {
	return forEach(ctx, o, addTicket+"?8, ?9, ?10", tickets, func(p prepared, t store.Ticket) error {
		_, err := p.exec(ticketArgs(t)...)
		return err
	})
}

func (o outbox) Reissue(ctx context.Context, tickets []store.Ticket, now time.Time, due *int) error {
	count := func(r sqldb.Row) error {
		var at int64
		err := r.Scan(&at)
		*due += int(sqldb.Bit(at <= sqldb.Micros(now)))
		return err
	}
	return forEach(ctx, o, addTicket+"max(?8, due_at), due_at, seq FROM main.retry_outbox_status WHERE "+ofLine+
		" AND (due_at, seq) >= (+?9, +?10) ORDER BY due_at, seq LIMIT 1 RETURNING at", tickets, func(p prepared, t store.Ticket) error {
		return p.each(count, ticketArgs(t)...)
	})
}

func (o outbox) Draw(ctx context.Context, marks []store.Mark, now time.Time) (tickets []store.Ticket, _ error) {
	read := sqldb.ReadTickets(&tickets)
	err := forEach(ctx, o, readTickets+"WHERE action = +? AND version = +? AND track = +? AND at BETWEEN +? AND +? AND "+sqldb.NotParked+" ORDER BY at, turn LIMIT ? + 0",
		marks, func(p prepared, m store.Mark) error {
			return p.each(read, m.Action, m.Version, int64(m.Track), m.From.Time, o.At(now), m.Limit)
		})
	if err = o.remove(ctx, tickets, err); err != nil {
		return nil, err
	}
	lines := map[store.Line]bool{}
	for _, t := range tickets {
		lines[t.Line] = true
	}
	duplicates, err := o.DrawLines(ctx, slices.Collect(maps.Keys(lines)))
	return append(tickets, duplicates...), err
}

func (o outbox) DrawLines(ctx context.Context, lines []store.Line) (tickets []store.Ticket, _ error) {
	err := o.Each(ctx, sqldb.ReadTickets(&tickets), "SELECT "+sqldb.TicketColumns+" FROM "+o.Table()+` CROSS JOIN main.retry_outbox_ticket k
		WHERE account = t.a AND lane = t.b AND action = t.c AND version = t.d AND track = t.e LIMIT $2`,
		sqldb.Tuples(lines, func(l store.Line) []any { return lineArgs(l) }), store.MaxDuplicates)
	return tickets, o.remove(ctx, tickets, err)
}

func (o outbox) DrawWaiting(ctx context.Context, lanes []store.Opening) (tickets []store.Ticket, _ error) {
	read := sqldb.ReadTickets(&tickets)
	err := forEach(ctx, o, readTickets+"WHERE action = +? AND lane = +? AND lane_full = 1 ORDER BY turn LIMIT ? + 0", lanes, func(p prepared, l store.Opening) error {
		return p.each(read, l.Lane.Within, l.Lane.Name, l.Limit)
	})
	return tickets, o.remove(ctx, tickets, err)
}

// remove deletes tickets that have been read, unless that failed.
func (o outbox) remove(ctx context.Context, tickets []store.Ticket, reading error) error {
	if reading != nil || len(tickets) == 0 {
		return reading
	}
	turns := make([]int64, len(tickets))
	for i, t := range tickets {
		turns[i] = t.At.Number
	}
	return o.Do(ctx, "DELETE FROM main.retry_outbox_ticket WHERE turn"+o.InList, turns)
}

func (o outbox) Take(ctx context.Context, shares []store.Share, now time.Time) (ops []store.Operation, _ error) {
	read := sqldb.ReadOperations(&ops, sqldb.WithPayload)
	err := forEach(ctx, o, "SELECT "+sqldb.OperationColumns+sqldb.WithPayload+" FROM main.retry_outbox_status s CROSS JOIN main.retry_outbox o ON o.seq = s.seq WHERE "+
		ofLine+" AND due_at <= +?6 ORDER BY due_at, s.seq LIMIT ?7 + 0", shares, func(p prepared, s store.Share) error {
		return p.each(read, lineArgs(s.Line, sqldb.Micros(now), s.Limit)...)
	})
	return ops, err
}

func (o outbox) Lanes(ctx context.Context, names []store.Group, now time.Time) (map[store.Group]*store.Lane, error) {
	return o.ReadLanes(ctx, now, `SELECT t.a, t.b, coalesce(l.floor, 0), `+sqldb.HeldUntil+`, coalesce(s.seq, 0), coalesce(s.due_at, 0)
		FROM `+o.Table()+` LEFT JOIN main.retry_outbox_lane l ON l.action = t.a AND l.name = t.b
		LEFT JOIN main.retry_outbox_status s ON s.seq IN (SELECT value FROM json_each(l.leased)) AND `+sqldb.IsCalling, names)
}

func (o outbox) SaveLanes(ctx context.Context, lanes map[store.Group]*store.Lane) error {
	return forEach(ctx, o, "REPLACE INTO main.retry_outbox_lane (action, name, leased, floor) VALUES (?, ?, ?, ?)", slices.Collect(maps.Keys(lanes)), func(p prepared, name store.Group) error {
		leased, _ := json.Marshal(lanes[name].Leased) //nolint:errchkjson // integers always encode
		_, err := p.exec(name.Within, name.Name, string(leased), lanes[name].Floor)
		return err
	})
}
