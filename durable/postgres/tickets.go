package postgres

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/retry/retry/durable/internal/sqldb"
	"github.com/retry/retry/durable/internal/store"
)

// An action has two advisory locks. Whoever draws its tickets shares the first, and EndPauses
// takes it alone, so no ticket is parked for a pause that has ended. Whoever may start a call
// in one of its lanes takes the second. Two actions with one hash only take turns.
const (
	ofActions    = " FROM unnest($1::text[]) AS action"
	shareActions = "SELECT pg_advisory_xact_lock_shared(hashtextextended($2 || action, 0))" + ofActions
	lockActions  = "SELECT pg_advisory_xact_lock(hashtextextended($2 || action, 0))" + ofActions
	lockLanes    = "SELECT pg_advisory_xact_lock(hashtextextended($2 || action, 1))" + ofActions
)

// lock takes its locks in a statement of their own, so that the next sees all that their last holders committed.
func (o outbox) lock(ctx context.Context, statement string, actions []string) error {
	return o.Soon(ctx, statement, slices.Compact(slices.Sorted(slices.Values(actions))), o.Schema)
}

func (o outbox) LockLanes(ctx context.Context, actions []string) error {
	if len(actions) == 0 {
		return nil
	}
	return o.lock(ctx, lockLanes, actions)
}

func (o outbox) EndPauses(ctx context.Context, pauses []store.Pause) error {
	if err := o.lock(ctx, lockActions, []string{pauses[0].Action}); err != nil {
		return err
	}
	return o.Outbox.EndPauses(ctx, pauses)
}

// lineColumns is the arguments that name lines: $1 to $3 are their actions, accounts and
// lanes, and $4 and $5 their versions and tracks. Numbers follow, from $6 on.
type lineColumns struct {
	texts   [3][]string
	numbers [][]int64
}

func (c *lineColumns) add(l store.Line, numbers ...int64) {
	if c.numbers == nil {
		c.numbers = make([][]int64, 2+len(numbers))
	}
	appendRow(c.texts[:], l.Action, l.Account, l.Lane)
	appendRow(c.numbers, int64(l.Version), int64(l.Track))
	appendRow(c.numbers[2:], numbers...)
}

func (c *lineColumns) args(more ...any) []any {
	return append(appendColumns(appendColumns(nil, c.texts[:]), c.numbers), more...)
}

func ticketColumns(tickets []store.Ticket) *lineColumns {
	c := new(lineColumns)
	for _, t := range tickets {
		c.add(t.Line, t.At.Time, t.At.Number, t.From.Time, t.From.Number, sqldb.Bit(t.LaneFull))
	}
	return c
}

const (
	givenTickets = `unnest($1::text[], $2::text[], $3::text[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[], $8::bigint[], $9::bigint[], $10::bigint[])
		AS l (action, account, lane, version, track, at, turn, from_due, from_seq, lane_full)`
	addTickets = `INSERT INTO {schema}.retry_outbox_ticket (action, account, lane, version, track, lane_full, turn, at, from_due, from_seq)
		SELECT action, account, lane, version, track, lane_full, coalesce(nullif(turn, 0), nextval((SELECT $11::text::regclass))), `
	turns = "{schema}.retry_outbox_ticket_turn_seq"

	ofLine = "account = l.account AND lane = l.lane AND action = l.action AND version = l.version AND track = l.track"
)

func (o outbox) Put(ctx context.Context, tickets []store.Ticket) error {
	if len(tickets) == 0 {
		return nil
	}
	return o.Soon(ctx, addTickets+"at, from_due, from_seq FROM "+givenTickets, ticketColumns(tickets).args(o.Qualify(turns))...)
}

func (o outbox) Reissue(ctx context.Context, tickets []store.Ticket, now time.Time, due *int) error {
	if len(tickets) == 0 {
		return nil
	}
	return o.ScanSoon(ctx, []any{due}, `WITH added AS (`+addTickets+`greatest(at, step.due_at), step.due_at, step.seq FROM `+givenTickets+`,
			LATERAL (SELECT due_at, seq FROM {schema}.retry_outbox_status WHERE `+ofLine+` AND (due_at, seq) >= (l.from_due, l.from_seq)
				ORDER BY due_at, seq LIMIT 1) AS step RETURNING at)
		SELECT count(*) FROM added WHERE at <= $12`, ticketColumns(tickets).args(o.Qualify(turns), sqldb.Micros(now))...)
}

// draw deletes the tickets whose ctids a query has, after any common tables.
func (o outbox) draw(ctx context.Context, with, ctids string, args ...any) (tickets []store.Ticket, _ error) {
	err := o.Each(ctx, sqldb.ReadTickets(&tickets),
		with+"DELETE FROM {schema}.retry_outbox_ticket k WHERE ctid = ANY (ARRAY("+ctids+")) RETURNING "+sqldb.TicketColumns, args...)
	return tickets, err
}

// duplicates has the tickets of the lines in the table l, from their positions on.
func duplicates(l string) string {
	return "SELECT d.ctid FROM " + l + ", LATERAL (SELECT ctid FROM {schema}.retry_outbox_ticket WHERE " + ofLine +
		" AND (at, turn) >= (l.at, l.turn) FOR UPDATE SKIP LOCKED) AS d LIMIT " + strconv.Itoa(store.MaxDuplicates)
}

