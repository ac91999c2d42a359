package retrysql

import (
	"database/sql"
	"errors"
	"slices"
	"strings"

	"github.com/retry/retry"
)

// This file reads the answers to COMMIT and ROLLBACK. Where a driver's error has
// no method that tells it apart, its text stands in for an import of the driver.

// refused reports whether the error of a COMMIT proves that nothing was committed.
//
// Drivers have answered a lost reply with driver.ErrBadConn and SafeToRetry, which both claim
// that nothing was sent. Nor is every SQLSTATE a refusal: a session can be ended (57P01), or a
// pooler lose its server (08P01), after the commit. So what is not listed here is in doubt.
func refused(err error) bool {
	if retry.Classify(err).Effect == retry.EffectNone { // it is marked: no SQL error is proof by itself
		return true
	}
	if state := sqlState(err); state != "" {
		return slices.ContainsFunc(refusals, func(prefix string) bool { return strings.HasPrefix(state, prefix) })
	}
	return says(err,
		"commit unexpectedly resulted in rollback",             // pgx, after an error that run ignored
		"could not complete operation in a failed transaction", // lib/pq, likewise
		"database is locked", "FOREIGN KEY constraint failed",  // SQLite
	)
}

func sqlState(err error) string {
	var server interface{ SQLState() string }
	var bun interface{ Field(byte) string }
	switch {
	case errors.As(err, &server):
		return server.SQLState()
	case errors.As(err, &bun):
		return bun.Field('C')
	}
	return ""
}

// refusals are SQLSTATEs and their classes.
var refusals = []string{
	"40000", "40001", "40002", "40P01", // rolled back; 40003 is "completion unknown"
	"25P02",                         // the transaction had failed already
	"22", "23", "42", "55P03", "P0", // a deferred constraint or trigger failed
}

// endedEarlier reports whether the error of a ROLLBACK says that the transaction was over already,
// so that all or part of it may have been committed. Interrupted says that its context has ended.
func endedEarlier(err error, interrupted bool) bool {
	switch {
	case err == nil:
		return false
	case says(err, "no transaction is active"):
		// SQLite rolls back by itself on some errors, and commits each statement that follows.
		// An interrupt is one of them, but no statement follows the end of the context.
		return !interrupted
	}
	return errors.Is(err, sql.ErrTxDone) || says(err,
		"tx is closed",                       // pgx
		"unexpected transaction status idle", // lib/pq, after a COMMIT statement
	)
}

func says(err error, phrases ...string) bool {
	text := err.Error()
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}
