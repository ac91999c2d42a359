package retry_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

// batch returns an op's function that sends each item once, and keeps its place.
func batch(items int, send runFunc) runFunc {
	done := 0
	return func(ctx context.Context) error {
		for ; done < items; done++ {
			if err := instant(1).Do(ctx, retry.AtMostOnce(send)); err != nil {
				return err
			}
			retry.Checkpoint(ctx)
		}
		return nil
	}
}

func TestCheckpointRestartsTheCountAndTheBackoff(t *testing.T) {
	for name, declare := range map[string]func(runFunc) retry.Op{"idempotent": retry.Idempotent, "at most once": retry.AtMostOnce} {
		p, clock := fake(3)
		p.Backoff = retry.Exponential{Base: time.Second}
		send := retrytest.NewScript(nil, errDown, errDown, nil, errDown, errDown, nil)

		require.NoError(t, p.Do(t.Context(), declare(batch(3, send.Run))), name)

		assert.Equal(t, 7, send.Calls())
		assert.Equal(t, []time.Duration{time.Second, 2 * time.Second, time.Second, 2 * time.Second}, clock.Sleeps())
	}
}

func TestCheckpointGivesNestedCallsTheirFullRetries(t *testing.T) {
	read := retrytest.NewScript(errLost, errLost, nil)
	require.NoError(t, layers(func(ctx context.Context) error {
		if attempt, _ := retry.AttemptFrom(ctx); attempt.Number < 3 {
			return errLost
		}
		retry.Checkpoint(ctx)
		return layers(read.Run, 3)(ctx)
	}, 3)(t.Context()))
}

func TestWhatACheckpointDoesNotClear(t *testing.T) {
	write := func(result error) runFunc {
		return calling(instant(1), retry.AtMostOnce(retrytest.NewScript(result).Run))
	}
	checkpoint := func(ctx context.Context) error { retry.Checkpoint(ctx); return nil }
	steps := func(all ...runFunc) runFunc {
		return func(ctx context.Context) error {
			for _, step := range all {
				_ = step(ctx)
			}
			return errDown
		}
	}
	for name, run := range map[string]runFunc{
		"an uncertain write":  steps(write(errLost), checkpoint),
		"a later write":       steps(checkpoint, write(nil)),
		"an enclosing call's": steps(layers(batch(2, succeed), 3)),
	} {
		e := asError(t, layers(run, 3)(t.Context()))
		assert.Equal(t, retry.ErrUncertain, e.Reason, name)
		assert.Equal(t, 1, e.Attempts, name)
	}
}

func TestWriteThatFailsAfterACheckpointIsUncertain(t *testing.T) {
	for _, attempts := range []int{1, 3} {
		for _, declare := range []func(runFunc) retry.Op{retry.AtMostOnce, func(run runFunc) retry.Op { return keyed("k", run) }} {
			err := instant(attempts).Do(t.Context(), declare(func(ctx context.Context) error {
				retry.Checkpoint(ctx)
				return status(400)
			}))
			assert.ErrorIs(t, err, retry.ErrUncertain)
		}
	}
}

func TestCheckpointDoesNothingWhereNoAttemptWillGoOnFromIt(t *testing.T) {
	retry.Checkpoint(t.Context())

	e := asError(t, instant(1).Do(t.Context(), retry.Idempotent(batch(2, retrytest.NewScript(nil, errDown).Run))))
	assert.Error(t, e.History[0].Unsafe, "a job queue would start from the top")

	var earlier context.Context
	e = asError(t, layers(func(ctx context.Context) error {
		if earlier != nil {
			retry.Checkpoint(earlier)
		}
		earlier = ctx
		return errLost
	}, 3)(t.Context()))
	assert.Equal(t, 3, e.Attempts)
}

func TestFailureAfterCommitEndsEveryCall(t *testing.T) {
	outputs := 0
	stream := func(ctx context.Context) error {
		if attempt, _ := retry.AttemptFrom(ctx); attempt.Number == 1 {
			return errLost // before the first token
		}
		require.NoError(t, retry.Commit(ctx))
		require.NoError(t, retry.Commit(ctx))
		outputs++
		return errDown
	}
	forever := instant(retry.Unlimited)
	forever.Classifier = retry.RetryAll

	err := forever.Do(t.Context(), retry.Idempotent(then(layers(stream, 5), errLost)))
	assert.Equal(t, 1, outputs)
	assert.EqualError(t, err, "retry: stopped by Commit after 1 attempt: reply lost")
	assert.NotErrorIs(t, err, retry.ErrUncertain)

	err = instant(3).Do(t.Context(), retry.AtMostOnce(func(ctx context.Context) error {
		require.NoError(t, retry.Commit(ctx))
		return errDown
	}))
	assert.ErrorIs(t, err, retry.ErrUncertain, "output is an effect")
}

