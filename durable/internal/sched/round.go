package sched

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/retry/retry/durable/internal/store"
)

// Round is the scheduler's part in one transaction.
type Round struct {
	*Scheduler
	Now time.Time

	db     store.Outbox
	kinds  Kinds
	drawBy time.Time // zero for the database's time at the draw
	first  map[store.Queue]time.Time
	lanes  map[store.Group]*store.Lane

	moved    bool // it has changed something
	more     bool // it has left tickets that are due
	deep     bool // a line gave all that was asked of it
	idle     int  // workers that it leaves free
	drawn    int  // lines
	dueAgain int  // of those; known once the transaction has committed
}

// A line is what a round has drawn of one: its tickets as one.
type line struct {
	store.Ticket
	lane   *store.Lane // if its steps are calls in one
	waited int64       // the Number with which it has been waiting for its lane, or 0

	share, taken int
	turn         int64 // its last in the deal
	kept         bool  // its lane keeps room for it
	refused      bool  // it was kept from the reserve
}

// A Start begins the steps of operations that are locked and due, as far as it can. It
// returns how many it changed, and the calls to a receiver among those.
type Start func([]store.Operation) (changed int, calls []Call, err error)

// Call is a step that counts against its lane.
type Call struct {
	Lane      store.Group
	Seq       int64
	LeaseEnds time.Time
}

// Wait returns how long it is until there is something for a claim to do.
func (r *Round) Wait(ctx context.Context) (time.Duration, error) {
	wait := time.Duration(math.MaxInt64)
	for q, at := range r.first {
		switch {
		case r.free == 0 && q.Track <= store.LaneRoom:
			continue
		case r.free <= r.reserve() && q.Track <= store.Hooks && !at.After(r.Now): // look past the lines that would get no worker
			m := r.mark(q, min(len(r.busy)+len(r.slow)+1, MaxBatch))
			tickets, err := r.db.Peek(ctx, m)
			if err != nil {
				return 0, err
			}
			if i := slices.IndexFunc(tickets, func(t store.Ticket) bool { return r.admits(receiverOf(t.Line)) }); i >= 0 {
				at = time.UnixMicro(tickets[i].At.Time)
			} else if len(tickets) < m.Limit {
				continue
			}
		}
		wait = min(wait, at.Sub(r.Now))
	}
	return wait, nil
}

// Outcome reports, once the transaction has committed, whether the round has changed
// anything, and whether work is probably due for which a worker is free.
func (r *Round) Outcome() (moved, more bool) {
	return r.moved || r.dueAgain < r.drawn, r.more && r.idle > 0 || r.deep && r.dueAgain > 0 && r.idle > r.reserve()
}

// due returns the queues of the tracks from one to another that are due.
func (r *Round) due(from, to store.Track) (queues []store.Queue) {
	for q, at := range r.first {
		if from <= q.Track && q.Track <= to && !at.After(r.Now) {
			queues = append(queues, q)
		}
	}
	return queues
}

// Lapsed locks and returns operations whose leases have lapsed.
func (r *Round) Lapsed(ctx context.Context) (ops []store.Operation, _ error) {
	for _, q := range r.due(store.Leases, store.Leases) {
		more, err := r.db.LockLapsed(ctx, q.Kind, r.Now, MaxBatch-len(ops))
		if ops = append(ops, more...); err != nil {
			return nil, err
		}
	}
	r.moved, r.rewound = r.moved || len(ops) > 0, len(ops) == MaxBatch
	return ops, nil
}

// Expect tells the round of tickets that its transaction has stored since it began.
func (r *Round) Expect(tickets []store.Ticket) {
	for _, t := range tickets {
		if _, known := r.kinds[t.Kind]; (known || t.Queue == sequences) && t.At.Time <= r.Now.UnixMicro() {
			q := r.queue(t.Queue)
			if r.first[t.Queue] = r.Now; t.At.Time < q.floor.Time {
				q.floor = t.At
			}
		}
	}
}

// Claim moves on the sequences that are due, and then starts steps for the free workers.
func (r *Round) Claim(ctx context.Context, start Start) error {
	r.idle = r.free
	tickets, err := r.draw(ctx, r.due(store.SequenceTurns, store.SequenceTurns), MaxBatch)
	if err == nil {
		err = r.advance(ctx, tickets)
	}
	queues := r.due(store.FirstSends, store.LaneRoom)
	if err != nil || r.free == 0 || len(queues) == 0 {
		return err
	}
	if tickets, err = r.draw(ctx, queues, (r.free-1)/len(queues)+1); err != nil {
		return err
	}
	return r.serve(ctx, tickets, start)
}

// draw takes so many lines from each queue, or more where its last gave no steps.
func (r *Round) draw(ctx context.Context, queues []store.Queue, each int) ([]store.Ticket, error) {
	if len(queues) == 0 {
		return nil, nil
	}
	marks := make([]store.Mark, len(queues))
	for i, q := range queues {
		marks[i] = r.mark(q, min(max(min(each, r.queue(q).width), 2*r.queue(q).barren), MaxBatch))
		if q.Track == store.LaneRoom { // which takes no workers itself
			marks[i].Limit = MaxBatch
		}
	}
	tickets, err := r.db.Draw(ctx, marks, r.drawBy)
	slices.SortFunc(tickets, func(a, b store.Ticket) int { return a.At.Compare(b.At) })
	drawn := map[store.Queue]int{}
	for _, t := range tickets {
		if drawn[t.Queue]++; drawn[t.Queue] == 1 {
			r.queue(t.Queue).floor = t.At
		}
	}
	merged := Merge(tickets)
	if n := len(merged); n > 0 && merged[n-1].At.Time > r.Now.UnixMicro() { // it was due, so the time has moved on
		r.Now = time.UnixMicro(merged[n-1].At.Time).UTC()
	}
	r.moved = r.moved || len(tickets) > len(merged)
	for _, m := range marks {
		r.queue(m.Queue).drew(drawn[m.Queue])
		r.more = r.more || drawn[m.Queue] >= m.Limit
	}
	return tickets, err
}

