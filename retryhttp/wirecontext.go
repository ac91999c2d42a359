package retryhttp

import (
	"cmp"
	"context"
	"net/http/httptrace"
	"sync"
	"time"
)

// A wire is the context of its attempt, with hooks added and a way to cancel it. Those
// take a dozen allocations, so they are made when Base first asks something of the context.

// derived is that part of a wire.
type derived struct {
	mu     sync.Mutex
	ctx    context.Context //nolint:containedctx // nil until it is asked for
	cancel context.CancelCauseFunc
	cause  error // nil until the wire is cancelled
}

type wireKey struct{}

// Deadline implements context.Context.
func (w *wire) Deadline() (time.Time, bool) { return w.attempt.Deadline() }

// Done implements context.Context.
func (w *wire) Done() <-chan struct{} { return w.context().Done() }

// Err implements context.Context.
func (w *wire) Err() error { return w.context().Err() }

// Value implements context.Context.
func (w *wire) Value(key any) any {
	if _, ok := key.(wireKey); ok {
		return w
	}
	return w.context().Value(key)
}

func (w *wire) context() context.Context {
	d := &w.derived
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx == nil {
		if d.ctx, d.cancel = context.WithCancelCause(httptrace.WithClientTrace(w.attempt, w.hooks())); d.cause != nil {
			d.cancel(d.cause)
		}
	}
	return d.ctx
}

// cancel makes Base give up the send.
func (w *wire) cancel(cause error) {
	d := &w.derived
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.cause = cmp.Or(d.cause, cause); d.cancel != nil {
		d.cancel(d.cause)
	}
}

// end frees the context of a send that is over, and that of its attempt if it was kept.
func (w *wire) end() {
	if w.release != nil {
		w.release(nil)
	}
	w.cancel(context.Canceled)
}
