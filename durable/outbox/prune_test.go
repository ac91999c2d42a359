package outbox_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

func (r *rig) pruneAll() {
	r.clock.Advance(2 * time.Hour)
	_, err := r.Prune(r.t.Context(), time.Hour, nil)
	assert.NoError(r.t, err)
}

func TestPrunesAtOnceLeaveNoWorkflow(t *testing.T) {
	const workflows = 600 // so that each has an operation in two batches
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, fakeTime(), action{})
		var items []item
		for i, key := range numbered(2 * workflows) {
			items = append(items, item{Key: key, Workflow: outbox.Workflow{Name: fmt.Sprint(i % workflows)}})
		}
		r.add(items...)
		stop := r.run()
		r.awaitSucceeded(len(items))
		stop()

		var prunes sync.WaitGroup
		for range 3 {
			prunes.Go(r.pruneAll)
		}
		prunes.Wait()
		assert.Zero(t, r.count("retry_outbox"))
		assert.Zero(t, r.count("retry_outbox_workflow"))
	})
}

// On SQLite the prune would wait for the enqueue to end.
func TestAnEnqueueThatRollsBackKeepsNoSpentWorkflow(t *testing.T) {
	r := newRig(t, storetest.Postgres(t), fakeTime(), action{})
	in := func(workflow string, key retry.Key) item {
		return item{Account: "acme", Key: key, Workflow: outbox.Workflow{Name: workflow, Attempts: 1}}
	}
	r.add(in("reused", "1"), in("forgotten", "2"))
	r.try("1")
	r.try("2")
	tx, err := r.DB.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	_, err = r.queue.EnqueueMany(t.Context(), tx, in("reused", "3"), in("forgotten", "4"))
	r.pruneAll()
	require.NoError(t, tx.Rollback())
	require.NoError(t, err)
	require.Zero(t, r.count("retry_outbox"))

	r.add(in("reused", "later"))
	assert.Equal(t, outbox.Succeeded, r.try("later").State)
	r.pruneAll()
	assert.Zero(t, r.count("retry_outbox_workflow"))
}
