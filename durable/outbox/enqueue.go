package outbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/retry/retry"
)

// Enqueue stores an operation in tx. If tx commits, the operation will be carried
// out; if it rolls back, nothing is ever sent.
//
// Account, action and key identify the operation. The same key with the same
// payload returns the existing record, whatever its state; with another payload
// it is [retry.ErrKeyConflict]. That error, like any for a bad argument, leaves
// tx usable. The payload is encoded now, as by encoding/json, and every attempt gets
// it back the same. One that would lose data, as in an unexported field, is refused.
//
// The record of a new operation says nothing yet of a pause or of its lane's load.
func (q *Queue[T]) Enqueue(ctx context.Context, tx Tx, account string, key retry.Key, payload T) (Record, error) {
	records, err := q.enqueue(ctx, tx, []Item[T]{{Account: account, Key: key, Payload: payload}}, true)
	if bad, ok := errors.AsType[*itemError](err); ok {
		return Record{}, bad.cause
	}
	if err != nil {
		return Record{}, err
	}
	return records[0], nil
}

// EnqueueMany is [Queue.Enqueue] for up to 10,000 items, with up to 64 MiB of payloads
// between them. It returns their records in the same order, without History.
//
// It stores all or none. For a bad item or a key conflict, the error names the item's
// index and key, and tx stays usable. An item that repeats an operation, stored or
// earlier in the batch, gets that one's record; see [Item].
//
// Once it has begun, it goes on for up to five seconds after ctx ends, so as not to
// leave half of a batch in tx. After an error of the database's, roll tx back.
//
// On PostgreSQL a sequence stays locked until tx ends, so other transactions that add
// to it wait; workers do not. One call locks its sequences in a fixed order. Over several
// calls, two transactions may deadlock, and one then gets an error that [retry.Classify]
// calls transient: run that transaction again.
func (q *Queue[T]) EnqueueMany(ctx context.Context, tx Tx, items ...Item[T]) ([]Record, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := untilLastWrite(ctx)
	defer cancel()
	return q.enqueue(ctx, tx, items, false)
}

func (q *Queue[T]) enqueue(ctx context.Context, tx Tx, items []Item[T], withHistory bool) ([]Record, error) {
	o := q.outbox
	entrants, err := q.entrants(ctx, items)
	if err != nil {
		return nil, err
	}
	session, err := o.db.Join(tx)
	if err != nil {
		return nil, pkg.Invalid("%v", err)
	}
	if err := ctx.Err(); err != nil || len(items) == 0 {
		return nil, err
	}

	b := &batch{Outbox: o, tx: session}
	for _, e := range entrants {
		if e.first == nil {
			b.entrants = append(b.entrants, e)
		}
	}
	if err = b.store(ctx); errors.Is(err, errPruned) {
		err = b.store(ctx)
	}
	if err == nil {
		err = b.describe(ctx, withHistory)
	}
	if errors.Is(err, retry.ErrInvalid) {
		return nil, err
	}
	if bad, ok := errors.AsType[*itemError](err); ok {
		bad.cause = fmt.Errorf("outbox: enqueue %q: %w", q.action.name, bad.cause)
		return nil, bad
	}
	if err != nil {
		return nil, fmt.Errorf("outbox: enqueue %q: %w", q.action.name, err)
	}
	records := make([]Record, len(entrants))
	for i, e := range entrants {
		if e.first != nil {
			e = e.first
		}
		records[i] = e.record
	}
	return records, nil
}
