package sched

import (
	"cmp"
	"maps"
	"slices"

	"github.com/retry/retry/durable/internal/store"
)

// workers counts who is busy, and keeps a quarter from receivers that may be hanging. A receiver
// gets a second worker only while more than that quarter is free. And one whose last step was
// slow gets none while the suspects, which are the slow and those with several, hold all the rest.
type workers struct {
	size, free int
	busy       map[receiver]int
	slow       map[receiver]bool
	suspects   int // the workers that they hold
}

// A receiver is as much as a line tells of whom its steps call.
type receiver struct{ action, account, lane string }

func receiverOf(l store.Line) receiver { return receiver{l.Action, l.Account, l.Lane} }

// maxSlow bounds the slow receivers that are remembered.
const maxSlow = 100_000

func (w *workers) reserve() int { return w.size / 4 }

func (w *workers) admits(to receiver) bool {
	if w.busy[to] > 0 {
		return w.free > w.reserve()
	}
	return w.free > 0 && (!w.slow[to] || w.suspects < w.size-w.reserve())
}

// add gives a receiver n more workers, and says whether it is slow.
func (w *workers) add(to receiver, n int, slow bool) {
	suspect := func() int {
		if w.slow[to] || w.busy[to] > 1 {
			return w.busy[to]
		}
		return 0
	}
	w.free, w.suspects = w.free-n, w.suspects-suspect()
	if w.busy[to] += n; w.busy[to] == 0 {
		delete(w.busy, to)
	}
	if delete(w.slow, to); slow {
		w.slow[to] = true
	}
	w.suspects += suspect()
}

// Free returns how many workers have no step.
func (s *Scheduler) Free() int { return s.free }

// Occupy gives a worker to a step of a line, once its claim has committed.
func (s *Scheduler) Occupy(l store.Line) { s.add(receiverOf(l), 1, s.slow[receiverOf(l)]) }

// Release takes back the worker of a step.
func (s *Scheduler) Release(l store.Line, slow bool) {
	if len(s.slow) >= maxSlow+s.size {
		maps.DeleteFunc(s.slow, func(to receiver, _ bool) bool { return s.busy[to] == 0 })
	}
	s.add(receiverOf(l), -1, slow)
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

	inLane := map[*store.Lane]int{}
	for last := max(r.free-MaxBatch, 0); r.free > last && len(hands) > 0; {
		l, hand := hands[0][0], hands[0][1:]
		switch {
		case r.obstacle(l, inLane[l.lane]) != None:
		case !r.admits(receiverOf(l.Line)):
			l.refused = true
		default:
			r.Occupy(l.Line)
			r.turns++
			l.share, l.turn, r.queue(l.Queue).served = l.share+1, r.turns, r.turns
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
	for _, l := range served { // until the claim has committed
		r.add(receiverOf(l.Line), -l.share, r.slow[receiverOf(l.Line)])
	}
	return served
}
