package outbox

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/retry/retry/durable/internal/sched"
	"github.com/retry/retry/durable/internal/upkeep"
)

// maxSoloWrites bounds the results that Run stores one by one at the same time,
// so that hooks leave connections for renewing leases.
const maxSoloWrites = 3

// Run carries out the operations of the registered actions until ctx ends. Any
// number of processes may run on one store. If the database fails, Run logs that
// and keeps trying, and keeps the results that it could not store.
//
// Free workers go to actions in turn, and within one to each account's lanes in turn, so
// that no backlog stands in front of another's work. First sends, later calls and hooks
// that have failed also take turns.
//
// When ctx ends, running steps get [Config.Grace] to finish. Then their contexts
// end, and they are recorded as interrupted. Run returns nil, or an error if some
// could not be recorded within five more seconds; those are recovered as after a crash.
func (o *Outbox) Run(ctx context.Context) error {
	if len(o.registered()) == 0 {
		return pkg.Invalid("Run needs a registered action")
	}
	var background sync.WaitGroup
	defer background.Wait()
	store, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	work, interrupt := context.WithCancelCause(store)
	defer interrupt(nil)

	var held leases
	defer o.keepLeases(store, &held)()
	committed := newSignal()
	background.Go(func() { o.listen(ctx, committed) })
	background.Go(func() { o.probeRegularly(ctx) })
	background.Go(func() { o.pruneRegularly(ctx) })
	background.Go(func() {
		<-ctx.Done()
		upkeep.Sleep(store, o.cfg.Grace)
		interrupt(errShutdown)
		upkeep.Sleep(store, lastWrite)
		abandon()
	})

	var (
		dispatchers sync.WaitGroup
		unrecorded  atomic.Int64
	)
	solo := make(chan struct{}, maxSoloWrites)
	for _, workers := range o.teams() {
		d := &dispatcher{
			Outbox: o, work: work, store: store, turns: sched.New(workers), held: &held, solo: solo, committed: committed,
			pool: pool{tasks: make(chan func(), workers)}, news: make(chan func(), workers),
		}
		dispatchers.Go(func() {
			d.loop(ctx)
			unrecorded.Add(int64(d.unrecorded))
		})
	}
	if dispatchers.Wait(); unrecorded.Load() > 0 {
		return fmt.Errorf("outbox: stopped before recording %d of its steps; they will be recovered when their leases lapse", unrecorded.Load())
	}
	return nil
}

// listen raises committed whenever the database announces an operation, until ctx
// ends. Polling finds whatever it misses, so its failures are no cause for alarm.
func (o *Outbox) listen(ctx context.Context, committed signal) {
	_ = upkeep.Persist(ctx, func() error { // it fails only when ctx has ended
		err := o.db.Listen(ctx, committed.raise)
		if err != nil && ctx.Err() == nil {
			o.cfg.Logger.DebugContext(ctx, "outbox: could not listen for new operations", "error", describe(err))
		}
		return err
	})
}

// probeRegularly keeps an idle Run from staying on a standby, until ctx ends.
func (o *Outbox) probeRegularly(ctx context.Context) {
	for upkeep.Sleep(ctx, 2*time.Second) {
		asking, cancel := context.WithTimeout(ctx, o.patience())
		if err := o.db.Probe(asking); err != nil {
			o.logFailure(ctx, "reach a database that takes writes", err)
		}
		cancel()
	}
}

// teams divides the workers among dispatchers. A database that can run their
// transactions side by side gains by that once each has a large batch.
func (o *Outbox) teams() []int {
	sizes := make([]int, min(max(o.cfg.Workers/128, 1), o.db.Writers()))
	for i := range sizes {
		sizes[i] = (o.cfg.Workers + i) / len(sizes)
	}
	return sizes
}

// pool runs tasks at once, on as few goroutines as that takes. Growing a new
// stack for each task would cost much of the time of a quick one.
type pool struct {
	tasks chan func()
	spare atomic.Int32 // goroutines with no task; there is always one
}

func (c *pool) grow() {
	c.spare.Add(1)
	go func() {
		for task := range c.tasks {
			if c.spare.Add(-1) == 0 {
				c.grow()
			}
			task()
			c.spare.Add(1)
		}
	}()
}
