// Package postgres keeps durable operations in the application's PostgreSQL
// database, for workers on many machines.
//
// The tables, all named retry_*, are in one schema, which is chosen when the
// store is opened. From then on a connection's search_path does not matter.
// A transaction of another database is refused, even if that is a copy of this one.
//
// The transactions that the store begins wait for the disk when they commit, also
// where synchronous_commit is off. Sessions, and the application's own transactions,
// keep their setting.
//
// Workers poll, and keep no state in the pool's sessions, so PgBouncer in
// transaction mode will do. On a direct connection through pgx, each running
// outbox also opens one connection beside the pool, to LISTEN for new work.
//
// An Enqueue notifies the channel retry_outbox in the caller's transaction, at most once
// in 10ms for each store. Transactions that notify commit one at a time, so only one open
// transaction does so for a schema, and a worker that is woken looks again soon after.
// Work from another process waits for the next poll behind a pooler, on a driver other
// than pgx's, while a long transaction that has enqueued stays open, after an operator's
// change, and if max_prepared_transactions is above 0, since a transaction that notifies
// cannot be prepared.
package postgres

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/retry/retry/durable/internal/check"
	"github.com/retry/retry/durable/internal/sqldb"
	"github.com/retry/retry/durable/internal/store"
)

const pkg check.Package = "postgres"

type seal = store.Seal

// Store is a PostgreSQL database with the schema in place. It is safe for
// concurrent use. It borrows the application's pool, and has nothing to close.
type Store struct{ seal }

// Pool is a pgx pool, or a *sql.DB on a driver for PostgreSQL, as from
// sql.Open("pgx", url). A store on either accepts both kinds of transaction, and
// gives hooks the kind that its pool makes.
type Pool interface{ *sql.DB | *pgxpool.Pool }

// Open returns a store on pool, and brings its tables up to date. Many processes
// may do so at once. It refuses tables that need a newer release.
//
// It uses the first schema of the search_path, passing over a "$user" that does not
// exist. If that schema is missing, or has no tables while a later one has, those may
// be another service's, and it is an error: name the schema with [OpenSchema].
func Open[P Pool](ctx context.Context, pool P) (*Store, error) {
	return open(ctx, pool, findSchema, (*database).migrate)
}

// OpenExisting is [Open] for a database that must have the tables of this
// release already. It creates and migrates nothing.
func OpenExisting[P Pool](ctx context.Context, pool P) (*Store, error) {
	return open(ctx, pool, findSchema, (*database).check)
}

// OpenSchema is [Open] for the tables in the named schema, and in no other. It
// creates the schema if there is none. The name is taken as it is, with no quotes
// and no change of case.
func OpenSchema[P Pool](ctx context.Context, pool P, schema string) (*Store, error) {
	return open(ctx, pool, named(schema), (*database).migrate)
}

// OpenExistingSchema is [OpenExisting] for the tables in the named schema.
func OpenExistingSchema[P Pool](ctx context.Context, pool P, schema string) (*Store, error) {
	return open(ctx, pool, named(schema), (*database).check)
}

// Migrations returns the SQL of each schema version, from version 1, for those
// who run their own migrations. Run each script in one transaction, with the
// store's schema first in the search_path.
func Migrations() []string { return sqldb.Schema{Files: files}.Scripts() }

func open[P Pool](ctx context.Context, source P, choose schemaChooser, prepare func(*database, context.Context) error) (*Store, error) {
	if source == nil {
		return nil, pkg.Invalid("the pool is nil")
	}
	var p pool
	switch source := any(source).(type) {
	case *sql.DB:
		p = stdPool{stdRunner(source), source, new(resets)}
	case *pgxpool.Pool:
		p = pgxPool{pgxRunner{source}, source, new(resets)}
	}
	schema, err := choose(ctx, p)
	if err != nil {
		return nil, fmt.Errorf("postgres: open: %w", err)
	}
	db := newDatabase(p, schema)
	if err := db.home.locate(ctx); err != nil {
		return nil, fmt.Errorf("postgres: open: %w", err)
	}
	if err := prepare(db, ctx); err != nil {
		return nil, fmt.Errorf("postgres: open schema %q: %w", schema, err)
	}
	return &Store{store.NewSeal(db)}, nil
}
