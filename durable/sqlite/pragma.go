package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
)

// pragma runs a PRAGMA, and returns the number that its result begins with, if any.
func (c *conn) pragma(format string, args ...any) (int64, error) {
	rows, err := c.file.QueryContext(context.Background(), "PRAGMA "+fmt.Sprintf(format, args...), nil)
	if err != nil {
		return 0, err
	}
	row := make([]driver.Value, len(rows.Columns()))
	if len(row) == 0 {
		return 0, rows.Close()
	}
	err = errors.Join(rows.Next(row), rows.Close())
	n, _ := row[0].(int64)
	return n, err
}

// syncedKey marks the context of a transaction that must be on disk when it has committed.
type syncedKey struct{}

// sync makes the next transaction synchronous, in case the application has
// weakened this connection. Restore gives the application its setting back.
func (c *conn) sync() (restore func(), _ error) {
	const full = 2
	level, err := c.pragma("synchronous")
	if err != nil || level >= full {
		return nil, err
	}
	_, err = c.pragma("synchronous = %d", full)
	return func() { _, _ = c.pragma("synchronous = %d", level) }, err // a failure leaves it safer
}
