package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"modernc.org/sqlite"
)

// maxKept is how many connections may have the file open, and still be used again.
const maxKept = 32

// connector adds three things to the driver's connections. Their transactions take
// the write lock in order of arrival. Once SQLite has rolled one back, its later
// statements fail, where each would otherwise commit by itself. And a connection
// opens the file only when it has something to run, so a crowd that waits for the
// lock needs few descriptors.
//
// A limit on the pool would not do for that. The crowd would take every
// connection, and the holder of the lock could not read through the pool.
type connector struct {
	driver.Connector
	writeLock queue
	opened    atomic.Int64 // connections that have the file open
	leave     func()
}

// Close is called when the pool closes.
func (c *connector) Close() error {
	c.leave()
	return nil
}

func (c *connector) Connect(context.Context) (driver.Conn, error) { return &conn{connector: c}, nil }

// driverConn is what we use of the driver's connection.
type driverConn interface {
	io.Closer
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.Pinger
	driver.SessionResetter
	driver.Validator
	RegisterRollbackHook(sqlite.RollbackHookFn)
}

type driverStmt interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// as returns a value of the driver's as the interface T, or closes it.
func as[T any](value io.Closer) (T, error) {
	full, ok := value.(T)
	if !ok {
		return full, errors.Join(fmt.Errorf("sqlite: the driver's %T lacks a method", value), value.Close())
	}
	return full, nil
}

// conn needs no mutex: database/sql makes one call on it at a time.
type conn struct {
	connector *connector
	file      driverConn   // nil until it is needed
	tx        *transaction // nil outside one
}

// ready opens the file if need be, and returns an error if no statement may run.
func (c *conn) ready(ctx context.Context) error {
	if c.tx != nil && c.tx.rolledBack {
		return errRolledBack
	}
	if c.file != nil {
		return nil
	}
	plain, err := c.connector.Connector.Connect(ctx)
	if err != nil {
		return err
	}
	if c.file, err = as[driverConn](plain); err != nil {
		return err
	}
	c.connector.opened.Add(1)
	c.file.RegisterRollbackHook(func() {
		if c.tx != nil {
			c.tx.rolledBack = true
		}
	})
	return nil
}

func (c *conn) Close() error {
	if c.file == nil {
		return nil
	}
	c.connector.opened.Add(-1)
	return c.file.Close()
}

// IsValid has the pool close a connection while many are open, since its next
// user might only wait with it.
func (c *conn) IsValid() bool {
	return c.file == nil || c.file.IsValid() && c.connector.opened.Load() <= maxKept
}

func (c *conn) ResetSession(ctx context.Context) error {
	if c.file == nil {
		return nil
	}
	return c.file.ResetSession(ctx)
}

func (c *conn) Ping(ctx context.Context) error {
	if err := c.ready(ctx); err != nil {
		return err
	}
	return c.file.Ping(ctx)
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if err := c.ready(ctx); err != nil {
		return nil, err
	}
	return c.file.ExecContext(ctx, query, args)
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if err := c.ready(ctx); err != nil {
		return nil, err
	}
	return c.file.QueryContext(ctx, query, args)
}

func (c *conn) Prepare(query string) (driver.Stmt, error) {
	return c.PrepareContext(context.Background(), query)
}

func (c *conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	if err := c.ready(ctx); err != nil {
		return nil, err
	}
	plain, err := c.file.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	full, err := as[driverStmt](plain)
	if err != nil {
		return nil, err
	}
	return &statement{full, c}, nil
}

func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	tx := &transaction{conn: c, writes: !options.ReadOnly}
	if tx.writes {
		if err := c.connector.writeLock.enter(ctx); err != nil {
			return nil, err
		}
	}
	err := c.ready(ctx)
	if err == nil && ctx.Value(syncedKey{}) != nil {
		tx.restore, err = c.sync()
	}
	if err == nil {
		tx.plain, err = c.file.BeginTx(ctx, options)
	}
	if err != nil {
		tx.end()
		return nil, err
	}
	c.tx = tx
	return tx, nil
}
