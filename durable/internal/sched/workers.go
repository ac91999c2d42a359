package sched

import (
	"cmp"
	"slices"

	"github.com/retry/retry/durable/internal/store"
)

// workers counts who is busy. The last quarter is a reserve. It goes only to accounts and
// lanes that have nothing running here, one each, and whose last step was not slow. So
// receivers that hang leave workers for the others.
type workers struct {
	free, reserve int
	busy          map[receiver]int
	slow          map[receiver]bool
}

// A receiver is as much as a line tells of whom its steps call.
type receiver struct{ action, account, lane string }

func receiverOf(l store.Line) receiver { return receiver{l.Action, l.Account, l.Lane} }

// maxSlow bounds the slow receivers that are remembered.
const maxSlow = 100_000

func newWorkers(size int) workers {
	return workers{free: size, reserve: size / 4, busy: map[receiver]int{}, slow: map[receiver]bool{}}
}

// Free returns how many workers have no step.
func (s *Scheduler) Free() int { return s.free }

// Occupy gives a worker to a step of a line, once its claim has committed.
func (s *Scheduler) Occupy(l store.Line) {
	s.free--
	s.busy[receiverOf(l)]++
}

// Release takes back the worker of a step.
func (s *Scheduler) Release(l store.Line, slow bool) {
	to := receiverOf(l)
	if s.busy[to]--; s.busy[to] == 0 {
		delete(s.busy, to)
	}
	if len(s.slow) == maxSlow {
		clear(s.slow)
	}
	if delete(s.slow, to); slow {
		s.slow[to] = true
	}
	s.free++
	s.Reconsider()
}

// deal hands out the free workers one at a time: to the queues in rotation, and within
// each to its lines in order. It returns the lines that got any, in the order of their last.
func (r *Round) deal(lines []*line) (served []*line) {
	var hands [][]*line // one for each queue
	index := map[store.Queue]int{}
	for _, l := range lines {
		if _, known := r.kinds[l.Kind]; !known {
			continue
		}
		if _, found := index[l.Queue]; !found {
			index[l.Queue], hands = len(hands), append(hands, nil)
		}
		hands[index[l.Queue]] = append(hands[index[l.Queue]], l)
	}
	slices.SortStableFunc(hands, func(a, b []*line) int { return cmp.Compare(r.queue(a[0].Queue).served, r.queue(b[0].Queue).served) })

	dealt, inLane := map[receiver]int{}, map[*store.Lane]int{}
	for free, last := r.free, max(r.free-MaxBatch, 0); free > last && len(hands) > 0; {
		l, hand := hands[0][0], hands[0][1:]
		to := receiverOf(l.Line)
		switch {
		case r.obstacle(l, inLane[l.lane]) != None:
		case free <= r.reserve && (r.busy[to]+dealt[to] > 0 || r.slow[to]):
			l.refused = true
		default:
			r.turns++
			free, l.share, l.turn, r.queue(l.Queue).served = free-1, l.share+1, r.turns, r.turns
			dealt[to]++
			inLane[l.lane]++
			hands = append(hands[1:], append(hand, l))
			continue
		}
		if hands[0] = hand; len(hand) == 0 {
			hands = hands[1:]
		}
	}
	served = slices.DeleteFunc(slices.Clone(lines), func(l *line) bool { return l.share == 0 })
	slices.SortFunc(served, func(a, b *line) int { return cmp.Compare(a.turn, b.turn) })
	return served
}
