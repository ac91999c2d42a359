package outbox

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/store"
)

// runHook calls OnSettle in tx, which has saved c. It returns when the hook's time is up, even if
// the hook does not. After an error the caller must end tx without touching it.
func (o *Outbox) runHook(ctx context.Context, tx store.Session, c *change) error {
	stuck, timeout := &c.action.stuckHooks, c.action.policy.AttemptTimeout
	if err := stuck.admit(c.id); err != nil {
		return err
	}
	fns, err := o.bind(ctx, c.action, &c.row)
	if err != nil {
		return err
	}
	shared, err := readWorkflows(ctx, tx, []*row{&c.row}, store.NoLock)
	if err != nil {
		return err
	}
	record := c.record()
	shared.fill(&record, &c.row)

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	failure, returned := error(hookError("it did not return")), make(chan struct{}) // which stands if the hook ends its goroutine
	go func() {
		defer close(returned)
		ctx, end := o.trace(ctx, &c.row, StepSettle)
		defer func() { end(failure) }()
		failure = o.contain(ctx, string(StepSettle), &c.row, func() error { return fns.settle(ctx, tx.Native(), record) })
	}()
	select {
	case <-returned:
		return cmp.Or(failure, ctx.Err()) // a statement that was cut off may have ended the transaction
	case <-ctx.Done():
		stuck.add(c.id, returned)
		return hookError("it had not returned when its context ended: " + ctx.Err().Error())
	}
}

// A hookError is the outbox's own word on a hook, and so is fit for the log.
type hookError string

func (e hookError) Error() string { return string(e) }

// logHookFailure logs why c's hook was rolled back, and returns that as it is stored.
func (o *Outbox) logHookFailure(ctx context.Context, c *change, err error) string {
	var failure any = retry.Failure{Err: err}
	if own, ok := err.(hookError); ok { //nolint:errorlint // it is never wrapped, and another's Unwrap may panic
		failure = slog.GroupValue(slog.String("error", string(own)))
	}
	o.cfg.Logger.ErrorContext(ctx, "outbox: OnSettle failed, and will run again", c.attrs("state", c.State, "failure", failure)...)
	return "OnSettle: " + describe(err)
}

// longestHook returns the most time that a registered hook may take.
func (o *Outbox) longestHook() (longest time.Duration) {
	for _, a := range o.registered() {
		if a.hooked {
			longest = max(longest, min(a.policy.AttemptTimeout, 24*time.Hour))
		}
	}
	return longest
}

// maxStuckHooks is how many calls of one action's hook may outlive their timeout
// before no more are made. Each would keep a worker from other actions that long.
const maxStuckHooks = 3

// stuckHooks holds the calls of one action's hook that have outlived their timeout.
type stuckHooks struct {
	mu    sync.Mutex
	calls map[retry.Key]<-chan struct{} // by operation; closed when the call returns
}

func (s *stuckHooks) add(id retry.Key, returned <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls == nil {
		s.calls = make(map[retry.Key]<-chan struct{})
	}
	s.calls[id] = returned
}

// admit returns an error if the hook should not be called for this operation now.
func (s *stuckHooks) admit(id retry.Key) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for other, returned := range s.calls {
		select {
		case <-returned:
			delete(s.calls, other)
		default:
		}
	}
	switch {
	case s.calls[id] != nil:
		return hookError("its last call ignores its timeout, and has still not returned")
	case len(s.calls) >= maxStuckHooks:
		return hookError(fmt.Sprintf("%d of its calls ignore their timeout, and have still not returned", len(s.calls)))
	}
	return nil
}
