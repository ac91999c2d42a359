package migrate

import (
	"context"
	"errors"
	"time"

	avast "github.com/avast/retry-go/v4"

	"github.com/retry/retry"
)

func beforeAvast(ctx context.Context, fetch lookup) (string, error) {
	return avast.DoWithData(
		func() (string, error) { return fetch(ctx) },
		avast.Context(ctx),
		avast.Attempts(5),
		avast.Delay(200*time.Millisecond),
		avast.MaxDelay(5*time.Second),
		avast.RetryIf(func(err error) bool { return !errors.Is(err, errNotFound) }),
	)
}

func afterAvast(ctx context.Context, fetch lookup) (string, error) {
	policy := retry.Policy{
		MaxAttempts: 5,
		Backoff:     retry.FullJitter{Base: 200 * time.Millisecond, Cap: 5 * time.Second},
		Classifier: func(err error) retry.Verdict {
			if errors.Is(err, errNotFound) {
				return retry.Verdict{Class: retry.ClassPermanent}
			}
			return retry.RetryAll(err)
		},
	}
	return retry.Get(ctx, policy, fetch)
}
