package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

var quick = retry.Policy{Backoff: retry.Constant(time.Millisecond)}

func numbered(n int) []retry.Key {
	keys := make([]retry.Key, n)
	for i := range keys {
		keys[i] = retry.Key(fmt.Sprint("k", i))
	}
	return keys
}

func TestRunSendsEachOperationOnceWithinItsWorkers(t *testing.T) {
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		var running atomic.Int32
		sends := newSender(func(context.Context) any {
			assert.LessOrEqual(t, running.Add(1), int32(7))
			defer running.Add(-1)
			runtime.Gosched()
			return done
		})
		r := newRig(t, b, outbox.Config{Workers: 7}, action{Send: sends.send})
		keys := numbered(120)
		r.enqueue(keys[:60]...)
		r.run()
		r.enqueue(keys[60:]...)

		for _, key := range keys {
			assert.Equal(t, []string{"send:completed"}, outcomes(r.wait(key)))
		}
		assert.Equal(t, len(keys), sends.calls())
	})
}

func TestManyWorkersAreAllUsedAndNoMore(t *testing.T) {
	const workers = 400 // several dispatchers' worth, on PostgreSQL
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		release := make(chan struct{})
		sends := newSender(func(context.Context) any { <-release; return done })
		r := newRig(t, b, outbox.Config{Workers: workers}, action{Send: sends.send})
		items := backlog("", "k", workers+20)
		for i := range items {
			items[i].Account = fmt.Sprint("account-", i) // no account gets more than three quarters
		}
		r.add(items...)
		r.run()
		eventually(t, "every worker to be busy", func() bool { return sends.calls() >= workers })
		assert.Equal(t, 20, r.count("retry_outbox_status WHERE state = 'pending'"))
		close(release)
		eventually(t, "the rest", func() bool { return r.count("retry_outbox_status WHERE state <> 'succeeded'") == 0 })
		assert.Equal(t, workers+20, sends.calls())
	})
}

func TestRunFindsItsOwnEnqueuesAndRetriesWithoutPolling(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		policy := retry.Policy{Backoff: retry.Constant(50 * time.Millisecond)}
		r := newRig(t, b, outbox.Config{PollInterval: time.Hour}, action{Policy: policy, Send: newSender(errNotSent, done).send})
		r.run()
		for _, key := range numbered(3) {
			r.enqueue(key)
			assert.Equal(t, outbox.Succeeded, r.wait(key).State)
		}
	})
}

func TestARowThatCommitsLateIsStillSent(t *testing.T) {
	r := newRig(t, storetest.Postgres(t), outbox.Config{}, action{}) // SQLite has one writer at a time
	r.run()
	inTx(t, r.Backend, func(tx outbox.Tx) {
		_, err := r.queue.Enqueue(t.Context(), tx, "acme", "row-4", article{})
		require.NoError(t, err)
		r.enqueue("row-5")
		assert.Equal(t, outbox.Succeeded, r.wait("row-5").State)
	})
	assert.Equal(t, outbox.Succeeded, r.wait("row-4").State)
}

func TestWorkersLeaveAloneWhatTheyDoNotKnow(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		ours := newRig(t, b, outbox.Config{}, action{Version: 1})
		newer := newRig(t, b, outbox.Config{}, action{Version: 2})
		other := newRig(t, b, outbox.Config{}, action{Name: "mail", Version: 1})
		untouched := map[*rig]outbox.Record{newer: newer.enqueue("v2"), other: other.enqueue("k")}
		ours.enqueue("k")

		stop := ours.run()
		ours.wait("k")
		stop()
		_, err := ours.queue.Step(t.Context(), "acme", "v2")
		assert.ErrorContains(t, err, "version 2")

		for r, before := range untouched {
			assert.Equal(t, before, r.get(before.Key))
		}
		for r, before := range untouched {
			r.run()
			assert.Equal(t, outbox.Succeeded, r.wait(before.Key).State)
		}
	})
}

func TestOneBacklogDoesNotHoldUpAnotherAction(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		bulk := newSender()
		r := newRig(t, b, outbox.Config{Workers: 1}, action{Send: bulk.send})
		ahead := make(chan int, 1)
		urgent, err := outbox.Register(r.Outbox, action{Name: "urgent", Send: newSender(func(context.Context) any {
			ahead <- bulk.calls()
			return done
		}).send})
		require.NoError(t, err)
		r.enqueue(numbered(50)...)
		inTx(t, b, func(tx outbox.Tx) {
			_, err := urgent.Enqueue(t.Context(), tx, "acme", "k", article{})
			require.NoError(t, err)
		})
		r.run()
		assert.LessOrEqual(t, receive(t, ahead), 1)
	})
}

