package main

import (
	"context"
	"log"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// counters returns the rows that have been read and written in a PostgreSQL schema.
// A session reports its counts late, so this takes every connection of the pool and
// makes it report now. That needs PostgreSQL 15.
func (db *database) counters(ctx context.Context) (read, written float64) {
	var conn *pgxpool.Conn
	for range db.pool.Config().MaxConns {
		conn = must(db.pool.Acquire(ctx))
		defer conn.Release()
		must(conn.Exec(ctx, "SELECT pg_stat_force_next_flush()"))
	}
	check(conn.QueryRow(ctx, `SELECT
		sum(seq_tup_read) + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE schemaname = $1),
		sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_user_tables WHERE schemaname = $1`, db.schema).Scan(&read, &written))
	return read, written
}

func (db *database) rowsRead(ctx context.Context) float64 {
	read, _ := db.counters(ctx)
	return read
}

// awaitQuiet returns once nothing has been written for idleTime.
func (db *database) awaitQuiet(ctx context.Context) {
	writes := func() float64 { _, written := db.counters(ctx); return written }
	if db.pool == nil {
		conn := must(db.std.Conn(ctx)) // its data_version changes when another connection commits
		defer conn.Close()
		writes = func() (version float64) {
			check(conn.QueryRowContext(ctx, "PRAGMA data_version").Scan(&version))
			return version
		}
	}
	began := time.Now()
	for before, after := -1.0, writes(); before != after; before, after = after, writes() {
		if time.Since(began) > 10*time.Minute {
			log.Panic("an idle Run still writes after ten minutes")
		}
		time.Sleep(idleTime)
	}
}
