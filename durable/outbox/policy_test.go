package outbox_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

func TestAnOperationOutlastsWhatStopsItsNestedCalls(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		for name, c := range map[string]struct {
			action, nested retry.Policy
		}{
			"NoRetries on the action": {action: retry.Policy{NoRetries: true}},
			"nested NoRetries":        {nested: retry.Policy{NoRetries: true}},
			"nested breaker":          {nested: retry.Policy{Breaker: &retry.Breaker{Failures: 1, Pause: time.Hour, Probes: 1}}},
		} {
			t.Run(name, func(t *testing.T) {
				var requests atomic.Int32
				server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					if requests.Add(1) <= 3 {
						w.WriteHeader(http.StatusServiceUnavailable)
					}
				}))
				defer server.Close()
				client := &http.Client{Transport: &retryhttp.Transport{Base: server.Client().Transport, Policy: c.nested}}
				r := newRig(t, b, fakeTime(), action{Name: name, Idempotent: true, Policy: c.action,
					Send: func(ctx context.Context, _ operation) (outbox.Receipt, error) {
						return done, call(ctx, client, http.MethodPut, server.URL)
					}})
				r.enqueue("k")

				for before := range int32(3) {
					require.Equal(t, outbox.Pending, r.step("k").State)
					require.Equal(t, before+1, requests.Load())
				}
				assert.Equal(t, outbox.Succeeded, r.drive("k").State)
				assert.EqualValues(t, 4, requests.Load())
			})
		}
	})
}

func TestAnOpenBreakerPutsASendOffUntilItsPauseEnds(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		cfg, receiver := fakeTime(), retrytest.NewScript()
		guarded := retry.Policy{Breaker: &retry.Breaker{Failures: 1, Pause: time.Hour}, Clock: cfg.Clock}
		require.ErrorIs(t, guarded.Do(t.Context(), retry.Idempotent(retrytest.NewScript(&retry.StatusError{Code: 503}).Run)), retry.ErrOpen)
		r := newRig(t, b, cfg, action{Send: func(ctx context.Context, _ operation) (outbox.Receipt, error) {
			return done, guarded.Do(ctx, retry.AtMostOnce(receiver.Run))
		}})
		r.enqueue("k")

		got := r.step("k")
		assert.Equal(t, outbox.Pending, got.State)
		assert.GreaterOrEqual(t, got.NextAt.Sub(r.clock.Now()), time.Hour)
		assert.Zero(t, receiver.Calls())
		assert.Equal(t, outbox.Succeeded, r.step("k").State)
		assert.Equal(t, 1, receiver.Calls())
	})
}

func TestRefusalsByABreakerSpendNoAttempts(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		breakerClock, receiver := retrytest.NewClock(), retrytest.NewScript()
		guarded := retry.Policy{Breaker: &retry.Breaker{Failures: 1, Pause: time.Minute}, Clock: breakerClock}
		require.ErrorIs(t, guarded.Do(t.Context(), retry.Idempotent(retrytest.NewScript(&retry.StatusError{Code: 503}).Run)), retry.ErrOpen)
		r := newRig(t, b, fakeTime(), action{
			Policy: retry.Policy{MaxAttempts: 2, Timeout: 10 * time.Minute, Backoff: retry.Constant(time.Second)},
			Send: func(ctx context.Context, op operation) (outbox.Receipt, error) {
				if op.Key == "impatient" {
					return done, retry.Rejected(guarded.Do(ctx, retry.AtMostOnce(receiver.Run)))
				}
				return done, retry.Policy{}.Do(ctx, retry.AtMostOnce(func(ctx context.Context) error {
					return guarded.Do(ctx, retry.AtMostOnce(receiver.Run))
				}))
			},
		})
		r.enqueue("impatient")
		assert.Equal(t, outbox.Failed, r.step("impatient").State)

		r.enqueue("late")
		got := r.drive("late")
		assert.Equal(t, outbox.Failed, got.State)
		assert.Equal(t, outbox.ReasonDeadline, got.Reason)

		r.enqueue("k")
		for range 5 {
			got = r.step("k")
			require.Equal(t, outbox.Pending, got.State)
			assert.Contains(t, got.LastError, "breaker")
		}
		breakerClock.Advance(time.Minute)
		assert.Equal(t, outbox.Succeeded, r.step("k").State)
		assert.Equal(t, 1, receiver.Calls())
	})
}

func TestBackoffForSpacesTheSends(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		errFull := retry.NotSent(errors.New("the mailbox is full"))
		var attempts []int
		r := newRig(t, b, fakeTime(), action{Send: newSender(errFull, retry.NotSent(errors.New("refused")), done).send, Policy: retry.Policy{
			Backoff: retry.Constant(time.Second),
			BackoffFor: func(f retry.Failure) retry.Backoff {
				if attempts = append(attempts, f.Attempt); errors.Is(f.Err, errFull) {
					return retry.Constant(time.Hour)
				}
				return nil
			},
		}})
		r.enqueue("k")

		for _, wait := range []time.Duration{time.Hour, time.Second} {
			assert.Equal(t, wait, r.step("k").NextAt.Sub(r.clock.Now()))
		}
		assert.Equal(t, outbox.Succeeded, r.step("k").State)
		assert.Equal(t, []int{1, 2}, attempts, "it is asked about real failures only")
	})
}