func TestActionsTakeTurns(t *testing.T) {
	hook := func(context.Context, outbox.Tx, operation, outbox.Record) error { return nil }
	oneLane := func(operation) string { return "receiver" }
	for name, c := range map[string]struct {
		workers int
		actions []action
	}{
		"at one worker":      {1, []action{{Name: "a"}, {Name: "b"}, {Name: "c"}}},
		"if one has a hook":  {1, []action{{Name: "a", OnSettle: hook}, {Name: "b"}}},
		"if both have hooks": {1, []action{{Name: "a", OnSettle: hook}, {Name: "b", OnSettle: hook}}},
		"at a shared lane":   {32, []action{{Name: "a", Lane: oneLane, LaneLimit: 1}, {Name: "a", Version: 2, Lane: oneLane, LaneLimit: 1}}},
	} {
		t.Run(name, func(t *testing.T) {
			storetest.Both(t, func(t *testing.T, b storetest.Backend) {
				const each = 6
				r, sent := newRig(t, b, outbox.Config{Workers: c.workers}, action{}), make(chan int, each*len(c.actions))
				for i, a := range c.actions {
					a.Send = newSender(func(context.Context) any { sent <- i; return done }).send
					queue, err := outbox.Register(r.Outbox, a)
					require.NoError(t, err)
					inTx(t, b, func(tx outbox.Tx) {
						_, err := queue.EnqueueMany(t.Context(), tx, backlog("acme", strconv.Itoa(i), each)...)
						require.NoError(t, err)
					})
				}
				r.run()
				for round := range each {
					served := map[int]bool{}
					for range c.actions {
						served[receive(t, sent)] = true
					}
					require.Len(t, served, len(c.actions), "in round %d", round)
				}
			})
		})
	}
}

func TestShutdown(t *testing.T) {
	cases := map[string]struct {
		attempts int
		err      func(error) error
		state    outbox.State
	}{
		"with attempts left":          {2, func(err error) error { return err }, outbox.Pending},
		"during the last attempt":     {1, func(err error) error { return err }, outbox.Uncertain},
		"before the last one is sent": {1, retry.NotSent, outbox.Blocked},
	}
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		for name, c := range cases {
			entered := make(chan struct{})
			r := newRig(t, b, outbox.Config{Grace: time.Millisecond}, action{
				Name: name, KeyRetention: time.Hour, Policy: retry.Policy{MaxAttempts: c.attempts},
				Send: newSender(func(ctx context.Context) any {
					close(entered)
					<-ctx.Done()
					return c.err(ctx.Err())
				}).send,
			})
			r.enqueue("k")
			stop := r.run()
			receive(t, entered)
			stop()

			got := r.get("k")
			assert.Equal(t, c.state, got.State, name)
			assert.Equal(t, []string{"send:interrupted"}, outcomes(got), name)
			assert.Equal(t, 1, got.Attempts, name)
		}
	})
}

func TestShutdownLetsStepsFinishAndStartsNoMore(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		g := newGate()
		r := newRig(t, b, outbox.Config{Workers: 1, Grace: time.Hour, PollInterval: time.Hour}, action{Send: newSender(g.reply).send})
		r.enqueue("first")
		ctx, cancel := context.WithCancel(t.Context())
		stopped := make(chan error)
		go func() { stopped <- r.Run(ctx) }()
		step := receive(t, g.entered)
		cancel()
		r.enqueue("second")

		assert.NoError(t, step.Err())
		g.replies <- done
		require.NoError(t, receive(t, stopped))
		assert.Equal(t, outbox.Succeeded, r.get("first").State)
		assert.Zero(t, r.get("second").Attempts)
	})
}

func TestRunReportsAStepThatIgnoresShutdown(t *testing.T) {
	t.Parallel() // it waits out the five seconds
	g := newGate()
	r := newRig(t, storetest.SQLite(t), outbox.Config{Grace: time.Millisecond}, action{Send: newSender(g.reply).send})
	r.enqueue("k")
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-g.entered; cancel() }()
	assert.ErrorContains(t, r.Run(ctx), "before recording 1 of its steps")
	g.replies <- done
	assert.Equal(t, outbox.Sending, r.get("k").State)
}

func TestStepRecordsAnInterruption(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		ctx, cancel := context.WithCancel(t.Context())
		r := newRig(t, b, outbox.Config{}, action{Idempotent: true, Send: newSender(func(ctx context.Context) any {
			cancel()
			return ctx.Err()
		}).send})
		r.enqueue("k")
		got, err := r.queue.Step(ctx, "acme", "k")
		require.NoError(t, err)
		assert.Equal(t, outbox.ReasonInterrupted, got.Reason)
		assert.Equal(t, outbox.Pending, got.State)
	})
}

func TestAStepThatTimesOutOrExitsMayHaveHappened(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		policy := quick
		policy.AttemptTimeout = 250 * time.Millisecond
		r := newRig(t, b, outbox.Config{}, action{Idempotent: true, Policy: policy, Send: newSender(
			func(ctx context.Context) any { <-ctx.Done(); return errors.New("an SDK's own error") },
			func(context.Context) any { runtime.Goexit(); return nil },
			done,
		).send})
		r.enqueue("k")
		r.run()
		assert.Subset(t, outcomes(r.wait("k")), []string{"send:unknown", "send:completed"}) // a busy machine may withhold some
		assert.Equal(t, 3, r.get("k").Attempts)
	})
}

func TestWaitEndsWithItsContext(t *testing.T) {
	r := newRig(t, storetest.SQLite(t), outbox.Config{}, action{})
	r.enqueue("k")
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := r.queue.Wait(ctx, "acme", "k")
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	_, err = r.queue.Wait(t.Context(), "acme", "unknown")
	assert.ErrorIs(t, err, outbox.ErrNotFound)
}
