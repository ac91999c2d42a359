package retry_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

const ms = time.Millisecond

func TestRetriesUntilSuccess(t *testing.T) {
	p, clock := fake(0)
	script := retrytest.NewScript(errLost, errDown, nil)

	require.NoError(t, p.Do(t.Context(), retry.Idempotent(script.Run)))

	assert.Equal(t, []retry.Attempt{{Number: 1}, {Number: 2, Previous: errLost}, {Number: 3, Previous: errDown}}, script.Attempts())
	assert.Equal(t, []time.Duration{50 * ms, 100 * ms}, clock.Sleeps())
}

func TestExhaustion(t *testing.T) {
	p, clock := fake(0)
	p.Name = "fetch"
	script := retrytest.NewScript(errDown, errLost)

	err := p.Do(t.Context(), retry.Idempotent(script.Run))

	e := asError(t, err)
	assert.Equal(t, retry.ErrExhausted, e.Reason)
	assert.Equal(t, errLost, e.Err)
	assert.ErrorIs(t, err, retry.ErrExhausted)
	assert.ErrorIs(t, err, errLost)
	assert.Equal(t, 3, e.Attempts)
	assert.Equal(t, "fetch", e.Name)
	assert.Zero(t, e.RetryAt)
	require.Len(t, e.History, 3)
	assert.Equal(t, errDown, e.History[0].Err)
	assert.Len(t, clock.Sleeps(), 2, "no wait after the last attempt")
}

func TestZeroPolicyIsBoundedUnderSynctest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		script, began := retrytest.NewScript(errLost), time.Now()
		require.ErrorIs(t, retry.Policy{}.Do(t.Context(), retry.Idempotent(script.Run)), retry.ErrExhausted)
		assert.Equal(t, 3, script.Calls())
		assert.Positive(t, time.Since(began))
		assert.Less(t, time.Since(began), 300*ms)
	})
}

func TestHistoryIsBounded(t *testing.T) {
	e := asError(t, instant(50).Do(t.Context(), retry.Idempotent(retrytest.NewScript(errLost).Run)))
	var kept []int
	for _, f := range e.History {
		kept = append(kept, f.Attempt)
	}
	assert.Equal(t, []int{1, 42, 43, 44, 45, 46, 47, 48, 49, 50}, kept)
}

func TestValues(t *testing.T) {
	p, ctx := instant(0), t.Context()
	flaky := func(first error) func(context.Context) (int, error) {
		script := retrytest.NewScript(first, nil)
		return func(ctx context.Context) (int, error) {
			err := script.Run(ctx)
			return script.Calls(), err
		}
	}

	n, err := retry.Get(ctx, p, flaky(errLost))
	require.NoError(t, err)
	assert.Equal(t, 2, n)

	run := flaky(errLost)
	n, err = retry.Send(ctx, p, "k", func(ctx context.Context, key retry.Key) (int, error) {
		assert.Equal(t, retry.Key("k"), key)
		return run(ctx)
	})
	require.NoError(t, err)
	assert.Equal(t, 2, n)

	n, err = retry.SendOnce(ctx, p, flaky(errDown))
	require.NoError(t, err)
	assert.Equal(t, 2, n)

	n, err = retry.SendOnce(ctx, p, flaky(errLost))
	assert.ErrorIs(t, err, retry.ErrUncertain)
	assert.Zero(t, n, "a failed attempt's value is dropped")
}

func TestDoneContextRunsNothing(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(errBoom)
	script := retrytest.NewScript()

	err := retry.Policy{}.Do(ctx, retry.AtMostOnce(script.Run))

	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorIs(t, err, errBoom)
	assert.NotErrorIs(t, err, retry.ErrUncertain)
	assert.Equal(t, retry.EffectNone, asError(t, err).Effect)
	assert.Zero(t, script.Calls())
}

func TestCancelledDuringTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancelCause(t.Context())
		cause := errors.New("shutting down")
		time.AfterFunc(time.Second, func() { cancel(cause) })
		began := time.Now()

		err := retry.Policy{Backoff: retry.Constant(time.Hour)}.Do(ctx, retry.Idempotent(retrytest.NewScript(errLost).Run))

		assert.ErrorIs(t, err, errLost)
		assert.ErrorIs(t, err, cause)
		assert.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, time.Second, time.Since(began))
	})
}

func TestCancelledDuringAnAttempt(t *testing.T) {
	for _, result := range []error{nil, errLost, errBoom} {
		ctx, cancel := context.WithCancel(t.Context())
		err := instant(0).Do(ctx, retry.Idempotent(func(context.Context) error {
			cancel()
			return result
		}))
		if result == nil {
			assert.NoError(t, err, "a success stands")
			continue
		}
		assert.Equal(t, context.Canceled, asError(t, err).Reason)
		assert.Equal(t, 1, asError(t, err).Attempts)
		assert.ErrorIs(t, err, result)
	}
}

