package outbox

import (
	"context"
	"sync/atomic"
	"time"
)

// A dispatcher keeps a team of workers busy. On one goroutine it stores their
// results and claims their next steps, many to a transaction.
//
//nolint:containedctx // it lives no longer than Run
type dispatcher struct {
	*Outbox
	work  context.Context // of the steps; ends when the grace does
	store context.Context // of the database; ends last

	held  *leases
	crew  crew
	ended chan *job     // steps that have returned
	freed chan struct{} // one for each result that was stored by itself
	solo  chan struct{} // a semaphore on those

	workers int // the most that may be busy
	free    int
	results []*job    // waiting to be stored
	backlog bool      // the last claim may have left due work behind
	nudged  time.Time // when this process last enqueued
	turn    int       // which action is served first
}

func (d *dispatcher) loop(ctx context.Context) {
	d.crew.hire()
	defer close(d.crew.tasks)
	pause := minPause
	for d.store.Err() == nil {
		d.collect()
		stopping := ctx.Err() != nil
		if stopping && d.free == d.workers {
			return
		}
		idle, err := d.cycle(!stopping)
		if err != nil {
			d.logFailure(d.store, "dispatch", err)
			if len(d.results) > 0 || stopping {
				sleep(d.store, pause)
			} else {
				sleep(ctx, pause)
			}
			pause = min(pause*2, maxPause)
			continue
		}
		pause = minPause
		switch {
		case idle <= 0:
		case stopping:
			d.await(d.store, idle)
		default:
			d.await(ctx, idle)
		}
	}
}

// collect takes in what the workers have reported so far.
func (d *dispatcher) collect() {
	for {
		select {
		case j := <-d.ended:
			d.results = append(d.results, j)
		case <-d.freed:
			d.free++
		default:
			return
		}
	}
}

// await returns when there may be something to do.
//
// Enqueue cannot tell when its caller commits. So after one, the dispatcher looks
// again at once and then ever less often, which finds the operation within about
// a third of the time that its transaction stayed open.
func (d *dispatcher) await(ctx context.Context, idle time.Duration) {
	const soonest = 500 * time.Microsecond
	timer := time.NewTimer(min(idle, max(time.Since(d.nudged)/3, soonest)))
	defer timer.Stop()
	wake := d.wake
	if d.free == 0 {
		wake = nil // leave it to a team that can act on it
	}
	select {
	case j := <-d.ended:
		d.results = append(d.results, j)
	case <-d.freed:
		d.free++
	case <-wake:
		if time.Since(d.nudged) < soonest { // a burst: let it gather
			<-timer.C
		}
		d.nudged = time.Now()
	case <-timer.C:
	case <-ctx.Done():
	}
}

// start gives a claimed step to a worker.
func (d *dispatcher) start(c *change, claimed time.Time) {
	ctx, cancel := context.WithCancelCause(d.work)
	j := &job{row: &c.row, action: c.action, claimed: claimed, cancel: cancel}
	d.free--
	d.held.add(j)
	d.crew.tasks <- func() {
		defer func() { d.ended <- j }()
		defer cancel(nil)
		d.perform(ctx, d.store, j)
	}
}

// crew runs tasks at once, on as few goroutines as that takes. Growing a new
// stack for each task would cost much of the time of a quick one.
type crew struct {
	tasks chan func()
	spare atomic.Int32 // goroutines with no task; there is always one
}

func (c *crew) hire() {
	c.spare.Add(1)
	go func() {
		for task := range c.tasks {
			if c.spare.Add(-1) == 0 {
				c.hire()
			}
			task()
			c.spare.Add(1)
		}
	}()
}

// recordAlone stores a result that a batch cannot: its hook must run, or its row
// has changed. The worker stays busy until then.
func (d *dispatcher) recordAlone(j *job) {
	go func() {
		d.solo <- struct{}{}
		err := d.record(d.store, j)
		<-d.solo
		if d.held.remove(j); err == nil {
			d.freed <- struct{}{}
		}
	}()
}
