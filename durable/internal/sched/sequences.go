package sched

import (
	"context"
	"slices"
	"time"

	"github.com/retry/retry/durable/internal/store"
)

// Only the first operation of a sequence stands in a line. Whoever adds to a sequence, or
// ends its first, leaves a ticket for the sequence, and any claimer makes the earliest the
// first. So no worker waits for a transaction of the application's that adds to one.

var sequences = store.Queue{Track: store.SequenceTurns}

// SequenceLine returns the line of a sequence's tickets.
func SequenceLine(sequence store.Group) store.Line {
	return store.Line{Queue: sequences, Account: sequence.Within, Lane: sequence.Name}
}

// HoldSequence returns the hold by which the operation with this ID, which has ended, keeps the next one waiting.
func HoldSequence(sequence store.Group, id string, now, until time.Time) store.Pause {
	return store.Pause{Subject: store.Subject{Account: sequence.Within, Lane: sequence.Name}, Why: id, Start: now, End: until}
}

// Front is the head of a sequence. The zero Front is that of an empty one.
type Front struct {
	First, next *store.Operation
	hold        store.Pause
}

// Ahead returns the ID of the operation for which the one numbered seq, which is behind, must
// wait, or "" if its turn has come. It also returns when the wait ends, if that is known.
func (f Front) Ahead(seq int64) (id string, until time.Time) {
	switch {
	case f.First != nil:
		return f.First.ID, until
	case !f.hold.End.IsZero():
		return f.hold.Why, f.hold.End
	case f.next != nil && f.next.Seq < seq:
		return f.next.ID, until
	}
	return "", until
}

// Fronts reads the heads of sequences. It reads their holds last, so that it has that of any first that has gone.
func Fronts(ctx context.Context, db store.Outbox, names []store.Group, now time.Time) (map[store.Group]Front, error) {
	ops, err := db.Fronts(ctx, names)
	if err != nil {
		return nil, err
	}
	fronts := make(map[store.Group]Front, len(names))
	for i, op := range ops {
		name := store.Group{Within: op.Account, Name: op.Sequence}
		f := fronts[name]
		if op.Place == store.First {
			f.First = &ops[i]
		} else {
			f.next = &ops[i]
		}
		fronts[name] = f
	}
	after := map[store.Subject]time.Time{}
	for _, name := range names {
		if fronts[name].First == nil {
			after[HoldSequence(name, "", now, now).Subject] = now
		}
	}
	holds, err := db.PausesOf(ctx, after)
	for _, h := range holds {
		name := store.Group{Within: h.Account, Name: h.Lane}
		if f := fronts[name]; h.End.After(f.hold.End) {
			f.hold = h
			fronts[name] = f
		}
	}
	return fronts, err
}

// closeAgain is the wait before another try to close a sequence that the application has locked.
// If that commits, it brings a ticket of its own.
const closeAgain = time.Second

// advance moves on the sequences that tickets name.
func (r *Round) advance(ctx context.Context, tickets []store.Ticket) error {
	var names []store.Group
	for _, t := range Merge(tickets) {
		if t.Queue == sequences {
			names = append(names, store.Group{Within: t.Account, Name: t.Lane})
		}
	}
	if len(names) == 0 {
		return nil
	}
	locked, err := r.db.LockNext(ctx, names)
	if err != nil {
		return err
	}
	slices.Sort(locked)
	fronts, err := Fronts(ctx, r.db, names, r.Now) // after the locks, so that a replay cannot come between
	if err != nil {
		return err
	}

	var (
		firsts []int64
		empty  []store.Group
		left   []store.Ticket
		stuck  int
	)
	for _, name := range names {
		switch f := fronts[name]; {
		case f.First != nil:
		case f.next == nil:
			empty = append(empty, name)
		case !f.hold.End.IsZero():
			left = append(left, TicketFor(SequenceLine(name), f.hold.End))
		case !contains(locked, f.next.Seq):
			left, stuck = append(left, TicketFor(SequenceLine(name), r.Now)), stuck+1
		default:
			if firsts, f.next.Track = append(firsts, f.next.Seq), store.FirstSends; !f.next.Due.IsZero() {
				left = append(left, StepTicket(f.next.Line(), f.next.Seq, f.next.Due, r.Now))
			}
		}
	}
	open, err := r.db.CloseSequences(ctx, empty)
	for _, name := range open {
		left = append(left, TicketFor(SequenceLine(name), r.Now.Add(closeAgain)))
	}
	if err == nil {
		err = r.db.MakeFirst(ctx, firsts)
	}
	if err != nil {
		return err
	}
	r.moved = r.moved || stuck < len(names)
	r.Expect(left)
	return r.db.Put(ctx, left)
}

func contains(sorted []int64, seq int64) bool {
	_, found := slices.BinarySearch(sorted, seq)
	return found
}