func TestAttemptTimeoutEndsOnlyTheAttempt(t *testing.T) {
	p, clock := fake(4)
	p.AttemptTimeout, p.Backoff = time.Second, retry.Constant(0)
	script, began := retrytest.NewScript(retrytest.Hang), clock.Now()

	err := p.Do(t.Context(), retry.Idempotent(script.Run))

	assert.Equal(t, retry.ErrExhausted, asError(t, err).Reason)
	assert.Equal(t, 4, script.Calls())
	assert.Equal(t, 4*time.Second, clock.Now().Sub(began))
}

func TestAttemptTimeoutBehindAnOpaqueError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := retry.Policy{AttemptTimeout: time.Second}
		run := func(ctx context.Context) error {
			<-ctx.Done()
			return errBoom
		}
		assert.Equal(t, 3, asError(t, p.Do(t.Context(), retry.Idempotent(run))).Attempts)
		assert.Equal(t, retry.ErrUncertain, asError(t, p.Do(t.Context(), retry.AtMostOnce(run))).Reason)
	})
}

func TestTimeoutEndsTheCall(t *testing.T) {
	p, clock := fake(retry.Unlimited)
	p.Timeout, p.AttemptTimeout, p.Backoff = 5*time.Second, 2*time.Second, retry.Constant(0)
	script, began := retrytest.NewScript(retrytest.Hang), clock.Now()

	err := p.Do(t.Context(), retry.Idempotent(script.Run))

	assert.Equal(t, context.DeadlineExceeded, asError(t, err).Reason)
	assert.Equal(t, 3, script.Calls())
	assert.Equal(t, 5*time.Second, clock.Now().Sub(began))
}

func TestWaitThatCannotFitEndsTheCallAtOnce(t *testing.T) {
	cases := map[string]func(context.Context, retry.Policy, retry.Op) error{
		"Timeout": func(ctx context.Context, p retry.Policy, op retry.Op) error {
			p.Timeout = time.Minute
			return p.Do(ctx, op)
		},
		"the caller's real deadline": func(ctx context.Context, p retry.Policy, op retry.Op) error {
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			return p.Do(ctx, op)
		},
		"an enclosing call's fake deadline": func(ctx context.Context, p retry.Policy, op retry.Op) error {
			outer := retry.Policy{MaxAttempts: 1, AttemptTimeout: time.Minute, Timeout: 9 * time.Hour, Clock: p.Clock}
			p.Clock = nil
			return outer.Do(ctx, retry.Idempotent(calling(p, op)))
		},
	}
	for name, do := range cases {
		t.Run(name, func(t *testing.T) {
			p, clock := fake(0)
			p.Backoff = retry.Constant(time.Hour)
			err := do(t.Context(), p, retry.Idempotent(retrytest.NewScript(errLost).Run))
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.ErrorIs(t, err, errLost)
			assert.Empty(t, clock.Sleeps())
		})
	}
}

func TestDetachedContextLeavesTheFakeDeadlineBehind(t *testing.T) {
	p, _ := fake(1)
	p.AttemptTimeout = time.Second
	inner, script := retry.Policy{Backoff: retry.Constant(time.Hour)}, retrytest.NewScript(errLost, nil)
	assert.NoError(t, p.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		return inner.Do(context.WithoutCancel(ctx), retry.Idempotent(script.Run))
	})))
}

func TestFakeTimeNeverReachesDeadline(t *testing.T) {
	p, _ := fake(0)
	p.Timeout, p.AttemptTimeout = time.Hour, time.Minute
	require.NoError(t, p.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		_, has := ctx.Deadline()
		assert.False(t, has)
		return nil
	})))
}

func TestRunsContextEndsWithRunWhenATimeoutIsSet(t *testing.T) {
	for _, p := range []retry.Policy{{Timeout: time.Hour}, {AttemptTimeout: time.Hour}} {
		p.Backoff = retry.Constant(0)
		var seen []context.Context
		require.ErrorIs(t, p.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
			for _, earlier := range seen {
				assert.Error(t, earlier.Err())
			}
			assert.NoError(t, ctx.Err())
			seen = append(seen, ctx)
			return errLost
		})), retry.ErrExhausted)
		assert.Error(t, seen[2].Err())
	}
}

func TestPanicPassesThrough(t *testing.T) {
	var inside context.Context
	assert.PanicsWithValue(t, "oops", func() {
		_ = retry.Policy{Timeout: time.Hour}.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
			inside = ctx
			panic("oops")
		}))
	})
	assert.Error(t, inside.Err())
	_, running := retry.AttemptFrom(inside)
	assert.False(t, running)
}

func TestResetAfter(t *testing.T) {
	p, clock := fake(3)
	p.ResetAfter, p.Backoff = time.Minute, retry.Exponential{Base: time.Second}
	lasts := []time.Duration{0, time.Second, time.Minute, 0, time.Hour, 0, 0}

	err := p.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		attempt, _ := retry.AttemptFrom(ctx)
		clock.Advance(lasts[attempt.Number-1])
		return errLost
	}))

	assert.Equal(t, len(lasts), asError(t, err).Attempts)
	s := time.Second
	assert.Equal(t, []time.Duration{s, 2 * s, s, 2 * s, s, 2 * s}, clock.Sleeps())
}
