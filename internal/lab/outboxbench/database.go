package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// database is an empty SQLite file or PostgreSQL schema.
type database struct {
	path   string
	std    *sql.DB // set by the contender that opens path
	schema string
	pool   *pgxpool.Pool
	close  func()
}

func openDatabase(ctx context.Context, store string) *database {
	if store == "sqlite" {
		dir := must(os.MkdirTemp("", "outboxbench"))
		db := &database{path: filepath.Join(dir, "bench.db")}
		db.close = func() { check(db.std.Close()); check(os.RemoveAll(dir)) }
		return db
	}
	schema := "bench_" + strings.ToLower(rand.Text())
	db := connect(ctx, schema, 16)
	db.exec(ctx, "CREATE SCHEMA "+schema)
	db.close = func() { db.exec(ctx, "DROP SCHEMA "+schema+" CASCADE"); db.pool.Close() }
	return db
}

// connect makes a pool for a PostgreSQL schema.
func connect(ctx context.Context, schema string, connections int32) *database {
	config := must(pgxpool.ParseConfig(os.Getenv("RETRY_TEST_POSTGRES")))
	config.MaxConns, config.ConnConfig.RuntimeParams["search_path"] = connections, schema
	if address := relayAddress; address != "" {
		config.ConnConfig.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	return &database{schema: schema, pool: must(pgxpool.NewWithConfig(ctx, config))}
}

// onTables runs a command such as ANALYZE, which on PostgreSQL would otherwise cover every schema.
func (db *database) onTables(ctx context.Context, command string) {
	var tables string
	if db.pool != nil {
		check(db.pool.QueryRow(ctx, "SELECT string_agg(tablename, ', ') FROM pg_tables WHERE schemaname = $1", db.schema).Scan(&tables))
	}
	db.exec(ctx, command+" "+tables)
}

// vacuum does now what PostgreSQL would do by itself, later.
func (db *database) vacuum(ctx context.Context) {
	if db.pool != nil {
		db.onTables(ctx, "VACUUM ANALYZE")
	}
}

func (db *database) exec(ctx context.Context, query string) {
	if db.pool != nil {
		must(db.pool.Exec(ctx, query))
	} else {
		must(db.std.ExecContext(ctx, query))
	}
}

func (db *database) holds(ctx context.Context, condition string) (yes bool) {
	if db.pool != nil {
		check(db.pool.QueryRow(ctx, "SELECT "+condition).Scan(&yes))
	} else {
		check(db.std.QueryRowContext(ctx, "SELECT "+condition).Scan(&yes))
	}
	return yes
}

func (db *database) transact(ctx context.Context, run func(tx any)) {
	if db.pool != nil {
		check(pgx.BeginFunc(ctx, db.pool, func(tx pgx.Tx) error { run(tx); return nil }))
		return
	}
	tx := must(db.std.BeginTx(ctx, nil))
	run(tx)
	check(tx.Commit())
}
