package retrysql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"strings"
	"sync"
)

// A server is a database/sql driver that records the statements it gets.
type server struct {
	mu      sync.Mutex
	got     []string
	options driver.TxOptions   // of the latest BEGIN
	answers map[string][]error // to each statement, in turn; nil once they are used up
}

var (
	errHang = errors.New("answer with the context's error, once it ends")
	errLate = errors.New("succeed, once the context ends")
)

// stateError is an error with a SQLSTATE, as PostgreSQL's drivers have.
type stateError string

func (e stateError) Error() string    { return "SQLSTATE " + string(e) }
func (e stateError) SQLState() string { return string(e) }

func (s *server) open() *sql.DB { return sql.OpenDB(s) }

func (s *server) log() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.got, " ")
}

func (s *server) answer(ctx context.Context, statement string) (err error) {
	s.mu.Lock()
	s.got = append(s.got, statement)
	if answers := s.answers[statement]; len(answers) > 0 {
		err, s.answers[statement] = answers[0], slices.Clone(answers[1:])
	}
	s.mu.Unlock()
	switch {
	case errors.Is(err, errHang):
		<-ctx.Done()
		return ctx.Err()
	case errors.Is(err, errLate):
		<-ctx.Done()
		return nil
	}
	return err
}

func (s *server) Connect(context.Context) (driver.Conn, error) { return conn{s}, nil }
func (s *server) Driver() driver.Driver                        { return nil }

type conn struct{ *server }

func (conn) Prepare(string) (driver.Stmt, error) { return nil, errors.ErrUnsupported }
func (conn) Begin() (driver.Tx, error)           { return nil, errors.ErrUnsupported }
func (conn) Close() error                        { return nil }

func (c conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	c.options = options
	return driverTx(func(statement string) error { return c.answer(ctx, statement) }), c.answer(ctx, "BEGIN")
}

func (c conn) ExecContext(ctx context.Context, statement string, _ []driver.NamedValue) (driver.Result, error) {
	return driver.RowsAffected(1), c.answer(ctx, statement)
}

// A driverTx sends under the context of BeginTx, as pgx's does.
type driverTx func(statement string) error

func (send driverTx) Commit() error   { return send("COMMIT") }
func (send driverTx) Rollback() error { return send("ROLLBACK") }

// nativeTx is a transaction that does not go through database/sql.
type nativeTx struct{ *server }

func (s *server) begin(ctx context.Context) (nativeTx, error) {
	return nativeTx{s}, s.answer(ctx, "BEGIN")
}

func (tx nativeTx) Commit(ctx context.Context) error { return tx.answer(ctx, "COMMIT") }

func (tx nativeTx) Rollback(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return tx.answer(ctx, "ROLLBACK")
}
