package sqldb

import (
	"context"
	"time"
)

// SQLite has one write lock and no queue for it: a writer in another process
// tries again every 100ms. Only a longer rest is sure to let it in.
const (
	restEvery = 200 * time.Millisecond
	rest      = 120 * time.Millisecond
)

// Pace returns a function to call between the transactions of a long job, so
// that the job does not starve other writers. It returns early if ctx ends.
func (d Dialect) Pace() func(ctx context.Context) {
	rested := time.Now()
	return func(ctx context.Context) {
		if d != SQLite || time.Since(rested) < restEvery {
			return
		}
		select {
		case <-time.After(rest):
		case <-ctx.Done():
		}
		rested = time.Now()
	}
}
