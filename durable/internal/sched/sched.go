// Package sched decides whose turn it is in the outbox. It knows lines, tickets and
// workers, and nothing of what a step does.
//
//  1. Every waiting step stands in a line (action, version, account, lane, track), in order of due time.
//  2. Whoever puts a step in a line also stores a ticket, "look at this line at time T", in the same transaction.
//  3. A claimer deletes the oldest due tickets with their duplicates, and deals its free workers round those lines.
//  4. Each line that still has steps gets one new ticket: for now if it can go on, for later if it is held,
//     full or not yet due, and for never if it is paused.
//  5. A claim is a lease, and a lease that lapses is a result like any other.
//
// So every committed waiting step has a committed ticket that is not beyond it. A claimer
// deletes tickets in one statement and reads the line in a later one: it sees every step whose
// ticket it deleted, and a step that it cannot see still has its own. A spare ticket is harmless.
//
// Locks are taken in this order: sequence rows, operation IDs, status rows, workflow rows, the
// action's locks, tickets and lane rows. Whoever holds an action's lock waits for nothing
// earlier, and runs no hook. The application takes none.
package sched

import (
	"context"
	"time"

	"github.com/retry/retry/durable/internal/store"
)

// MaxBatch bounds the steps and the lines of one transaction, and so how long it holds its locks.
const MaxBatch = 1000

// Kinds is the kinds that a process runs, each with the most calls that may run in one of its lanes.
type Kinds map[store.Kind]int

// An Obstacle keeps a call to the receiver from starting.
type Obstacle uint8

// The obstacles.
const (
	None Obstacle = iota
	Paused
	Held
	Full
)

// ObstacleTo returns what keeps a call from starting at a time. The lane is nil for a
// call that has none, and a limit of zero is unknown.
func ObstacleTo(paused bool, lane *store.Lane, limit int, at time.Time) Obstacle {
	switch {
	case paused:
		return Paused
	case lane == nil:
		return None
	case lane.HeldUntil.After(at):
		return Held
	case limit > 0 && lane.Running >= limit:
		return Full
	}
	return None
}

// StepTicket returns the ticket for a step that joins a line now.
func StepTicket(l store.Line, seq int64, due, now time.Time) store.Ticket {
	return store.Ticket{Line: l, At: store.Position{Time: max(due.UnixMicro(), now.UnixMicro())}, From: store.Position{Time: due.UnixMicro(), Number: seq}}
}

// LaneLine returns the line of the ticket that a call leaves when it ends in a lane.
func LaneLine(kind store.Kind, lane string) store.Line {
	return store.Line{Queue: store.Queue{Kind: kind, Track: store.LaneRoom}, Lane: lane}
}

// TicketFor returns a ticket for a LaneLine or a SequenceLine.
func TicketFor(l store.Line, at time.Time) store.Ticket { return store.Ticket{Line: l, At: back(at)} }

// Merge returns one ticket for each line, which stands for all of that line's. It keeps their order.
func Merge(tickets []store.Ticket) (merged []store.Ticket) {
	index := map[store.Line]int{}
	for _, t := range tickets {
		if i, found := index[t.Line]; found {
			merged[i].At, merged[i].From = earlier(merged[i].At, t.At), earlier(merged[i].From, t.From)
		} else {
			index[t.Line], merged = len(merged), append(merged, t)
		}
	}
	return merged
}

func earlier(a, b store.Position) store.Position {
	if b.Compare(a) < 0 {
		return b
	}
	return a
}

// back returns the position behind all tickets of a time.
func back(at time.Time) store.Position { return store.Position{Time: at.UnixMicro()} }

// Scheduler is what one claimer remembers. All of it is hints, and no step depends on it.
// It is not safe for concurrent use.
type Scheduler struct {
	workers
	queues  map[store.Queue]*queue
	turns   int64 // that any queue has had
	rewound bool  // the next claim starts from the beginning, and looks for lapsed leases
}

type queue struct {
	floor  store.Position // below it lie only the index entries of deleted tickets, which a long transaction keeps
	served int64          // its latest turn
	barren int            // the lines of its last draw that gave no step
	width  int            // the most lines to draw, so that other claimers find some
	last   int            // the tickets of its last draw that had any
}

// drew notes the size of a draw. One that finds a due queue empty has met another claimer.
func (q *queue) drew(tickets int) {
	const narrowest = 16
	if tickets == 0 {
		q.width = max(min(q.width, q.last)/2, narrowest)
	} else {
		q.last, q.width = tickets, min(q.width+q.width/8, MaxBatch)
	}
}

// New returns a scheduler for so many workers.
func New(size int) *Scheduler {
	return &Scheduler{workers: workers{size: size, free: size, busy: map[receiver]int{}, slow: map[receiver]bool{}}, queues: map[store.Queue]*queue{}, rewound: true}
}

// Rewind makes the next claim find the tickets that were committed late, and the leases that have lapsed.
func (s *Scheduler) Rewind() {
	s.rewound = true
	s.RewindTo(time.UnixMicro(0))
}

// RewindTo makes the next claim find the tickets that were committed late for a time or after it.
func (s *Scheduler) RewindTo(at time.Time) {
	for _, q := range s.queues {
		q.floor = earlier(q.floor, back(at))
	}
}

func (s *Scheduler) queue(name store.Queue) *queue {
	if s.queues[name] == nil {
		s.queues[name] = &queue{width: MaxBatch}
	}
	return s.queues[name]
}

func (s *Scheduler) mark(name store.Queue, limit int) store.Mark {
	return store.Mark{Queue: name, From: s.queue(name).floor, Limit: limit}
}

// Begin reads which queues are due, and takes no lock. Clock is nil for the database's time.
func (s *Scheduler) Begin(ctx context.Context, db store.Outbox, kinds Kinds, clock func() time.Time) (*Round, error) {
	marks := []store.Mark{s.mark(sequences, 0)}
	for kind := range kinds {
		for track := store.FirstSends; track <= store.LaneRoom; track++ {
			marks = append(marks, s.mark(store.Queue{Kind: kind, Track: track}, 0))
		}
		if s.rewound {
			marks = append(marks, store.Mark{Queue: store.Queue{Kind: kind, Track: store.Leases}})
		}
	}
	first, now, err := db.Outlook(ctx, marks)
	r := &Round{Now: now, Scheduler: s, db: db, kinds: kinds, first: first}
	if clock != nil {
		r.Now, r.drawBy = clock(), clock()
	}
	return r, err
}

// Tidy is a claim of these lines with no workers, for a process that may never claim
// them otherwise. It leaves a ticket only where one is needed.
func Tidy(ctx context.Context, db store.Outbox, kinds Kinds, lines []store.Line, now time.Time) error {
	tickets, err := db.DrawLines(ctx, lines)
	if err != nil {
		return err
	}
	r := &Round{Now: now, Scheduler: New(0), db: db, kinds: kinds, first: map[store.Queue]time.Time{}}
	if err := r.advance(ctx, tickets); err != nil {
		return err
	}
	return r.serve(ctx, tickets, nil)
}
