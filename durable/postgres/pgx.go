package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/retry/retry/durable/internal/sqldb"
)

type pgxDriver struct {
	pgxRunner
	pool *pgxpool.Pool
}

func (d pgxDriver) Transact(ctx context.Context, readOnly bool, run func(sqldb.Runner, any) error) error {
	options := pgx.TxOptions{IsoLevel: pgx.ReadCommitted}
	if readOnly {
		options = pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}
	}
	return pgx.BeginTxFunc(ctx, d.pool, options, func(tx pgx.Tx) error {
		return run(pgxRunner{tx}, tx)
	})
}

// pgxRunner runs statements on a pgx pool or transaction.
type pgxRunner struct {
	on interface {
		Exec(ctx context.Context, query string, args ...any) (pgconn.CommandTag, error)
		Query(ctx context.Context, query string, args ...any) (pgx.Rows, error)
	}
}

func (r pgxRunner) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	tag, err := r.on.Exec(ctx, query, args...)
	return tag.RowsAffected(), err
}

func (r pgxRunner) Each(ctx context.Context, scan func(sqldb.Row) error, query string, args ...any) error {
	rows, err := r.on.Query(ctx, query, args...)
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
