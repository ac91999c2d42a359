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

var errPending = errors.New("a step of a polled script: not done yet")

// polled turns a script into Poll's function, whose value is the number of the round.
func polled(script *retrytest.Script) func(context.Context) (int, bool, error) {
	return func(ctx context.Context) (int, bool, error) {
		err := script.Run(ctx)
		if errors.Is(err, errPending) {
			return script.Calls(), false, nil
		}
		return script.Calls(), err == nil, err
	}
}

// kinds returns p with an observer, and the kinds of event that it has seen.
func kinds(p retry.Policy) (retry.Policy, *[]string) {
	seen := new([]string)
	p.Observe = func(_ context.Context, e retry.Event) { *seen = append(*seen, e.Kind.String()) }
	return p, seen
}

func TestNotYetIsNoFailure(t *testing.T) {
	p, clock := fake(2)
	p.Backoff, p.Throttle, p.Breaker = retry.Exponential{Base: time.Second}, retry.NewThrottle(1, 0), &retry.Breaker{Failures: 2}
	p.BackoffFor = func(f retry.Failure) retry.Backoff {
		assert.Equal(t, errLost, f.Err)
		return retry.Constant(time.Minute)
	}
	p, seen := kinds(p)
	script := retrytest.NewScript(errPending, errLost, errPending, errPending, errLost, nil)

	round, err := retry.Poll(t.Context(), p, polled(script))

	require.NoError(t, err)
	assert.Equal(t, 6, round)
	assert.Equal(t, []time.Duration{time.Second, time.Minute, 4 * time.Second, 8 * time.Second, time.Minute}, clock.Sleeps())
	assert.Equal(t, []string{
		"attempt", "not yet", "attempt", "retry", "attempt", "not yet", "attempt", "not yet", "attempt", "retry", "attempt", "success",
	}, *seen)
	assert.NoError(t, script.Attempts()[1].Previous)
}

func TestPollEndsWithTheLastValueThatItSaw(t *testing.T) {
	for name, c := range map[string]struct {
		policy retry.Policy
		steps  []error
		value  int
		reason error
	}{
		"a real failure": {retry.Policy{}, []error{errPending, errPending, status(404)}, 2, retry.ErrNotRetryable},
		"failures":       {retry.Policy{}, []error{errPending, errLost}, 1, retry.ErrExhausted},
		"Timeout":        {retry.Policy{Timeout: 10 * time.Second}, []error{errPending}, 10, context.DeadlineExceeded},
		"a budget":       {retry.Policy{Budget: 7}, []error{errPending}, 7, retry.ErrBudget},
		"not NoRetries":  {retry.Policy{NoRetries: true}, []error{errPending, errPending, errLost}, 2, retry.ErrSuppressed},
	} {
		c.policy.Clock, c.policy.Backoff = retrytest.NewClock(), retry.Constant(time.Second)
		value, err := retry.Poll(t.Context(), c.policy, polled(retrytest.NewScript(c.steps...)))
		assert.Equal(t, c.value, value, name)
		assert.Equal(t, c.reason, asError(t, err).Reason, name)
	}

	ctx, cancel := context.WithCancel(t.Context())
	value, err := retry.Poll(ctx, instant(1), func(context.Context) (string, bool, error) {
		cancel()
		return "running", false, nil
	})
	assert.Equal(t, "running", value)
	assert.EqualError(t, err, "retry: context canceled after 1 attempt: not done yet")

	_, err = retry.Poll[int](t.Context(), retry.Policy{}, nil)
	assert.ErrorIs(t, err, retry.ErrInvalid)
}

func TestEachRoundGivesNestedCallsTheirFullRetries(t *testing.T) {
	rounds := 0
	_, err := retry.Poll(t.Context(), instant(3), func(ctx context.Context) (int, bool, error) {
		rounds++
		return 0, rounds == 50, layers(retrytest.NewScript(errLost, errLost, nil).Run, 3)(ctx)
	})
	require.NoError(t, err)
	assert.Equal(t, 50, rounds)
}

func TestAtMostOnceWriteEndsAPoll(t *testing.T) {
	write := retrytest.NewScript()
	_, err := retry.Poll(t.Context(), instant(3), func(ctx context.Context) (int, bool, error) {
		return 0, false, instant(1).Do(ctx, retry.AtMostOnce(write.Run))
	})
	assert.ErrorIs(t, err, retry.ErrUncertain)
	assert.Equal(t, 1, write.Calls())
}

func TestPollThatGivesUpIsAFailureOfTheCallAroundIt(t *testing.T) {
	inner, script := retry.Policy{Budget: 2, Backoff: retry.Constant(0)}, retrytest.NewScript(errPending)
	err := layers(func(ctx context.Context) error {
		_, err := retry.Poll(ctx, inner, polled(script))
		return err
	}, 3)(t.Context())
	assert.ErrorIs(t, err, retry.ErrExhausted)
	assert.Equal(t, 6, script.Calls())
}

