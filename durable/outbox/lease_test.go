package outbox_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

func TestLeasesAreTakenOnlyForFreeWorkers(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		cfg, g := fakeTime(), newGate()
		cfg.Workers, cfg.Lease = 1, time.Minute
		r := newRig(t, b, cfg, action{Send: newSender(g.reply).send})
		keys := numbered(25)
		r.enqueue(keys...)
		r.run()

		for range keys {
			receive(t, g.entered)
			assert.Equal(t, 1, r.count("retry_outbox_status WHERE state = 'sending'"))
			r.clock.Advance(cfg.Lease / 6)
			g.replies <- done
		}
		for _, key := range keys {
			assert.Equal(t, []string{"send:completed"}, outcomes(r.wait(key)))
		}
	})
}

func TestALongStepKeepsItsLease(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		for _, scheduler := range []string{"Run", "Step"} {
			cfg, g := fakeTime(), newGate()
			cfg.Lease = 100 * time.Millisecond
			a := action{Name: scheduler, Send: newSender(g.reply).send}
			r, rival := newRig(t, b, cfg, a), newRig(t, b, cfg, a)
			r.enqueue("k")
			stepped := make(chan error, 1)
			if scheduler == "Run" {
				r.run()
				stepped <- nil
			} else {
				go func() { _, err := r.queue.Step(t.Context(), "acme", "k"); stepped <- err }()
			}
			receive(t, g.entered)
			rival.run()

			for range 5 {
				r.clock.Advance(cfg.Lease / 2)
				eventually(t, "a renewal", func() bool { return r.get("k").NextAt.Equal(r.clock.Now().Add(cfg.Lease)) })
			}
			g.replies <- done
			require.NoError(t, receive(t, stepped))
			assert.Equal(t, []string{"send:completed"}, outcomes(r.wait("k")))
		}
	})
}

func TestRunDoesNotTakeItsOwnWorkerForDead(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		cfg, g := neverRenewed(), newGate()
		r := newRig(t, b, cfg, action{Send: newSender(g.reply).send})
		r.enqueue("k")
		r.run()
		receive(t, g.entered)
		lapsed := r.get("k").NextAt

		r.clock.Advance(2 * cfg.Lease) // as when the database has been away
		eventually(t, "Run to find it due", func() bool { return !r.get("k").NextAt.Equal(lapsed) })
		g.replies <- declined
		got := r.wait("k")
		assert.Equal(t, outbox.Failed, got.State)
		assert.Equal(t, []string{"send:declined"}, outcomes(got))
	})
}

func TestWaitingForALockDoesNotShortenTheAttempt(t *testing.T) {
	const timeout = time.Hour
	b := storetest.SQLite(t)
	for _, scheduler := range []string{"Run", "Step"} {
		deadlines := make(chan time.Time, 1)
		r := newRig(t, b, outbox.Config{Lease: timeout}, action{
			Name: scheduler, Policy: retry.Policy{AttemptTimeout: timeout},
			Send: newSender(func(ctx context.Context) any {
				deadline, _ := ctx.Deadline()
				deadlines <- deadline
				return done
			}).send,
		})
		r.enqueue("k")
		var (
			released time.Time
			stepping sync.WaitGroup
		)
		inTx(t, b, func(outbox.Tx) {
			if scheduler == "Run" {
				r.run()
			} else {
				stepping.Go(func() { _, err := r.queue.Step(t.Context(), "acme", "k"); assert.NoError(t, err) })
			}
			eventually(t, "the claim to queue for the lock", func() bool { return b.DB.Stats().InUse > 1 })
			released = time.Now()
		})
		assert.False(t, receive(t, deadlines).Before(released.Add(timeout)), scheduler)
		stepping.Wait()
		r.wait("k")
	}
}

func TestAWorkerThatStallsBeforeSendingSendsNothing(t *testing.T) {
	const timeout = 50 * time.Millisecond
	stalls := map[string]retry.Policy{
		"during the claim": {Rand: func() float64 { time.Sleep(timeout * 3 / 5); return 0 }},
		"just before Send": {Observe: func(context.Context, retry.Event) { time.Sleep(2 * timeout) }},
	}
	b := storetest.SQLite(t)
	for name, policy := range stalls {
		sends := newSender()
		policy.AttemptTimeout = timeout
		r := newRig(t, b, outbox.Config{}, action{Name: name, Policy: policy, Send: sends.send})
		r.enqueue("k")
		got, err := r.queue.Step(t.Context(), "acme", "k")
		require.NoError(t, err)
		assert.Zero(t, sends.calls(), name)
		assert.Equal(t, []string{"send:not-run"}, outcomes(got), name)
		assert.Equal(t, []any{outbox.Pending, retry.EffectNone, 0}, []any{got.State, got.Effect, got.Attempts}, name)
	}
}

func TestAStepThatIgnoresItsTimeoutIsLoggedAndKeepsItsLease(t *testing.T) {
	cfg, g := fakeTime(), newGate()
	cfg.Lease = 20 * time.Millisecond
	log := logTo(&cfg)
	r := newRig(t, storetest.SQLite(t), cfg, action{Policy: retry.Policy{AttemptTimeout: time.Millisecond}, Send: newSender(g.reply).send})
	r.enqueue("k")
	resume := r.stall(g, "k")
	eventually(t, "the warning", func() bool { return log.Count("ignores its timeout") > 0 })

	r.clock.Advance(time.Minute)
	eventually(t, "a renewal", func() bool { return r.get("k").NextAt.After(r.clock.Now()) })
	assert.Equal(t, []string{"send:completed"}, outcomes(resume(done)))
	assert.Equal(t, 1, log.Count("ignores its timeout"))
}
