package pairs_test

import (
	"fmt"
	"sync"
	"time"
)

// An answer is what a receiver does with one request, in either protocol.
type answer string

const (
	ok        answer = "ok"
	slowOK    answer = "slow ok"
	lost      answer = "lost" // it acts, and the reply is lost
	slowLost  answer = "slow lost"
	down      answer = "503"
	throttled answer = "429"
	missing   answer = "404"
	refused   answer = "refused" // no connection is made
)

// All times are fake. They are chosen so that no two timers fire together.
const (
	latency = 1009 * time.Microsecond
	hint    = 23 * time.Millisecond
	slow    = 997 * time.Millisecond // several times a hedge's delay
)

// A place is one item of the work, at one receiver.
type place struct{ receiver, item string }

// An arrival is a request, or a connection that was refused.
type arrival struct {
	place
	key    string
	answer answer
	at     time.Duration
}

func (a arrival) String() string {
	return fmt.Sprintf("(%v: %s to %s, key %q: %s)", a.at.Round(time.Millisecond), a.item, a.receiver, a.key, a.answer)
}

// receivers holds the scripts of one run, and records all that it caused.
type receivers struct {
	scripts map[string][]answer // by receiver. Each item starts at the top, and the last answer repeats.
	start   time.Time

	mu       sync.Mutex
	arrivals []arrival
	effects  map[string]int // by item
}

// next returns the answer that is due at p. The caller holds mu.
func (rs *receivers) next(p place) answer {
	seen := 0
	for _, a := range rs.arrivals {
		if a.place == p {
			seen++
		}
	}
	script := rs.scripts[p.receiver]
	return script[min(seen, len(script)-1)]
}

// refuses reports whether a connection to p is to be refused, and records it if so.
func (rs *receivers) refuses(p place) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.next(p) != refused {
		return false
	}
	rs.arrivals = append(rs.arrivals, arrival{p, "", refused, time.Since(rs.start)})
	return true
}

// receive records a request, and returns its answer when that is due. A receiver
// drops the repeats of a key that it has acted on, and knows no other's keys.
func (rs *receivers) receive(p place, write bool, key string) answer {
	rs.mu.Lock()
	this := arrival{p, key, rs.next(p), time.Since(rs.start)}
	repeat := false
	for _, a := range rs.arrivals {
		repeat = repeat || key != "" && a.key == key && a.receiver == p.receiver && a.answer.acts()
	}
	if write && this.answer.acts() && !repeat {
		rs.effects[p.item]++
	}
	rs.arrivals = append(rs.arrivals, this)
	rs.mu.Unlock()

	if time.Sleep(latency); this.answer == slowOK || this.answer == slowLost {
		time.Sleep(slow)
	}
	return this.answer
}

func (a answer) acts() bool { return a == ok || a == slowOK || a == lost || a == slowLost }

// output records the output that follows a Commit, which is an effect like any other.
func (rs *receivers) output() {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.effects["the output"]++
}
