package retryhttp

import (
	"cmp"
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
	"sync/atomic"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/outgoing"
)

// A wire watches one RoundTrip of Base. It learns whether the request left, and
// keeps net/http from sending it again unseen, which that package does after a
// failure on a reused HTTP/1 connection and after some HTTP/2 resets. A write is
// never sent again so. A read is, within the limits of its call.
type wire struct {
	context.Context //nolint:containedctx // it is a derived context

	cancel  context.CancelCauseFunc
	trace   httptrace.ClientTrace
	base    http.RoundTripper
	scope   outgoing.Scope
	read    bool
	keyless bool
	inner   atomic.Int32 // the sends in progress of a Transport or Guard inside Base

	mu       sync.Mutex // hooks run on any goroutine
	sought   bool       // net/http has looked for a connection
	conns    int        // and has got this many
	conn     net.Conn   // the latest of them
	awaiting bool       // the latest send has had no final reply
	left     bool       // its headers were written
	wrote    bool       // all of it was written
	interim  int        // the 1xx replies so far
	allowed  int        // the re-sends that the attempt limits leave room for
	resends  int        // and those that were made
	extras   int        // the scope's Extras that have had their connection
	unsent   int        // the connections that failed before the request left
	lostAt   time.Time  // when net/http first looked for a connection for a re-send
	soughtAt time.Time  // and when it last did
	vetoed   net.Conn   // the connection of a forbidden re-send
}

const (
	maxInterim = 10_000

	// net/http does not always wait between re-sends, so any more are left to the policy's backoff.
	maxResends = 2
	maxUnsent  = 8
)

var errResend = retry.Transient(errors.New("the connection or stream was lost before a reply came"))

func newWire(s *send) *wire {
	x := s.exchange
	w := &wire{base: x.base, scope: outgoing.ScopeOf(s.attempt), read: x.request.Kind == outgoing.Read, keyless: x.request.Kind == outgoing.Keyless}
	// A race keeps the count of its overlapping attempts itself. A Guard in an op
	// keeps the count of an SDK's tries under the first hop's URL.
	if w.read && x.hedger == nil && (!x.request.Guarded || !x.scope.Nested() || x.req.Response == nil) {
		w.allowed = min(outgoing.Resends(s.attempt, s.call), maxResends)
	}
	w.trace.GetConn, w.trace.GotConn = w.getConn, w.gotConn
	w.trace.WroteHeaders, w.trace.WroteRequest = w.wroteHeaders, w.wroteRequest
	w.trace.GotFirstResponseByte, w.trace.Got1xxResponse = w.gotReply, w.gotInterim
	w.Context, w.cancel = context.WithCancelCause(httptrace.WithClientTrace(s.attempt, &w.trace))
	return w
}

func (w *wire) getConn(string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.sought = true; w.awaiting {
		w.soughtAt = time.Now()
		w.lostAt = cmp.Or(w.lostAt, w.soughtAt)
	}
}

// gotConn precedes every send. If the send before it got no reply, this one is a re-send.
func (w *wire) gotConn(info httptrace.GotConnInfo) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.isNestedRetry(), !w.awaiting, w.read && w.inner.Load() > 0: // the inner one counts, so nothing is paid twice
	case w.read && w.suspects(info):
		_ = info.Conn.Close() // so net/http writes nothing, and takes another
		return
	case w.read && !w.left && w.unsent < maxUnsent:
		w.unsent++
	case w.resends < w.allowed && w.scope.Charge():
		w.resends++
		w.extras++
	default:
		w.vetoed = info.Conn
		w.cancel(errResend)
	}
	w.conns++
	w.conn = info.Conn
	w.awaiting, w.left, w.wrote = true, false, false
}

// isNestedRetry reports, once for each, whether a call inside Base has made another attempt, which it has counted
// and judged itself. Only a Transport or a Guard can judge a keyless write: an op there has not seen what it is.
func (w *wire) isNestedRetry() bool {
	if w.conns == 0 || w.extras >= w.scope.Extras() || w.keyless && w.inner.Load() == 0 {
		return false
	}
	w.extras++
	return true
}

// suspects reports whether a re-send had better not be spent on this connection. When a
// server restarts, or a NAT forgets, every idle HTTP/1 connection is dead, and net/http
// would try them all. So what may be the last send gets one that is known to be alive.
func (w *wire) suspects(info httptrace.GotConnInfo) bool {
	mayBeLast := w.allowed-w.resends <= 1 || w.scope.Budgeted()
	idleSinceLoss := info.WasIdle && info.IdleTime >= w.soughtAt.Sub(w.lostAt)
	return mayBeLast && idleSinceLoss && !sameConn(info.Conn, w.conn) && !speaksHTTP2(w.base, info.Conn)
}

// wroteHeaders completes a veto. HTTP/2 checks the context before it writes, but
// HTTP/1 does not. Its connection serves this request alone, and the end of the
// request is still in a buffer.
func (w *wire) wroteHeaders() {
	w.mu.Lock()
	vetoed := w.vetoed
	w.left = true
	w.mu.Unlock()
	if vetoed != nil && !isQUIC(vetoed) {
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
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.conns > 0 && !w.wrote
}

// resent returns how often net/http has sent the request again.
func (w *wire) resent() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.resends
}

// connections returns how many connections net/http has taken.
func (w *wire) connections() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.conns
}

// connection returns the latest connection that net/http took, or nil.
func (w *wire) connection() net.Conn {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.conn
}

// explain returns Base's error, marked with what the wire proves.
func (w *wire) explain(err error) error {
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
