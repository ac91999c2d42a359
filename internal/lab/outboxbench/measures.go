package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"runtime/pprof"
	"sync/atomic"
	"time"

	"github.com/retry/retry/durable/outbox"
)

type drained struct {
	rate float64 // per second
	heap float64 // the most that was live, in MiB
}

// drain times a backlog, from the workers' start until every result is stored.
func drain(ctx context.Context, c contender, n int) (d drained) {
	for from := 0; from < n; from += 1000 {
		c.transact(ctx, func(tx any) { c.load(tx, from, min(from+1000, n)) })
	}
	c.exec(ctx, "ANALYZE")
	runtime.GC()

	var worked atomic.Int64
	began := time.Now()
	pprof.Do(ctx, pprof.Labels("phase", "drain"), func(context.Context) {
		defer c.start(func() { worked.Add(1) })()
		heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		for worked.Load() < int64(n) || !c.holds(ctx, c.idle) {
			time.Sleep(5 * time.Millisecond)
			metrics.Read(heap)
			d.heap = max(d.heap, float64(heap[0].Value.Uint64())/(1<<20))
		}
		d.rate = float64(n) / time.Since(began).Seconds()
	})
	if worked.Load() != int64(n) {
		check(fmt.Errorf("%d operations ran %d times", n, worked.Load()))
	}
	return d
}

// enqueueRate times one caller that enqueues one operation with each call.
func enqueueRate(ctx context.Context, c contender, n, perTx int) float64 {
	began := time.Now()
	for from := 0; from < n; from += perTx {
		c.transact(ctx, func(tx any) {
			for i := from; i < min(from+perTx, n); i++ {
				c.enqueue(tx, i)
			}
		})
	}
	return float64(n) / time.Since(began).Seconds()
}

// delay times the way from a commit to the send, on idle workers.
func delay(ctx context.Context, c contender, enqueue enqueuer) float64 {
	sent := make(chan time.Time, 1)
	defer c.start(func() { sent <- time.Now() })()
	var delays sample
	for n := range 100 {
		time.Sleep(time.Duration(20+n*7%20) * time.Millisecond) // evenly over a poll's cycle
		c.transact(ctx, func(tx any) { enqueue(tx, n) })
		committed := time.Now()
		delays = append(delays, (<-sent).Sub(committed).Seconds()*1000)
	}
	return delays.median()
}

// backlog sets the outbox's drain of ten times the operations between two of the usual size.
func backlog(ctx context.Context, store string) {
	var runs []drained
	for _, n := range []int{*operations, *operations * 10, *operations} {
		db := openDatabase(ctx, store)
		runs = append(runs, drain(ctx, openOutbox(ctx, db), n))
		db.close()
	}
	fmt.Printf("%-8s  %-34s  %.0f per s, heap %.0f MiB; before and after, at the usual size, %.0f and %.0f per s, heap %.0f and %.0f MiB  ratio %.2f\n",
		store, "drain, ten times the backlog", runs[1].rate, runs[1].heap, runs[0].rate, runs[2].rate, runs[0].heap, runs[2].heap,
		2*runs[1].rate/(runs[0].rate+runs[2].rate))
}

// listing times an operator's queries on n records in 100 accounts, of which one
// in a hundred is unsettled.
func listing(ctx context.Context, store string, n int) {
	db := openDatabase(ctx, store)
	defer db.close()
	o := openOutbox(ctx, db).outbox
	db.exec(ctx, fmt.Sprintf(`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
		INSERT INTO retry_outbox SELECT i, 'id-' || i, 'key-' || i, 1, %[2]s, %[2]s FROM n`, n,
		map[string]string{"sqlite": "x'00'", "postgres": "'0'::bytea"}[store]))
	db.exec(ctx, `INSERT INTO retry_outbox_status SELECT seq, 'account-' || seq % 100, 'noop', 0,
		CASE WHEN seq % 101 = 0 THEN 'uncertain' ELSE 'succeeded' END, NULL, 3, 0, '{}' FROM retry_outbox`)
	if store == "postgres" {
		db.exec(ctx, "VACUUM ANALYZE retry_outbox, retry_outbox_status")
	}

	all, few := outbox.AllAccounts(), outbox.Accounts("account-1", "account-2", "account-3")
	deep := outbox.Filter{After: fmt.Sprint("succeeded.", n/2)}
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
		fmt.Printf("%-8s  %-34s  %v ms on %d records\n", store, query.name, times, n)
	}
}
