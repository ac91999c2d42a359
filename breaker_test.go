package retry_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

// breaking returns a policy of one attempt whose breaker opens after three failures.
func breaking() (retry.Policy, *retrytest.Clock) {
	p, clock := fake(1)
	p.Backoff, p.Breaker = retry.Constant(0), &retry.Breaker{Failures: 3, Pause: time.Minute, Probes: 2}
	return p, clock
}

// reached makes so many calls that end with result, and returns how many ran.
func reached(t *testing.T, p retry.Policy, calls int, result error) int {
	script := retrytest.NewScript(result)
	for range calls {
		_ = p.Do(t.Context(), retry.Idempotent(script.Run))
	}
	return script.Calls()
}

func TestBreakerOpensProbesAndCloses(t *testing.T) {
	p, clock := breaking()
	assert.Equal(t, 3, reached(t, p, 10, errLost))

	clock.Advance(10 * time.Second)
	p, seen := kinds(p)
	e := asError(t, p.Do(t.Context(), retry.AtMostOnce(succeed)))
	assert.Equal(t, retry.ErrOpen, e.Reason)
	assert.EqualError(t, e, "retry: stopped by the open breaker before the first attempt; try again later")
	assert.Equal(t, clock.Now().Add(50*time.Second), e.RetryAt)
	assert.Equal(t, retry.Verdict{Class: retry.ClassThrottled, Effect: retry.EffectNone, After: 50 * time.Second}, retry.Classify(wrap(e)))
	assert.NotErrorIs(t, e, retry.ErrUncertain)
	assert.Equal(t, []string{"give up"}, *seen)

	clock.Advance(50 * time.Second)
	assert.Equal(t, 2, reached(t, p, 10, errLost), "the probes")
	clock.Advance(time.Minute)
	assert.Equal(t, 10, reached(t, p, 10, nil))
	assert.Equal(t, 3, reached(t, p, 10, errLost), "it counts afresh")
}

func TestWhatABreakerLearnsFrom(t *testing.T) {
	const bad, good, silent = 0, 2, 1 // how many more failures it then takes
	for result, says := range map[error]int{
		errLost: bad, status(429): bad, status(500): bad, status(503): bad,
		status(404): good, status(401): good, status(409): good, retry.Rejected(errBoom): good,
		errBoom: silent, context.Canceled: silent, retry.Permanent(errBoom): silent,
	} {
		p, _ := breaking()
		reached(t, p, 2, errLost)
		reached(t, p, 1, result)
		assert.Equal(t, []int{0, 1, 3}[says], reached(t, p, 10, errLost), result)
	}

	p, _ := breaking()
	for range 10 {
		ctx, cancel := context.WithCancel(t.Context())
		require.ErrorIs(t, p.Do(ctx, retry.Idempotent(func(context.Context) error { cancel(); return errLost })), context.Canceled)
		spent := retry.NewBudget(0)
		require.ErrorIs(t, p.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
			return layers(succeed, 1)(retry.WithBudget(ctx, spent))
		})), retry.ErrBudget)
	}
	assert.Equal(t, 3, reached(t, p, 10, errLost), "neither a cancelled call nor one that sent nothing counts")
}

func TestSuccessFromBeforeTheOutageDoesNotCloseABreaker(t *testing.T) {
	p, clock := breaking()
	require.NoError(t, p.Do(t.Context(), retry.Idempotent(func(context.Context) error {
		clock.Advance(time.Second)
		reached(t, p, 3, errLost)
		return nil
	})))
	assert.Zero(t, reached(t, p, 1, nil))
}

func TestBreakerThatOpensDuringACallKeepsItsUncertainty(t *testing.T) {
	p, clock := breaking()
	p.MaxAttempts, p.Backoff, p.Budget = 10, retry.Constant(time.Second), 100
	err := p.Do(t.Context(), keyed("k", retrytest.NewScript(errLost, errDown).Run))

	assert.Equal(t, retry.ErrOpen, asError(t, err).Reason)
	assert.Equal(t, 3, asError(t, err).Attempts)
	assert.Len(t, clock.Sleeps(), 2, "no wait for an attempt that would be refused")
	assert.ErrorIs(t, err, retry.ErrUncertain)
	assert.Equal(t, retry.Verdict{Class: retry.ClassThrottled, After: time.Minute}, retry.Classify(err))
}

