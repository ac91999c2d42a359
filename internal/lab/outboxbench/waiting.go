package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/outbox"
)

// idleTime is how long an idle Run is watched.
var idleTime = time.Second

// besideWaiting compares the work of Run alone, and beside many operations that wait.
// Those take long to store, so each side keeps its database for all rows and rounds.
func (b bench) besideWaiting(ctx context.Context) {
	opened := map[int]*openedOutbox{}
	defer func() {
		for _, c := range opened {
			c.close()
		}
	}()
	row := func(title string, measure func(contender) float64) {
		beside := func(waiting int) func() float64 {
			return func() float64 {
				if opened[waiting] == nil {
					opened[waiting] = openCrowded(ctx, openDatabase(ctx, b.store), waiting)
				}
				return measure(opened[waiting].contender)
			}
		}
		b.compare(title, entry{"alone", beside(0)}, entry{"beside the waiting", beside(*stored)})
	}

	row("drain, per s", func(c contender) float64 { return drain(ctx, c, *operations).rate })
	if b.store != "postgres" {
		return
	}
	row("rows read per operation", func(c contender) float64 {
		prepare(ctx, c, *operations)
		before := c.rowsRead(ctx)
		timeDrain(ctx, c, *operations)
		return (c.rowsRead(ctx) - before) / float64(*operations)
	})
	row("rows read in an idle second", func(c contender) float64 {
		defer c.start(func() {})()
		c.awaitQuiet(ctx)
		before, began := c.rowsRead(ctx), time.Now()
		time.Sleep(idleTime)
		elapsed := time.Since(began)
		return (c.rowsRead(ctx) - before) / elapsed.Seconds()
	})
}

// openCrowded opens an outbox in which n operations wait, and lets Run settle on them.
func openCrowded(ctx context.Context, db *database, n int) *openedOutbox {
	var enqueued, succeeded atomic.Int64
	setup := tuned(*workers, func(_ int, item *outbox.Item[noop]) { item.Key = retry.Key(fmt.Sprint("key-", enqueued.Add(1))) })
	setup.config.Observe = func(_ context.Context, e retry.Event) {
		if e.Kind == retry.EventSuccess {
			succeeded.Add(1)
		}
	}
	c := setup.open(ctx, db)
	c.idle = func() bool { return succeeded.Load() == enqueued.Load() } // a query would add to the rows read

	crowd(ctx, c, n)
	c.onTables(ctx, "ANALYZE")
	stop := c.start(func() { panic("an operation that should wait was sent") })
	c.awaitQuiet(ctx)
	stop()
	c.vacuum(ctx) // or else it runs during a round
	return c
}

// crowd stores n operations, ten to an account. Half of the accounts are paused, and in the rest nothing is due yet.
func crowd(ctx context.Context, c *openedOutbox, n int) {
	accounts, tomorrow := max(1, n/10), time.Now().Add(24*time.Hour)
	name := func(account int) string { return fmt.Sprint("waits-", account) }
	c.inBatches(ctx, shape(func(i int, item *outbox.Item[noop]) {
		item.Account = name(i % accounts)
		if i%accounts%2 == 1 {
			item.NotBefore = tomorrow
		}
	}).loader(ctx, c.queue), n)

	var paused []string
	for account := 0; account < min(accounts, n); account += 2 {
		paused = append(paused, name(account))
	}
	for some := range slices.Chunk(paused, 10_000) {
		check(c.outbox.Pause(ctx, outbox.Pause{Action: "noop", Accounts: outbox.Accounts(some...), By: "bench", Why: "to wait"}))
	}
}
