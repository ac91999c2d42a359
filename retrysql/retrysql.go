// Package retrysql retries a database transaction whole, and never commits it twice.
//
// A transaction runs again after a passing failure before COMMIT, such as a deadlock or a lost
// connection, and after a COMMIT that the server refused for such a reason. The policy's
// classifiers say which failures pass. If COMMIT fails in any other way, as when its reply is
// lost, the error matches [retry.ErrUncertain], whatever the driver or a classifier claims.
//
// [Do] is for database/sql, and [DoWith] for pgx and any other client.
package retrysql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/retry/retry"
)

// Tx is a transaction, such as a pgx.Tx.
//
// Commit may mark an error with [retry.NotSent] or [retry.Rejected], to say that the server
// refused it. Rollback is called after a failed Commit too. If the transaction has been
// ended already, Rollback should return [sql.ErrTxDone] or pgx.ErrTxClosed.
type Tx interface {
	Commit(context.Context) error
	Rollback(context.Context) error
}

// Do calls run in a transaction of db, and commits if run returns nil. Opts may be nil. If run
// fails or panics, or its context ends first, Do rolls back. Every failure is a [*retry.Error].
//
// Run may be called several times, each in a new transaction. It must pass its context on,
// return the error of any statement that fails, and leave Commit and Rollback to Do.
// After an error that it ignores, SQLite and MySQL may commit its later statements one by one.
//
// The transaction is a [retry.AtMostOnce] op, even if it is read-only. So a write that is
// nested in run, such as an HTTP POST, stops it from running again. And once it did or may
// have committed, no enclosing call runs again.
func Do(ctx context.Context, p retry.Policy, db *sql.DB, opts *sql.TxOptions, run func(context.Context, *sql.Tx) error) error {
	switch {
	case db == nil:
		return missing(p, "db")
	case run == nil:
		return missing(p, "run")
	}
	return DoWith(ctx, p,
		func(ctx context.Context) (*sqlTx, error) { return beginSQL(ctx, db, opts) },
		func(ctx context.Context, t *sqlTx) error { return run(ctx, t.tx) })
}

// DoWith is [Do] for the transactions that begin returns, such as the Begin method of a pgxpool.Pool.
// Begin is called for each attempt, and should take a connection from a pool, since the last may be lost.
// The transaction is rolled back only when run has returned, under a context that has not ended.
func DoWith[T Tx](ctx context.Context, p retry.Policy, begin func(context.Context) (T, error), run func(context.Context, T) error) error {
	switch {
	case begin == nil:
		return missing(p, "begin")
	case run == nil:
		return missing(p, "run")
	}
	return p.Do(ctx, retry.AtMostOnce(func(ctx context.Context) error { return attempt(ctx, begin, run) }))
}

func missing(p retry.Policy, argument string) error {
	return &retry.Error{Reason: retry.ErrInvalid, Err: errors.New("retrysql: " + argument + " is nil"), Effect: retry.EffectNone, Name: p.Name}
}

// attempt runs one transaction, and marks its error with what is known of the effect.
func attempt[T Tx](ctx context.Context, begin func(context.Context) (T, error), run func(context.Context, T) error) error {
	tx, err := begin(ctx)
	if errors.Is(err, io.EOF) { // no classifier knows it, but here it is a server that hung up
		err = retry.Transient(err)
	}
	if err != nil {
		return notCommitted(fmt.Errorf("begin: %w", err))
	}
	open := true
	defer func() {
		if open { // after a panic, or a failed COMMIT, which SQLite leaves open
			_ = rollBack(ctx, tx)
		}
	}()

	if err := cmp.Or(run(ctx, tx), ctx.Err()); err != nil {
		open = false
		switch rollback := rollBack(ctx, tx); {
		case endedEarlier(rollback, ctx.Err() != nil):
			return retry.Permanent(fmt.Errorf("the transaction ended inside run, which then failed: %w", err))
		case rollback != nil && errors.Is(err, io.EOF): // so it was the connection's, and no file's
			err = retry.Transient(err)
		}
		return notCommitted(err) // even if ROLLBACK failed: no COMMIT was sent
	}

	if err := tx.Commit(ctx); err != nil {
		if refused(err) {
			return notCommitted(fmt.Errorf("commit: %w", err))
		}
		return retry.Transient(fmt.Errorf("commit: %w", err)) // the effect is unknown, and a marker outranks every classifier
	}
	open = false
	return nil
}

// notCommitted leaves it to the classifiers whether another attempt is useful.
func notCommitted(err error) error { return retry.Mark(err, retry.Verdict{Effect: retry.EffectNone}) }

// rollbackTimeout bounds the wait for a silent server. A driver that gives up
// closes the connection, which rolls back too.
const rollbackTimeout = 2 * time.Second

// rollBack works although ctx has ended.
func rollBack(ctx context.Context, tx Tx) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackTimeout)
	defer cancel()
	return tx.Rollback(ctx)
}
