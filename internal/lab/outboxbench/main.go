// Command outboxbench measures the outbox beside River, in one run, on no-op
// operations, with the same workers, pool and durability.
//
//	go run ./internal/lab/outboxbench
//
// PostgreSQL is measured if RETRY_TEST_POSTGRES holds the URL of a database.
// The contenders take turns, each on an empty store, and a figure is the median
// of the rounds, with the least and the greatest beside it.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime/pprof"
	"slices"
	"strings"
)

var (
	operations = flag.Int("n", 50_000, "operations to drain")
	workers    = flag.Int("workers", 2000, "workers of each contender")
	rounds     = flag.Int("rounds", 3, "times to repeat each measurement")
	stores     = flag.String("stores", "sqlite,postgres", "the stores to measure")
	measures   = flag.String("measure", "drain,enqueue,delay,backlog", "what to measure; there is also list, for an operator's queries")
	peer       = flag.Bool("river", true, "measure River too")
	profile    = flag.String("cpuprofile", "", "write a CPU profile to this file")
)

func main() {
	flag.Parse()
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}
	ctx := context.Background()
	for store := range strings.SplitSeq(*stores, ",") {
		if store == "postgres" && os.Getenv("RETRY_TEST_POSTGRES") == "" {
			fmt.Println("postgres: skipped; set RETRY_TEST_POSTGRES to the URL of a database")
			continue
		}
		for measure := range strings.SplitSeq(*measures, ",") {
			switch measure {
			case "drain":
				compare(ctx, store, "drain, per s", func(c contender) float64 { return drain(ctx, c, *operations).rate })
			case "enqueue":
				compare(ctx, store, "enqueue, 1 a transaction, per s", func(c contender) float64 { return enqueueRate(ctx, c, *operations/10, 1) })
				compare(ctx, store, "enqueue, 100 a transaction, per s", func(c contender) float64 { return enqueueRate(ctx, c, *operations/5, 100) })
			case "delay":
				compare(ctx, store, "commit to send, median ms", func(c contender) float64 { return delay(ctx, c, c.beside) })
				compare(ctx, store, "the same, from another client", func(c contender) float64 { return delay(ctx, c, c.apart) })
			case "backlog":
				backlog(ctx, store)
			case "list":
				listing(ctx, store, *operations*20)
			default:
				log.Panicf("there is no measure %q", measure)
			}
		}
	}
}

func compare(ctx context.Context, store, name string, measure func(contender) float64) {
	openers := []func(context.Context, *database) contender{openOutbox}
	if *peer {
		openers = append(openers, openRiver)
	}
	samples := make([]sample, len(openers))
	for round := range *rounds {
		for turn := range openers {
			i := (round + turn) % len(openers)
			db := openDatabase(ctx, store)
			samples[i] = append(samples[i], measure(openers[i](ctx, db)))
			db.close()
		}
	}
	fmt.Printf("%-8s  %-34s  outbox %v", store, name, samples[0])
	if *peer {
		fmt.Printf("  River %v  ratio %.2f", samples[1], samples[0].median()/samples[1].median())
	}
	fmt.Println()
}

type sample []float64

func (s sample) median() float64 { return slices.Sorted(slices.Values(s))[len(s)/2] }

func (s sample) String() string {
	digits := 0
	if s.median() < 100 {
		digits = 1
	}
	return fmt.Sprintf("%.*f (%.*f to %.*f)", digits, s.median(), digits, slices.Min(s), digits, slices.Max(s))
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
