package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"
)

// fairConnector makes the transactions of one pool take the write lock in order
// of arrival. SQLite's own waiters sleep and try again, so a worker that drains
// a backlog could keep the application out for seconds.
type fairConnector struct {
	driver.Connector
	turn chan struct{} // holds a token while a transaction is open
}

// driverConn is what database/sql uses of the driver's connection.
type driverConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.Pinger
	driver.SessionResetter
	driver.Validator
}

func (c fairConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	full, ok := conn.(driverConn)
	if !ok {
		return nil, errors.Join(fmt.Errorf("sqlite: the driver's %T lacks a method", conn), conn.Close())
	}
	return &fairConn{driverConn: full, turn: c.turn}, nil
}

type fairConn struct {
	driverConn
	turn chan struct{}
}

func (c *fairConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if options.ReadOnly {
		return c.driverConn.BeginTx(ctx, options)
	}
	select {
	case c.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(busyTimeout):
		return nil, fmt.Errorf("sqlite: database is locked: other transactions of this process held it for %v", busyTimeout)
	}
	tx, err := c.driverConn.BeginTx(ctx, options)
	if err != nil {
		<-c.turn
		return nil, err
	}
	return fairTx{tx, c.turn}, nil
}

// fairTx ends its turn when it ends. database/sql calls just one of its methods.
type fairTx struct {
	tx   driver.Tx
	turn chan struct{}
}

func (t fairTx) Commit() error {
	defer func() { <-t.turn }()
	return t.tx.Commit()
}

func (t fairTx) Rollback() error {
	defer func() { <-t.turn }()
	return t.tx.Rollback()
}
