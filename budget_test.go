package retry_test

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

func TestSpentBudgetRefusesWithNoWait(t *testing.T) {
	p, clock := fake(10)
	p.Budget = 2
	for range 2 { // each call has its own
		script := retrytest.NewScript(errLost)
		err := p.Do(t.Context(), retry.Idempotent(script.Run))
		assert.Equal(t, retry.ErrBudget, asError(t, err).Reason)
		assert.ErrorIs(t, err, errLost)
		assert.Equal(t, 2, script.Calls())
	}
	assert.Len(t, clock.Sleeps(), 2)
}

func TestEmptyBudgetPermitsNothing(t *testing.T) {
	for _, budget := range []*retry.Budget{retry.NewBudget(0), retry.NewBudget(-1), {}} {
		script := retrytest.NewScript()
		err := instant(0).Do(retry.WithBudget(t.Context(), budget), retry.AtMostOnce(script.Run))
		assert.ErrorIs(t, err, retry.ErrBudget)
		assert.NotErrorIs(t, err, retry.ErrUncertain)
		assert.Zero(t, script.Calls())
		assert.Zero(t, budget.Remaining())
	}
	assert.NoError(t, layers(retrytest.NewScript().Run, 1)(retry.WithBudget(t.Context(), nil)))
}

func TestBudgetCountsEachRealAttemptOnce(t *testing.T) {
	budget := retry.NewBudget(10)
	ctx := retry.WithBudget(t.Context(), budget)

	require.NoError(t, layers(retrytest.NewScript().Run, 3, 3, 3)(ctx))
	assert.Equal(t, 1, budget.Used())

	require.Error(t, layers(retrytest.NewScript(errLost).Run, 5, 2, 2)(ctx))
	assert.Equal(t, 6, budget.Used())

	require.NoError(t, layers(func(ctx context.Context) error {
		return fanOut(3, layers(retrytest.NewScript().Run, 3, 3))(retry.WithBudget(ctx, budget))
	}, 3)(ctx))
	assert.Equal(t, 9, budget.Used(), "even if it is attached twice")
	assert.Equal(t, 1, budget.Remaining())
}

func TestBudgetIsExactUnderConcurrency(t *testing.T) {
	shared, script := retry.NewBudget(150), retrytest.NewScript(errLost)
	private := instant(retry.Unlimited)
	private.Budget = 4

	err := layers(fanOut(100, calling(private, retry.Idempotent(layers(script.Run, 2)))), retry.Unlimited)(retry.WithBudget(t.Context(), shared))

	assert.Equal(t, retry.ErrBudget, asError(t, err).Reason)
	assert.Equal(t, 150, script.Calls())
	assert.Equal(t, 150, shared.Used())
}

func TestNestedBudgetsAllApply(t *testing.T) {
	for _, c := range []struct{ outer, inner int }{{2, 5}, {5, 2}, {5, 0}} {
		outer, inner, script := retry.NewBudget(c.outer), retry.NewBudget(c.inner), retrytest.NewScript(errLost)
		err := layers(func(ctx context.Context) error {
			return layers(script.Run, 9)(retry.WithBudget(ctx, inner))
		}, 1)(retry.WithBudget(t.Context(), outer))

		calls := min(c.outer, c.inner)
		assert.ErrorIs(t, err, retry.ErrBudget)
		assert.Equal(t, calls, script.Calls())
		assert.Equal(t, calls, inner.Used())
		assert.Equal(t, max(calls, 1), outer.Used())
	}

	outer, inner := retry.NewBudget(0), retry.NewBudget(1)
	require.Error(t, layers(retrytest.NewScript().Run, 1)(retry.WithBudget(retry.WithBudget(t.Context(), outer), inner)))
	assert.Zero(t, inner.Used(), "a refused attempt is charged to none")
}

func TestThrottleInAnOutageAndInAFlurry(t *testing.T) {
	simulate := func(failureRate float64) (attemptsPerCall, successRate float64) {
		const calls = 10_000
		random, p := rand.New(rand.NewPCG(7, 7)), instant(4)
		p.Throttle = retry.NewThrottle(100, 0.1)
		attempts, successes := 0, 0
		for range calls {
			if p.Do(t.Context(), retry.Idempotent(func(context.Context) error {
				if attempts++; random.Float64() < failureRate {
					return errLost
				}
				return nil
			})) == nil {
				successes++
			}
		}
		return float64(attempts) / calls, float64(successes) / calls
	}

	attempts, _ := simulate(1)
	assert.InDelta(t, 1.01, attempts, 1e-9)
	_, successes := simulate(0.1)
	assert.GreaterOrEqual(t, successes, 0.999)
}

func TestThrottleTokens(t *testing.T) {
	p := instant(2)
	p.Throttle = retry.NewThrottle(1, 0.1)
	do := func(steps ...error) error {
		return p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(steps...).Run))
	}

	for range 20 {
		require.NoError(t, do(errLost, nil), "a retry that succeeds gets its token back")
	}
	require.ErrorIs(t, do(errLost), retry.ErrExhausted)
	for range 10 {
		err := do(errLost)
		require.ErrorIs(t, err, retry.ErrSuppressed, "successes did not fill it past its burst")
		require.ErrorIs(t, err, errLost)
		require.NoError(t, do(), "first attempts always go")
	}
	assert.NoError(t, do(errLost, nil), "ten successes earn a token")
}

func TestThrottleRefundsARetryThatNeverStarts(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	p := instant(2)
	p.Throttle = retry.NewThrottle(1, 0)
	cancelling := p
	cancelling.Observe = func(_ context.Context, e retry.Event) {
		if e.Kind == retry.EventRetry {
			cancel()
		}
	}
	require.ErrorIs(t, cancelling.Do(ctx, retry.Idempotent(retrytest.NewScript(errLost).Run)), context.Canceled)
	assert.NoError(t, p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(errLost, nil).Run)))
}

func TestOuterLayerDoesNotDefeatAThrottle(t *testing.T) {
	p := instant(3)
	p.Throttle = retry.NewThrottle(0, 0)

	script := retrytest.NewScript(errLost)
	err := layers(calling(p, retry.Idempotent(script.Run)), 3, 3)(t.Context())
	assert.Equal(t, retry.ErrSuppressed, asError(t, err).Reason)
	assert.Equal(t, 1, script.Calls())

	script = retrytest.NewScript(errLost, errLost, nil)
	assert.NoError(t, layers(calling(p, retry.Idempotent(script.Run)), retry.Unlimited)(t.Context()), "a supervisor goes on")
}
