package timer

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// Timeouts say when the context of an attempt ends. Either duration may be Never.
type Timeouts struct {
	Deadline    time.Duration // shows in the context's Deadline, so nothing can lift it
	Alarm       time.Duration // cancels it with context.DeadlineExceeded as the cause, unless it is stopped first
	Cancellable bool          // Cancel is needed even if neither is set
}

// A Timer ends the context of an attempt. A nil Timer is that of a context with no timeouts.
type Timer struct {
	Serial uint64 // greater for one that started later

	endDeadline context.CancelFunc      // may be nil
	cancel      context.CancelCauseFunc // may be nil

	mu    sync.Mutex
	alarm interface{ Stop() bool } // nil once stopped
	late  bool                     // the alarm went off first
	kept  bool
}

var started atomic.Uint64

// Start returns a copy of ctx with these timeouts, counted from now.
// Call [Timer.Release] when the attempt returns.
func Start(ctx context.Context, clock Clock, now time.Time, limits Timeouts) (context.Context, *Timer) {
	if limits == (Timeouts{Deadline: Never, Alarm: Never}) {
		return ctx, nil
	}
	t := &Timer{Serial: started.Add(1)}
	if limits.Deadline != Never {
		ctx, t.endDeadline = withDeadline(ctx, clock, now, limits.Deadline)
	}
	switch _, isReal := clock.(realClock); {
	case limits.Alarm != Never && isReal:
		ctx, t.cancel = context.WithCancelCause(ctx)
		t.alarm = time.AfterFunc(limits.Alarm, func() { t.cancel(context.DeadlineExceeded) })
	case limits.Alarm != Never:
		timed, release := clock.WithTimeout(ctx, limits.Alarm)
		ctx, t.cancel = context.WithCancelCause(withValues{ctx, timed})
		t.alarm = fakeAlarm{AfterFunc(timed, func() { t.cancel(context.Cause(timed)) }), timed.Err, release}
	case limits.Cancellable:
		ctx, t.cancel = context.WithCancelCause(ctx)
	}
	return ctx, t
}

// AfterFunc is context.AfterFunc, but prefers ctx's own method. That of a fake clock
// starts no goroutine, so f has run by the time that the clock has moved.
func AfterFunc(ctx context.Context, f func()) (stop func() bool) {
	if own, ok := ctx.(interface{ AfterFunc(func()) func() bool }); ok {
		return own.AfterFunc(f)
	}
	return context.AfterFunc(ctx, f)
}

// Stop stops the alarm, and reports whether that was in time. The context goes on.
func (t *Timer) Stop() bool {
	if t == nil {
		return true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.alarm != nil {
		t.late, t.alarm = !t.alarm.Stop(), nil
	}
	return !t.late
}

// Keep is Stop for a context that must outlive Release. If it is in time, the context
// lasts until Cancel or its deadline. Call it and Release on one goroutine.
func (t *Timer) Keep() bool {
	t.kept = t.Stop()
	return t.kept
}

// Release ends the context, unless that was kept.
func (t *Timer) Release() {
	if t != nil && !t.kept {
		t.Cancel(nil)
	}
}

// Cancel ends the context with cause, which may be nil.
func (t *Timer) Cancel(cause error) {
	if t.Stop(); t.cancel != nil {
		t.cancel(cause)
	}
	if t.endDeadline != nil {
		t.endDeadline()
	}
}

// An Error is a timeout that its op saw as a cancellation, because it came from an alarm.
// It matches all else that the op's error does, which is why it has no Unwrap.
type Error struct {
	Err  error
	Text string
}

func (e Error) Error() string { return e.Text }

// Timeout is true.
func (e Error) Timeout() bool { return true }

// Is serves errors.Is.
func (e Error) Is(target error) bool {
	return target == context.DeadlineExceeded || target != context.Canceled && errors.Is(e.Err, target)
}

// As serves errors.As.
func (e Error) As(target any) bool { return errors.As(e.Err, target) }

type fakeAlarm struct {
	stop    func() bool
	err     func() error
	release context.CancelFunc
}

func (a fakeAlarm) Stop() bool {
	defer a.release()
	return a.stop() || !errors.Is(a.err(), context.DeadlineExceeded) // a cancellation is no timeout
}

// withValues has the values of a fake clock's timeout for as long as that runs,
// which is how that clock finds the timeout that an op is waiting for.
//
//nolint:containedctx // it is a derived context
type withValues struct {
	context.Context
	timed context.Context
}

func (c withValues) Value(key any) any {
	if c.timed.Err() == nil {
		return c.timed.Value(key)
	}
	return c.Context.Value(key)
}

// AfterFunc lets package context follow c without a goroutine.
func (c withValues) AfterFunc(f func()) (stop func() bool) { return AfterFunc(c.Context, f) }
