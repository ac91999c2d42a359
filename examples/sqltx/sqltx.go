// Package sqltx shows how to retry a serializable PostgreSQL transaction without
// ever running it twice. It needs only database/sql; copy it into your program.
package sqltx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"strings"

	"github.com/retry/retry"
)

// Run runs work in a serializable transaction, and again in a new one if that is
// known to have rolled back. If the reply to COMMIT is lost, the error matches
// retry.ErrUncertain. Work must return the errors of its statements.
func Run(ctx context.Context, db *sql.DB, p retry.Policy, work func(context.Context, *sql.Tx) error) error {
	return p.Do(ctx, retry.AtMostOnce(func(ctx context.Context) error {
		tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelSerializable})
		if err != nil {
			return beforeCommit(err)
		}
		defer tx.Rollback() //nolint:errcheck // without COMMIT, the server rolls back anyway
		if err := work(ctx, tx); err != nil {
			return beforeCommit(err)
		}
		return atCommit(tx.Commit())
	}))
}

// beforeCommit marks a failure that came before COMMIT was sent. Whatever it is,
// the transaction had no effect.
func beforeCommit(err error) error {
	state := sqlState(err)
	lost := errors.Is(err, driver.ErrBadConn) || errors.Is(err, io.EOF) ||
		strings.HasPrefix(state, "0800") || state == "57P01" || state == "57P02"
	if lost {
		return retry.NotSent(err)
	}
	return retry.Mark(err, retry.Verdict{Effect: retry.EffectNone})
}

// atCommit believes only the server's own word that it rolled back. Drivers have
// answered a lost reply with driver.ErrBadConn and SafeToRetry, which both claim
// that nothing was sent.
func atCommit(err error) error {
	switch state := sqlState(err); {
	case state == "40001", state == "40P01": // serialization failure, deadlock
		return retry.NotSent(err)
	case strings.HasPrefix(state, "23"), state == "P0001": // a deferred constraint or trigger
		return retry.Rejected(err)
	}
	return retry.Transient(err) // nil stays nil; for the rest, the effect is unknown
}

func sqlState(err error) string {
	var e interface{ SQLState() string }
	if errors.As(err, &e) {
		return e.SQLState()
	}
	return ""
}
