package known

import (
	"database/sql/driver"
	"errors"
	"slices"
	"strings"
)

// sqlFailure never says that nothing happened, not even for a rollback. The error may be that of
// a second try, which sql.DB makes when a driver calls a lost reply driver.ErrBadConn.
//
//nolint:errorlint // one link at a time
func sqlFailure(l link) Failure {
	switch e := l.err.(type) {
	case interface{ SQLState() string }:
		return sqlState(e.SQLState(), l.field("Message").string())
	case interface{ Field(byte) string }: // Bun's pgdriver
		return sqlState(e.Field('C'), e.Field('M'))
	case interface{ SQLErrorNumber() int32 }:
		f := sqlServerFailure(int(e.SQLErrorNumber()))
		for earlier := range l.field("All").items { // the last error may only say what became of the transaction
			if f.Kind == Unknown {
				f = sqlServerFailure(earlier.field("Number").number())
			}
		}
		return f
	case interface{ SafeToRetry() bool }: // pgx's
		if strings.HasSuffix(l.err.Error(), "conn closed") {
			return passing
		}
	}
	switch {
	case l.shape.named("ConnectError") && l.shape.has("Config") && anyRoutePasses(errors.Unwrap(l.err)):
		return passing
	case l.shape.named("MySQLError"):
		return mysqlFailure(l.field("Number").number(), l.field("Message").string())
	case l.shape.named("RetryableError") && errors.Is(l.err, driver.ErrBadConn): // SQL Server's, around a bare EOF
		return passing
	case sqlServerCutOff(l):
		return passing
	case l.err == driver.ErrBadConn, l.text == "invalid connection", sqliteBusy(l): // the text is MySQL's ErrInvalidConn
		return passing
	}
	return Failure{}
}

// anyRoutePasses reads what is inside pgx's failure to connect. That joins the failures of
// each host, with TLS and without, and it is enough for one of those to pass.
func anyRoutePasses(err error) bool {
	links := Plain.appendLinks(nil, err)
	if slices.ContainsFunc(links, func(l link) bool { return sqlFailure(l).Kind.canPass() || networkFailure(l).Kind.canPass() }) {
		return true
	}
	return len(links) > 0 && slices.ContainsFunc(Parts(links[len(links)-1].err), anyRoutePasses)
}

func sqlState(state, message string) Failure {
	switch state {
	case "40001", "40P01", // serialization failure, deadlock
		"57P03", "53300", // starting up, too many connections
		"57P01", "57P02", "57P05", "25P03", // the session was ended: by a shutdown, a crash, or for being idle
		"08000", "08001", "08003", "08004", "08006", "08007", // the connection failed
		"25006", // a write reached a standby, as it does during a failover
		"55P03": // a lock was not available
		return passing
	case "08P01":
		if hasPrefix(message, poolerPassing) || strings.HasPrefix(message, `database "`) && strings.HasSuffix(message, `" is disabled`) {
			return passing
		}
	}
	return Failure{}
}

// poolerPassing begin PgBouncer's errors for a full pool, a timeout or a lost server. It sends them as protocol
// violations, as it does a wrong password, so only the words tell them from what would fail again.
var poolerPassing = []string{
	"no more connections allowed", "client connections exceeded", "out of memory",
	"query_wait_timeout", "query_timeout", "query timeout", "client_idle_timeout", "client_login_timeout",
	"idle transaction timeout", "transaction timeout", "suspend_timeout", "connect timeout",
	"server conn crashed?", "server connection closed", "server login has been failing", "server shutting down",
	"pgbouncer cannot connect to server", "connect failed", "database removed", "database configuration changed", "pooler is shutting down",
}

func mysqlFailure(number int, message string) Failure {
	switch number {
	case 1213, 1205, // a deadlock, or the wait for a lock timed out
		1040, 1203, // too many connections
		1792, 1836, // a write reached a replica
		1053, 1927, 2006, 2013, 4031: // a shutdown, or a killed, lost or idle connection
		return passing
	case 1290: // some option of the server forbids the statement
		if strings.Contains(message, "read-only") {
			return passing
		}
	}
	return Failure{}
}

func sqlServerFailure(number int) Failure {
	switch number {
	case 1204, 1205, 1222, // no lock was to be had: too many, a deadlock or a timeout
		3960, 3961, 41301, 41302, 41305, 41325, 41839, // a conflict under snapshot isolation, or in a memory-optimized table
		596, 6005, // the session was killed, or the server is shutting down
		921, 922, 976, 983, 3906, // the database is recovering, or is a replica
		4221, 40143, 40197, 40540, 40613, 42108, 42109: // Azure SQL is failing over, waking up, or its replica is not ready
		return passing
	case 10928, 10929, 40501, 49918, 49919, 49920: // Azure SQL is busy
		return Failure{Kind: Overloaded}
	}
	return Failure{}
}

// sqlServerSteps begin the errors in which go-mssqldb keeps only the text of their cause. The misspelling is its own.
var sqlServerSteps = []string{
	"Invalid TDS stream: ", "Reading PLP type failed: ", "login error: ", "TLS Handshake failed: ", "failed to send SQL Batch: ",
	"failed to send RPC: ", "failed to send BeginXact: ", "failed to send RollbackXact: ", "faild to send CommitXact: ",
}

// sqlServerCutOff reports whether go-mssqldb lost its connection, and did not just read something malformed.
func sqlServerCutOff(l link) bool {
	return hasPrefix(l.text, sqlServerSteps) &&
		(strings.HasSuffix(l.text, "EOF") || strings.Contains(l.text, ": read tcp ") || strings.Contains(l.text, ": write tcp "))
}

// sqliteBusy knows SQLITE_BUSY and SQLITE_LOCKED by SQLite's own words, which are
// all that its drivers have in common.
func sqliteBusy(l link) bool {
	return (strings.Contains(l.text, "database is locked") || strings.Contains(l.text, "database table is locked")) &&
		l.v.IsValid() && strings.Contains(l.v.Type().PkgPath(), "sqlite")
}
