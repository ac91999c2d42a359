package sqldb

import (
	"context"
	"database/sql"
)

// Std returns db as a Driver.
func Std(db *sql.DB, d Dialect) Driver { return stdDriver{stdRunner{db, d}, db} }

type stdDriver struct {
	stdRunner
	db *sql.DB
}

func (d stdDriver) Transact(ctx context.Context, readOnly bool, run func(Runner, any) error) error {
	options := sql.TxOptions{ReadOnly: readOnly}
	switch {
	case d.dialect == SQLite:
	case readOnly:
		options.Isolation = sql.LevelRepeatableRead
	default:
		options.Isolation = sql.LevelReadCommitted
	}
	tx, err := d.db.BeginTx(ctx, &options)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // after a commit it does nothing
	if err := run(stdRunner{tx, d.dialect}, tx); err != nil {
		return err
	}
	return tx.Commit()
}

// stdRunner is a Runner on a *sql.DB or a *sql.Tx.
type stdRunner struct {
	on interface {
		ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
		PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	}
	dialect Dialect
}

// guard keeps a cancellation from reaching a statement in a SQLite transaction.
// SQLite would roll back behind database/sql, and each later statement of the
// transaction would then commit by itself.
func (r stdRunner) guard(ctx context.Context) context.Context {
	if _, inTx := r.on.(*sql.Tx); inTx && r.dialect == SQLite {
		return context.WithoutCancel(ctx)
	}
	return ctx
}

func (r stdRunner) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	result, err := r.on.ExecContext(r.guard(ctx), query, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (r stdRunner) Each(ctx context.Context, scan func(Row) error, query string, args ...any) error {
	rows, err := r.on.QueryContext(r.guard(ctx), query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
