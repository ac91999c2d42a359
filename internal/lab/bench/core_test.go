// Package bench_test measures the cost of a call beside other retry libraries.
// Each peer is set up once, outside the loop, wherever its API allows that.
package bench_test

import (
	"context"
	"errors"
	"testing"
	"time"

	avast "github.com/avast/retry-go/v4"
	"github.com/cenkalti/backoff/v5"
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	sethvargo "github.com/sethvargo/go-retry"
	"go.uber.org/goleak"

	"github.com/retry/retry"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// contender is one library's way to make a call.
type contender struct {
	name string
	call func() error
}

func race(b *testing.B, contenders []contender) {
	b.Helper()
	for _, c := range contenders {
		b.Run("lib="+c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := c.call(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// threeAttempts returns calls of three attempts with no wait, whose op fails so many times.
func threeAttempts(failures int) []contender {
	ctx, errDown, calls := context.Background(), errors.New("down"), 0
	failWith := func(err error) error {
		if calls++; calls <= failures {
			return err
		}
		calls = 0
		return nil
	}

	policy, transient := retry.Policy{Backoff: retry.Constant(0)}, retry.Transient(errDown)
	op := retry.Idempotent(func(context.Context) error { return failWith(transient) })

	noWait := sethvargo.BackoffFunc(func() (time.Duration, bool) { return 0, false })
	retryable := sethvargo.RetryableError(errDown)

	backoffOptions := []backoff.RetryOption{backoff.WithMaxTries(3), backoff.WithBackOff(&backoff.ZeroBackOff{})}
	avastOptions := []avast.Option{avast.Context(ctx), avast.Attempts(3), avast.Delay(0), avast.DelayType(avast.FixedDelay)}
	executor := failsafe.With(retrypolicy.NewBuilder[any]().WithMaxAttempts(3).Build()).WithContext(ctx)

	return []contender{
		{"retry", func() error { return policy.Do(ctx, op) }},
		{"sethvargo", func() error {
			// Its limit counts, so each call needs a new one.
			return sethvargo.Do(ctx, sethvargo.WithMaxRetries(2, noWait), func(context.Context) error { return failWith(retryable) })
		}},
		{"cenkalti", func() error {
			_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, failWith(errDown) }, backoffOptions...)
			return err
		}},
		{"avast", func() error { return avast.Do(func() error { return failWith(errDown) }, avastOptions...) }},
		{"failsafe", func() error { return executor.Run(func() error { return failWith(errDown) }) }},
	}
}

func BenchmarkFirstTry(b *testing.B)    { race(b, threeAttempts(0)) }
func BenchmarkTwoFailures(b *testing.B) { race(b, threeAttempts(2)) }
