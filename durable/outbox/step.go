package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/sched"
	"github.com/retry/retry/durable/internal/store"
	"github.com/retry/retry/durable/internal/upkeep"
)

// step is Run for one step of one operation, on the caller's goroutine.
func (o *Outbox) step(ctx context.Context, id retry.Key) error {
	c, claimed, err := o.claimOne(ctx, id)
	if errors.Is(err, errUnchanged) {
		return nil
	}
	if err == nil && c.running() {
		err = o.carryOut(ctx, &job{row: &c.row, action: c.action, claimed: claimed})
	}
	if err != nil {
		return err
	}
	if err := o.tidy(ctx, c.lines()); err != nil { // with no Run, nobody else draws its tickets
		o.logFailure(ctx, "tidy after a step", err)
	}
	return nil
}

// carryOut takes a step that has been claimed, and stores its result.
func (o *Outbox) carryOut(ctx context.Context, j *job) error {
	storing, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	work, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	j.cancel = cancel
	var held leases
	held.add(j)
	defer o.keepLeases(storing, &held)()

	o.perform(work, storing, j)
	recording, giveUp := untilLastWrite(ctx) // the result is stored even if the caller has gone
	defer giveUp()
	return upkeep.Persist(recording, func() error { return o.record(recording, j) })
}

// claimOne starts an operation's next step if nothing stands in its way.
func (o *Outbox) claimOne(ctx context.Context, id retry.Key) (_ *change, claimed time.Time, _ error) {
	c, err := o.update(ctx, id, store.Outbox.Lock, func(ctx context.Context, tx store.Session, c *change, now moment) error {
		switch {
		case c.Next == "" || c.Due.After(now.store):
			return errUnchanged
		case c.action == nil:
			return fmt.Errorf("version %d of action %q is not registered", c.version, c.row.action)
		case c.idle():
			if err := o.admit(ctx, tx, c); err != nil {
				return err
			}
		}
		claimed = now.local
		if c.apply(event{kind: fellDue, now: now.store, lease: o.cfg.Lease}); c.calling() && c.lane != "" {
			return enterLane(ctx, tx, c, now.store)
		}
		return nil
	})
	return c, claimed, err
}

// admit returns errUnchanged if c must wait. Otherwise c takes its turn in its sequence, and locks its workflow.
func (o *Outbox) admit(ctx context.Context, tx store.Session, c *change) error {
	rows := []*row{&c.row}
	around, err := o.readWaits(ctx, tx, rows)
	if err != nil || around.record(&c.row).WaitsFor != "" {
		return cmp.Or(err, errUnchanged)
	}
	if c.Place == store.Behind {
		c.Place = store.First
	}
	shared, err := readWorkflows(ctx, tx, rows, store.ToSpend)
	c.Shared = shared.allowance(&c.row)
	return err
}

// enterLane counts c's call against its lane, or returns errUnchanged. It reads the
// lane again, since only under the lock is that exact.
func enterLane(ctx context.Context, tx store.Session, c *change, now time.Time) error {
	db := tx.Outbox()
	if err := errors.Join(tx.LimitIdle(ctx, claimIdle), db.LockLanes(ctx, []string{c.row.action})); err != nil {
		return err
	}
	lanes, err := db.Lanes(ctx, []store.Group{c.itsLane()}, now)
	if err != nil || sched.ObstacleTo(false, lanes[c.itsLane()], c.action.laneLimit, now) != sched.None {
		return cmp.Or(err, errUnchanged)
	}
	lanes[c.itsLane()].Add(c.seq, c.Due, now)
	return db.SaveLanes(ctx, lanes)
}

// lines returns all in which r may have left a ticket.
func (r *row) lines() (lines []store.Line) {
	l := r.line()
	for l.Track = store.FirstSends; l.Track <= store.Hooks; l.Track++ {
		lines = append(lines, l)
	}
	if r.lane != "" {
		lines = append(lines, sched.LaneLine(r.kind(), r.lane))
	}
	if r.sequence != "" {
		lines = append(lines, sched.SequenceLine(r.itsSequence()))
	}
	return lines
}

// tidy leaves lines only the tickets that they need.
func (o *Outbox) tidy(ctx context.Context, lines []store.Line) error {
	return o.transactWithin(ctx, claimIdle, func(ctx context.Context, tx store.Session, now time.Time) error {
		return sched.Tidy(ctx, tx.Outbox(), o.kinds(), lines, now)
	})
}
