package retrytest

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/retry/retry"
)

// Hang is a step of a [Script] that blocks until the attempt's context ends and
// then returns that context's error. On a clock from [NewClock], time jumps to
// the timeout.
var Hang = errors.New("retrytest: hang") //nolint:revive,errname,staticcheck // a step, never returned

// A Script is an operation whose attempts end as a test dictates. Use its Run
// method as an op's function. It is safe for concurrent use.
type Script struct {
	steps []error

	mu   sync.Mutex
	seen []retry.Attempt
}

// NewScript returns a script that takes one step for each call: an error fails,
// nil succeeds, and [Hang] hangs. The last step repeats; with none, every call succeeds.
func NewScript(steps ...error) *Script {
	return &Script{steps: slices.Clone(steps)}
}

// Run takes the next step.
func (s *Script) Run(ctx context.Context) error {
	attempt, _ := retry.AttemptFrom(ctx)
	s.mu.Lock()
	s.seen = append(s.seen, attempt)
	n := min(len(s.seen), len(s.steps))
	s.mu.Unlock()

	switch {
	case n == 0:
		return nil
	case s.steps[n-1] == Hang: //nolint:errorlint // the step itself
		return hang(ctx)
	}
	return s.steps[n-1]
}

// Calls returns how often Run has been called.
func (s *Script) Calls() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.seen)
}

// Attempts returns what [retry.AttemptFrom] said in each call of Run.
func (s *Script) Attempts() []retry.Attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.seen)
}

func hang(ctx context.Context) error {
	if ctx.Done() == nil {
		return retry.Permanent(errors.New("retrytest: Hang would never end; set Policy.AttemptTimeout or Policy.Timeout"))
	}
	if t, ok := ctx.Value(timeoutKey{}).(*timeout); ok {
		if t.clock.manual {
			t.clock.block(ctx, t.due)
		} else {
			t.clock.run(ctx, t.due)
		}
	}
	<-ctx.Done()
	return ctx.Err()
}
