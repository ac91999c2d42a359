package main

import (
	"context"
	"fmt"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/outbox"
)

// tenant puts every operation in one account, which has a lane of its own.
func tenant(name string) shape {
	return func(_ int, item *outbox.Item[noop]) { item.Account, item.Payload.Lane = name, name }
}

// besideHanging compares a tenant's delay alone, and beside the backlog of one whose receiver hangs.
func (b bench) besideHanging(ctx context.Context) {
	beside := func(backlog int) func() float64 {
		return b.onEmpty(ctx, tenant("healthy").open, func(ctx context.Context, c contender) float64 {
			c.inBatches(ctx, tenant(hangs).loader(ctx, c.queue), backlog)
			return delay(ctx, c, c.beside)
		})
	}
	b.compare("a tenant's delay, median ms", entry{"alone", beside(0)}, entry{"beside one hanging", beside(*operations)})
}

// besideWaiting compares the rate of a lane alone, and beside many operations that wait.
// Those take long to store, so each side keeps its database for all rounds.
func (b bench) besideWaiting(ctx context.Context) {
	var keys int
	healthy := shape(func(n int, item *outbox.Item[noop]) {
		tenant("healthy")(n, item)
		keys++
		item.Key = retry.Key(fmt.Sprint("key-", keys))
	})
	alone, crowded := healthy.open(ctx, openDatabase(ctx, b.store)), healthy.open(ctx, openDatabase(ctx, b.store))
	defer alone.close()
	defer crowded.close()
	crowd(ctx, crowded, *stored)

	rate := func(c contender) func() float64 {
		return func() float64 { return drain(ctx, c, *operations/5).rate }
	}
	b.compare("drain one lane, per s", entry{"alone", rate(alone)}, entry{"beside the waiting", rate(crowded)})
}

// crowd stores about n operations in up to 1,000 lanes. A third of the lanes are
// paused, a third are held by a hint, and in the rest nothing is due yet.
func crowd(ctx context.Context, c contender, n int) {
	lanes := min(1000, n/10)
	for i := range lanes {
		lane := fmt.Sprint("lane-", i)
		first := outbox.Item[noop]{Account: lane, Key: retry.Key(lane), Payload: noop{Lane: lane}}
		switch i % 3 {
		case 0:
			check(c.outbox.Pause(ctx, outbox.Pause{Action: "noop", Accounts: outbox.Accounts(lane), Lane: lane, By: "bench", Why: "to wait"}))
		case 1:
			first.Account = throttles
		case 2:
			first.NotBefore = time.Now().Add(time.Hour)
		}
		c.transact(ctx, func(tx any) { must(c.queue.EnqueueMany(ctx, tx, first)) })
	}

	// The others are copies of each lane's first, which is quicker than to enqueue them.
	c.exec(ctx, fmt.Sprintf(`WITH RECURSIVE n (i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
		INSERT INTO retry_outbox (id, key, created_at, digest, payload, terms)
		SELECT i || '-' || id, key, created_at, digest, payload, terms FROM n CROSS JOIN retry_outbox`, n/lanes))
	c.exec(ctx, `WITH first AS MATERIALIZED (SELECT * FROM retry_outbox_status)
		INSERT INTO retry_outbox_status (seq, account, action, version, state, due_at, revision, step_attempts, ledger, lane, ready_at)
		SELECT o.seq, account, action, version, state, due_at, revision, step_attempts, ledger, lane, ready_at
		FROM retry_outbox o CROSS JOIN first WHERE first.lane = o.key AND first.seq <> o.seq`)
	for i := 1; i < lanes; i += 3 {
		must(c.queue.Step(ctx, throttles, retry.Key(fmt.Sprint("lane-", i))))
	}
	if c.pool != nil {
		c.exec(ctx, "VACUUM retry_outbox, retry_outbox_status") // or else it runs during a round
	}
}
