package outbox

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/retry/retry/durable/internal/sqldb"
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

	var held leases
	background.Go(func() { o.keep(store, &held) })
	background.Go(func() { o.pruneRegularly(ctx) })
	background.Go(func() {
		<-ctx.Done()
		sleep(store, o.cfg.Grace)
		interrupt(errShutdown)
		sleep(store, lastWrite)
		abandon()
	})

	var (
		dispatchers sync.WaitGroup
		unrecorded  atomic.Int64
	)
	solo := make(chan struct{}, maxSoloWrites)
	for _, workers := range o.teams() {
		d := &dispatcher{
			Outbox: o, work: work, store: store, held: &held, solo: solo, workers: workers, free: workers,
			crew: crew{tasks: make(chan func(), workers)}, ended: make(chan *job, workers), freed: make(chan struct{}, workers),
		}
		dispatchers.Go(func() {
			d.loop(ctx)
			unrecorded.Add(int64(d.workers - d.free))
		})
	}
	if dispatchers.Wait(); unrecorded.Load() > 0 {
		return fmt.Errorf("outbox: stopped before recording %d of its steps; they will be recovered when their leases lapse", unrecorded.Load())
	}
	return nil
}

// teams divides the workers among dispatchers. PostgreSQL can run their
// transactions side by side, which pays once each has a large batch.
func (o *Outbox) teams() []int {
	sizes := make([]int, 1)
	if o.db.Dialect == sqldb.Postgres {
		sizes = make([]int, min(max(o.cfg.Workers/128, 1), 3))
	}
	for i := range sizes {
		sizes[i] = (o.cfg.Workers + i) / len(sizes)
	}
	return sizes
}
