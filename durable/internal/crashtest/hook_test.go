//go:build unix

package crashtest_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/durable/postgres"
)

// eachPoolOfOne runs test on each kind of store, with a pool of one connection.
func eachPoolOfOne(t *testing.T, test func(*testing.T, storetest.Backend)) {
	t.Helper()
	var group sync.WaitGroup
	defer group.Wait()
	for name, open := range map[string]func(testing.TB) storetest.Backend{"sqlite": storetest.SQLite, "postgres": storetest.Postgres} {
		sideBySide(t, &group, name, func(t *testing.T) {
			b := open(t)
			b.DB.SetMaxOpenConns(1)
			test(t, b)
		})
	}
	sideBySide(t, &group, "pgxpool", func(t *testing.T) {
		b := storetest.Postgres(t)
		pool, err := pgxpool.New(t.Context(), storetest.With(t, b.Source, "pool_max_conns", "1"))
		require.NoError(t, err)
		t.Cleanup(pool.Close)
		b.Store, err = postgres.OpenExisting(t.Context(), pool)
		require.NoError(t, err)
		test(t, b)
	})
}

func TestAPoolOfOneConnectionIsEnough(t *testing.T) {
	const operations = 30
	eachPoolOfOne(t, func(t *testing.T, b storetest.Backend) {
		s := newScene(t, b, plan{Receiver: offersNothing, Lease: patience, Timeout: patience})
		s.run(b.Store, quiet)
		s.enqueue(0, operations)
		s.allSucceedOnce(operations)
		assert.Equal(t, operations, s.hooksRun())

		r := newReceiver(t, b.Store, 201)
		assert.Equal(t, []int{201, 201, 1}, []int{r.post(), r.post(), int(r.runs.Load())})
	})
}

func TestABadHookHoldsUpNoOtherActionAndCommitsOnceMended(t *testing.T) {
	for name, trouble := range map[string]struct {
		act  func(mended <-chan struct{}) error
		logs string
	}{
		"fails":  {func(<-chan struct{}) error { return errors.New("not now") }, "OnSettle failed"},
		"panics": {func(<-chan struct{}) error { panic("boom") }, "function=settle panic=string"},
		"exits":  {func(<-chan struct{}) error { runtime.Goexit(); return nil }, "did not return"},
		"hangs":  {func(mended <-chan struct{}) error { <-mended; return nil }, "had not returned"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachPoolOfOne(t, func(t *testing.T, b storetest.Backend) { badHook(t, b, trouble.act, trouble.logs) })
		})
	}
}

func badHook(t *testing.T, b storetest.Backend, act func(mended <-chan struct{}) error, logs string) {
	const troubled, healthy = 12, 5 // more of the first than there are workers
	s := newScene(t, b, plan{Receiver: offersNothing, Lease: patience, Timeout: patience})
	var log storetest.Log
	o, _ := s.open(t, b.Store, slog.New(slog.NewTextHandler(&log, nil)))

	mended := make(chan struct{})
	mend := sync.OnceFunc(func() { close(mended) })
	defer mend()
	var sends atomic.Int32
	queue, err := outbox.Register(o, outbox.Action[int]{
		Name: "troubled", Policy: retry.Policy{AttemptTimeout: time.Second, Backoff: retry.Constant(200 * time.Millisecond)},
		Send: func(context.Context, outbox.Operation[int]) (outbox.Receipt, error) {
			sends.Add(1)
			return outbox.Receipt{}, nil
		},
		OnSettle: func(ctx context.Context, tx outbox.Tx, op outbox.Operation[int], _ outbox.Record) error {
			if err := insertSettled(ctx, tx, op.ID); err != nil {
				return err
			}
			select {
			case <-mended:
				return nil
			default:
				return act(mended)
			}
		},
	})
	require.NoError(t, err)
	tx, err := b.DB.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	for n := range troubled {
		_, err := queue.Enqueue(t.Context(), tx, "acme", key(n), n)
		require.NoError(t, err)
	}
	require.NoError(t, tx.Commit())
	keepRunning(t, o)

	unsettled := func() (n int64) {
		require.NoError(t, o.Measure(t.Context(), func(state string, count int64, _ time.Duration) {
			if state == "unsettled" {
				n = count
			}
		}))
		return n
	}
	s.eventually("every outcome to be stored", func() bool { return unsettled() == troubled })
	s.enqueue(0, healthy)
	s.allSucceedOnce(healthy)
	assert.Equal(t, healthy, s.hooksRun())
	assert.Contains(t, log.String(), logs)

	mend()
	s.eventually("the hooks to succeed", func() bool { return unsettled() == 0 })
	assert.Equal(t, []int{troubled, troubled + healthy}, []int{int(sends.Load()), s.hooksRun()})
}