func TestOpenBreakerStopsBoundedCallsAndNotUnlimitedOnes(t *testing.T) {
	p, clock := breaking()
	reached(t, p, 3, errLost)
	script, budget := retrytest.NewScript(errLost, errLost, errLost, nil), retry.NewBudget(100)
	inner := calling(p, retry.Idempotent(script.Run))

	e := asError(t, layers(then(inner, errBoom), 5, 1, 5)(t.Context()))
	assert.Equal(t, retry.ErrOpen, e.Reason)
	assert.Equal(t, 1, e.Attempts)
	require.ErrorIs(t, inner(retry.WithBudget(t.Context(), budget)), retry.ErrOpen)
	assert.Zero(t, budget.Used())

	forever := retry.Policy{MaxAttempts: retry.Unlimited, Clock: clock}
	require.NoError(t, forever.Do(t.Context(), retry.Idempotent(inner)))
	assert.Equal(t, 4, script.Calls())

	reached(t, p, 3, errLost)
	p.MaxAttempts, p.Timeout = retry.Unlimited, time.Second
	require.ErrorIs(t, p.Do(t.Context(), retry.Idempotent(succeed)), retry.ErrOpen, "unless there is no time to wait")
	p.Timeout = 0
	assert.NoError(t, p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(errLost, errLost, errLost, nil).Run)), "it waits for its own too")
}

func TestLayersThatShareAMeterCountEachRealAttemptOnce(t *testing.T) {
	threeLayers := func(p retry.Policy, run runFunc) error {
		return p.Do(t.Context(), retry.Idempotent(calling(p, retry.Idempotent(calling(p, retry.Idempotent(run))))))
	}

	p, clock := breaking()
	script := retrytest.NewScript(errLost)
	for _, want := range []int{3, 5} {
		for range 10 {
			require.Error(t, threeLayers(p, script.Run))
		}
		assert.Equal(t, want, script.Calls(), "three failures open it, and then two probes go through")
		clock.Advance(time.Minute)
	}

	p = instant(retry.Unlimited)
	p.Throttle = retry.NewThrottle(100, 0.1)
	assert.Equal(t, 101, reached(t, p, 1, errLost))
	for range 100 {
		require.NoError(t, threeLayers(p, succeed))
	}
	assert.Equal(t, 1+10, reached(t, p, 1, errLost), "100 successes earn 10 retries")
}

func TestNoRetriesMeansOneAttemptHereAboveAndNested(t *testing.T) {
	off := retry.Policy{NoRetries: true, MaxAttempts: retry.Unlimited}
	for _, declare := range []func(runFunc) retry.Op{retry.Idempotent, func(run runFunc) retry.Op { return keyed("k", run) }} {
		script := retrytest.NewScript(errLost)
		err := layers(calling(off, declare(layers(script.Run, 3, retry.Unlimited))), 3, 1, 3)(t.Context())
		assert.Equal(t, retry.ErrSuppressed, asError(t, err).Reason)
		assert.ErrorContains(t, err, "stopped by NoRetries after 1 attempt: reply lost")
		assert.Equal(t, 1, script.Calls())
	}

	script := retrytest.NewScript(errLost, errLost, nil)
	assert.NoError(t, layers(calling(off, retry.Idempotent(script.Run)), retry.Unlimited)(t.Context()), "an Unlimited call outlasts it")
	assert.Equal(t, retry.ErrSuppressed, off.Decide(retry.Op{Idempotent: true}, retry.State{}, retry.Failure{Verdict: notSent}, 0).Reason)
}

func TestBackoffForPicksACurveForAFailure(t *testing.T) {
	p, clock := fake(4)
	p.Backoff = retry.Constant(time.Second)
	p.BackoffFor = func(f retry.Failure) retry.Backoff {
		if f.Verdict.Class == retry.ClassThrottled {
			return retry.Exponential{Base: time.Minute}
		}
		return nil
	}
	require.NoError(t, p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(errLost, status(429), errLost, nil).Run)))
	assert.Equal(t, []time.Duration{time.Second, 2 * time.Minute, time.Second}, clock.Sleeps())

	p.MaxAttempts, p.BackoffFor = 1, func(retry.Failure) retry.Backoff { panic("no wait follows the last attempt") }
	assert.ErrorIs(t, p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(errLost).Run)), retry.ErrExhausted)
}

func TestInvalidSettingsOfTheOtherWaysToCall(t *testing.T) {
	for field, p := range map[string]retry.Policy{
		"CommitTimeout":    {CommitTimeout: -1},
		"Breaker.Failures": {Breaker: &retry.Breaker{Failures: -1}},
		"Breaker.Pause":    {Breaker: &retry.Breaker{Pause: -1}},
		"Breaker.Probes":   {Breaker: &retry.Breaker{Probes: -1}},
	} {
		assert.ErrorIs(t, p.Validate(), retry.ErrInvalid)
		assert.ErrorContains(t, p.Validate(), field)
	}
}