// serve starts steps from the lines of tickets, and gives those lines their new ones.
func (r *Round) serve(ctx context.Context, tickets []store.Ticket, start Start) error {
	openings, waiting, err := r.openLanes(ctx, tickets)
	if err != nil {
		return err
	}
	lines := r.lines(append(tickets, waiting...))
	if err := r.db.Put(ctx, r.keepRoom(lines)); err != nil {
		return err
	}
	served := r.deal(lines)
	started, err := r.take(ctx, served, start)
	if err != nil {
		return err
	}

	// Those that got no worker keep their order, ahead of those that did.
	lines = append(slices.DeleteFunc(lines, func(l *line) bool { return l.share > 0 }), served...)
	next := make([]store.Ticket, len(lines))
	for i, l := range lines {
		next[i] = r.nextTicket(l)
	}
	if err := r.closeLanes(ctx, openings, waiting); err != nil {
		return err
	}
	r.moved, r.drawn, r.idle = r.moved || started > 0, len(lines), r.free-started
	r.remember(lines)
	return r.db.Reissue(ctx, next, r.Now, &r.dueAgain)
}

// lines returns the lines of steps that tickets name: first those that have waited for a lane, and then the oldest.
func (r *Round) lines(tickets []store.Ticket) (lines []*line) {
	waited := map[store.Line]int64{}
	for _, t := range tickets {
		if t.LaneFull {
			waited[t.Line] = min(cmp.Or(waited[t.Line], t.At.Number), t.At.Number)
		}
	}
	for _, t := range Merge(tickets) {
		if t.Track.Calls() {
			lines = append(lines, &line{Ticket: t, lane: r.lanes[t.ItsLane()], waited: waited[t.Line]})
		} else if t.Track == store.Hooks {
			lines = append(lines, &line{Ticket: t})
		}
	}
	slices.SortFunc(lines, func(a, b *line) int {
		return cmp.Or(cmp.Compare(cmp.Or(a.waited, math.MaxInt64), cmp.Or(b.waited, math.MaxInt64)), a.At.Compare(b.At))
	})
	return lines
}

// obstacle returns what keeps a step of l from starting, once so many more have in its lane.
func (r *Round) obstacle(l *line, more int) Obstacle {
	lane := l.lane
	if lane != nil {
		lane = &store.Lane{Running: lane.Running + more, HeldUntil: lane.HeldUntil}
	}
	return ObstacleTo(l.Paused && l.Track.Calls(), lane, r.kinds[l.Kind], r.Now)
}

// take starts the shares of lines, and returns how many steps it changed.
func (r *Round) take(ctx context.Context, lines []*line, start Start) (int, error) {
	if len(lines) == 0 {
		return 0, nil
	}
	shares, byName := make([]store.Share, len(lines)), make(map[store.Line]*line, len(lines))
	for i, l := range lines {
		shares[i], byName[l.Line] = store.Share{Line: l.Line, From: l.From, Limit: l.share}, l
	}
	ops, err := r.db.Take(ctx, shares, r.Now)
	if err != nil {
		return 0, err
	}
	for i := range ops {
		byName[ops[i].Line()].taken++
	}
	changed, calls, err := start(ops)
	for _, c := range calls {
		if lane := r.lanes[c.Lane]; lane != nil {
			lane.Add(c.Seq, c.LeaseEnds, r.Now)
		}
	}
	return changed, err
}

// nextTicket says when to look at l again.
func (r *Round) nextTicket(l *line) store.Ticket {
	t := store.Ticket{Line: l.Line, From: l.From, At: back(r.Now)}
	switch r.obstacle(l, 0) {
	case Paused:
		t.At.Time = store.Never
	case Held:
		t.At = back(l.lane.HeldUntil)
	case Full: // the end of a call will draw it sooner
		if t.At, t.LaneFull = back(l.lane.FirstEnd), true; l.share == 0 && l.waited != 0 {
			t.At.Number, l.lane.Floor = l.waited, min(l.lane.Floor, l.waited)
		}
	case None:
		if l.kept {
			t.At, t.LaneFull, l.lane.Floor = store.Position{Time: l.At.Time, Number: l.waited}, true, min(l.lane.Floor, l.waited)
		} else if l.share == 0 && !l.refused && l.At.Time <= t.At.Time { // it has not had its turn
			t.At = l.At
		}
	}
	return t
}

// remember notes for the next round what became of lines.
func (r *Round) remember(lines []*line) {
	for _, l := range lines {
		r.queue(l.Queue).barren = 0
	}
	for _, l := range lines {
		q := r.queue(l.Queue)
		if l.taken == 0 && (l.share > 0 || l.refused || r.obstacle(l, 0) != None) {
			q.barren++
		}
		if l.lane != nil {
			q.width = min(q.width, maxLanes)
		}
		r.deep = r.deep || l.share > 0 && l.taken == l.share
	}
}
