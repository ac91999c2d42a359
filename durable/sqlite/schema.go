package sqlite

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"time"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/sqldb"
)

//go:embed schema
var files embed.FS

var migrations = sqldb.Schema{Files: files, Tables: "SELECT name FROM sqlite_schema WHERE type = 'table'"}

func (db *database) check(ctx context.Context) error { return migrations.Check(ctx, db.conn) }

// migrate brings the schema up to date. If it is so already, it only reads.
func (db *database) migrate(ctx context.Context) error {
	if behind, err := migrations.Behind(ctx, db.conn); !behind {
		return err
	}
	return sqldb.Transact(ctx, db.pool, sql.TxOptions{}, func(tx *sql.Tx) error { return migrations.Migrate(ctx, inTx(tx).conn) })
}

// useWAL sets the journal mode, which the file remembers. SQLite does not wait
// for the lock that a change of mode needs.
func (db *database) useWAL(ctx context.Context) error {
	patient := retry.Policy{MaxAttempts: retry.Unlimited, Timeout: busyTimeout, Backoff: retry.FullJitter{Base: 5 * time.Millisecond}}
	return patient.Do(retry.NewWorkflow(ctx), retry.Idempotent(func(ctx context.Context) error {
		err := db.conn.Do(ctx, "PRAGMA journal_mode = WAL")
		if isBusy(err) {
			return retry.Transient(err)
		}
		return retry.Permanent(err)
	}))
}

func isBusy(err error) bool {
	e, ok := errors.AsType[*sqlite.Error](err)
	return ok && e.Code()&0xff == codes.SQLITE_BUSY
}
