package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
)

// errRolledBack is the answer to whatever follows a rollback that SQLite made by itself.
var errRolledBack = errors.New("sqlite: an earlier statement failed, and SQLite rolled the whole transaction back")

// statement is a prepared statement, which may have been prepared before such a rollback.
type statement struct {
	driverStmt
	conn *conn
}

func (s *statement) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	if err := s.conn.ready(ctx); err != nil {
		return nil, err
	}
	return s.driverStmt.ExecContext(ctx, args)
}

func (s *statement) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	if err := s.conn.ready(ctx); err != nil {
		return nil, err
	}
	return s.driverStmt.QueryContext(ctx, args)
}

// transaction gets just one call from database/sql, to Commit or to Rollback.
type transaction struct {
	plain      driver.Tx
	conn       *conn
	writes     bool
	rolledBack bool
	restore    func() // if set, undoes conn.sync
}

func (t *transaction) Commit() error {
	defer t.end()
	if t.rolledBack {
		return errRolledBack
	}
	return t.plain.Commit()
}

func (t *transaction) Rollback() error {
	defer t.end()
	if t.rolledBack {
		return nil
	}
	return t.plain.Rollback()
}

func (t *transaction) end() {
	if t.restore != nil {
		t.restore()
	}
	if t.conn.tx = nil; t.writes {
		t.conn.connector.writeLock.leave()
	}
}
