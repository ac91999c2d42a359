package outboxriver_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/durable/sqlite"
	"github.com/retry/retry/internal/lab/outboxriver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func publish(ctx context.Context, tx *sql.Tx, queue *outbox.Queue[string], client *river.Client[*sql.Tx], key retry.Key) error {
	if _, err := queue.Enqueue(ctx, tx, "acme", key, "revision 12"); err != nil {
		return err
	}
	_, err := client.InsertTx(ctx, tx, outboxriver.StepArgs{Account: "acme", Key: key}, nil)
	return err
}

func TestRiverSchedulesTheSteps(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	quiet := slog.New(slog.DiscardHandler)
	store, err := sqlite.Open(ctx, filepath.Join(t.TempDir(), "app.db"))
	require.NoError(t, err)
	defer store.Close()

	var sends, polls atomic.Int32
	o, err := outbox.New(store, outbox.Config{Lease: 3 * time.Second}) // a job that finds the step running snoozes this long
	require.NoError(t, err)
	queue, err := outbox.Register(o, outbox.Action[string]{
		Name: "publish", KeyRetention: time.Hour, Policy: retry.Policy{Backoff: retry.Constant(20 * time.Millisecond)},
		Send: func(context.Context, outbox.Operation[string]) (outbox.Receipt, error) {
			if sends.Add(1) == 1 {
				return outbox.Receipt{}, retry.Transient(errors.New("the reply was lost"))
			}
			return outbox.Receipt{Progress: outbox.InProgress}, nil
		},
		Poll: func(context.Context, outbox.Operation[string], outbox.Receipt) (outbox.Receipt, error) {
			polls.Add(1)
			return outbox.Receipt{}, nil
		},
	})
	require.NoError(t, err)

	driver := riversqlite.New(store.DB())
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: quiet})
	require.NoError(t, err)
	_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	require.NoError(t, err)
	workers := river.NewWorkers()
	river.AddWorker(workers, &outboxriver.StepWorker{Queue: queue})
	client, err := river.NewClient(driver, &river.Config{
		Logger: quiet, Workers: workers, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 4}},
		FetchCooldown: 10 * time.Millisecond, FetchPollInterval: 20 * time.Millisecond,
	})
	require.NoError(t, err)
	completed, unsubscribe := client.Subscribe(river.EventKindJobCompleted)
	defer unsubscribe()

	tx, err := store.DB().BeginTx(ctx, nil)
	require.NoError(t, err)
	for range 3 { // three jobs for one operation, as when River runs one again
		require.NoError(t, publish(ctx, tx, queue, client, "article-84-revision-12"))
	}
	require.NoError(t, tx.Commit())
	require.NoError(t, client.Start(ctx))
	for range 3 {
		select {
		case <-completed:
		case <-ctx.Done():
		}
	}
	require.NoError(t, client.Stop(ctx))

	record, err := queue.Get(ctx, "acme", "article-84-revision-12")
	require.NoError(t, err)
	assert.Equal(t, outbox.Succeeded, record.State)
	assert.Equal(t, []int32{2, 1}, []int32{sends.Load(), polls.Load()})
}
