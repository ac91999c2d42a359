package retrygrpc

import (
	"context"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// An opener opens the streams of one call.
type opener struct {
	*call
	caller   context.Context //nolint:containedctx // a stream lives under its caller's context
	desc     *grpc.StreamDesc
	streamer grpc.Streamer
	attempts int
}

// openOnce opens a client stream. It is never retried, but goes through the loop
// so that budgets count it and enclosing ops learn of the write.
func (o *opener) openOnce() (grpc.ClientStream, error) {
	o.policy.MaxAttempts, o.policy.ResetAfter, o.settings.AddKey, o.clientStream = 1, 0, false, true
	var s *stream
	err := o.do(o.caller, nil, func(ctx context.Context) error {
		s = o.newStream(ctx)
		return s.endAttempt(s.within(ctx, s.open))
	})
	if err != nil {
		o.finish(err)
		return nil, err
	}
	return s, nil
}

// A stream is one attempt at a streaming call. If the attempt succeeds, the
// caller goes on using it after the attempt's context has ended.
type stream struct {
	grpc.ClientStream // nil until open succeeds
	*opener

	ctx    context.Context //nolint:containedctx // the stream's own
	cancel context.CancelFunc
	wire   *wire
}

func (o *opener) newStream(attempt context.Context) *stream {
	ctx, cancel := context.WithCancel(streamContext{o.caller, context.WithoutCancel(attempt)})
	o.attempts++
	return &stream{opener: o, ctx: ctx, cancel: cancel, wire: newWire()}
}

// streamContext has the lifetime of the caller's context and the values of an attempt's.
//
//nolint:containedctx // it is a derived context
type streamContext struct {
	context.Context
	values context.Context
}

func (c streamContext) Value(key any) any {
	if v := c.values.Value(key); v != nil {
		return v
	}
	return c.Context.Value(key) // this is how package context finds what cancels c
}

func (s *stream) open() error {
	onClosedConn := grpc.OnFinish(func(err error) {
		if status.Code(err) == codes.Canceled { // the caller need not read on to release s
			s.cancel()
		}
	})
	var err error
	s.ClientStream, err = s.streamer(s.ctx, s.desc, s.conn, s.method, append(s.wire.join(s.opts), onClosedConn)...)
	return err
}

// within runs step, and breaks the stream off if attempt ends meanwhile.
func (s *stream) within(attempt context.Context, step func() error) error {
	stop := context.AfterFunc(attempt, s.cancel)
	err := step()
	if !stop() {
		return contextError(attempt)
	}
	return err
}

// endAttempt ends the attempt: it releases s after a failure, and keeps it for the caller if err is nil.
func (s *stream) endAttempt(err error) error {
	if err != nil {
		defer s.cancel()
		return s.wire.explain(err, s.call)
	}
	if len(s.onFinish) > 0 {
		context.AfterFunc(s.ctx, func() { s.finish(contextError(s.ctx)) }) // if it is abandoned
	}
	return nil
}

// SendMsg implements grpc.ClientStream.
func (s *stream) SendMsg(m any) error {
	err := s.ClientStream.SendMsg(m)
	if err == nil || isEOF(err) { // after io.EOF, RecvMsg has the status
		return err
	}
	return s.end(s.broken(err))
}

// RecvMsg implements grpc.ClientStream.
func (s *stream) RecvMsg(m any) error {
	return s.delivered(s.ClientStream.RecvMsg(m))
}

// delivered takes the outcome of a read on its way to the caller.
func (s *stream) delivered(err error) error {
	switch {
	case err == nil && s.desc.ServerStreams:
		return nil
	case err == nil, isEOF(err):
		_ = s.end(nil)
		return err
	}
	return s.end(s.broken(err))
}

func (s *stream) end(err error) error {
	s.finish(err)
	s.cancel()
	return err
}

// broken returns the error for a failure that comes too late to be retried here.
// An enclosing op can open the stream anew. The server may have done part of the
// work by now, so no status proves that nothing happened.
func (s *stream) broken(err error) error {
	return withStatus(adapter.Broke(s.caller, s.policy, s.request, adapter.Ending{
		Reason: retry.ErrNotRetryable, Why: "the stream failed after it had begun", Attempts: s.attempts,
		Last: retry.Failure{Err: s.wire.explain(err, s.call)},
	}))
}

// isEOF reports whether err is the end of a stream. An io.EOF inside another error is a failure.
func isEOF(err error) bool { return err == io.EOF } //nolint:errorlint // see above
