package main

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/durable/postgres"
	"github.com/retry/retry/durable/sqlite"
)

// fill stores n records in 100 accounts, of which one in a hundred is uncertain. Attempts is
// the name that the schema has for the column of a running step's attempts.
func fill(ctx context.Context, db *database, store, attempts string, n int) {
	db.exec(ctx, fmt.Sprintf(`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
		INSERT INTO retry_outbox (seq, id, key, created_at, digest, payload) SELECT i, 'id-' || i, 'key-' || i, 1, %[2]s, %[2]s FROM n`, n,
		map[string]string{"sqlite": "x'00'", "postgres": "'0'::bytea"}[store]))
	db.exec(ctx, `INSERT INTO retry_outbox_status (seq, account, action, version, state, due_at, revision, `+attempts+`, ledger)
		SELECT seq, 'account-' || seq % 100, 'noop', 0,
		CASE WHEN seq % 101 = 0 THEN 'uncertain' ELSE 'succeeded' END, NULL, 3, 0, '{}' FROM retry_outbox`)
	if store == "postgres" {
		db.exec(ctx, "VACUUM ANALYZE retry_outbox, retry_outbox_status")
	}
}

// migration times the upgrade of many records from schema version 1, for which writers wait.
func (b bench) migration(ctx context.Context) {
	db := openDatabase(ctx, b.store)
	defer db.close()
	scripts := postgres.Migrations()
	if db.pool == nil {
		scripts, db.std = sqlite.Migrations(), must(sql.Open("sqlite", db.path+"?_pragma=journal_mode(WAL)"))
	}
	db.exec(ctx, scripts[0])
	fill(ctx, db, b.store, "cost", *stored)
	began := time.Now()
	db.exec(ctx, strings.Join(scripts[1:], ""))
	b.printf("migrate from version 1", "%d ms on %d records", time.Since(began).Milliseconds(), *stored)
}

// listing times an operator's queries on many records.
func (b bench) listing(ctx context.Context) {
	db := openDatabase(ctx, b.store)
	defer db.close()
	o := openOutbox(ctx, db).outbox
	fill(ctx, db, b.store, "step_attempts", *stored)

	all, few := outbox.AllAccounts(), outbox.Accounts("account-1", "account-2", "account-3")
	deep := outbox.Filter{After: fmt.Sprint("succeeded.", *stored/2)}
	for _, query := range []struct {
		name string
		run  func()
	}{
		{"first page", func() { must(o.List(ctx, all, outbox.Filter{})) }},
		{"a page halfway, 3 accounts", func() { must(o.List(ctx, few, deep)) }},
		{"an action with no records", func() { must(o.List(ctx, all, outbox.Filter{Action: "other"})) }},
		{"counts", func() { must(o.Counts(ctx, all)) }},
		{"counts, 3 accounts", func() { must(o.Counts(ctx, few)) }},
		{"Measure", func() { check(o.Measure(ctx, func(string, int64, time.Duration) {})) }},
	} {
		var times sample
		for range 9 {
			began := time.Now()
			query.run()
			times = append(times, time.Since(began).Seconds()*1000)
		}
		b.printf(query.name, "%v ms on %d records", times, *stored)
	}
}
