package main

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/retry/retry/durable/postgres"
	"github.com/retry/retry/durable/sqlite"
)

// fill makes a released schema, whose columns never change, and stores n records in it. Those whose
// seq meets the SQL condition open are pending, half of them for a retry. One in 101 of the rest is uncertain.
func fill(ctx context.Context, db *database, version, n, accounts int, open string) {
	scripts, blob := postgres.Migrations(), "'0'::bytea"
	if db.pool == nil {
		scripts, blob = sqlite.Migrations(), "x'00'"
		db.std = must(sql.Open("sqlite", db.path+"?_pragma=journal_mode(WAL)"))
		defer db.std.Close()
	}
	db.exec(ctx, strings.Join(scripts[:version], ""))
	db.exec(ctx, fmt.Sprintf(`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
		INSERT INTO retry_outbox (seq, id, key, created_at, digest, payload) SELECT i, 'id-' || i, 'key-' || i, 1, %[2]s, %[2]s FROM n`, n, blob))
	db.exec(ctx, fmt.Sprintf(`INSERT INTO retry_outbox_status (seq, account, action, version, state, due_at, revision, cost, ledger)
		SELECT seq, 'account-' || seq %% %d, 'noop', 0,
			CASE WHEN %[2]s THEN 'pending' WHEN seq %% 101 = 0 THEN 'uncertain' ELSE 'succeeded' END,
			CASE WHEN %[2]s THEN 1735689600000000 + seq END, 3, 0,
			CASE WHEN NOT (%[2]s) THEN '{}' WHEN seq %% 2 = 0 THEN '{"next":"send","reason":"enqueued"}'
			ELSE '{"next":"send","reason":"transient","epoch":1,"attempts":1,"spent":1,"count":1,"retries":1}' END
		FROM retry_outbox`, accounts, open))
	if version == 2 { // a third of the pending have lanes, which this schema marks with a negative version
		db.exec(ctx, "UPDATE retry_outbox_status SET lane = account, version = -1, ready_at = due_at WHERE state = 'pending' AND seq % 3 = 0")
	}
	db.vacuum(ctx)
}

// migrations times the upgrade of many records, a fifth of them open, for which writers wait.
func (b bench) migrations(ctx context.Context) {
	for _, version := range []int{2, 1} {
		if title := fmt.Sprint("migrate from version ", version); wanted(title, ours) {
			db := openDatabase(ctx, b.store)
			fill(ctx, db, version, *stored, 10_007, "seq % 5 = 0")
			migrator := spawn(ctx, errand{Task: "migrate", Schema: db.schema, Path: db.path})
			b.printf(title, "%s, on %d records", migrator.line(), *stored)
			migrator.end()
			db.close()
		}
	}
}

// migrate has a process of its own, so that the peak of memory is the migration's. PostgreSQL's is not in it.
func (e errand) migrate(ctx context.Context) {
	db := &database{path: e.Path}
	if e.Schema != "" {
		db = connect(ctx, e.Schema, 2)
	}
	began := time.Now()
	openStore(ctx, db)
	fmt.Printf("%d ms, with a peak memory of %s\n", time.Since(began).Milliseconds(), peakMemory())
}

// peakMemory is this process's largest resident size, which only Linux tells in this way.
func peakMemory() string {
	status, _ := os.ReadFile("/proc/self/status")
	match := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if match == nil {
		return "unknown size"
	}
	return fmt.Sprint(must(strconv.Atoi(string(match[1])))>>10, " MiB")
}
