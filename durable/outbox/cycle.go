package outbox

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/retry/retry/durable/internal/sqldb"
)

// maxClaim bounds one transaction, and so how long it holds SQLite's write lock.
const maxClaim = 1000

// cycle stores the results in hand and, if it may, claims steps for the workers
// that are then free, in one transaction. It returns how long nothing will be due.
func (d *dispatcher) cycle(mayClaim bool) (idle time.Duration, err error) {
	if len(d.results) == 0 {
		if !mayClaim || d.free == 0 {
			return d.cfg.PollInterval, nil
		}
		if !d.backlog { // look first, which takes no lock
			if idle, err := d.untilDue(); err != nil || idle > 0 {
				return idle, err
			}
		}
	}

	var (
		batch           = d.results[:min(len(d.results), maxClaim)]
		stored, claimed []*change
		began           time.Time
	)
	err = d.transact(d.store, func(ctx context.Context, tx sqldb.Conn, now moment) (err error) {
		began = now.local
		if stored, err = write(ctx, tx, conclude(batch, now.store)); err != nil || !mayClaim {
			return err
		}
		claimed, err = d.claim(ctx, tx, now.store, min(d.free+len(stored), maxClaim))
		return err
	})
	if err != nil {
		return 0, err
	}

	d.results = d.results[len(batch):]
	for _, c := range stored {
		d.report(d.work, c)
	}
	for _, j := range batch {
		if len(stored) > 0 && stored[0].seq == j.seq && stored[0].revision == j.revision+1 {
			stored = stored[1:]
			d.held.remove(j)
			d.free++
		} else {
			d.recordAlone(j)
		}
	}
	for _, c := range claimed {
		d.report(d.work, c)
		if c.running() {
			d.start(c, began)
		}
	}
	if len(batch) == 0 && len(claimed) == 0 { // what is due is locked by others
		return min(minPause, d.cfg.PollInterval), nil
	}
	return 0, nil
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
			changes, seen[j.seq] = append(changes, c), true
		}
	}
	return changes
}

// claim takes up to limit due operations, shared evenly among the actions that
// have any, so that one's backlog does not hold up another.
func (d *dispatcher) claim(ctx context.Context, tx sqldb.Conn, now time.Time, limit int) ([]*change, error) {
	actions, err := mayBeDue(ctx, tx, d.registered(), now)
	if err != nil {
		return nil, err
	}
	var (
		changes []*change
		alive   []int64 // our own steps, whose leases lapsed while we could not renew them
	)
	d.turn++
	d.backlog = false
	for i := range actions {
		a, left := actions[(d.turn+i)%len(actions)], len(actions)-i
		share := (limit - len(changes) + left - 1) / left
		if share == 0 {
			d.backlog = true
			break
		}
		rows, err := selectRows(ctx, tx, withPayload,
			"WHERE s.action = $1 AND s.version = $2 AND s.due_at <= $3 ORDER BY s.due_at LIMIT $4"+lockFree(tx),
			a.name, a.version, sqldb.Micros(now), share)
		if err != nil {
			return nil, err
		}
		d.backlog = d.backlog || len(rows) == share
		for _, r := range rows {
			if d.held.has(r) {
				alive = append(alive, r.seq)
				continue
			}
			c := newChange(r, a)
			c.apply(event{kind: fellDue, now: now, lease: d.cfg.Lease})
			changes = append(changes, c)
		}
	}
	if err := extend(ctx, tx, alive, now.Add(d.cfg.Lease)); err != nil {
		return nil, err
	}
	return write(ctx, tx, changes)
}

// mayBeDue leaves out the actions with nothing due, if there is a choice.
func mayBeDue(ctx context.Context, tx sqldb.Conn, actions []*action, now time.Time) (due []*action, _ error) {
	if len(actions) == 1 {
		return actions, nil
	}
	times, _, err := firstDue(ctx, tx, actions)
	if err != nil {
		return nil, err
	}
	for i, a := range actions {
		if !times[i].IsZero() && !times[i].After(now) {
			due = append(due, a)
		}
	}
	return due, nil
}

// untilDue returns how long it is until a step falls due, or the next poll.
func (d *dispatcher) untilDue() (time.Duration, error) {
	ctx, cancel := context.WithTimeout(d.store, d.patience())
	defer cancel()
	times, now, err := firstDue(ctx, d.db.Conn, d.registered())
	if err != nil {
		return 0, err
	}
	var first time.Time
	for _, t := range times {
		if first.IsZero() || !t.IsZero() && t.Before(first) {
			first = t
		}
	}
	if first.IsZero() {
		return d.cfg.PollInterval, nil
	}
	return min(first.Sub(d.orClock(now)), d.cfg.PollInterval), nil
}

// firstDue returns each action's earliest due time, or zero if it has none, and
// the database's time.
func firstDue(ctx context.Context, c sqldb.Conn, actions []*action) (times []time.Time, now time.Time, err error) {
	known, args := make([]string, len(actions)), make([]any, 0, 2*len(actions))
	for i, a := range actions {
		known[i] = fmt.Sprintf("(%d, $%d, CAST($%d AS bigint))", i, 2*i+1, 2*i+2)
		args = append(args, a.name, a.version)
	}
	query := "WITH known (i, action, version) AS (VALUES " + strings.Join(known, ", ") + `)
		SELECT i, coalesce((SELECT due_at FROM retry_outbox_status s
			WHERE s.action = known.action AND s.version = known.version AND due_at IS NOT NULL
			ORDER BY due_at LIMIT 1), 0), ` + c.Pick("0", sqldb.PostgresNow) + " FROM known"

	times = make([]time.Time, len(actions))
	var i, due, server int64
	err = c.Each(ctx, func(source sqldb.Row) error {
		err := source.Scan(&i, &due, &server)
		times[i] = sqldb.Time(due)
		return err
	}, query, args...)
	return times, sqldb.Time(cmp.Or(server, time.Now().UnixMicro())), err
}
