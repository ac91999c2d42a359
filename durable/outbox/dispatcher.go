package outbox

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/retry/retry/durable/internal/sched"
	"github.com/retry/retry/durable/internal/store"
	"github.com/retry/retry/durable/internal/upkeep"
)

// A dispatcher keeps a team of workers busy. On one goroutine it stores their
// results and claims their next steps, many to a transaction.
//
//nolint:containedctx // it lives no longer than Run
type dispatcher struct {
	*Outbox
	work  context.Context // of the steps; ends when the grace does
	store context.Context // of the database; ends last

	turns     *sched.Scheduler
	held      *leases
	pool      pool
	news      chan func()   // from other goroutines, to be run on the dispatcher's
	solo      chan struct{} // a semaphore on the results that are stored one by one
	committed signal        // the database says that an operation was enqueued

	running     int           // steps that have not returned
	unrecorded  int           // steps that have started, and whose results are not stored
	results     []*job        // waiting for a cycle
	expectsWork bool          // something is probably due, so claim without looking first
	rest        time.Duration // the wait after the last cycle
	took        time.Duration // the last cycle
	lookAgain   time.Duration // the next wait, while an enqueue may be about to commit
	polled      time.Time
}

// loop returns when ctx has ended and every result is stored, or when d.store ends.
func (d *dispatcher) loop(ctx context.Context) {
	d.pool.grow()
	defer close(d.pool.tasks)
	d.lookAgain = d.cfg.PollInterval
	for d.store.Err() == nil {
		until := ctx
		if ctx.Err() != nil {
			until = d.store
		}
		var idle time.Duration
		err := upkeep.Persist(until, func() (err error) {
			d.catchUp()
			if idle, err = d.cycle(ctx.Err() == nil); err != nil {
				d.logFailure(d.store, "dispatch", err)
			}
			return err
		})
		if ctx.Err() != nil && d.unrecorded == 0 {
			return
		}
		if err == nil && idle > 0 {
			d.await(until, idle)
		}
	}
}

// gather is short beside a commit.
const gather = 500 * time.Microsecond

// catchUp takes in what the workers have reported, and once a poll forgets the scheduler's shortcuts.
// Steps that were claimed together often end together, so a first result waits a moment for the others.
func (d *dispatcher) catchUp() {
	for len(d.news) > 0 {
		(<-d.news)()
	}
	for moment := time.After(gather); len(d.results) > 0 && d.running > 0 && moment != nil; {
		select {
		case news := <-d.news:
			news()
		case <-moment:
			moment = nil
		}
	}
	if time.Since(d.polled) >= d.cfg.PollInterval {
		d.polled = time.Now()
		d.turns.Rewind()
	}
}

// tell has the dispatcher run news, unless it has given up.
func (d *dispatcher) tell(news func()) {
	select {
	case d.news <- news:
	case <-d.store.Done():
	}
}

// await returns when there may be something to do.
//
// Enqueue cannot tell when its caller commits, and the database announces only
// the first commit of a burst. So after either, the dispatcher looks again soon
// and then ever less often, until it is back at the poll interval.
func (d *dispatcher) await(ctx context.Context, idle time.Duration) {
	const soonest = 500 * time.Microsecond
	timer := time.NewTimer(min(idle, d.lookAgain))
	defer timer.Stop()
	enqueued, committed := d.enqueued, d.committed
	if d.turns.Free() == 0 {
		enqueued, committed = nil, nil // leave them to a team that can act on them
	}
	select {
	case news := <-d.news:
		news()
		return
	case <-enqueued:
		if d.lookAgain == soonest { // a burst: let it gather
			<-timer.C
		}
		d.lookAgain = soonest
	case <-committed:
		d.expectsWork, d.lookAgain = true, min(d.lookAgain, store.WakeGap)
	case <-timer.C:
		if d.lookAgain == d.cfg.PollInterval && idle == shortestRest { // it has only rested between two cycles
			return
		}
		d.lookAgain += min(d.lookAgain/3, max(d.cfg.PollInterval-d.lookAgain, 0))
	case <-ctx.Done():
	}
	d.turns.Rewind() // a ticket may commit after later ones have been drawn
}

// start gives a claimed step to a worker.
func (d *dispatcher) start(c *change, claimed time.Time) {
	ctx, cancel := context.WithCancelCause(d.work)
	j := &job{row: &c.row, action: c.action, claimed: claimed, cancel: cancel}
	d.running, d.unrecorded = d.running+1, d.unrecorded+1
	d.turns.Occupy(j.line())
	d.held.add(j)
	d.pool.tasks <- func() {
		defer d.tell(func() { d.running, d.results = d.running-1, append(d.results, j) })
		defer cancel(nil)
		d.perform(ctx, d.store, j)
	}
}

// release frees j's worker, unless it is free already.
func (d *dispatcher) release(j *job) {
	if !j.released {
		j.released = true
		d.turns.Release(j.line(), j.slow)
	}
}

// finish forgets a job whose result is stored.
func (d *dispatcher) finish(j *job) {
	d.release(j)
	d.held.remove(j)
	d.unrecorded--
}

// recordAlone stores a result that a batch cannot: its hook must run, or its row has changed
// or is locked. The worker stays busy until then, but does not wait for a lock.
func (d *dispatcher) recordAlone(j *job) {
	go func() {
		err := upkeep.Persist(d.store, func() error {
			d.solo <- struct{}{}
			// A hook's statement may run on past the hook's timeout. Other results do not wait for that.
			giveWay := sync.OnceFunc(func() { <-d.solo })
			overdue := time.AfterFunc(j.action.policy.AttemptTimeout, giveWay)
			err := d.record(d.store, j)
			overdue.Stop()
			if giveWay(); errors.Is(err, store.ErrLocked) {
				d.tell(func() { d.release(j) })
			}
			return err
		})
		if err == nil {
			d.tell(func() { d.finish(j); d.turns.RewindTo(j.Started) }) // a slow hook commits its tickets late
		}
	}()
}

// A signal wakes one waiter, now or when there next is one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
