// Package postgres keeps durable operations in the application's PostgreSQL
// database, for workers on many machines.
//
// The tables, all named retry_*, go in the first schema of the connection's
// search_path. Workers poll, and keep no state in a session.
package postgres

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx", for sql.Open

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/sqldb"
)

type seal = sqldb.Seal

// Store is a PostgreSQL database with the schema in place. It is safe for
// concurrent use. It borrows the application's pool, and has nothing to close.
type Store struct{ seal }

// Pool is a pgx pool, or a *sql.DB on pgx's driver, as from sql.Open("pgx", url).
// A store on either accepts both kinds of transaction, and gives hooks the kind
// that its pool makes.
type Pool interface{ *sql.DB | *pgxpool.Pool }

// Open returns a store on pool, and brings its schema up to date. Many
// processes may do so at once. It refuses a schema that is newer than this release.
func Open[P Pool](ctx context.Context, pool P) (*Store, error) {
	return open(ctx, pool, (*sqldb.DB).Migrate)
}

// OpenExisting is [Open] for a database that must have the schema of this
// release already. It creates and migrates nothing.
func OpenExisting[P Pool](ctx context.Context, pool P) (*Store, error) {
	return open(ctx, pool, (*sqldb.DB).Check)
}

// Migrations returns the SQL of each schema version, from version 1, for those
// who run their own migrations. Run each script in one transaction.
func Migrations() []string { return sqldb.Postgres.Migrations() }

func open[P Pool](ctx context.Context, pool P, prepare func(*sqldb.DB, context.Context) error) (*Store, error) {
	if pool == nil {
		return nil, fmt.Errorf("%w: postgres: the pool is nil", retry.ErrInvalid)
	}
	var driver sqldb.Driver
	switch pool := any(pool).(type) {
	case *sql.DB:
		driver = sqldb.Std(pool, sqldb.Postgres)
	case *pgxpool.Pool:
		driver = pgxDriver{pgxRunner{pool}, pool}
	}
	db := sqldb.New(sqldb.Postgres, driver, adopt)
	if err := prepare(db, ctx); err != nil {
		return nil, fmt.Errorf("postgres: open: %w", err)
	}
	return &Store{sqldb.NewSeal(db)}, nil
}

func adopt(tx any) sqldb.Runner {
	if tx, ok := tx.(pgx.Tx); ok {
		return pgxRunner{tx}
	}
	return nil
}
