// Package sqldb is what the SQL stores have in common: the statements that
// SQLite and PostgreSQL both run well, and the driver of migrations. Each store
// embeds these, and adds what it does in its own way.
//
// Statements take $1, $2 and so on, and write {schema} before each table. Times
// are stored as microseconds since 1970.
package sqldb

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// Row is one row of a result.
type Row interface{ Scan(dest ...any) error }

// Runner runs statements on a pool or in a transaction. An argument may be a []int64.
type Runner interface {
	// Exec returns the number of rows affected.
	Exec(ctx context.Context, query string, args ...any) (int64, error)
	// Each calls scan for each row of the result.
	Each(ctx context.Context, scan func(Row) error, query string, args ...any) error
}

// Dialect is the parts of the common statements that each database words itself.
type Dialect struct {
	Schema   string // the quoted name of the schema that holds the tables
	Lock     string // ends a SELECT that locks its rows of the table called s
	LockFree string // the same, passing over rows that are locked
	InList   string // follows a column that must be among the []int64 in $1
	Elements string // a table whose column value holds each element of the JSON array in $1

	// Share keeps rows of s from being deleted. Update keeps other writers from them,
	// but not those who Share, and UpdateFree also passes over rows that they have.
	Share, Update, UpdateFree string

	// Lateral means that a subquery in FROM can name the tables before it.
	Lateral bool

	// IndexedBy means that a statement can name the index that it must use.
	IndexedBy bool

	// Clock is the database's time, or 0 if that is this machine's.
	Clock string

	// Time is the time in $1, which stands for the current time if it is Now().
	Time string
	Now  func() int64
}

// Conn is a Runner that knows its dialect.
type Conn struct {
	Runner Runner
	*Dialect

	// Queue, if set, keeps a statement for Runner to send ahead of its next, or with the commit.
	// Scan is nil if the result does not matter.
	Queue func(scan func(Row) error, query string, args ...any)
}

// Qualify returns query with the name of the schema in place.
func (d *Dialect) Qualify(query string) string {
	return strings.ReplaceAll(query, "{schema}", d.Schema)
}

// byKey joins a table, called as, by a condition that an index answers for each row before it.
// Given a plain join, PostgreSQL reads the whole of a table that it takes to be small.
func (d *Dialect) byKey(table, as, on string) string {
	if d.Lateral {
		return " CROSS JOIN LATERAL (SELECT * FROM " + table + " " + as + " WHERE " + on + " OFFSET 0) " + as + " "
	}
	return " CROSS JOIN " + table + " " + as + " ON " + on + " "
}

// At returns the argument for Time. The zero time is the database's.
func (d *Dialect) At(t time.Time) int64 {
	if t.IsZero() {
		return d.Now()
	}
	return t.UnixMicro()
}

// Exec returns the number of rows affected.
func (c Conn) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	return c.Runner.Exec(ctx, c.Qualify(query), args...)
}

// Do is Exec, for a caller that needs no count.
func (c Conn) Do(ctx context.Context, query string, args ...any) error {
	_, err := c.Exec(ctx, query, args...)
	return err
}

// Soon is Do, for a caller that can learn of a failure from its next statement or its commit.
func (c Conn) Soon(ctx context.Context, query string, args ...any) error {
	if c.Queue == nil {
		return c.Do(ctx, query, args...)
	}
	c.Queue(nil, c.Qualify(query), args...)
	return nil
}

// ScanSoon is Scan, for a caller that needs dest only once it has committed.
func (c Conn) ScanSoon(ctx context.Context, dest []any, query string, args ...any) error {
	if c.Queue == nil {
		return c.Scan(ctx, dest, query, args...)
	}
	c.Queue(func(r Row) error { return r.Scan(dest...) }, c.Qualify(query), args...)
	return nil
}

// Affects is Exec, and reports whether any row was affected.
func (c Conn) Affects(ctx context.Context, query string, args ...any) (bool, error) {
	n, err := c.Exec(ctx, query, args...)
	return n > 0, err
}

// Each calls scan for each row of the result.
func (c Conn) Each(ctx context.Context, scan func(Row) error, query string, args ...any) error {
	return c.Runner.Each(ctx, scan, c.Qualify(query), args...)
}

// Scan reads the one row of a result into dest, which it leaves alone if there is none.
func (c Conn) Scan(ctx context.Context, dest []any, query string, args ...any) error {
	return c.Each(ctx, func(r Row) error { return r.Scan(dest...) }, query, args...)
}

// Column returns the values of a result that has one column.
func Column[T any](ctx context.Context, c Conn, query string, args ...any) (values []T, _ error) {
	err := c.Each(ctx, func(r Row) error {
		var value T
		err := r.Scan(&value)
		values = append(values, value)
		return err
	}, query, args...)
	return values, err
}

// first returns the first of rows, or nil if there are none.
func first[T any](rows []T, err error) (*T, error) {
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	return &rows[0], nil
}

// NotATx returns the error for a value that is not one of the transactions wanted.
func NotATx(tx any, want string) error {
	return fmt.Errorf("tx is %T; want an open %s. Of a transaction of sqlx or bun, pass tx.Tx; "+
		"of one of GORM, pass tx.Statement.ConnPool, or that value's Tx if PrepareStmt is set", tx, want)
}

// Micros returns t as it is stored. The zero time is 0.
func Micros(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

// Time is the inverse of Micros.
func Time(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros).UTC()
}
