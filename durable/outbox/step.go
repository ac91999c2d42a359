package outbox

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/retry/retry"
)

// step is Run for one step of one operation, on the caller's goroutine.
func (o *Outbox) step(ctx context.Context, id retry.Key) error {
	var claimed time.Time
	c, err := o.amend(ctx, "WHERE o.id = $1", string(id), func(c *change, now moment) error {
		switch {
		case c.Next == "" || c.Due.After(now.store):
			return errUnchanged
		case c.action == nil:
			return fmt.Errorf("version %d of action %q is not registered", c.version, c.row.action)
		}
		claimed = now.local
		c.apply(event{kind: fellDue, now: now.store, lease: o.cfg.Lease})
		return nil
	})
	if errors.Is(err, errUnchanged) {
		return nil
	}
	if err != nil || !c.running() {
		return err
	}

	var background sync.WaitGroup
	defer background.Wait()
	store, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()

	j := &job{row: &c.row, action: c.action, claimed: claimed}
	work, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	j.cancel = cancel
	var held leases
	held.add(j)
	background.Go(func() { o.keep(store, &held) })

	o.perform(work, store, j)
	background.Go(func() { // the result is stored even if the caller has gone
		select {
		case <-ctx.Done():
			sleep(store, lastWrite)
			stop()
		case <-store.Done():
		}
	})
	return o.record(store, j)
}