func TestBreakerHearsOfAnAttemptWhoseNestedCallWasCancelled(t *testing.T) {
	p := retry.Policy{MaxAttempts: 1, Breaker: new(retry.Breaker), Clock: retrytest.NewClock()}
	requests := 0
	for range 200 {
		_ = p.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
			ctx, giveUp := context.WithCancel(ctx) // as the op's own watchdog would
			defer giveUp()
			return retry.Transient(p.Do(ctx, retry.Idempotent(func(ctx context.Context) error {
				requests++
				giveUp()
				return ctx.Err()
			})))
		}))
	}
	assert.Equal(t, 20, requests)
}

func TestOpThatMakesUpForANestedFailureDoesNotCloseTheirBreaker(t *testing.T) {
	p, _ := breaking()
	script := retrytest.NewScript(errLost)
	for range 10 {
		_ = p.Do(t.Context(), retry.Idempotent(then(calling(p, retry.Idempotent(script.Run)), nil)))
	}
	assert.Equal(t, 3, script.Calls())
}

func TestUnlimitedCallWaitsForItsBreakerPastAKeysLifeOnlyIfNothingHappened(t *testing.T) {
	lapsing := func(run runFunc) retry.Op { return retry.Op{Key: "k", KeyRetention: 30 * time.Second, Run: run} }
	for name, c := range map[string]struct {
		first  error
		call   func(retry.Policy, runFunc) error
		calls  int
		reason error
	}{
		"not sent": {errDown, func(p retry.Policy, run runFunc) error { return p.Do(t.Context(), lapsing(run)) }, 2, nil},
		"in doubt": {errLost, func(p retry.Policy, run runFunc) error { return p.Do(t.Context(), lapsing(run)) }, 1, retry.ErrOpen},
		"reconciled": {errLost, func(p retry.Policy, run runFunc) error {
			return p.Do(t.Context(), reconciled(lapsing(run), new(int), retry.EffectNone, nil))
		}, 2, nil},
		"the key is an enclosing op's, which may know more": {errDown, func(p retry.Policy, run runFunc) error {
			return retry.Policy{MaxAttempts: 1, Clock: p.Clock}.Do(t.Context(), lapsing(calling(p, keyed("k", run))))
		}, 1, retry.ErrOpen},
	} {
		p, _ := fake(retry.Unlimited)
		p.Breaker = &retry.Breaker{Failures: 1, Pause: time.Minute}
		script := retrytest.NewScript(c.first, nil)
		assert.ErrorIs(t, c.call(p, script.Run), c.reason, name)
		assert.Equal(t, c.calls, script.Calls(), name)
	}
}

func TestBreakerStaysClosedWhileHalfSucceed(t *testing.T) {
	for _, workers := range []int{1, 4, 8, 64, 500} {
		for seed := range uint64(3) {
			synctest.Test(t, func(t *testing.T) {
				p := retry.Policy{MaxAttempts: 1, Breaker: new(retry.Breaker)}
				var refused atomic.Int64
				var wg sync.WaitGroup
				for worker := range workers {
					wg.Go(func() {
						random := rand.New(rand.NewPCG(seed, uint64(worker)))
						for range 20_000 / workers {
							if errors.Is(p.Do(t.Context(), retry.Idempotent(func(context.Context) error {
								if random.IntN(2) == 0 {
									return status(503) // and sooner than a success
								}
								time.Sleep(time.Millisecond)
								return nil
							})), retry.ErrOpen) {
								refused.Add(1)
							}
						}
					})
				}
				wg.Wait()
				assert.Zero(t, refused.Load(), "%d workers, seed %d", workers, seed)
			})
		}
	}
}

func TestBreakerOpensAfterTwentyInAnOutage(t *testing.T) {
	p, _ := fake(1)
	p.Breaker = new(retry.Breaker)
	reached(t, p, 1000, nil)
	assert.Equal(t, 20, reached(t, p, 100, io.ErrUnexpectedEOF), "one lost connection after another")

	p.Breaker = new(retry.Breaker)
	for range 500 {
		reached(t, p, 3, errLost)
		reached(t, p, 1, nil)
	}
	assert.Equal(t, 40, reached(t, p, 100, errLost), "when failures have been common")

	synctest.Test(t, func(t *testing.T) {
		p := retry.Policy{MaxAttempts: 1, AttemptTimeout: time.Second, Breaker: &retry.Breaker{Pause: time.Hour}}
		var wg sync.WaitGroup
		for range 30 {
			wg.Go(func() { _ = p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(retrytest.Hang).Run)) })
		}
		wg.Wait()
		assert.Zero(t, reached(t, p, 1, nil), "timeouts that overlap")
	})
}

func TestBreakerCountsATimeoutInAnyWords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := retry.Policy{Breaker: &retry.Breaker{Failures: 1}}
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, errBoom)
		defer cancel()
		require.Error(t, p.Do(ctx, retry.Idempotent(func(ctx context.Context) error {
			<-ctx.Done()
			return context.Cause(ctx)
		})))
		assert.Zero(t, reached(t, p, 1, nil))
	})
}
