package retryhttp

import (
	"errors"
	"io"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/outgoing"
)

// This file has what a wire proves about a request that got no response. net/http gives
// much of that only as text. Should a text change, the outcome is merely unknown.

// A fate is what became of such a request, as far as that decides whether net/http would have sent it again.
type fate uint8

const (
	failed  fate = iota // it would not
	unsent              // the request took a connection, but never left
	ignored             // it left, and the server promised that it would not act on it
	dropped             // it left, and its connection or stream was lost
)

var errResend = retry.Transient(known.ErrLost)

// explain returns the request's fate, and Base's error, marked with what the wire proves.
func (w *wire) explain(err error) (fate, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f, err := w.prove(err)
	if w.nested.Load() {
		f = failed
	}
	return f, err
}

func (w *wire) prove(err error) (fate, error) {
	if w.vetoed != nil {
		err = errResend
	}
	if text, ok := strings.CutSuffix(err.Error(), defineGetBody); ok && errors.Unwrap(err) == nil {
		err = errors.New(text)
	}
	err = midExchange(err)
	switch text, one := err.Error(), w.conns == 1 && w.latest.awaiting; {
	case !w.sought && w.conns == 0 && malformed(text):
		return failed, retry.Rejected(err)
	case w.conns == 0 && (w.unsent > 0 || w.skipped) && lostConnection(err):
		return unsent, retry.NotSent(err)
	case one && w.neverLeft(err):
		if c := w.latest; !c.reused && w.send.unsent > 0 && !speaksHTTP2(w.send.exchange.base, c.conn) { // the server may be closing them all
			return failed, retry.NotSent(err)
		}
		return unsent, retry.NotSent(err)
	case w.latest.resend && w.latest.conn != nil && w.neverLeft(err): // but an earlier send did
		return unsent, err
	case w.conns == 0 && (w.sought || known.IsTokenFailure(err)):
		// A dial error alone would prove nothing, but this is the whole RoundTrip.
		return failed, retry.Mark(err, retry.Verdict{Effect: retry.EffectNone})
	case one && (w.refused || unprocessed(text)):
		return ignored, retry.NotSent(err)
	case w.conns > 0 && known.IsVersionAlert(err): // the handshake agreed on one, so a record was damaged
		return failed, retry.Transient(err)
	case w.vetoed != nil, strings.Contains(text, cannotRetry), w.kind() == outgoing.Keyed && w.latest.lostStale(err):
		return dropped, err
	}
	return failed, err
}

// lostConnection reports whether err is what net/http, or a veto, makes of a connection that is gone.
func lostConnection(err error) bool {
	return known.Plain.IsLostConnection(midExchange(err))
}

// neverLeft reports whether err shows that nothing went down the latest connection. A hook that
// has not run is proof only once net/http has stopped writing, which a cancellation does not wait for.
func (w *wire) neverLeft(err error) bool {
	for link := err; link != nil; link = errors.Unwrap(link) {
		if reflect.TypeOf(link).String() == "http.nothingWrittenError" || link.Error() == known.ClosedIdle && w.isDirect() {
			return true
		}
	}
	return !w.latest.left && w.Err() == nil && lostConnection(err) && !isQUIC(w.latest.conn)
}

// lostStale reports whether err is the loss of an HTTP/1 connection that may have been dead when the request took it.
func (c carrier) lostStale(err error) bool {
	return c.http1 && c.reused && c.awaiting && lostConnection(err)
}

// net/http does not say why it sends a request again. In two cases that shows all the same,
// provided that no wrapper can have decided it.

// resendsOnlyUnwritten reports whether net/http would send this request again only if it had written none of it.
func (w *wire) resendsOnlyUnwritten() bool {
	return w.latest.http1 && w.isDirect() && !isReplayable(&w.send.out)
}

// isReplayable reports whether net/http sends req again after the loss of a reused HTTP/1 connection.
func isReplayable(req *http.Request) bool {
	_, keyed := req.Header["Idempotency-Key"]
	_, alsoKeyed := req.Header["X-Idempotency-Key"]
	return keyed || alsoKeyed || isPlainRead(req.Method)
}

// staysOnlyIfRefused reports whether a re-send down next follows a REFUSED_STREAM. After a GOAWAY, and
// after a PROTOCOL_ERROR, which promises nothing, HTTP/2 takes another connection.
func (w *wire) staysOnlyIfRefused(next net.Conn) bool {
	return w.isDirect() && !w.latest.http1 && reflect.ValueOf(next).Comparable() && next == w.latest.conn && !isQUIC(next)
}

func (w *wire) isDirect() bool {
	_, direct := w.send.exchange.base.(*http.Transport)
	return direct
}

// midExchange gives a bare EOF, a bare "closed" from TLS, or a proxy's bare answer to CONNECT, the context
// that makes it a network error.
func midExchange(err error) error {
	switch {
	case errors.Is(err, io.EOF):
		return &net.OpError{Op: "read", Net: "tcp", Err: err}
	case errors.Is(err, net.ErrClosed) && !errors.As(err, new(*net.OpError)):
		return &net.OpError{Op: "write", Net: "tcp", Err: err}
	case known.IsConnectRefusal(err):
		return &net.OpError{Op: "proxyconnect", Net: "tcp", Err: err}
	}
	return err
}

// malformed reports whether net/http refused to send the request.
func malformed(text string) bool {
	return slices.ContainsFunc([]string{"net/http: invalid ", "unsupported protocol scheme ", "http: no Host in request URL"},
		func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// cannotRetry precedes the reason for which HTTP/2 would have sent a request again, given a GetBody.
const cannotRetry = "http2: Transport: cannot retry err ["

// defineGetBody follows that reason. It would mislead, since this package has taken GetBody away.
const defineGetBody = " after Request.Body was written; define Request.GetBody to avoid this error"

// unprocessed reports whether an HTTP/2 server promised that it ignored the request, by REFUSED_STREAM or GOAWAY.
func unprocessed(text string) bool {
	_, cause, ok := strings.Cut(text, cannotRetry)
	return ok && (strings.Contains(cause, "; REFUSED_STREAM") || strings.Contains(cause, "graceful shutdown GOAWAY"))
}
