package outbox

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// maxSoloWrites bounds the results that Run stores one by one at the same time,
// so that hooks leave connections for renewing leases.
const maxSoloWrites = 3

// Run carries out the operations of the registered actions until ctx ends. Any
// number of processes may run on one store. If the database fails, Run logs that
// and keeps trying, and keeps the results that it could not store.
//
// When ctx ends, running steps get [Config.Grace] to finish. Then their contexts
// end, and they are recorded as interrupted. Run returns nil, or an error if some
// could not be recorded within five more seconds; those are recovered as after a crash.
func (o *Outbox) Run(ctx context.Context) error {
	if len(o.registered()) == 0 {
		return invalid("Run needs a registered action")
	}
	var background sync.WaitGroup
	defer background.Wait()
	store, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	work, interrupt := context.WithCancelCause(store)
	defer interrupt(nil)

	d := &dispatcher{
		Outbox: o, work: work, store: store, free: o.cfg.Workers,
		ended: make(chan *job, o.cfg.Workers), freed: make(chan struct{}, o.cfg.Workers),
		solo: make(chan struct{}, maxSoloWrites),
	}
	background.Go(func() { o.keep(store, &d.held) })
	background.Go(func() { o.pruneRegularly(ctx) })
	background.Go(func() {
		<-ctx.Done()
		sleep(store, o.cfg.Grace)
		interrupt(errShutdown)
		sleep(store, lastWrite)
		abandon()
	})

	d.loop(ctx)
	if busy := o.cfg.Workers - d.free; busy > 0 {
		return fmt.Errorf("outbox: stopped with %d steps not recorded; they will be recovered when their leases lapse", busy)
	}
	return nil
}

// dispatcher is the state of one Run. One goroutine stores the results and
// claims the next steps, many to a transaction, and starts a goroutine for each.
//
//nolint:containedctx // it lives no longer than Run
type dispatcher struct {
	*Outbox
	work  context.Context // of the steps; ends when the grace does
	store context.Context // of the database; ends last

	held  leases
	ended chan *job     // steps that have returned
	freed chan struct{} // one for each result that was stored by itself
	solo  chan struct{} // a semaphore on those

	free    int       // workers
	results []*job    // waiting to be stored
	backlog bool      // the last claim may have left due work behind
	nudged  time.Time // when this process last enqueued
	turn    int       // which action is served first
}

func (d *dispatcher) loop(ctx context.Context) {
	pause := minPause
	for d.store.Err() == nil {
		d.collect()
		stopping := ctx.Err() != nil
		if stopping && d.free == d.cfg.Workers {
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
		if stopping {
			d.await(d.store, d.cfg.PollInterval)
		} else if idle > 0 {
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
	select {
	case j := <-d.ended:
		d.results = append(d.results, j)
	case <-d.freed:
		d.free++
	case <-d.wake:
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
	go func() {
		defer func() { d.ended <- j }()
		defer cancel(nil)
		d.perform(ctx, d.store, j)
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
