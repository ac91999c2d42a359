package postgres

import (
	"context"
	"strconv"

	"github.com/retry/retry/durable/internal/sqldb"
	"github.com/retry/retry/durable/internal/store"
)

// Insert takes one statement.
func (o outbox) Insert(ctx context.Context, ops []*store.Operation) error {
	query, args := o.insertStatement(ops)
	var (
		id           string
		seq, created int64
	)
	dest := []any{&id, &seq, &created}
	if o.db.waker.due() {
		args = append(args, o.db.schema)
		query, dest = query+", "+notify("$"+strconv.Itoa(len(args))), append(dest, new(int64))
	}
	byID := make(map[string]*store.Operation, len(ops))
	for _, op := range ops {
		byID[op.ID] = op
	}
	return o.Each(ctx, func(r sqldb.Row) error {
		if err := r.Scan(dest...); err != nil {
			return err
		}
		byID[id].Seq = seq
		byID[id].Stamp(sqldb.Time(created))
		return nil
	}, query+" FROM intent", args...)
}

// insertStatement returns a statement that lacks only its last FROM. From $6 on, its
// arguments are values for one operation, or arrays for many.
func (o outbox) insertStatement(ops []*store.Operation) (query string, args []any) {
	texts, blobs, numbers := columnsFor[string](8, len(ops)), columnsFor[[]byte](2, len(ops)), columnsFor[int64](3, len(ops))
	for _, op := range ops {
		appendRow(texts, op.ID, op.Key, op.Terms, op.Account, op.Lane, op.Sequence, op.Workflow, string(op.Place))
		appendRow(blobs, op.Digest, op.Payload)
		appendRow(numbers, int64(op.Version), sqldb.Micros(op.Due), int64(op.Track))
	}
	args = []any{o.At(ops[0].Created), ops[0].Action, ops[0].State, ops[0].Revision, ops[0].Ledger}
	if len(ops) == 1 {
		return insertOne, appendFirsts(appendFirsts(appendFirsts(args, texts), blobs), numbers)
	}
	return insertMany, append(appendColumns(appendColumns(appendColumns(args, texts), blobs), numbers), o.Qualify("{schema}.retry_outbox_seq_seq"))
}

const (
	intoStatus = `INSERT INTO {schema}.retry_outbox_status
		(seq, action, state, revision, step_attempts, ledger, account, lane, sequence, workflow, place, version, due_at, track) `
	intoTicket = "INSERT INTO {schema}.retry_outbox_ticket (at, from_due, from_seq, action, version, track, account, lane) "

	insertOne = `WITH intent AS (INSERT INTO {schema}.retry_outbox (created_at, id, key, terms, payload_digest, payload)
			SELECT ` + givenTime + `, $6, $7, $8, $14, $15 WHERE ` + atHome + ` ON CONFLICT (id) DO NOTHING RETURNING id, seq, created_at
		), status AS (` + intoStatus + `SELECT seq, $2, $3, $4, 0, $5, $9, $10, $11, $12, $13, $16, greatest($17::bigint, created_at), nullif($18::bigint, 0)
			FROM intent RETURNING seq, due_at, action, version, track, account, lane
		), ticket AS (` + intoTicket + `SELECT due_at, due_at, seq, action, version, track, account, lane FROM status WHERE track IS NOT NULL
		) SELECT id, seq, created_at`

	// insertMany numbers the items in their order, and inserts them in that of their IDs, so that two
	// batches do not deadlock. IS TRUE keeps the IN from becoming a join, which might be planned
	// for few rows, and then take the square of many.
	insertMany = `WITH clock AS MATERIALIZED (SELECT ` + givenTime + ` AS now
		), item AS MATERIALIZED (SELECT nextval((SELECT $19::text::regclass)) AS seq, *
			FROM unnest($6::text[], $7::text[], $8::text[], $9::text[], $10::text[], $11::text[], $12::text[], $13::text[],
				$14::bytea[], $15::bytea[], $16::bigint[], $17::bigint[], $18::bigint[])
			AS item (id, key, terms, account, lane, sequence, workflow, place, digest, payload, version, due_at, track) WHERE ` + atHome + `
		), intent AS (INSERT INTO {schema}.retry_outbox (seq, created_at, id, key, terms, payload_digest, payload)
			SELECT seq, (SELECT now FROM clock), id, key, terms, digest, payload FROM item ORDER BY id COLLATE "C"
			ON CONFLICT (id) DO NOTHING RETURNING id, seq, created_at
		), status AS (` + intoStatus + `SELECT seq, $2, $3, $4, 0, $5, account, lane, sequence, workflow, place, version,
				greatest(due_at, (SELECT now FROM clock)), nullif(track, 0)
			FROM item WHERE (seq IN (SELECT seq FROM intent)) IS TRUE RETURNING seq, due_at, version, track, account, lane
		), ticket AS (` + intoTicket + `SELECT min(due_at), min(due_at), min(seq), $2, version, track, account, lane
			FROM status WHERE track IS NOT NULL GROUP BY version, track, account, lane ORDER BY min(seq)
		) SELECT id, seq, created_at`
)

func appendFirsts[T any](args []any, columns [][]T) []any {
	for _, column := range columns {
		args = append(args, column[0])
	}
	return args
}
