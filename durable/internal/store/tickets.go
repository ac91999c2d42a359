package store

import (
	"cmp"
	"context"
	"math"
	"time"
)

// Tickets is the rows of the scheduler, whose rules are in package sched. The methods
// that draw tickets delete them, and pass over those that another transaction has drawn.
type Tickets interface {
	// Outlook returns the time of the first ticket from each mark on, and the database's
	// time. It leaves out queues that have none, and the calls of an action that is
	// wholly paused. For Leases it gives the end of the first lease. It locks nothing.
	Outlook(ctx context.Context, marks []Mark) (first map[Queue]time.Time, now time.Time, err error)

	// Peek returns the first tickets from a mark on, up to its Limit, due or not. It locks nothing.
	Peek(ctx context.Context, mark Mark) ([]Ticket, error)

	// Put stores tickets. It waits for nobody.
	Put(ctx context.Context, tickets []Ticket) error

	// Draw returns, from each mark on, up to its Limit of the oldest tickets that are due by
	// now, with up to MaxDuplicates later ones of their lines. The zero time is the database's.
	// It takes a share of each action's lock, which EndPauses waits for.
	Draw(ctx context.Context, marks []Mark, now time.Time) ([]Ticket, error)

	// DrawLines is Draw, for up to MaxDuplicates tickets of these lines, due or not.
	// It does LockLanes first, if any has a lane.
	DrawLines(ctx context.Context, lines []Line) ([]Ticket, error)

	// DrawWaiting returns the first tickets that wait for room in each of lanes, which are locked.
	DrawWaiting(ctx context.Context, lanes []Opening) ([]Ticket, error)

	// Take locks up to Limit of each share's steps that are due by now, earliest first, and
	// returns them with their payloads. It passes over those that are locked already.
	Take(ctx context.Context, shares []Share, now time.Time) ([]Operation, error)

	// Reissue stores each ticket whose line has a step at or beyond its From. It moves
	// From up to that step, and the ticket's time too. By the time that the
	// transaction has committed, it has set due to how many are due by now.
	Reissue(ctx context.Context, tickets []Ticket, now time.Time, due *int) error

	// SpareLines returns in order, beyond after, up to limit lines that have a ticket and no step.
	SpareLines(ctx context.Context, after Line, limit int) ([]Line, error)

	// LockLanes waits until no other transaction can start a call in a lane of these actions.
	LockLanes(ctx context.Context, actions []string) error

	// Lanes returns each of these lanes, which are named within their actions, as it is now.
	Lanes(ctx context.Context, names []Group, now time.Time) (map[Group]*Lane, error)

	// SaveLanes stores Leased and Floor. The lanes are locked.
	SaveLanes(ctx context.Context, lanes map[Group]*Lane) error

	// SavedLanes returns in order up to limit of those that have been saved, beyond the one named after.
	SavedLanes(ctx context.Context, after Group, limit int) ([]Group, error)

	// DropLanes forgets what was saved of lanes, which are locked.
	DropLanes(ctx context.Context, names []Group) error

	// LockLapsed locks up to limit operations of a kind whose leases have ended by now,
	// and that are not locked already.
	LockLapsed(ctx context.Context, kind Kind, now time.Time, limit int) ([]Operation, error)
}

// MaxDuplicates bounds the work of one draw.
const MaxDuplicates = 10_000

// Track is a sort of work. Its values are stored.
type Track int64

// The tracks. Steps stand in the first three.
const (
	NoTrack    Track = iota
	FirstSends       // of operations that have not begun
	LaterCalls       // retries, polls and lookups
	Hooks
	LaneRoom      // a call has ended, so a lane may have room; its line has no Account
	SequenceTurns // a sequence may move on; its line has no Kind, and has the sequence's name as Lane
	Leases        // which have no tickets
)

// Calls reports whether the steps of t call the receiver, and so wait for pauses and lanes.
func (t Track) Calls() bool { return t == FirstSends || t == LaterCalls }

// Queue is tickets that are drawn in order.
type Queue struct {
	Kind
	Track Track
}

// Line is steps that run in the order of their due times.
type Line struct {
	Queue
	Account, Lane string
}

// ItsLane returns the name of l's lane.
func (l Line) ItsLane() Group { return Group{l.Action, l.Lane} }

// Position is a place in a queue or a line: a time in microseconds, and a number that breaks ties.
type Position struct{ Time, Number int64 }

// Compare orders positions.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(p.Time, q.Time), cmp.Compare(p.Number, q.Number))
}

// Never is the time of a ticket that is parked until a pause ends.
const Never = math.MaxInt64

// Ticket says when to look at a line.
type Ticket struct {
	Line
	At       Position // a Number of zero is stored as one beyond all others
	From     Position // the due time and Seq before which it stands for no step
	LaneFull bool     // it waits for room in its lane, and may be drawn early
	Paused   bool     // a pause covers its account and lane; this is read, and not stored
}

// Mark is where to start in a queue, and how many tickets to draw.
type Mark struct {
	Queue
	From  Position
	Limit int
}

// Share is how many steps to take from a line.
type Share struct {
	Line
	From  Position
	Limit int
}

// Opening is how many tickets to draw of those that wait for a lane.
type Opening struct {
	Lane  Group
	Floor int64
	Limit int
}

// Lane is what may keep a call from starting in a lane.
type Lane struct {
	Leased    []int64   // the operations that are calling the receiver, with those whose leases have lapsed
	Running   int       // how many of their leases stand
	FirstEnd  time.Time // of those that stand
	HeldUntil time.Time // zero unless a hint holds it
	Floor     int64     // no ticket that waits for it has a lower Number
}

// Add lists a call whose lease ends at a time.
func (l *Lane) Add(seq int64, ends, now time.Time) {
	if l.Leased = append(l.Leased, seq); ends.After(now) {
		l.Count(ends)
	}
}

// Count takes room for one call, until a time.
func (l *Lane) Count(until time.Time) {
	if l.Running++; l.Running == 1 || until.Before(l.FirstEnd) {
		l.FirstEnd = until
	}
}
