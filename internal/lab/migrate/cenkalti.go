package migrate

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/retry/retry"
)

func beforeCenkalti(ctx context.Context, fetch lookup) (string, error) {
	return backoff.Retry(ctx, func() (string, error) {
		name, err := fetch(ctx)
		if errors.Is(err, errNotFound) {
			return "", backoff.Permanent(err)
		}
		return name, err
	}, backoff.WithMaxTries(5), backoff.WithMaxElapsedTime(time.Minute))
}

func afterCenkalti(ctx context.Context, fetch lookup) (string, error) {
	policy := retry.Policy{
		MaxAttempts: 5,
		Timeout:     time.Minute,
		Backoff:     retry.EqualJitter{Base: 500 * time.Millisecond, Cap: time.Minute},
		Classifier:  retry.RetryAll,
	}
	return retry.Get(ctx, policy, func(ctx context.Context) (string, error) {
		name, err := fetch(ctx)
		if errors.Is(err, errNotFound) {
			return "", retry.Permanent(err)
		}
		return name, err
	})
}
