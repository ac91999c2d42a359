// Package sqldb lets the durable packages write their SQL once. It hides the
// differences between SQLite and PostgreSQL, and between database/sql and pgx,
// and it owns the schema. Statements take $1, $2 and so on; times are stored as
// microseconds since 1970.
package sqldb

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"
	"unicode/utf8"
)

// Store is implemented by the types that embed a Seal, and by no others.
type Store interface{ database() *DB }

// Seal makes the struct that embeds it a Store, and adds no exported method.
type Seal struct{ db *DB }

// NewSeal returns the seal of db.
func NewSeal(db *DB) Seal { return Seal{db} }

func (s Seal) database() *DB { return s.db }

// Of returns the database behind s, or nil if s is nil or was never opened.
func Of(s Store) *DB {
	if v := reflect.ValueOf(s); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil
	}
	return s.database()
}

// Dialect is a kind of database.
type Dialect string

// The dialects, named as their folders under schema.
const (
	SQLite   Dialect = "sqlite"
	Postgres Dialect = "postgres"
)

// Pick returns the text for d, where the two databases cannot share one.
func (d Dialect) Pick(sqlite, postgres string) string {
	if d == SQLite {
		return sqlite
	}
	return postgres
}

// ForUpdate ends a SELECT that locks its rows. A SQLite transaction needs
// nothing: it holds the only write lock from its start.
func (d Dialect) ForUpdate() string { return d.Pick("", " FOR UPDATE") }

// SkipLocked is ForUpdate, passing over the rows that others have locked.
func (d Dialect) SkipLocked() string { return d.Pick("", " FOR UPDATE SKIP LOCKED") }

// In returns the condition that column is among the values of a parameter,
// which must come from List.
func (d Dialect) In(column, parameter string) string {
	return column + d.Pick(" IN (SELECT value FROM json_each("+parameter+"))", " = ANY("+parameter+")")
}

// List returns values as the argument of an In condition.
func (d Dialect) List(values []int64) any {
	if d == Postgres {
		return values
	}
	text, _ := json.Marshal(values) // integers always encode
	return string(text)
}

// PostgresNow is the server's time, as it is stored.
const PostgresNow = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"

// Row is one row of a result.
type Row interface{ Scan(dest ...any) error }

// Runner runs statements on a pool or in a transaction.
type Runner interface {
	// Exec returns the number of rows affected.
	Exec(ctx context.Context, query string, args ...any) (int64, error)
	// Each calls scan for each row of the result.
	Each(ctx context.Context, scan func(Row) error, query string, args ...any) error
}

// Driver is a pool of connections.
type Driver interface {
	Runner
	// Transact commits if run returns nil, and otherwise rolls back, on a panic
	// too. Native is the transaction as the application knows it.
	Transact(ctx context.Context, readOnly bool, run func(r Runner, native any) error) error
}

// Conn is a Runner that knows its dialect.
type Conn struct {
	Runner
	Dialect
	Native any // the *sql.Tx or pgx.Tx; nil outside a transaction
}

// DB is an open database. Its own statements run outside any transaction.
type DB struct {
	Conn
	driver Driver
	adopt  func(tx any) Runner
}

// New returns a DB on driver. Adopt, if not nil, recognises transactions other
// than *sql.Tx, and returns nil for anything else.
func New(d Dialect, driver Driver, adopt func(tx any) Runner) *DB {
	return &DB{Conn: Conn{Runner: driver, Dialect: d}, driver: driver, adopt: adopt}
}

// Transact runs run in a transaction, which commits if it returns nil. The
// transaction is immediate on SQLite, and READ COMMITTED on PostgreSQL.
func (db *DB) Transact(ctx context.Context, run func(Conn) error) error {
	return db.driver.Transact(ctx, false, func(r Runner, native any) error {
		return run(Conn{Runner: r, Dialect: db.Dialect, Native: native})
	})
}

// Read runs run on one snapshot, under UseIndexes. It holds up no writer.
func (db *DB) Read(ctx context.Context, run func(Conn) error) error {
	return db.driver.Transact(ctx, true, func(r Runner, native any) error {
		tx := Conn{Runner: r, Dialect: db.Dialect, Native: native}
		if err := tx.UseIndexes(ctx); err != nil {
			return err
		}
		return run(tx)
	})
}

// Join returns a Conn on a transaction of the application's.
func (db *DB) Join(tx any) (Conn, error) {
	var r Runner
	if std, ok := tx.(*sql.Tx); ok && std != nil {
		r = stdRunner{std, db.Dialect}
	} else if db.adopt != nil {
		r = db.adopt(tx)
	}
	if r == nil {
		return Conn{}, fmt.Errorf("tx is %T; want an open %s", tx, db.Pick("*sql.Tx", "*sql.Tx or pgx.Tx"))
	}
	return Conn{Runner: r, Dialect: db.Dialect, Native: tx}, nil
}

// ErrNoRows is Get's error for an empty result.
var ErrNoRows = errors.New("no rows")

// Get scans the one row of a result into dest.
func (c Conn) Get(ctx context.Context, dest []any, query string, args ...any) error {
	found := false
	err := c.Each(ctx, func(r Row) error { found = true; return r.Scan(dest...) }, query, args...)
	if err == nil && !found {
		return ErrNoRows
	}
	return err
}

// Now returns the database's time. For SQLite that is this machine's.
func (c Conn) Now(ctx context.Context) (time.Time, error) {
	if c.Dialect == SQLite {
		return Time(time.Now().UnixMicro()), nil
	}
	var micros int64
	err := c.Get(ctx, []any{&micros}, "SELECT "+PostgresNow)
	return Time(micros), err
}

// UseIndexes makes the rest of a transaction reach rows through indexes.
// PostgreSQL plans by statistics, which on a queue are always out of date: a
// plan made while a table was empty would scan all of the next backlog.
func (c Conn) UseIndexes(ctx context.Context) error {
	if c.Dialect == SQLite {
		return nil
	}
	_, err := c.Exec(ctx, "SELECT "+useIndexes)
	return err
}

// LimitIdle makes PostgreSQL end a transaction whose client falls silent for d,
// so that a frozen process does not keep its rows locked.
func (c Conn) LimitIdle(ctx context.Context, d time.Duration) error {
	if c.Dialect == SQLite {
		return nil
	}
	_, err := c.Exec(ctx, "SELECT "+limitIdle, milliseconds(d))
	return err
}

// BeginWork is UseIndexes, LimitIdle and Now in one round trip.
func (c Conn) BeginWork(ctx context.Context, idle time.Duration) (time.Time, error) {
	if c.Dialect == SQLite {
		return c.Now(ctx)
	}
	var micros int64
	err := c.Get(ctx, []any{new(string), new(string), &micros}, "SELECT "+useIndexes+", "+limitIdle+", "+PostgresNow, milliseconds(idle))
	return Time(micros), err
}

const (
	useIndexes = `(SELECT max(set_config(name, 'off', true)) FROM unnest(ARRAY[
		'enable_seqscan', 'enable_bitmapscan', 'enable_hashjoin', 'enable_mergejoin', 'enable_sort', 'jit']) AS name)`
	limitIdle = "set_config('idle_in_transaction_session_timeout', $1, true)"
)

func milliseconds(d time.Duration) string { return fmt.Sprint(min(d.Milliseconds(), math.MaxInt32)) }

// Storable reports whether both databases can keep text unchanged in a text column.
func Storable(text string) bool { return utf8.ValidString(text) && !strings.ContainsRune(text, 0) }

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
