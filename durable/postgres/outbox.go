package postgres

import (
	"context"

	"github.com/retry/retry/durable/internal/sqldb"
	"github.com/retry/retry/durable/internal/store"
)

// outbox implements store.Outbox. Each of its own methods takes one round trip.
type outbox struct {
	sqldb.Outbox
	db *database
}

func (o outbox) LockReady(ctx context.Context, kind store.Kind, turns []store.Turn) ([]store.Operation, error) {
	lanes, accounts, limits := make([]string, len(turns)), make([]string, len(turns)), make([]int64, len(turns))
	for i, t := range turns {
		lanes[i], accounts[i], limits[i] = t.Lane, t.Account, int64(t.Limit)
	}
	return o.SelectFrom(ctx, `unnest($1::text[], $4::text[], $5::bigint[]) AS t (a, b, n) CROSS JOIN LATERAL (
		SELECT * FROM {schema}.retry_outbox_status WHERE `+sqldb.Ready+` AND lane = t.a AND account = t.b
		ORDER BY due_at, seq LIMIT t.n FOR UPDATE SKIP LOCKED) s`, "", lanes, kind.Action, kind.Version, accounts, limits)
}

// LockLanes takes advisory locks, so a lane needs no row. Two lanes with one hash only take turns.
func (o outbox) LockLanes(ctx context.Context, action string, lanes []string) ([]string, error) {
	return sqldb.Column[string](ctx, o.Conn, "SELECT lane FROM unnest($1::text[]) AS lane WHERE pg_try_advisory_xact_lock(hashtextextended($2 || lane, 0))",
		lanes, o.Schema+"."+action+".")
}

func (o outbox) Save(ctx context.Context, changes []store.Change) (map[int64]bool, error) {
	var (
		numbers [8][]int64
		texts   [4][]string
	)
	for i := range changes {
		c := &changes[i]
		appendRow(numbers[:], c.Seq, c.Revision, sqldb.Micros(c.Due), int64(c.Cost), int64(c.StepUnsafe),
			sqldb.ReadyAt(&c.Status), sqldb.Bit(c.Running), sqldb.Micros(c.HoldsUntil))
		appendRow(texts[:], c.State, c.Ledger, string(c.Place), c.History)
	}
	matched, err := sqldb.Column[int64](ctx, o.Conn, `WITH saved AS (
			UPDATE {schema}.retry_outbox_status s
			SET revision = c.revision, due_at = nullif(c.due_at, 0), step_attempts = c.cost, step_unsafe = c.unsafe,
				ready_at = c.ready_at, running = c.running, holds_until = c.holds_until, state = c.state, ledger = c.ledger, place = c.place
			FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[], $8::bigint[],
					$9::text[], $10::text[], $11::text[], $12::text[])
				AS c (seq, revision, due_at, cost, unsafe, ready_at, running, holds_until, state, ledger, place, entries)
			WHERE s.seq = c.seq AND s.revision = c.revision - 1 RETURNING c.seq, c.revision, c.entries
		), history AS (
			INSERT INTO {schema}.retry_outbox_history (seq, revision, entries) SELECT * FROM saved WHERE entries <> ''
		) SELECT seq FROM saved`, appendColumns(appendColumns(nil, numbers[:]), texts[:])...)
	saved := make(map[int64]bool, len(matched))
	for _, seq := range matched {
		saved[seq] = true
	}
	return saved, err
}

// appendRow adds a value to each of columns.
func appendRow[T any](columns [][]T, row ...T) {
	for i, value := range row {
		columns[i] = append(columns[i], value)
	}
}

// appendColumns adds each of columns to a statement's arguments.
func appendColumns[T any](args []any, columns [][]T) []any {
	for _, column := range columns {
		args = append(args, column)
	}
	return args
}
