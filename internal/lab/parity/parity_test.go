package parity_test

import (
	"flag"
	"fmt"
	"iter"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"
)

const quickSlice = 2000

var (
	calls = flag.Int("calls", quickSlice, "how many calls each client makes, at least")
	seed  = flag.Uint64("seed", 1, "the seed of the first scenario; each further one has the next")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(1000) // the heap is small, and connections make much garbage
	goleak.VerifyTestMain(m)
}

var everyClient = []client{netHTTP, retryableHTTP, transport, guard}

// scenarios yields those from a seed on, until they hold so many calls.
func scenarios(seed uint64, calls int) iter.Seq[*scenario] {
	return func(yield func(*scenario) bool) {
		for next, left := seed, calls; left > 0; next++ {
			s := draw(next)
			if left -= len(s.calls); !yield(s) {
				return
			}
		}
	}
}

func playAll(t *testing.T, s *scenario, clients []client) outcome {
	o := outcome{}
	for _, c := range clients {
		o[c.name] = play(t, s, c)
	}
	return o
}

func TestParity(t *testing.T) {
	var (
		mu    sync.Mutex
		wg    sync.WaitGroup
		sum   = newTally()
		queue = make(chan *scenario)
	)
	for range runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			for s := range queue {
				o := playAll(t, s, everyClient)
				if *calls == 1 {
					t.Log(story(s, o, 0))
				}
				mu.Lock()
				sum.add(s, o)
				mu.Unlock()
			}
		})
	}
	for s := range scenarios(*seed, *calls) {
		queue <- s
	}
	close(queue)
	wg.Wait()

	if testing.Verbose() {
		fmt.Print("\n", sum.tables(), "\n")
	}
	for _, b := range sum.breaches() {
		t.Error(b)
	}
	if *calls >= quickSlice { // were the server to fail every client alike, there would be no breach either
		assert.Greater(t, sum.scores[netHTTP.name].safely, sum.calls/3)
		assert.Greater(t, sum.scores[retryableHTTP.name].safely, sum.scores[netHTTP.name].safely)
	}
}
