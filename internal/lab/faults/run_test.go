package faults_test

import (
	"flag"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"
)

var (
	calls = flag.Int("calls", 5000, "how many calls the fault run makes")
	first = flag.Int("first", 0, "the number of its first call")
	seed  = flag.Uint64("seed", 1, "its seed")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(1000) // the heap is small, and connections make much garbage
	goleak.VerifyTestMain(m)
}

const (
	workers       = 8
	callsPerWorld = 1000
	patience      = time.Minute // for what should take a millisecond
)

// A tally is the result of a run.
type tally struct {
	requests, writes                    int
	succeeded, recovered                int // of the writes; the second after a failure
	uncertain, uncertainApplied, denied int
	breaches                            map[breach]int
	examples                            []string
}

func (sum *tally) add(t *trial) {
	for _, b := range t.judge() {
		if sum.breaches[b]++; sum.breaches[b] <= 5 {
			sum.examples = append(sum.examples, fmt.Sprintf("call %d: %s\n  %v", t.number, b, t))
		}
	}
	for _, n := range t.arrivals {
		sum.requests += n
	}
	if t.Front.Request.isRead() {
		return
	}
	switch sum.writes++; {
	case t.err == nil:
		sum.succeeded++
		if t.retried() {
			sum.recovered++
		}
	case t.deniesEffect():
		sum.denied++
	default:
		sum.uncertain++
		sum.uncertainApplied += min(t.effects-t.laterEffects, 1)
	}
}

// run makes the calls with the numbers from start up to end.
func run(start, end int, m mistake) *tally {
	var (
		mu   sync.Mutex
		sum  = &tally{breaches: map[breach]int{}}
		wg   sync.WaitGroup
		next atomic.Int64
	)
	wait := patience
	if m == bodyLeftOpen {
		wait = 50 * time.Millisecond
	}
	for range workers {
		wg.Go(func() {
			for {
				from := start + int(next.Add(callsPerWorld)) - callsPerWorld
				if from >= end {
					return
				}
				trials := make([]*trial, min(callsPerWorld, end-from))
				for i := range trials {
					trials[i] = newTrial(from+i, m)
				}
				w := newWorld(trials)
				for _, t := range trials {
					w.call(t)
				}
				clean := w.end(wait)

				mu.Lock()
				for _, t := range trials {
					sum.add(t)
				}
				if !clean {
					sum.breaches[leak]++
				}
				mu.Unlock()
			}
		})
	}
	wg.Wait()
	return sum
}

func TestThePromiseHolds(t *testing.T) {
	sum := run(*first, *first+*calls, noMistake)

	t.Logf("%d calls, %d requests; of %d writes, %d succeeded (%d after a retry), %d failed with no effect, "+
		"and %d were uncertain (%d had taken effect)",
		*calls, sum.requests, sum.writes, sum.succeeded, sum.recovered, sum.denied, sum.uncertain, sum.uncertainApplied)
	for _, example := range sum.examples {
		t.Log(example)
	}
	assert.Empty(t, sum.breaches)
	// A library that never retried, or called everything uncertain, would keep the promise too.
	assert.GreaterOrEqual(t, min(sum.recovered, sum.denied, sum.uncertainApplied), *calls/50)
}

func TestTheJudgeCanFail(t *testing.T) {
	for m, want := range map[mistake][]breach{
		misdeclared:   {twice},
		noHandler:     {twice, falseCertainty, multiplied},
		anyPageWillDo: {falseSuccess},
		hiddenRepeat:  {overLimit, overBudget},
		meddling:      {wrongBytes, otherBody, stray},
		anyoneWillDo:  {intruder},
		bodyLeftOpen:  {leak},
	} {
		t.Run(string(m), func(t *testing.T) {
			const step, most = 100, 5000
			for from := 0; from < most && len(want) > 0; from += step {
				found := run(from, from+step, m).breaches
				want = slices.DeleteFunc(want, func(b breach) bool { return found[b] > 0 })
			}
			assert.Empty(t, want, "not found")
		})
	}
}