func (o outbox) Draw(ctx context.Context, marks []store.Mark, now time.Time) ([]store.Ticket, error) {
	var (
		actions []string
		numbers [5][]int64
	)
	for _, m := range marks {
		actions = append(actions, m.Action)
		appendRow(numbers[:], int64(m.Version), int64(m.Track), m.From.Time, m.From.Number, int64(m.Limit))
	}
	if err := o.lock(ctx, shareActions, actions); err != nil {
		return nil, err
	}
	return o.draw(ctx, `WITH oldest AS MATERIALIZED (SELECT k.*
		FROM unnest($2::text[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[]) AS m (action, version, track, at, turn, n),
		LATERAL (SELECT ctid, action, version, track, account, lane, at, turn FROM {schema}.retry_outbox_ticket
			WHERE action = m.action AND version = m.version AND track = m.track AND (at, turn) >= (m.at, m.turn) AND at <= `+givenTime+` AND `+sqldb.NotParked+`
			ORDER BY at, turn LIMIT m.n FOR UPDATE SKIP LOCKED) AS k) `,
		"SELECT ctid FROM oldest UNION ALL ("+
			duplicates("(SELECT action, version, track, account, lane, min(at) AS at, min(turn) + 1 AS turn FROM oldest GROUP BY 1, 2, 3, 4, 5) AS l")+")",
		appendColumns([]any{sqldb.Micros(now), actions}, numbers[:])...)
}

func (o outbox) DrawLines(ctx context.Context, lines []store.Line) ([]store.Ticket, error) {
	var (
		c     lineColumns
		laned []string
	)
	for _, l := range lines {
		if c.add(l, 0, 0); l.Lane != "" && l.Track != store.SequenceTurns {
			laned = append(laned, l.Action)
		}
	}
	if err := o.lock(ctx, shareActions, c.texts[0]); err != nil {
		return nil, err
	}
	// Or a claimer that has a lane's ticket could pass over a waiting one that is locked here.
	if err := o.LockLanes(ctx, laned); err != nil {
		return nil, err
	}
	return o.draw(ctx, "", duplicates(`unnest($1::text[], $2::text[], $3::text[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[])
		AS l (action, account, lane, version, track, at, turn)`), c.args()...)
}

func (o outbox) DrawWaiting(ctx context.Context, lanes []store.Opening) ([]store.Ticket, error) {
	if len(lanes) == 0 {
		return nil, nil
	}
	var (
		texts   [2][]string
		numbers [2][]int64
	)
	for _, l := range lanes {
		appendRow(texts[:], l.Lane.Within, l.Lane.Name)
		appendRow(numbers[:], l.Floor, int64(l.Limit))
	}
	return o.draw(ctx, "", `SELECT w.ctid FROM unnest($1::text[], $2::text[], $3::bigint[], $4::bigint[]) AS l (action, lane, floor, n),
		LATERAL (SELECT ctid FROM {schema}.retry_outbox_ticket WHERE action = l.action AND lane = l.lane AND lane_full = 1 AND turn >= l.floor
			ORDER BY turn LIMIT l.n FOR UPDATE SKIP LOCKED) AS w`, appendColumns(appendColumns(nil, texts[:]), numbers[:])...)
}

func (o outbox) Take(ctx context.Context, shares []store.Share, now time.Time) (ops []store.Operation, _ error) {
	var c lineColumns
	for _, s := range shares {
		c.add(s.Line, s.From.Time, s.From.Number, int64(s.Limit))
	}
	err := o.Each(ctx, sqldb.ReadOperations(&ops, sqldb.WithPayload), "SELECT "+sqldb.OperationColumns+sqldb.WithPayload+`
		FROM unnest($1::text[], $2::text[], $3::text[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[], $8::bigint[])
			AS l (action, account, lane, version, track, from_due, from_seq, n),
		LATERAL (SELECT * FROM {schema}.retry_outbox_status WHERE `+ofLine+` AND (due_at, seq) >= (l.from_due, l.from_seq) AND due_at <= $9
			ORDER BY due_at, seq LIMIT l.n FOR NO KEY UPDATE SKIP LOCKED) AS s
		JOIN {schema}.retry_outbox o ON o.seq = s.seq`, c.args(sqldb.Micros(now))...)
	return ops, err
}

func (o outbox) Lanes(ctx context.Context, names []store.Group, now time.Time) (map[store.Group]*store.Lane, error) {
	return o.ReadLanes(ctx, now, `WITH lane AS MATERIALIZED (SELECT t.a, t.b, coalesce(l.floor, 0) AS floor, l.leased, `+sqldb.HeldUntil+` AS held
			FROM `+o.Table()+` LEFT JOIN {schema}.retry_outbox_lane l ON l.action = t.a AND l.name = t.b)
		SELECT a, b, floor, held, coalesce(s.seq, 0), coalesce(s.due_at, 0)
		FROM lane LEFT JOIN LATERAL (SELECT s.seq, s.due_at FROM unnest(leased) AS listed (seq),
			LATERAL (SELECT * FROM {schema}.retry_outbox_status WHERE seq = listed.seq OFFSET 0) AS s WHERE `+sqldb.IsCalling+`) AS s ON true`, names)
}

func (o outbox) SaveLanes(ctx context.Context, lanes map[store.Group]*store.Lane) error {
	if len(lanes) == 0 {
		return nil
	}
	var (
		texts  [3][]string
		floors []int64
	)
	for name, l := range lanes {
		leased, _ := json.Marshal(l.Leased) //nolint:errchkjson // integers always encode
		appendRow(texts[:], name.Within, name.Name, string(leased))
		floors = append(floors, l.Floor)
	}
	return o.Soon(ctx, `INSERT INTO {schema}.retry_outbox_lane (action, name, leased, floor)
		SELECT action, name, translate(leased, '[]', '{}')::bigint[], floor FROM unnest($1::text[], $2::text[], $3::text[], $4::bigint[]) AS l (action, name, leased, floor)
		ON CONFLICT (action, name) DO UPDATE SET leased = excluded.leased, floor = excluded.floor`,
		append(appendColumns(nil, texts[:]), floors)...)
}
