package outgoing_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/outgoing"
	"github.com/retry/retry/retrytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	errLost = retry.Transient(errors.New("reply lost"))
	errDown = retry.NotSent(errors.New("not connected"))

	instant = retry.Policy{Backoff: retry.Constant(0)}
	once    = retry.Policy{MaxAttempts: 1}
)

type runFunc = func(context.Context) error

// sending returns an op's function that makes the request so many times, or until it succeeds.
func sending(times int, r outgoing.Request, send runFunc) runFunc {
	return func(ctx context.Context) (err error) {
		for range times {
			if err = outgoing.Do(ctx, once, r, send); err == nil {
				break
			}
		}
		return err
	}
}

func keyed(run runFunc) retry.Op { return retry.Op{Key: "k", Run: run} }

func callError(t *testing.T, err error) *retry.Error {
	t.Helper()
	e, _ := errors.AsType[*retry.Error](err)
	require.NotNil(t, e, "%v", err)
	return e
}

func TestSuccessThatTheLoopAboveSendsAgainIsAFailure(t *testing.T) {
	script := retrytest.NewScript()
	err := instant.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		attempt, _ := retry.AttemptFrom(ctx)
		for range 3 {
			r := outgoing.Request{Kind: outgoing.Idempotent, Guarded: true, Call: fmt.Sprint("call ", attempt.Number)}
			require.NoError(t, outgoing.Do(ctx, once, r, script.Run))
		}
		return retry.Transient(&retry.StatusError{Code: 200, Err: errors.New("an error inside the reply")})
	}))
	assert.ErrorIs(t, err, retry.ErrExhausted)
	assert.Equal(t, 3, script.Calls())
}

func TestConditionalWriteIsAppliedOnce(t *testing.T) {
	stale := &outgoing.SendError{Err: &retry.StatusError{Code: 412}, ConditionFailed: true}
	put := func(ctx context.Context, p retry.Policy, version string, script *retrytest.Script) error {
		return outgoing.Do(ctx, p, outgoing.Request{Kind: outgoing.Idempotent, Target: "stock", Condition: version}, script.Run)
	}
	assert.NotErrorIs(t, put(t.Context(), instant, "1", retrytest.NewScript(errDown, stale)), retry.ErrUncertain)
	assert.ErrorIs(t, put(t.Context(), instant, "1", retrytest.NewScript(errLost, stale)), retry.ErrUncertain)

	script := retrytest.NewScript(errLost, nil)
	assert.ErrorIs(t, instant.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		return put(ctx, once, fmt.Sprint(script.Calls()), script) // it reads again, and finds its own change
	})), retry.ErrUncertain)
	assert.Equal(t, 1, script.Calls())

	script = retrytest.NewScript(errLost, nil)
	assert.NoError(t, instant.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		if err := put(ctx, once, "1", script); err != nil {
			return err
		}
		return put(ctx, once, "2", script)
	})), "a success under the same precondition settles it")
}

func TestBodyThatWasNotRewoundIsRefused(t *testing.T) {
	for _, c := range []struct {
		second  int64
		partial bool
		refused bool
	}{{0, false, true}, {40, true, true}, {40, false, false}, {50, true, false}, {100, true, false}, {-1, true, false}} {
		script := retrytest.NewScript(errLost, nil)
		err := instant.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
			r := outgoing.Request{Kind: outgoing.Idempotent, Size: []int64{100, c.second}[script.Calls()]}
			if r.Size > 0 {
				r.Unread = outgoing.NewUnread(r.Size, 1)
			}
			if c.partial {
				r.Unread.NewReading().Store(60)
			}
			return outgoing.Do(ctx, once, r, script.Run)
		}))
		if assert.Equal(t, c.refused, err != nil, c); c.refused {
			assert.ErrorContains(t, err, "rewind or reopen it")
		}
	}
}

func TestFailureIsReleasedBeforeEachWaitAndCarriesItsAdvice(t *testing.T) {
	released := 0
	failing := func(err error) error {
		return &outgoing.SendError{Err: err, Advice: "ask the owner", Release: func() { released++ }}
	}
	assert.ErrorIs(t, failing(errLost), errLost)
	assert.EqualError(t, failing(errLost), "reply lost")

	script := retrytest.NewScript(failing(errDown), failing(retry.Rejected(errors.New("no"))))
	err := instant.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error { return outgoing.Do(ctx, instant, outgoing.Request{}, script.Run) }))
	assert.EqualError(t, err, "retry: not retryable after 2 attempts: no; ask the owner")
	assert.Equal(t, 1, released)
}

func TestKeepLetsAReplyOutliveTheTimeouts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reply context.Context
		var release context.CancelCauseFunc
		p := retry.Policy{AttemptTimeout: time.Second, Backoff: retry.Constant(0)}
		require.NoError(t, outgoing.Do(t.Context(), p, outgoing.Request{Kind: outgoing.Read, Streaming: true}, func(ctx context.Context) (err error) {
			if reply == nil {
				time.Sleep(2 * time.Second) // too slow, the first time
			}
			reply = ctx
			release, err = outgoing.Keep(ctx)
			return err
		}))
		time.Sleep(time.Hour)
		require.NoError(t, reply.Err())
		release(nil)
		assert.Error(t, reply.Err())
	})
}

func TestScope(t *testing.T) {
	outside := outgoing.ScopeOf(t.Context())
	assert.False(t, outside.Nested() || outside.Budgeted())
	assert.WithinDuration(t, time.Now(), outside.Now(), time.Minute)

	clock := retrytest.NewClock()
	require.NoError(t, retry.Policy{Budget: 2, Clock: clock}.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		s := outgoing.ScopeOf(ctx)
		assert.Equal(t, []bool{true, true, true, false}, []bool{s.Nested(), s.Budgeted(), s.Charge(), s.Charge()})
		assert.Equal(t, clock.Now(), s.Now())
		return nil
	})))
}

func TestStreamingSendThatReturnsItsContextsErrorHasTimedOut(t *testing.T) {
	for reason, p := range map[error]retry.Policy{
		retry.ErrExhausted: {AttemptTimeout: time.Second}, context.DeadlineExceeded: {Timeout: time.Second, CommitTimeout: time.Minute},
	} {
		p.Clock = retrytest.NewClock()
		e := callError(t, outgoing.Do(t.Context(), p, outgoing.Request{Kind: outgoing.Read, Streaming: true}, retrytest.NewScript(retrytest.Hang).Run))
		assert.Equal(t, reason, e.Reason)
		assert.EqualError(t, e.Err, "context deadline exceeded")
	}
}
