package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/retry/retry/durable/internal/sqldb"
)

// A pipeline is a transaction that sends the statements whose results nobody waits for
// in the round trip of the next. Each still sees all that committed before it ran.
type pipeline struct {
	conn   *pgx.Conn
	queued pgx.Batch
}

func (p *pipeline) queue(scan func(sqldb.Row) error, query string, args ...any) {
	if queued := p.queued.Queue(query, args...); scan != nil {
		queued.Query(func(rows pgx.Rows) error { return sqldb.ScanAll(rows, scan) })
	}
}

func (p *pipeline) send(ctx context.Context) error {
	batch := p.queued
	p.queued = pgx.Batch{}
	return p.conn.SendBatch(ctx, &batch).Close()
}

func (p *pipeline) Exec(ctx context.Context, query string, args ...any) (n int64, _ error) {
	p.queued.Queue(query, args...).Exec(func(tag pgconn.CommandTag) error { n = tag.RowsAffected(); return nil })
	err := p.send(ctx)
	return n, err
}

func (p *pipeline) Each(ctx context.Context, scan func(sqldb.Row) error, query string, args ...any) error {
	p.queue(scan, query, args...)
	return p.send(ctx)
}

func (p *pipeline) commit(ctx context.Context) error {
	p.queued.Queue("COMMIT").Exec(func(tag pgconn.CommandTag) error {
		if tag.String() != "COMMIT" {
			return pgx.ErrTxCommitRollback
		}
		return nil
	})
	return p.send(ctx)
}

// rollBack does nothing after a commit.
func (p *pipeline) rollBack(ctx context.Context) {
	if p.conn.PgConn().TxStatus() != 'I' {
		_, _ = p.conn.Exec(ctx, "ROLLBACK") // after a failure the pool closes the connection
	}
}
