package outbox

import (
	"context"
	"fmt"
	"slices"

	"github.com/retry/retry/durable/internal/store"
)

// supersede cancels the operations that a new one replaces.
func (o *Outbox) supersede(ctx context.Context, tx store.Session, by *store.Operation) error {
	rows, err := allRows(tx.Outbox().LockIdle(ctx, store.Group{Within: by.Account, Name: by.Sequence}, by.Action, by.Seq))
	if err != nil {
		return err
	}
	var changes []*change
	for _, r := range slices.DeleteFunc(rows, func(r *row) bool { return !r.nothingHappenedYet() }) {
		c := newChange(r, find(o.registered(), r.action, r.version))
		o.applyForCaller(c, event{kind: ordered, now: later(by.Created, r.Updated), order: order{step: StepSupersede, reference: by.ID}})
		changes = append(changes, c)
	}
	return save(ctx, tx, changes)
}

// nothingHappenedYet reports whether the operation is not final, has no step running, and cannot have happened.
func (l *ledger) nothingHappenedYet() bool {
	return !l.State.Final() && !l.running() && l.UncertainSince.IsZero() && !l.Applied
}

func (l *ledger) hasStarted() bool { return l.Attempts > 0 || !l.nothingHappenedYet() }

// rejoinSequence gives an operation that is about to be replayed its old place, or
// refuses if a later one has started.
func rejoinSequence(ctx context.Context, tx store.Session, c *change) error {
	if c.sequence == "" {
		return nil
	}
	db, sequence := tx.Outbox(), c.itsSequence()
	if _, err := db.LockSequences(ctx, []store.Group{sequence}); err != nil {
		return err
	}
	c.Place = store.Behind
	overtaken := fmt.Errorf("%w: cannot replay it: %s", ErrNotAllowed, successorStarted)

	// Operations go from behind to first to done, so in this order none is missed.
	for _, place := range []store.Place{store.Behind, store.First} {
		op, err := db.LockEarliest(ctx, sequence, place)
		if err != nil {
			return err
		}
		if op == nil || op.Seq < c.seq {
			continue
		}
		successor := newChange(decodeRow(op), nil)
		if successor.hasStarted() {
			return overtaken
		}
		if place == store.First {
			c.Place, successor.Place = store.First, store.Behind
			if err := save(ctx, tx, []*change{successor}); err != nil {
				return err
			}
		}
	}
	done, err := db.DoneAfter(ctx, sequence, c.seq)
	if err == nil && done {
		return overtaken
	}
	return err
}
