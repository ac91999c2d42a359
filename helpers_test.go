package retry_test

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/retrytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	errBoom = errors.New("boom") // no classifier knows it
	errLost = retry.Transient(errors.New("reply lost"))
	errDown = retry.NotSent(errors.New("not connected"))
)

// fake returns a policy of so many attempts on a self-advancing clock, whose
// jitter is always one half.
func fake(attempts int) (retry.Policy, *retrytest.Clock) {
	clock := retrytest.NewClock()
	return retry.Policy{MaxAttempts: attempts, Clock: clock, Rand: func() float64 { return 0.5 }}, clock
}

// instant returns a policy of so many attempts that never waits.
func instant(attempts int) retry.Policy {
	return retry.Policy{MaxAttempts: attempts, Backoff: retry.Constant(0)}
}

type runFunc = func(context.Context) error

func keyed(key retry.Key, run runFunc) retry.Op { return retry.Op{Key: key, Run: run} }

// calling returns an op's function that runs op under p.
func calling(p retry.Policy, op retry.Op) runFunc {
	return func(ctx context.Context) error { return do(ctx, p, op) }
}

func status(code int) error { return &retry.StatusError{Code: code} }

func asError(t *testing.T, err error) *retry.Error {
	t.Helper()
	e, ok := err.(*retry.Error) //nolint:errorlint // Do returns it unwrapped
	require.True(t, ok, "want a *retry.Error, got %T: %v", err, err)
	return e
}

// keyless returns an op that do sends as a protocol's write with no key and no declaration, such as a plain POST.
func keyless(run runFunc) retry.Op { return retry.Op{Run: run, KeyRetention: keylessMark} }

const keylessMark = math.MaxInt64

// do is p.Do, which also takes an op from keyless.
func do(ctx context.Context, p retry.Policy, op retry.Op) error {
	if op.KeyRetention == keylessMark {
		return adapter.Do(ctx, p, adapter.Request{Target: rand.Text()}, op.Run)
	}
	return p.Do(ctx, op)
}
