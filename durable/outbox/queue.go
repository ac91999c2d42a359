package outbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/sqldb"
)

// Enqueue stores an operation in tx. If tx commits, the operation will be carried
// out; if it rolls back, nothing is ever sent.
//
// Account, action and key identify the operation. The same key with the same
// payload returns the existing record, whatever its state; with another payload
// it is [retry.ErrKeyConflict]. That error, like any for a bad argument, leaves
// tx usable. The payload is encoded now, by encoding/json, and every attempt
// gets what was encoded.
func (q *Queue[T]) Enqueue(ctx context.Context, tx Tx, account string, key retry.Key, payload T) (Record, error) {
	o := q.outbox
	id, err := q.identify(account, key)
	if err != nil {
		return Record{}, err
	}
	conn, err := o.db.Join(tx)
	if err != nil {
		return Record{}, invalid("%v", err)
	}
	r := &row{
		ledger: ledger{State: Pending, Next: StepSend, Reason: ReasonEnqueued}, revision: 1,
		id: id, key: key, account: account, action: q.action.name, version: q.action.version,
	}
	if r.payload, r.digest, err = freeze(payload, o.cfg.MaxPayload); err != nil {
		return Record{}, err
	}
	if err := ctx.Err(); err != nil {
		return Record{}, err
	}

	record, err := o.enqueue(ctx, conn, r)
	if errors.Is(err, ErrNotFound) { // pruned between the two statements
		record, err = o.enqueue(ctx, conn, r)
	}
	if err != nil {
		return Record{}, fmt.Errorf("outbox: enqueue %q: %w", r.action, err)
	}
	return record, nil
}

func (o *Outbox) enqueue(ctx context.Context, tx sqldb.Conn, r *row) (Record, error) {
	err := o.insert(ctx, tx, r)
	if err == nil {
		o.nudge()
		record := r.record()
		record.Payload = r.payload
		return record, nil
	}
	if !errors.Is(err, sqldb.ErrNoRows) {
		return Record{}, err
	}
	existing, err := selectRow(ctx, tx, "WHERE o.id = $1", string(r.id))
	if err != nil {
		return Record{}, err
	}
	if !bytes.Equal(existing.digest, r.digest) {
		return Record{}, fmt.Errorf("%w: key %q has another payload", retry.ErrKeyConflict, r.key)
	}
	return existing.fullRecord(ctx, tx)
}

const (
	insertIntent = "INSERT INTO retry_outbox (id, key, digest, payload, created_at) VALUES "
	insertStatus = "INSERT INTO retry_outbox_status (account, action, version, seq, due_at, state, revision, cost, ledger) "
	firstStatus  = `'pending', 1, 0, '{"next":"send","reason":"enqueued"}'`
)

// insert stores a new row, or returns sqldb.ErrNoRows if its ID is taken.
func (o *Outbox) insert(ctx context.Context, tx sqldb.Conn, r *row) error {
	var now int64 // zero leaves it to the server
	if o.cfg.Clock != nil || tx.Dialect == sqldb.SQLite {
		t, err := o.now(ctx, tx)
		if err != nil {
			return err
		}
		now = sqldb.Micros(t)
	}
	defer func() { r.created, r.Due = sqldb.Time(now), sqldb.Time(now) }()

	if tx.Dialect == sqldb.Postgres { // in one round trip
		return tx.Get(ctx, []any{&now}, "WITH intent AS ("+insertIntent+
			"($1, $2, $3, $4, coalesce(nullif($5::bigint, 0), "+sqldb.PostgresNow+")) ON CONFLICT (id) DO NOTHING RETURNING seq, created_at) "+
			insertStatus+"SELECT $6, $7, $8, seq, created_at, "+firstStatus+" FROM intent RETURNING due_at",
			string(r.id), string(r.key), r.digest, r.payload, now, r.account, r.action, r.version)
	}
	n, err := tx.Exec(ctx, insertIntent+"($1, $2, $3, $4, $5) ON CONFLICT (id) DO NOTHING", string(r.id), string(r.key), r.digest, r.payload, now)
	if err != nil {
		return err
	}
	if n == 0 {
		return sqldb.ErrNoRows
	}
	// Not last_insert_rowid: another goroutine may have used tx meanwhile.
	_, err = tx.Exec(ctx, insertStatus+"VALUES ($1, $2, $3, (SELECT seq FROM retry_outbox WHERE id = $4), $5, "+firstStatus+")",
		r.account, r.action, r.version, string(r.id), now)
	return err
}

// Get returns an operation of this action, in any version, or [ErrNotFound].
func (q *Queue[T]) Get(ctx context.Context, account string, key retry.Key) (Record, error) {
	id, err := q.identify(account, key)
	if err != nil {
		return Record{}, err
	}
	return q.outbox.Inspect(ctx, Accounts(account), id)
}

// Wait returns an operation once it is settled or needs a person, whichever
// process brings that about. If ctx ends first, Wait returns the latest record
// with the context's error, and the operation goes on.
func (q *Queue[T]) Wait(ctx context.Context, account string, key retry.Key) (Record, error) {
	var latest Record
	for pause := time.Millisecond; ; pause = min(pause*2, q.outbox.cfg.PollInterval) {
		record, err := q.Get(ctx, account, key)
		if err != nil {
			return latest, errors.Join(err, ctx.Err())
		}
		if latest = record; latest.Next == "" {
			return latest, nil
		}
		if !sleep(ctx, pause) {
			return latest, ctx.Err()
		}
	}
}

// Step takes the operation's next step if it is due, in place of [Outbox.Run],
// so that another system can do the scheduling. Call it again at the record's
// NextAt, until Next is empty. Calling it early, twice or beside Run is safe.
//
// The step's own failure is in the record. An error means that the step could
// not be taken or stored. If ctx ends, the step is recorded as interrupted.
func (q *Queue[T]) Step(ctx context.Context, account string, key retry.Key) (Record, error) {
	id, err := q.identify(account, key)
	if err != nil {
		return Record{}, err
	}
	if err := q.outbox.step(ctx, id); err != nil {
		return Record{}, fmt.Errorf("outbox: step %s: %w", id, err)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWrite)
	defer cancel()
	return q.Get(ctx, account, key)
}

func (q *Queue[T]) identify(account string, key retry.Key) (retry.Key, error) {
	if err := errors.Join(checkText("the account", account, maxName), key.Validate()); err != nil {
		return "", err
	}
	return ID(account, q.action.name, key), nil
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
