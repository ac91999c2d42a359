package migrate

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	avast "github.com/avast/retry-go/v4"
	"github.com/cenkalti/backoff/v5"
	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBusy, errOther = errors.New("busy"), errors.New("other")

// scripted returns a lookup that finds a name even when it fails.
func scripted(steps ...error) (lookup, *retrytest.Script) {
	script := retrytest.NewScript(steps...)
	return func(ctx context.Context) (string, error) { return "gopher", script.Run(ctx) }, script
}

func TestBeforeAndAfterAgree(t *testing.T) {
	for name, loop := range map[string]func(context.Context, lookup) (string, error){
		"before cenkalti": beforeCenkalti, "after cenkalti": afterCenkalti,
		"before avast": beforeAvast, "after avast": afterAvast,
	} {
		for _, want := range []struct {
			last  error
			calls int
		}{{nil, 2}, {errNotFound, 2}, {errBusy, 5}} {
			synctest.Test(t, func(t *testing.T) {
				fetch, script := scripted(errBusy, want.last)
				got, err := loop(t.Context(), fetch)
				assert.ErrorIs(t, err, want.last, name)
				assert.Equal(t, want.calls, script.Calls(), name)
				if want.last == nil {
					assert.Equal(t, "gopher", got, name)
				}
			})
		}
	}
}

func TestAnUnknownErrorIsNotRetriedByDefault(t *testing.T) {
	fetch, script := scripted(errBusy)
	_, err := retry.Get(t.Context(), retry.Policy{}, fetch)
	assert.ErrorIs(t, err, retry.ErrNotRetryable)
	assert.Equal(t, 1, script.Calls())
}

func TestCenkaltiReturnsTheBareErrorAndTheLastValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fetch, _ := scripted(errBusy)
		name, err := beforeCenkalti(t.Context(), fetch)
		assert.Same(t, errBusy, err)
		assert.Equal(t, "gopher", name)

		name, err = afterCenkalti(t.Context(), fetch)
		assert.NotSame(t, errBusy, err)
		assert.Empty(t, name)
	})
}

func TestTimeoutEndsTheAttemptsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := func(ctx context.Context) (string, error) {
			select {
			case <-time.After(time.Hour):
				return "gopher", nil
			case <-ctx.Done():
				return "", ctx.Err()
			}
		}
		_, err := beforeCenkalti(t.Context(), slow)
		assert.NoError(t, err)
		_, err = afterCenkalti(t.Context(), slow)
		assert.ErrorIs(t, err, context.DeadlineExceeded)

		var afterwards func() error
		keep := func(ctx context.Context) (string, error) { afterwards = ctx.Err; return "", nil }
		_, _ = beforeCenkalti(t.Context(), keep)
		assert.NoError(t, afterwards())
		_, _ = afterCenkalti(t.Context(), keep)
		assert.Error(t, afterwards())
	})
}

func TestCenkaltiRunsUnderAContextThatIsDone(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	fetch, script := scripted()
	_, _ = afterCenkalti(ctx, fetch)
	assert.Zero(t, script.Calls())
	_, _ = beforeCenkalti(ctx, fetch)
	assert.Equal(t, 1, script.Calls())
}

func TestAHintOverAMinuteEndsTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fetch, _ := scripted(backoff.RetryAfter(120), nil)
		_, err := backoff.Retry(t.Context(), func() (string, error) { return fetch(t.Context()) })
		assert.NoError(t, err)

		fetch, _ = scripted(retry.After(errBusy, 2*time.Minute), nil)
		_, err = retry.Get(t.Context(), retry.Policy{}, fetch)
		assert.ErrorIs(t, err, retry.ErrHintTooLong)
	})
}

func TestAvastMatchesEveryAttemptsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fetch, _ := scripted(errOther, errBusy)
		_, err := beforeAvast(t.Context(), fetch)
		assert.ErrorIs(t, err, errOther)

		fetch, _ = scripted(errOther, errBusy)
		_, err = afterAvast(t.Context(), fetch)
		assert.NotErrorIs(t, err, errOther)
		if failure, ok := errors.AsType[*retry.Error](err); assert.True(t, ok) {
			assert.ErrorIs(t, failure.History[0].Err, errOther)
		}
	})
}

func TestAvastReportsARetryAfterTheLastAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var theirs, ours []int
		_ = avast.Do(func() error { return errBusy }, avast.Attempts(3),
			avast.OnRetry(func(n uint, _ error) { theirs = append(theirs, int(n)) }))
		assert.Equal(t, []int{0, 1, 2}, theirs)

		fetch, _ := scripted(retry.Transient(errBusy))
		_, _ = retry.Get(t.Context(), retry.Policy{Observe: func(_ context.Context, event retry.Event) {
			if event.Kind == retry.EventRetry {
				ours = append(ours, event.Attempt)
			}
		}}, fetch)
		assert.Equal(t, []int{1, 2}, ours)
	})
}