func TestPollThatGivesUpDoesNotRestartItsJob(t *testing.T) {
	jobs := 0
	p, _ := fake(3)
	err := p.Do(t.Context(), retry.AtMostOnce(func(ctx context.Context) error {
		jobs++
		_, err := retry.Poll(ctx, retry.Policy{Timeout: time.Second}, polled(retrytest.NewScript(errPending)))
		return err
	}))
	assert.ErrorIs(t, err, retry.ErrUncertain)
	assert.Equal(t, 1, jobs)
}

func TestPollGoesOnFromACheckpointWhateverItsLimit(t *testing.T) {
	write := retrytest.NewScript()
	_, err := retry.Poll(t.Context(), instant(1), func(ctx context.Context) (int, bool, error) {
		err := instant(1).Do(ctx, retry.AtMostOnce(write.Run))
		retry.Checkpoint(ctx)
		return 0, write.Calls() == 3, err
	})
	require.NoError(t, err)
}

func TestPollWaitsForTheHintOfAFailureThatItsRoundTookForNotYet(t *testing.T) {
	p, clock := fake(1)
	p.Backoff, p.Rand = retry.Constant(time.Second), func() float64 { return 0 }
	status := retrytest.NewScript(hinted(429, "30"), nil)
	_, err := retry.Poll(t.Context(), p, func(ctx context.Context) (int, bool, error) {
		return 0, layers(status.Run, 1)(ctx) == nil, nil
	})
	require.NoError(t, err)
	assert.Equal(t, []time.Duration{30 * time.Second}, clock.Sleeps())
}

func TestLongRoundRestartsAPollsBackoff(t *testing.T) {
	p, clock := fake(1)
	p.Backoff, p.ResetAfter = retry.Exponential{Base: time.Second}, time.Minute
	rounds := 0
	_, err := retry.Poll(t.Context(), p, func(context.Context) (int, bool, error) {
		if rounds++; rounds == 3 {
			clock.Advance(time.Minute)
		}
		return 0, rounds == 4, nil
	})
	require.NoError(t, err)
	assert.Equal(t, []time.Duration{time.Second, 2 * time.Second, time.Second}, clock.Sleeps())
}

func TestCommitMakesARoundThePollsLast(t *testing.T) {
	_, err := retry.Poll(t.Context(), instant(3), func(ctx context.Context) (int, bool, error) { return 0, false, retry.Commit(ctx) })
	assert.EqualError(t, err, "retry: stopped by Commit after 1 attempt: not done yet")
}

func TestPollThatIsCancelledCountsAHintFromItsRound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(25*time.Second, cancel)
		began := time.Now()
		_, err := retry.Poll(ctx, instant(1), func(ctx context.Context) (int, bool, error) {
			return 0, layers(retrytest.NewScript(hinted(429, "30")).Run, 1)(ctx) == nil, nil
		})
		assert.Equal(t, began.Add(30*time.Second), asError(t, err).RetryAt)
	})
}

func TestOnlyAPollWithADeadlineAndNoLimitOutlastsFailures(t *testing.T) {
	outage := func() *retrytest.Script {
		return retrytest.NewScript(errPending, status(500), errLost, errLost, errLost, status(503), nil)
	}
	for name, c := range map[string]struct {
		policy retry.Policy
		rounds int
	}{
		"Timeout":          {retry.Policy{Timeout: time.Hour}, 7},
		"and a classifier": {retry.Policy{Timeout: time.Hour, Classifier: retry.RetryStatuses(418)}, 7},
		"that refuses":     {retry.Policy{Timeout: time.Hour, Classifier: retry.RetryIf(func(error) bool { return false })}, 2},
		"MaxAttempts":      {retry.Policy{Timeout: time.Hour, MaxAttempts: 9}, 2},
		"NoRetries":        {retry.Policy{Timeout: time.Hour, NoRetries: true}, 2},
		"Budget":           {retry.Policy{Timeout: time.Hour, Budget: 4}, 4},
		"no deadline":      {retry.Policy{}, 2},
	} {
		script := outage()
		c.policy.Clock = retrytest.NewClock()
		_, err := retry.Poll(t.Context(), c.policy, polled(script))
		assert.Equal(t, c.rounds == 7, err == nil, "%s: %v", name, err)
		assert.Equal(t, c.rounds, script.Calls(), name)
	}

	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		_, err := retry.Poll(ctx, retry.Policy{}, polled(outage()))
		require.NoError(t, err)
		_, err = retry.Poll(ctx, retry.Policy{}, polled(retrytest.NewScript(status(404))))
		require.ErrorIs(t, err, retry.ErrNotRetryable)
		_, err = retry.Poll(ctx, retry.Policy{}, polled(retrytest.NewScript(errLost)))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}
