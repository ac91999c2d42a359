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
	"github.com/retry/retry/internal/nest"
)

// wire watches one RoundTrip of Base. It learns whether the request left, and
// keeps net/http from sending it again behind our back, which that package does
// after a failure on a reused HTTP/1 connection and after some HTTP/2 resets.
//
// A nil *wire watches nothing, which is all that a plain read needs.
type wire struct {
	ctx    context.Context //nolint:containedctx // it lives for one attempt
	cancel context.CancelCauseFunc
	detach func() bool // ends the link from the attempt's timeout to cancel

	policed bool        // re-sends need permission
	permits func() bool // gives it; nil never does

	mu       sync.Mutex // hooks run on any goroutine
	sought   bool       // net/http has looked for a connection
	conns    int        // and has got this many
	awaiting bool       // the latest send has had no final reply
	interim  int        // the 1xx replies so far
	vetoed   net.Conn   // the connection of a forbidden re-send
}

const maxInterim = 10_000

var errResend = retry.Transient(errors.New("the connection or stream was lost before a reply came"))

func (x *exchange) newWire(attemptCtx context.Context) *wire {
	scope := nest.From(attemptCtx)
	policed := x.kind != read || scope.Budgeted()
	if !policed && !x.timed && x.scope.Attempt == nil {
		return nil
	}

	w := &wire{ctx: attemptCtx, policed: policed}
	if x.kind == read {
		w.permits = scope.TakeExtra
	}
	if x.timed {
		// The attempt's context ends with the attempt, and the body must outlive it.
		w.ctx, w.cancel = context.WithCancelCause(nest.With(x.req.Context(), scope))
		w.detach = context.AfterFunc(attemptCtx, func() { w.cancel(attemptCtx.Err()) })
	} else if policed && !hasBody(x.req) {
		w.ctx, w.cancel = context.WithCancelCause(attemptCtx)
	}
	trace := &httptrace.ClientTrace{GetConn: w.getConn, GotConn: w.gotConn}
	if policed {
		trace.WroteHeaders, trace.GotFirstResponseByte, trace.Got1xxResponse = w.wroteHeaders, w.gotReply, w.gotInterim
	}
	w.ctx = httptrace.WithClientTrace(w.ctx, trace)
	return w
}

// context returns the context to send under.
func (w *wire) context(attemptCtx context.Context) context.Context {
	if w == nil {
		return attemptCtx
	}
	return w.ctx
}

// seal stops re-sends of a request with a body: without GetBody there can be
// none. For one without a body, gotConn does it.
func (w *wire) seal(out *http.Request) {
	if w != nil && w.policed && hasBody(out) {
		out.GetBody, w.policed = nil, false // nothing is left to police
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
	if w.awaiting && w.policed && w.cancel != nil && (w.permits == nil || !w.permits()) {
		w.vetoed = info.Conn
		w.cancel(errResend)
	}
	w.conns++
	w.awaiting = true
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

// finish hands the context over to the response's body, or explains the failure.
func (w *wire) finish(attemptCtx context.Context, resp *http.Response, err error) (*http.Response, error) {
	if w == nil {
		return resp, midExchange(err)
	}
	if w.detach != nil && !w.detach() {
		if resp != nil {
			_ = resp.Body.Close()
		}
		err = attemptCtx.Err()
	}
	if err == nil {
		if w.cancel != nil {
			wrapBody(resp).cancel = w.cancel
		}
		return resp, nil
	}

	w.close()
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.vetoed != nil:
		return nil, errResend
	case !w.sought && malformed(err):
		return nil, retry.Rejected(err)
	case w.sought && w.conns == 0, w.conns == 1 && unprocessed(err):
		// A dial error alone would prove nothing, but this is the whole RoundTrip.
		return nil, retry.Mark(midExchange(err), retry.Verdict{Effect: retry.EffectNone})
	}
	return nil, midExchange(err)
}

func (w *wire) close() {
	if w != nil && w.detach != nil {
		w.detach()
	}
	if w != nil && w.cancel != nil {
		w.cancel(nil)
	}
}

// midExchange gives a bare EOF the context that makes it a network error.
func midExchange(err error) error {
	if errors.Is(err, io.EOF) {
		return &net.OpError{Op: "read", Net: "tcp", Err: err}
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
