// Command outboxbench measures the outbox beside River, in one run, on no-op
// operations, with the same workers, pool and durability.
//
//	go run ./internal/lab/outboxbench
//
// PostgreSQL is measured if RETRY_TEST_POSTGRES holds the URL of a database.
// The contenders take turns, each on a store of its own, and a figure is the median
// of the rounds, with the least and the greatest beside it. A ratio is to River's
// figure or, in a group without River, to the first.
//
// The flag -only chooses rows by "title: name", as they are printed:
//
//	-measure drain -only '10,000 accounts|^drain.*River$'
//	-measure drain -only '20 workers.*outbox'
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime/pprof"
	"strings"
	"time"

	"github.com/retry/retry/durable/outbox"
)

var (
	operations = flag.Int("n", 20_000, "operations to drain")
	stored     = flag.Int("stored", 1_000_000, "operations in the store, for waiting, list and migrate")
	workers    = flag.Int("workers", 2000, "workers of each contender")
	rounds     = flag.Int("rounds", 3, "times to repeat each measurement")
	stores     = flag.String("stores", "sqlite,postgres", "the stores to measure")
	chosen     = flag.String("measure", "drain,enqueue,delay,waiting,hanging", "what to measure; there are also backlog, for a larger drain, list, for an operator's queries, and migrate")
	peer       = flag.Bool("river", true, "measure River too")
	only       = flag.String("only", "", "measure only the rows whose \"title: name\" matches this regular expression")
	latency    = flag.Duration("latency", 0, "add this to each round trip to PostgreSQL, with a relay")
	timeout    = flag.Duration("timeout", 3*time.Second, "the AttemptTimeout beside many hanging receivers")
	hanging    = flag.Int("hanging", 100, "how many those are")
	poll       = flag.Duration("poll", 100*time.Millisecond, "the poll interval of each contender")
	profile    = flag.String("cpuprofile", "", "write a CPU profile to this file")
)

func main() {
	ctx := context.Background()
	if runErrand(ctx) {
		return
	}
	flag.Parse()
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}
	for store := range strings.SplitSeq(*stores, ",") {
		if store == "postgres" && os.Getenv("RETRY_TEST_POSTGRES") == "" {
			fmt.Println("postgres: skipped; set RETRY_TEST_POSTGRES to the URL of a database")
			continue
		}
		bench{store, os.Stdout}.run(ctx)
	}
}

func (b bench) run(ctx context.Context) {
	if b.store == "postgres" && *latency > 0 {
		defer b.addLatency(ctx, *latency)()
	}
	for name := range strings.SplitSeq(*chosen, ",") {
		if measures[name] == nil {
			log.Panicf("there is no measure %q", name)
		}
		measures[name](b, ctx)
	}
}

var measures = map[string]func(bench, context.Context){
	"drain":   bench.drains,
	"enqueue": bench.enqueues,
	"delay":   bench.delays,
	"waiting": bench.besideWaiting,
	"hanging": bench.besideHanging,
	"backlog": bench.backlog,
	"list":    bench.listing,
	"migrate": bench.migrations,
}

func (b bench) drains(ctx context.Context) {
	in := func(s shape) func() float64 { return b.onEmpty(ctx, tuned(*workers, s).contender, drainRate) }
	b.compare("drain, per s", append([]entry{
		{"one account", in(inAccounts(1))},
		{"100 accounts", in(inAccounts(100))},
		{"10,000 accounts", in(inAccounts(10_000))},
		{"1,000 sequences", in(func(n int, item *outbox.Item[noop]) { item.Sequence = fmt.Sprint("sequence-", n%1000) })},
		{"1,000 lanes", in(func(n int, item *outbox.Item[noop]) { item.Payload.Lane = fmt.Sprint("lane-", n%1000) })},
		{"Step by 16", b.onEmpty(ctx, tuned(*workers, inAccounts(100)).stepped(16, *operations), drainRate)},
	}, b.onSides(ctx, *workers, drainRate, plainRiver, uniqueRiver)...)...)
	b.compare("with 20 workers, per s", b.onSides(ctx, 20, drainRate, sides...)...)
	if b.store == "postgres" {
		var entries []entry
		for _, side := range sides {
			entries = append(entries, entry{side, b.onEmpty(ctx, inProcesses(side, 8), drainRate)})
		}
		b.compare("with 8 processes, per s", entries...)
	}
}

func (b bench) enqueues(ctx context.Context) {
	singly := func(n, perTx, writers int) []entry {
		return b.onSides(ctx, *workers, func(ctx context.Context, c contender) float64 { return enqueueRate(ctx, c, n, perTx, writers) }, sides...)
	}
	b.compare("enqueue, 1 a transaction, per s", singly(*operations/10, 1, 1)...)
	b.compare("the same, by 16 writers", singly(*operations/10, 1, 16)...)
	b.compare("enqueue, 100 a transaction, per s", singly(*operations/5, 100, 1)...)
	b.compare("enqueue, 5,000 a call, per s", b.onSides(ctx, *workers, batchRate, sides...)...)
}

func (b bench) delays(ctx context.Context) {
	beside := func(ctx context.Context, c contender) float64 { return delay(ctx, c, c.beside) }
	apart := func(ctx context.Context, c contender) float64 { return delay(ctx, c, c.apart) }
	b.compare("commit to send, median ms", b.onSides(ctx, *workers, beside, ours, plainRiver)...)
	b.compare("the same, from another client", b.onSides(ctx, *workers, apart, ours, plainRiver)...)
}

func (b bench) backlog(ctx context.Context) {
	var heaps [2]float64
	of := func(n int, heap *float64) func() float64 {
		return b.onEmpty(ctx, openerOf(ours, *workers), func(ctx context.Context, c contender) float64 {
			d := drain(ctx, c, n)
			*heap = max(*heap, d.heap)
			return d.rate
		})
	}
	b.compare("drain, per s", entry{"outbox", of(*operations, &heaps[0])}, entry{"ten times as many", of(*operations*10, &heaps[1])})
	b.printf("the most live heap", "%.0f MiB, and with ten times as many %.0f MiB", heaps[0], heaps[1])
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
