package main

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/retry/retry"
)

// The model and its constants are those of aws-samples/aws-arch-backoff-simulator.
const (
	rivals       = 100
	hopMean      = 10 * time.Millisecond
	hopDeviation = 2 * time.Millisecond
	firstCeiling = 10 * time.Millisecond
	lastCeiling  = 2 * time.Second
)

// A curve is one way for rival clients to wait.
type curve struct {
	name      string
	backoff   retry.Backoff
	published int // the mean writes in AWS's simulator; zero if we have no figure
}

var (
	noWait      = curve{"No wait", retry.Constant(0), 2425}
	exponential = curve{"Exponential", retry.Exponential{Base: firstCeiling, Cap: lastCeiling}, 1855}
	equalJitter = curve{"Equal jitter", retry.EqualJitter{Base: firstCeiling, Cap: lastCeiling}, 0}
	fullJitter  = curve{"Full jitter", retry.FullJitter{Base: firstCeiling, Cap: lastCeiling}, 794}

	curves = []curve{noWait, exponential, equalJitter, fullJitter}
)

var errConflict = retry.NotSent(errors.New("the row has changed"))

// A row takes a write only from a client that read its current version.
type row struct {
	mu      sync.Mutex
	version int
	writes  []time.Time
}

func (r *row) read() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.version
}

func (r *row) write(version int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.writes = append(r.writes, time.Now())
	if version != r.version {
		return errConflict
	}
	r.version++
	return nil
}

// A contest is one run in which every client updates the row once.
type contest struct {
	writes  []time.Duration // when each write arrived, in order
	updates int             // the writes that were taken
	took    time.Duration   // until the last client had its answer
}

// contend runs a contest. Call it in virtual time.
func contend(c curve, seed uint64) contest {
	var (
		shared  row
		clients sync.WaitGroup
	)
	start := time.Now()
	seeds := rand.New(rand.NewPCG(seed, 0))
	for range rivals {
		random := fork(seeds)
		hop := func() {
			time.Sleep(time.Duration(math.Abs(float64(hopMean) + random.NormFloat64()*float64(hopDeviation))))
		}
		update := func(context.Context) error {
			hop()
			version := shared.read()
			hop()
			hop()
			defer hop()
			return shared.write(version)
		}
		policy := retry.Policy{MaxAttempts: retry.Unlimited, Backoff: c.backoff, Rand: random.Float64}
		clients.Go(func() { _ = policy.Do(context.Background(), retry.AtMostOnce(update)) })
	}
	clients.Wait()

	result := contest{updates: shared.version, took: time.Since(start)}
	for _, at := range shared.writes {
		result.writes = append(result.writes, at.Sub(start))
	}
	return result
}

// fork gives a client its own randomness, so that the order in which goroutines
// run changes nothing.
func fork(seeds *rand.Rand) *rand.Rand {
	return rand.New(rand.NewPCG(seeds.Uint64(), seeds.Uint64()))
}

type average struct {
	writes int
	took   time.Duration
}

// meanContest averages so many contests. Call it in virtual time.
func meanContest(c curve, runs int) average {
	var sum average
	for seed := range uint64(runs) {
		run := contend(c, seed)
		sum.writes += len(run.writes)
		sum.took += run.took
	}
	return average{writes: (sum.writes + runs/2) / runs, took: sum.took / time.Duration(runs)}
}
