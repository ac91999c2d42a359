package retrytest

import (
	"context"
	"sync"
	"time"
)

// WithTimeout returns a context that ends with context.DeadlineExceeded once
// the clock has moved on by d. Its Deadline method reports only ctx's deadline.
func (c *Clock) WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	t := &timeout{Context: ctx, clock: c, done: make(chan struct{}), followers: map[*func()]struct{}{}}
	follow := func() { _ = t.Err() } // which takes on the parent's error
	stops := []func() bool{context.AfterFunc(ctx, follow)}
	if outer, ok := ctx.Value(timeoutKey{}).(*timeout); ok {
		stops = append(stops, outer.AfterFunc(follow)) // before Advance returns
	}

	c.mu.Lock()
	t.due = c.after(d)
	alarm := c.schedule(t.due, func() { t.end(context.DeadlineExceeded) })
	c.mu.Unlock()
	if follow(); d <= 0 {
		alarm.fire()
	}
	return t, func() {
		for _, stop := range stops {
			stop()
		}
		c.cancel(alarm)
		follow()
		t.end(context.Canceled)
	}
}

type timeoutKey struct{}

// timeout is a context with a deadline in fake time. The standard ones cannot
// end with DeadlineExceeded other than by a real timer.
type timeout struct {
	context.Context //nolint:containedctx // it is a derived context

	clock *Clock
	due   time.Duration
	done  chan struct{}

	mu        sync.Mutex
	err       error
	followers map[*func()]struct{}
}

func (t *timeout) Done() <-chan struct{} { return t.done }

func (t *timeout) Err() error {
	if err := t.Context.Err(); err != nil {
		t.end(err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.err
}

func (t *timeout) Value(key any) any {
	if _, ok := key.(timeoutKey); ok {
		return t
	}
	return t.Context.Value(key)
}

// AfterFunc is how package context follows t. Calling f from end, and not on a
// new goroutine, means that derived contexts have ended when Advance returns.
func (t *timeout) AfterFunc(f func()) (stop func() bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err != nil {
		go f() // the caller may hold a lock that f needs
		return func() bool { return false }
	}
	t.followers[&f] = struct{}{}
	return func() bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		_, pending := t.followers[&f]
		delete(t.followers, &f)
		return pending
	}
}

func (t *timeout) end(err error) {
	t.mu.Lock()
	if t.err != nil {
		t.mu.Unlock()
		return
	}
	followers := t.followers
	t.err, t.followers = err, nil
	close(t.done)
	t.mu.Unlock()
	for f := range followers {
		(*f)()
	}
}
