package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/retry/retry/durable/internal/sqldb"
)

type pgxPool struct {
	pgxRunner
	pool   *pgxpool.Pool
	resets *resets
}

func (p pgxPool) transact(ctx context.Context, readOnly bool, run func(sqldb.Runner, any) error) error {
	return p.onConn(ctx, func(conn *pgx.Conn) error {
		tx, err := conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: begin(readOnly)})
		if err != nil {
			return err
		}
		defer func() {
			if ctx.Err() == nil {
				_ = tx.Rollback(ctx) // after a commit it does nothing, and a failure closes the connection
			}
		}()
		if err := run(pgxRunner{tx}, tx); err != nil {
			return err
		}
		return tx.Commit(ctx)
	})
}

func (p pgxPool) work(ctx context.Context, readOnly bool, run func(sqldb.Conn, any) error) error {
	return p.onConn(ctx, func(conn *pgx.Conn) error {
		tx := &pipeline{conn: conn}
		defer tx.rollBack(ctx)
		tx.queue(nil, begin(readOnly))
		if err := run(sqldb.Conn{Runner: tx, Queue: tx.queue}, nil); err != nil {
			return err
		}
		return tx.commit(ctx)
	})
}

func begin(readOnly bool) string {
	if readOnly {
		return "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
	}
	return "BEGIN ISOLATION LEVEL READ COMMITTED"
}

// onConn lends run a connection until ctx ends. The pool closes one that is left in a transaction.
func (p pgxPool) onConn(ctx context.Context, run func(*pgx.Conn) error) (err error) {
	pooled, err := p.pool.Acquire(ctx)
	if err != nil {
		return err
	}

	// A hook that ignores ctx may still be using the connection when ctx ends, and pgx is
	// not safe for concurrent use. Its socket is, so closing that ends the transaction.
	conn := pooled.Conn()
	socket := conn.PgConn().Conn()
	stillOurs := context.AfterFunc(ctx, func() {
		pooled.Hijack()
		_ = socket.Close() // pgx may have closed it already
	})
	defer func() {
		if stillOurs() {
			p.release(ctx, pooled, err)
		}
	}()
	return run(conn)
}

func (p pgxPool) connect(ctx context.Context) (*pgx.Conn, error) {
	conn, err := p.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return conn.Hijack(), nil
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
	return sqldb.ScanAll(rows, scan)
}