func TestCommitTimeoutEndsASendButNotAPoll(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		cfg := fakeTime()
		slow := func(then outbox.Receipt, commit bool) func(context.Context) any {
			return func(ctx context.Context) any {
				if commit {
					assert.NoError(t, retry.Commit(ctx))
				}
				if err := cfg.Clock.Sleep(ctx, 10*time.Second); err != nil {
					return err
				}
				return then
			}
		}
		sends := newSender(slow(done, false), slow(outbox.Receipt{Reference: "job", Progress: outbox.InProgress}, true))
		polls := newSender(slow(done, false))
		r := newRig(t, b, cfg, action{Idempotent: true, Send: sends.send, Poll: polls.poll, Policy: retry.Policy{CommitTimeout: time.Second}})
		r.enqueue("k")

		assert.Contains(t, r.step("k").LastError, "CommitTimeout")
		assert.Equal(t, outbox.Succeeded, r.drive("k").State)
		assert.Equal(t, []int{2, 1}, []int{sends.calls(), polls.calls()})
	})
}

func TestCommitAndCheckpointInSend(t *testing.T) {
	down := &retry.StatusError{Code: http.StatusServiceUnavailable}
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		for name, c := range map[string]struct {
			send  func(context.Context) any
			sends int
			state outbox.State
		}{
			"a failure after Commit is not sent again": {func(ctx context.Context) any {
				assert.NoError(t, retry.Commit(ctx))
				return retry.NotSent(down)
			}, 1, outbox.Uncertain},
			"Checkpoint gives no attempt back": {func(ctx context.Context) any {
				retry.Checkpoint(ctx)
				return retry.NotSent(down)
			}, 3, outbox.Failed},
			"Checkpoint does not make a write repeatable": {func(ctx context.Context) any {
				assert.NoError(t, retry.Policy{}.Do(ctx, retry.AtMostOnce(retrytest.NewScript().Run)))
				retry.Checkpoint(ctx)
				return down
			}, 1, outbox.Uncertain},
		} {
			t.Run(name, func(t *testing.T) {
				sends := newSender(c.send)
				r := newRig(t, b, fakeTime(), action{Name: name, KeyRetention: time.Hour, Send: sends.send, Policy: retry.Policy{MaxAttempts: 3}})
				r.enqueue("k")
				assert.Equal(t, c.state, r.drive("k").State)
				assert.Equal(t, c.sends, sends.calls())
			})
		}
	})
}

func TestAnActionMayNotHaveABreaker(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, fakeTime(), action{})
		_, err := outbox.Register(r.Outbox, action{Name: "other", Send: newSender().send, Policy: retry.Policy{Breaker: new(retry.Breaker)}})
		assert.ErrorContains(t, err, "Action.Policy.Breaker is set; set it on the calls inside Send")
	})
}

func TestEachZeroFieldOfACurveTakesTheOutboxsDefault(t *testing.T) {
	configured := func(text string) retry.Policy {
		var c retry.Config
		require.NoError(t, c.UnmarshalText([]byte(text)))
		p, err := c.Apply(retry.Policy{})
		require.NoError(t, err)
		return p
	}
	cases := map[string]struct {
		policy      retry.Policy
		first, last time.Duration
	}{
		"jitter=full": {configured("jitter=full"), time.Second, time.Hour},
		"jitter=none": {configured("jitter=none"), time.Second, time.Hour},
		"factor":      {configured("factor=3"), time.Second, time.Hour},
		"base":        {configured("base=2s"), 2 * time.Second, time.Hour},
		"cap":         {configured("cap=1m"), time.Second, time.Minute},
		"equal":       {retry.Policy{Backoff: retry.EqualJitter{}}, time.Second, time.Hour},
		"pointer":     {retry.Policy{Backoff: &retry.Exponential{}}, time.Second, time.Hour},
		"long base":   {retry.Policy{Backoff: retry.Exponential{Base: 2 * time.Hour}}, 2 * time.Hour, 2 * time.Hour},
		"constant":    {retry.Policy{Backoff: retry.Constant(0)}, 0, 0},
		"BackoffFor":  {retry.Policy{BackoffFor: func(retry.Failure) retry.Backoff { return retry.FullJitter{} }}, time.Second, time.Hour},
	}
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		for name, c := range cases {
			c.policy.Rand, c.policy.Timeout = func() float64 { return 1 }, 100*time.Hour
			r := newRig(t, b, fakeTime(), action{Name: name, Policy: c.policy, Send: newSender(errNotSent).send})
			r.enqueue("k")
			var waits []time.Duration
			for range 13 {
				waits = append(waits, r.step("k").NextAt.Sub(r.clock.Now()).Round(time.Millisecond))
			}
			assert.Equal(t, []time.Duration{c.first, c.last}, []time.Duration{waits[0], waits[12]}, name)
		}
	})
}
