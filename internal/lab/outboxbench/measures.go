package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"
)

// inBatches adds n operations, 5,000 to a call and a transaction.
func (db *database) inBatches(ctx context.Context, load loader, n int) {
	const size = 5000
	for from := 0; from < n; from += size {
		db.transact(ctx, func(tx any) { load(tx, from, min(from+size, n)) })
	}
}

type drained struct {
	rate float64 // per second
	heap float64 // the most that was live, in MiB
}

func drain(ctx context.Context, c contender, n int) drained {
	prepare(ctx, c, n)
	return timeDrain(ctx, c, n)
}

// prepare stores a backlog.
func prepare(ctx context.Context, c contender, n int) {
	c.inBatches(ctx, c.load, n)
	c.onTables(ctx, "ANALYZE")
	runtime.GC()
}

// timeDrain times a backlog, from the workers' start until every result is stored.
func timeDrain(ctx context.Context, c contender, n int) (d drained) {
	var worked atomic.Int64
	began := time.Now()
	pprof.Do(ctx, pprof.Labels("phase", "drain"), func(context.Context) {
		defer c.start(func() { worked.Add(1) })()
		heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		for worked.Load() < int64(n) || !c.idle() {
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

func drainRate(ctx context.Context, c contender) float64 { return drain(ctx, c, *operations).rate }

// enqueueRate times writers that enqueue one operation with each call.
func enqueueRate(ctx context.Context, c contender, n, perTx, writers int) float64 {
	var group sync.WaitGroup
	began := time.Now()
	for w := range writers {
		group.Go(func() {
			for from := w * perTx; from < n; from += writers * perTx {
				c.transact(ctx, func(tx any) {
					for i := from; i < min(from+perTx, n); i++ {
						c.enqueue(tx, i)
					}
				})
			}
		})
	}
	group.Wait()
	return float64(n) / time.Since(began).Seconds()
}

// batchRate times one writer that enqueues many operations with each call.
func batchRate(ctx context.Context, c contender) float64 {
	began := time.Now()
	c.inBatches(ctx, c.batch, *operations)
	return float64(*operations) / time.Since(began).Seconds()
}

// delay times the way from a commit to the send, on idle workers.
func delay(ctx context.Context, c contender, enqueue enqueuer) float64 {
	sent := make(chan time.Time, 1)
	defer c.start(func() { sent <- time.Now() })()
	var delays sample
	for n := range min(40, *operations/10) {
		time.Sleep(20*time.Millisecond + *poll*time.Duration(n*7%20)/20) // evenly over a poll's cycle
		c.transact(ctx, func(tx any) { enqueue(tx, n) })
		committed := time.Now()
		delays = append(delays, (<-sent).Sub(committed).Seconds()*1000)
	}
	return delays.median()
}
