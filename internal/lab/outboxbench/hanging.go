package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/outbox"
)

// tenants deals operations to n accounts, each of which has a lane of its own.
func tenants(prefix string, n int) shape {
	return func(i int, item *outbox.Item[noop]) {
		item.Account = fmt.Sprint(prefix, "-", i%n)
		item.Payload.Lane = item.Account
	}
}

func (b bench) besideHanging(ctx context.Context) {
	b.besideOneHanging(ctx)
	b.besideManyHanging(ctx, *hanging)
}

// besideOneHanging compares a tenant's delay alone, and beside the backlog of one whose receiver hangs.
func (b bench) besideOneHanging(ctx context.Context) {
	beside := func(backlog int) func() float64 {
		return func() float64 {
			c := tuned(*workers, tenants("healthy", 1)).open(ctx, openDatabase(ctx, b.store))
			defer c.close()
			c.inBatches(ctx, tenants(hangs, 1).loader(ctx, c.queue), backlog)
			return delay(ctx, c.contender, c.beside)
		}
	}
	b.compare("a tenant's delay, median ms", entry{"alone", beside(0)}, entry{"beside one hanging", beside(*operations)})
}

// besideManyHanging gives a tenant's delay with the default Config, whose workers the hanging receivers outnumber.
func (b bench) besideManyHanging(ctx context.Context, receivers int) {
	setup := outboxSetup{shape: tenants("healthy", 1), policy: retry.Policy{AttemptTimeout: *timeout}}
	name := fmt.Sprintf("beside %d hanging", receivers)
	var worst sample
	var note string
	b.compare("with default Config, median ms", entry{name, func() float64 {
		c := setup.open(ctx, openDatabase(ctx, b.store))
		defer c.close()
		c.inBatches(ctx, tenants(hangs, receivers).loader(ctx, c.queue), max(*operations, 2*receivers))
		delays, gaveUp := delaysAfterTimeouts(ctx, c, receivers)
		if gaveUp {
			note = "  at least: some were still not sent"
		}
		worst = append(worst, slices.Max(delays))
		return delays.median()
	}})
	if len(worst) > 0 {
		b.printf("the same, worst ms", "%-18s %v%s", name, worst, note)
	}
}

// delaysAfterTimeouts waits until each hanging receiver has timed out. Then it enqueues evenly
// over two timeouts. It does not wait for each send, which would keep it in step with the timeouts.
// It gives up after ten more, and counts what is still not sent as sent then.
func delaysAfterTimeouts(ctx context.Context, c *openedOutbox, receivers int) (delays sample, gaveUp bool) {
	committed := make([]time.Time, max(1, min(40, *operations/10)))
	sent := make(chan time.Time, len(committed))
	defer c.start(func() { sent <- time.Now() })()
	deadline := time.Now().Add(time.Minute + time.Duration(receivers)**timeout)
	for i := 0; i < receivers; {
		if _, ok := c.timedOut.Load(tenants(hangs, receivers).item(i).Account); ok {
			i++
		} else if time.Now().After(deadline) {
			log.Panicf("hanging receiver %d was never called; -timeout must outlast a claim", i)
		} else {
			time.Sleep(5 * time.Millisecond)
		}
	}
	for n := range committed {
		time.Sleep(2 * *timeout / time.Duration(len(committed)))
		c.transact(ctx, func(tx any) { c.beside(tx, n) })
		committed[n] = time.Now()
	}
	patience, cancel := context.WithTimeout(ctx, 10**timeout)
	defer cancel()
	for _, at := range committed { // a tenant's operations start in order
		var end time.Time
		select {
		case end = <-sent:
		case <-patience.Done():
			end, gaveUp = time.Now(), true
		}
		delays = append(delays, end.Sub(at).Seconds()*1000)
	}
	return delays, gaveUp
}
