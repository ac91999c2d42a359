package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/retry/retry/durable/internal/sqldb"
)

// In a failover, the database's name may lead to a standby for a while. The connections
// that are made then stay there, and look healthy to their pool. So one on which a write
// transaction finds the server read-only is closed, and the pool's others with it.
// Reading closes none, since a store may be opened on a standby on purpose.

var errReadOnly = errors.New("the server is read-only, as a standby is")

func (db *database) Probe(ctx context.Context) error {
	return db.pool.transact(ctx, false, func(r sqldb.Runner, _ any) error { return checkWritable(ctx, r) })
}

func checkWritable(ctx context.Context, r sqldb.Runner) error {
	return r.Each(ctx, func(row sqldb.Row) error {
		var readOnly bool
		if err := row.Scan(&readOnly); err != nil || !readOnly {
			return err
		}
		return errReadOnly
	}, "SELECT current_setting('transaction_read_only')::boolean")
}

// onStandby reports whether a transaction failed with err because its connection is
// read-only. It asks conn, since a hook may have got err from somewhere else.
func onStandby(ctx context.Context, conn sqldb.Runner, err error) bool {
	const readOnlyTransaction = "25006"
	return errors.Is(err, errReadOnly) || sqlState(err) == readOnlyTransaction && errors.Is(checkWritable(ctx, conn), errReadOnly)
}

// resetGap is the least time between two resets of a pool. While the server stays
// read-only, the application may still be reading through it.
const resetGap = time.Second

// resets holds when a pool was last reset.
type resets struct{ last atomic.Pointer[time.Time] }

func (r *resets) due() bool {
	last, now := r.last.Load(), time.Now()
	return (last == nil || now.Sub(*last) >= resetGap) && r.last.CompareAndSwap(last, &now)
}

// release gives up a connection whose transaction has ended with err.
func (p pgxPool) release(ctx context.Context, conn *pgxpool.Conn, err error) {
	defer conn.Release()
	if !onStandby(ctx, pgxRunner{conn}, err) {
		return
	}
	_ = conn.Conn().Close(ctx) // it is closed all the same
	if p.resets.due() {
		p.pool.Reset()
	}
}

// release gives up a connection whose transaction has ended with err.
func (p stdPool) release(ctx context.Context, conn *sql.Conn, err error) {
	if !onStandby(ctx, stdRunner(conn), err) {
		_ = conn.Close() // database/sql may have closed it already
		return
	}
	discard(ctx, conn)
	if p.resets.due() {
		p.reset(ctx)
	}
}

// reset closes the idle connections. Those in use are out of reach.
func (p stdPool) reset(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, poolPatience)
	defer cancel()
	for left := p.db.Stats().Idle; left > 0 && p.db.Stats().Idle > 0; left-- {
		conn, err := p.db.Conn(ctx)
		if err != nil {
			return
		}
		discard(ctx, conn)
	}
}

// discard closes a connection, where its Close would return it to the pool.
func discard(ctx context.Context, conn *sql.Conn) {
	_ = conn.Raw(func(driverConn any) error {
		if c, ok := driverConn.(*stdlib.Conn); ok {
			_ = c.Conn().Close(ctx) // or it could go back to the pgx pool of an OpenDBFromPool
		}
		return driver.ErrBadConn
	})
}

// begin is the pool's BeginTx, on a connection that the caller must release. Some
// drivers find only now that a connection died while it was idle, so it tries the
// others, and then a new one.
func (p stdPool) begin(ctx context.Context, options sql.TxOptions) (*sql.Conn, *sql.Tx, error) {
	for others := p.db.Stats().Idle; ; others-- {
		conn, err := p.db.Conn(ctx)
		if err != nil {
			return nil, nil, err
		}
		tx, err := conn.BeginTx(ctx, &options)
		if err == nil {
			return conn, tx, nil
		}
		_ = conn.Close() // database/sql has closed a bad one already
		if others < 0 || !errors.Is(err, driver.ErrBadConn) {
			return nil, nil, err
		}
	}
}