func TestCommitFailsOnceItsAttemptHasEnded(t *testing.T) {
	require.NoError(t, retry.Commit(t.Context()), "outside an op")

	var contexts []context.Context
	require.NoError(t, layers(func(ctx context.Context) error {
		if contexts = append(contexts, ctx); len(contexts) == 1 {
			return errLost
		}
		assert.Error(t, retry.Commit(contexts[0]))
		return nil
	}, 3)(t.Context()))
	assert.Error(t, retry.Commit(contexts[1]))
}

func TestCommitTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, began := retry.Policy{CommitTimeout: time.Second, Backoff: retry.Constant(0)}, time.Now()
		err := p.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
			_, shown := ctx.Deadline()
			assert.False(t, shown)
			switch attempt, _ := retry.AttemptFrom(ctx); attempt.Number {
			case 1:
				<-ctx.Done()
				return ctx.Err()
			case 2:
				time.Sleep(2 * time.Second)
				return retry.Commit(ctx)
			}
			require.NoError(t, retry.Commit(ctx))
			time.Sleep(time.Hour)
			return ctx.Err()
		}))
		require.NoError(t, err)
		assert.Equal(t, time.Hour+3*time.Second, time.Since(began))
	})
}

func TestCommitTimeoutIsATimeoutOnAFakeClock(t *testing.T) {
	p, clock := fake(3)
	p.CommitTimeout, p.AttemptTimeout, p.Backoff = time.Second, time.Minute, retry.Constant(0)
	began := clock.Now()

	err := p.Do(t.Context(), retry.Idempotent(layers(retrytest.NewScript(retrytest.Hang).Run, 1)))

	assert.EqualError(t, err, "retry: gave up after 3 attempts: no output before CommitTimeout; try again later")
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.NotErrorIs(t, err, context.Canceled)
	assert.Equal(t, 3*time.Second, clock.Now().Sub(began))

	began = clock.Now()
	err = p.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		require.NoError(t, retry.Commit(ctx))
		return retrytest.NewScript(retrytest.Hang).Run(ctx)
	}))
	assert.Equal(t, 1, asError(t, err).Attempts)
	assert.Equal(t, time.Minute, clock.Now().Sub(began), "AttemptTimeout still applies")

	err = p.Do(t.Context(), retry.Idempotent(then(retrytest.NewScript(retrytest.Hang).Run, retry.Permanent(errBoom))))
	assert.Equal(t, retry.ErrNotRetryable, asError(t, err).Reason, "a marker stands")
}

func TestCommitTimeoutKeepsAMarkerAroundANestedCall(t *testing.T) {
	p, _ := fake(2)
	p.CommitTimeout = time.Second
	script := retrytest.NewScript(retrytest.Hang, nil)
	assert.NoError(t, p.Do(t.Context(), retry.AtMostOnce(func(ctx context.Context) error {
		return retry.NotSent(layers(script.Run, 1)(ctx))
	})))
}

func TestCommitTimeoutCutsASleepOnAFakeClock(t *testing.T) {
	p, clock := fake(1)
	p.CommitTimeout = time.Second
	began := clock.Now()

	err := p.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error { return clock.Sleep(ctx, time.Minute) }))

	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Equal(t, time.Second, clock.Now().Sub(began))
}

func TestCommitTimeoutIsRetriedWhenItRefusedANestedCall(t *testing.T) {
	p, clock := fake(3)
	p.CommitTimeout = time.Second

	err := p.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		_ = clock.Sleep(ctx, time.Minute)
		return layers(retrytest.NewScript().Run, 1)(ctx)
	}))

	assert.Equal(t, 3, asError(t, err).Attempts)
}

func TestCommitTimeoutKeepsProofThatNothingWasSent(t *testing.T) {
	p, clock := fake(3)
	p.CommitTimeout = time.Second

	err := p.Do(t.Context(), retry.AtMostOnce(func(ctx context.Context) error { return retry.NotSent(clock.Sleep(ctx, time.Minute)) }))

	assert.NotErrorIs(t, err, retry.ErrUncertain)
	assert.Equal(t, 3, asError(t, err).Attempts)
}
