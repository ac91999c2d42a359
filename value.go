package retry

import "context"

// Get is [Policy.Do] for an [Idempotent] op that returns a value.
// On failure the value is the zero T.
func Get[T any](ctx context.Context, p Policy, run func(context.Context) (T, error)) (T, error) {
	return doValue(ctx, &p, &Op{Idempotent: true}, run)
}

// Send is [Policy.Do] for a [Keyed] op that returns a value.
// On failure the value is the zero T.
func Send[T any](ctx context.Context, p Policy, key Key, run func(context.Context, Key) (T, error)) (T, error) {
	var withKey func(context.Context) (T, error)
	if run != nil {
		withKey = func(ctx context.Context) (T, error) { return run(ctx, key) }
	}
	return doValue(ctx, &p, &Op{Key: key}, withKey)
}

// SendOnce is [Policy.Do] for an [AtMostOnce] op that returns a value.
// On failure the value is the zero T.
func SendOnce[T any](ctx context.Context, p Policy, run func(context.Context) (T, error)) (T, error) {
	return doValue(ctx, &p, &Op{AtMostOnce: true}, run)
}

func doValue[T any](ctx context.Context, p *Policy, op *Op, run func(context.Context) (T, error)) (T, error) {
	var result T
	if run == nil {
		return result, p.do(ctx, op, nil)
	}
	err := p.do(ctx, op, func(ctx context.Context) error {
		value, err := run(ctx)
		if err == nil {
			result = value
		}
		return err
	})
	return result, err
}
