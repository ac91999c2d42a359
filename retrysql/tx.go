package retrysql

import (
	"context"
	"database/sql"
	"errors"
)

// sqlTx makes a *sql.Tx a [Tx].
//
// When the context of BeginTx ends, database/sql rolls back unseen, and Rollback then answers
// as it does after a Commit by run. To tell the two apart, the transaction gets a context of
// its own, which ends only to cut a BEGIN, COMMIT or ROLLBACK short.
type sqlTx struct {
	tx     *sql.Tx
	cancel context.CancelFunc // ends the context of tx

	// A watcher rolls back when the attempt's context ends, so that a slow run holds no locks.
	unwatch    func() bool // stops it, unless it has begun
	rolledBack chan error  // its result
}

func beginSQL(ctx context.Context, db *sql.DB, opts *sql.TxOptions) (*sqlTx, error) {
	own, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, cancel)
	tx, err := db.BeginTx(own, opts)
	if !stop() {
		if err == nil {
			_ = tx.Rollback()
		}
		return nil, ctx.Err()
	}
	if err != nil {
		cancel()
		return nil, err
	}
	t := &sqlTx{tx: tx, cancel: cancel, rolledBack: make(chan error, 1)}
	t.unwatch = context.AfterFunc(ctx, func() { t.rolledBack <- tx.Rollback() })
	return t, nil
}

func (t *sqlTx) Commit(ctx context.Context) error {
	err := t.end(ctx, t.tx.Commit)
	if err == nil { // otherwise Rollback follows
		t.unwatch()
	}
	return err
}

// Rollback must be called only once.
func (t *sqlTx) Rollback(ctx context.Context) error {
	return t.end(ctx, func() error {
		if t.unwatch() {
			return t.tx.Rollback()
		}
		return <-t.rolledBack
	})
}

// end calls how, and cuts it short if ctx ends.
func (t *sqlTx) end(ctx context.Context, how func() error) error {
	defer t.cancel()
	stop := context.AfterFunc(ctx, t.cancel)
	err := how()
	if !stop() && errors.Is(err, context.Canceled) {
		return ctx.Err() // which may be a timeout
	}
	return err
}
