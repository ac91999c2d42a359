package outbox

import (
	"context"
	"slices"
	"time"

	"github.com/retry/retry/durable/internal/sched"
	"github.com/retry/retry/durable/internal/store"
)

// claimIdle is how long a claimer may be silent in its transaction. While it is, the lines that it drew stand still.
const claimIdle = 2 * time.Second

// A cycle is one transaction of a dispatcher's. It stores the results in hand, takes up the
// leases that have lapsed, and claims steps for the workers that are then free.
type cycle struct {
	*dispatcher
	tx    store.Session
	round *sched.Round
	began time.Time // on this machine's clock, before the round read the store's

	ended, claimed []*change // as they are saved; the first are for results
}

// cycle runs one, and returns how long to wait for the next.
func (d *dispatcher) cycle(mayClaim bool) (idle time.Duration, err error) {
	if len(d.results) == 0 {
		if !mayClaim {
			return d.cfg.PollInterval, nil
		}
		if !d.expectsWork { // look first, which takes no lock
			if idle, err := d.untilDue(); err != nil || idle > 0 {
				d.rest = 0
				return idle, err
			}
		}
	}

	c, batch := &cycle{dispatcher: d, began: time.Now()}, d.results[:min(len(d.results), sched.MaxBatch)]
	silence := min(max(claimIdle, 2*d.took), d.patience()) // on a slow link, reading large payloads looks like silence
	saved, err := d.commit(d.store, d.patience(), d.ours(silence), func(ctx context.Context, tx store.Session) ([]*change, error) {
		c.tx, c.began = tx, time.Now()
		err := c.run(ctx, batch, mayClaim)
		return slices.Concat(c.ended, c.claimed), err
	})
	if d.took = time.Since(c.began); err != nil {
		d.turns.Rewind()
		if saved = d.confirm(d.store, saved); len(saved) == 0 {
			return 0, err
		}
	}
	d.results = d.results[len(batch):]
	d.handOver(batch, saved, c.began)

	// With nothing done, what is due is locked: by another claimer for a moment, or by the application for long.
	moved, more := c.round.Outcome()
	if d.rest = min(max(2*d.rest, shortestRest), d.cfg.PollInterval); moved || len(batch) > 0 {
		d.rest = shortestRest
	}
	if d.expectsWork = more && d.rest <= shortestRest; d.expectsWork || len(d.results) > 0 {
		return 0, nil
	}
	return d.rest, nil
}

const shortestRest = time.Millisecond

// untilDue returns how long it is until there is something to claim, or until the next poll.
func (d *dispatcher) untilDue() (idle time.Duration, _ error) {
	ctx, cancel := context.WithTimeout(d.store, d.patience())
	defer cancel()
	err := d.db.Read(ctx, func(tx store.Session) error {
		round, err := d.turns.Begin(ctx, tx.Outbox(), d.kinds(), d.fakeClock())
		if err == nil {
			idle, err = round.Wait(ctx)
		}
		return err
	})
	return min(idle, d.cfg.PollInterval), err
}

func (c *cycle) run(ctx context.Context, batch []*job, mayClaim bool) (err error) {
	if c.round, err = c.turns.Begin(ctx, c.tx.Outbox(), c.kinds(), c.fakeClock()); err != nil {
		return err
	}
	if c.ended, err = trySave(ctx, c.tx, conclude(batch, c.round.Now)); err != nil || !mayClaim {
		return err
	}
	for _, ended := range c.ended {
		c.release(ended.job)
	}
	lapsed, err := c.round.Lapsed(ctx)
	if err == nil {
		_, _, err = c.advance(ctx, lapsed)
	}
	if err != nil {
		return err
	}
	c.round.Expect(append(ticketsFor(c.ended), ticketsFor(c.claimed)...))
	return c.round.Claim(ctx, func(ops []store.Operation) (int, []sched.Call, error) { return c.advance(ctx, ops) })
}

// conclude applies results to the rows as their claims left them, which spares
// reading them again. It leaves out those whose hook must run.
func conclude(jobs []*job, now time.Time) []*change {
	changes := make([]*change, 0, len(jobs))
	seen := make(map[int64]bool, len(jobs)) // a stale step and its successor may end together
	for _, j := range jobs {
		if j.Next == StepSettle || seen[j.seq] {
			continue
		}
		c := newChange(j.row, j.action)
		if c.apply(event{kind: stepEnded, now: now, result: j.result}); c.Next != StepSettle {
			c.job, changes, seen[j.seq] = j, append(changes, c), true
		}
	}
	return changes
}

// advance tells the state machine that operations, which are locked, have fallen due. It is a sched.Start.
func (c *cycle) advance(ctx context.Context, ops []store.Operation) (changed int, calls []sched.Call, _ error) {
	if len(ops) == 0 {
		return 0, nil, nil
	}
	now := c.round.Now
	rows, _ := allRows(ops, nil)
	list, shared, err := c.prepare(ctx, c.tx, rows, now, store.ToSpendFree)
	if err != nil {
		return 0, nil, err
	}
	var (
		changes []*change
		alive   []int64 // our own steps, whose leases lapsed while we could not renew them
	)
	for _, next := range list {
		switch {
		case c.held.has(&next.row):
			alive = append(alive, next.seq)
		case shared.lacks(&next.row): // another transaction is spending it
		default:
			next.Shared = shared.allowance(&next.row)
			next.apply(event{kind: fellDue, now: now, lease: c.cfg.Lease})
			shared.charge(next)
			if changes = append(changes, next); next.calling() {
				calls = append(calls, sched.Call{Lane: next.itsLane(), Seq: next.seq, LeaseEnds: next.Due})
			}
		}
	}
	if err := c.tx.Outbox().Renew(ctx, alive, now.Add(c.cfg.Lease)); err != nil {
		return 0, nil, err
	}
	c.claimed = append(c.claimed, changes...)
	return len(changes), calls, save(ctx, c.tx, changes)
}

// handOver acts on a cycle's changes, once they have committed. They are those
// for the batch's results, in its order, and then the claims.
func (d *dispatcher) handOver(batch []*job, saved []*change, began time.Time) {
	for _, c := range saved {
		d.tellObservers(d.work, c)
	}
	for _, j := range batch {
		if len(saved) > 0 && saved[0].job == j {
			saved = saved[1:]
			d.finish(j)
		} else {
			d.recordAlone(j)
		}
	}
	for _, c := range saved {
		if c.running() {
			d.start(c, began)
		}
	}
}
