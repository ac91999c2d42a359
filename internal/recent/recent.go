// Package recent keeps statistics of the latest calls, for hedging.
// Its types are safe for concurrent use, and their zero values work.
package recent

import (
	"math"
	"slices"
	"sync"
	"time"
)

// window is how many calls are recent.
const window = 1000

// Extras keeps extra attempts to a share of the recent calls.
type Extras struct {
	mu      sync.Mutex
	calls   int64
	takenAt []int64 // the value of calls at each recent extra
}

// CountCall counts a call.
func (e *Extras) CountCall() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.calls++
}

// Take counts an extra attempt, and returns the way to undo that. It returns nil if the share has no room.
func (e *Extras) Take(share float64) (undo func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	calls := min(float64(e.calls), max(window, math.Ceil(1/share)))
	for len(e.takenAt) > 0 && float64(e.calls-e.takenAt[0]) >= calls {
		e.takenAt = e.takenAt[1:]
	}
	const rounding = 1e-9
	if float64(len(e.takenAt)+1) > calls*share+rounding {
		return nil
	}
	at := e.calls
	e.takenAt = append(e.takenAt, at)
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if i, found := slices.BinarySearch(e.takenAt, at); found {
			e.takenAt = slices.Delete(e.takenAt, i, i+1)
		}
	}
}

// Latencies learns how long the recent calls took.
type Latencies struct {
	mu      sync.Mutex
	ring    []time.Duration
	samples int64
	usual   time.Duration
}

const minSamples = 20

// Add records a latency. Slow is the share of calls, up to a half, that are to be slower than Usual.
func (l *Latencies) Add(latency time.Duration, slow float64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.ring) < window {
		l.ring = append(l.ring, latency)
	} else {
		l.ring[l.samples%window] = latency
	}
	if l.samples++; l.samples%minSamples != 0 || l.samples > window && l.samples%(5*minSamples) != 0 {
		return // sorting is the costly part
	}
	sorted := slices.Sorted(slices.Values(l.ring))
	l.usual = sorted[len(sorted)-1-int(math.Ceil(float64(len(sorted))*min(slow, 0.5)))]
}

// Usual returns the time that all but the slow calls keep to, or false until there are enough samples.
func (l *Latencies) Usual() (time.Duration, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.usual, l.samples >= minSamples
}
