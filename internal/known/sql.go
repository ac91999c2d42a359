package known

import (
	"database/sql/driver"
	"errors"
	"strings"
)

// sqlFailure never says that nothing happened, not even for a rollback. The error may be that of
// a second try, which sql.DB makes when a driver calls a lost reply driver.ErrBadConn.
//
//nolint:errorlint // one link at a time
func sqlFailure(l link) Failure {
	switch e := l.err.(type) {
	case interface{ SQLState() string }:
		return sqlState(e.SQLState())
	case interface{ SQLErrorNumber() int32 }:
		return sqlServerFailure(e.SQLErrorNumber())
	case interface{ SafeToRetry() bool }: // pgx's
		if strings.HasSuffix(l.err.Error(), "conn closed") {
			return passing
		}
	}
	switch {
	case l.shape.named("MySQLError"):
		return mysqlFailure(l.field("Number").number())
	case l.shape.named("RetryableError") && errors.Is(l.err, driver.ErrBadConn): // SQL Server's, around a bare EOF
		return passing
	case l.err == driver.ErrBadConn, l.text == "invalid connection", sqliteBusy(l): // the text is MySQL's ErrInvalidConn
		return passing
	}
	return Failure{}
}

func sqlState(state string) Failure {
	switch state {
	case "40001", "40P01", // serialization failure, deadlock
		"57P03", "53300", // starting up, too many connections
		"57P01", "57P02", "57P05", "25P03", // the session was ended: by a shutdown, a crash, or for being idle
		"08000", "08001", "08003", "08004", "08006", "08007", // the connection failed
		"55P03": // a lock was not available
		return passing
	}
	return Failure{}
}

func mysqlFailure(number int) Failure {
	switch number {
	case 1213, 1205, // a deadlock, or the wait for a lock timed out
		1040, 1203, // too many connections
		1053, 1927, 2006, 2013, 4031: // a shutdown, or a killed, lost or idle connection
		return passing
	}
	return Failure{}
}

func sqlServerFailure(number int32) Failure {
	switch number {
	case 1205, // deadlock
		4221, 40197, 40613: // Azure SQL is failing over, or its replica is not ready
		return passing
	case 10928, 10929, 40501, 49918, 49919, 49920: // Azure SQL is busy
		return Failure{Kind: Overloaded}
	}
	return Failure{}
}

// sqliteBusy knows SQLITE_BUSY and SQLITE_LOCKED by SQLite's own words, which are
// all that its drivers have in common.
func sqliteBusy(l link) bool {
	return (strings.Contains(l.text, "database is locked") || strings.Contains(l.text, "database table is locked")) &&
		strings.Contains(l.v.Type().PkgPath(), "sqlite")
}
