package retryhttp

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"strings"
	"sync"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/known"
)

// wire watches one RoundTrip of Base. It learns whether the request left, and
// keeps net/http from sending it again unseen, which that package does after a
// failure on a reused HTTP/1 connection and after some HTTP/2 resets.
//
// A nil *wire watches nothing, which is all that a plain read needs.
type wire struct {
	trace  httptrace.ClientTrace
	cancel context.CancelCauseFunc // nil if re-sends need no permission
	permit func() bool             // gives that permission; nil never does

	mu       sync.Mutex // hooks run on any goroutine
	sought   bool       // net/http has looked for a connection
	conns    int        // and has got this many
	conn     net.Conn   // the latest of them
	awaiting bool       // the latest send has had no final reply
	wrote    bool       // all of it was written
	interim  int        // the 1xx replies so far
	vetoed   net.Conn   // the connection of a forbidden re-send
}

const maxInterim = 10_000

var errResend = retry.Transient(errors.New("the connection or stream was lost before a reply came"))

// watch returns the context for one send of s, and the wire that watches it.
func (s *sender) watch(ctx context.Context) (context.Context, *wire) {
	read := s.request.Kind == adapter.Read
	scope := adapter.ScopeOf(ctx)
	policed := !read || scope.Budgeted()
	if !policed && !s.request.Streaming && !s.scope.Nested() {
		return ctx, nil
	}

	w := new(wire)
	w.trace.GetConn, w.trace.GotConn = w.getConn, w.gotConn
	if policed {
		ctx, w.cancel = context.WithCancelCause(ctx)
		if read {
			w.permit = scope.Charge
		}
		w.trace.WroteHeaders, w.trace.WroteRequest = w.wroteHeaders, w.wroteRequest
		w.trace.GotFirstResponseByte, w.trace.Got1xxResponse = w.gotReply, w.gotInterim
	}
	return httptrace.WithClientTrace(ctx, &w.trace), w
}

// seal takes away the GetBody that net/http needs to re-send a body. That keeps the
// real error, which a veto loses. A wrapper in Base may set another, so gotConn still watches.
func (w *wire) seal(out *http.Request) {
	if w != nil && w.cancel != nil && hasBody(out) {
		out.GetBody = nil
	}
}

func (w *wire) getConn(string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sought = true
}

// gotConn precedes every send. If the send before it got no reply, this one is a re-send.
func (w *wire) gotConn(info httptrace.GotConnInfo) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.awaiting && w.cancel != nil && (w.permit == nil || !w.permit()) {
		w.vetoed = info.Conn
		w.cancel(errResend)
	}
	w.conns++
	w.conn = info.Conn
	w.awaiting, w.wrote = true, false
}

// wroteHeaders completes a veto. HTTP/2 checks the context before it writes, but
// HTTP/1 does not. Its connection serves this request alone, and the end of the
// request is still in a buffer.
func (w *wire) wroteHeaders() {
	w.mu.Lock()
	vetoed := w.vetoed
	w.mu.Unlock()
	if vetoed != nil {
		_ = vetoed.Close()
	}
}

func (w *wire) wroteRequest(info httptrace.WroteRequestInfo) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wrote = info.Err == nil
}

func (w *wire) gotReply() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.awaiting = false
}

// gotInterim takes back gotReply, since a 1xx settles nothing. net/http leaves
// it to this hook to end an endless run of them.
func (w *wire) gotInterim(int, textproto.MIMEHeader) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.awaiting = true
	if w.interim++; w.interim > maxInterim {
		return errors.New("retryhttp: too many 1xx responses")
	}
	return nil
}

// partial reports whether the request began to go out, and did not finish.
func (w *wire) partial() bool {
	if w == nil || w.cancel == nil {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.conns > 0 && !w.wrote
}

// canceller returns what ends the context of the send, or nil.
func (w *wire) canceller() context.CancelCauseFunc {
	if w == nil {
		return nil
	}
	return w.cancel
}

// explain returns Base's error, marked with what the wire proves.
func (w *wire) explain(err error) error {
	if w == nil {
		return midExchange(err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.vetoed != nil:
		return errResend
	case !w.sought && malformed(err):
		return retry.Rejected(err)
	case w.conns == 0 && (w.sought || known.IsTokenFailure(err)), w.conns == 1 && unprocessed(err):
		// A dial error alone would prove nothing, but this is the whole RoundTrip.
		return retry.Mark(midExchange(err), retry.Verdict{Effect: retry.EffectNone})
	case w.conns > 0 && known.IsVersionAlert(err): // the handshake agreed on one, so a record was damaged
		return retry.Transient(err)
	}
	return midExchange(err)
}

// midExchange gives a bare EOF, or a proxy's bare answer to CONNECT, the context
// that makes it a network error.
func midExchange(err error) error {
	switch {
	case errors.Is(err, io.EOF):
		return &net.OpError{Op: "read", Net: "tcp", Err: err}
	case known.IsConnectRefusal(err):
		return &net.OpError{Op: "proxyconnect", Net: "tcp", Err: err}
	}
	return err
}

// malformed reports whether net/http refused to send the request. It gives that
// only as text; should the text change, the outcome is merely unknown.
func malformed(err error) bool {
	return slices.ContainsFunc([]string{"net/http: invalid ", "unsupported protocol scheme ", "http: no Host in request URL"},
		func(prefix string) bool { return strings.HasPrefix(err.Error(), prefix) })
}

// unprocessed reports whether an HTTP/2 server promised that it ignored the
// request, by REFUSED_STREAM or GOAWAY. That too is only text.
func unprocessed(err error) bool {
	_, cause, ok := strings.Cut(err.Error(), "http2: Transport: cannot retry err [")
	return ok && (strings.Contains(cause, "; REFUSED_STREAM") || strings.Contains(cause, "graceful shutdown GOAWAY"))
}
