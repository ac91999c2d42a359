package retryhttp

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http/httptrace"
	"net/textproto"
	"sync"
	"sync/atomic"
	"time"

	"github.com/retry/retry/internal/outgoing"
)

// A wire watches one RoundTrip of Base. It learns whether the request left, and
// keeps net/http from sending it again unseen, which that package does after a
// failure on a reused HTTP/1 connection and after some HTTP/2 resets. A write that
// has left is never sent again so. A read is, within the limits of its call.
type wire struct {
	context.Context //nolint:containedctx // it is a derived context

	cancel context.CancelCauseFunc
	trace  httptrace.ClientTrace
	send   *send
	scope  outgoing.Scope
	inner  atomic.Int32 // the sends in progress of a Transport or Guard inside Base
	nested atomic.Bool  // there has been one, so re-sends are its business

	mu       sync.Mutex // hooks run on any goroutine
	sought   bool       // net/http has looked for a connection
	conns    int        // and has got this many that may have carried a request
	latest   carrier
	unsent   int        // the connections that failed before the request left
	skipped  bool       // a connection was closed as a suspect
	interim  int        // the 1xx replies so far
	allowed  int        // the re-sends that the attempt limits leave room for
	resends  int        // and those that were made
	extras   int        // the scope's Extras that have had their connection
	lostAt   time.Time  // when the call first lost a connection
	soughtAt time.Time  // when net/http last looked for one since
	vetoed   []net.Conn // the connections that the request must no longer go down
	refused  bool       // the veto followed a refusal by the server
}

// A carrier is a connection that the request has taken, and how far the request got on it.
type carrier struct {
	conn     net.Conn
	reused   bool
	resend   bool // it counts among the wire's resends
	awaiting bool // no final reply has come
	http1    bool // its headers were written as that version has them
	left     bool // and may have gone out
	over     bool // net/http has stopped writing
	wrote    bool // and had written all of the request
}

const (
	maxInterim = 10_000

	// net/http does not always wait between re-sends, so any more are left to the policy's backoff.
	maxResends = 2
	maxUnsent  = 8
)

func newWire(s *send) *wire {
	x := s.exchange
	w := &wire{send: s, scope: outgoing.ScopeOf(s.attempt), lostAt: s.lostAt}
	if s.resent > 0 { // it takes the place of the last of those
		w.conns, w.resends, w.latest.resend = s.resent, s.resent, true
	}
	// A race keeps the count of its overlapping attempts itself. A Guard in an op
	// keeps the count of an SDK's tries under the first hop's URL.
	if x.hedger == nil && (!x.request.Guarded || !x.scope.Nested() || x.req.Response == nil) {
		w.allowed = min(outgoing.Resends(s.attempt, s.call), maxResends)
	}
	w.trace.GetConn, w.trace.GotConn = w.getConn, w.gotConn
	w.trace.WroteHeaderField, w.trace.WroteHeaders, w.trace.WroteRequest = w.wroteField, w.wroteHeaders, w.wroteRequest
	w.trace.GotFirstResponseByte, w.trace.Got1xxResponse = w.gotReply, w.gotInterim
	w.Context, w.cancel = context.WithCancelCause(httptrace.WithClientTrace(s.attempt, &w.trace))
	return w
}

func (w *wire) getConn(string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sought = true
	if w.forgetUnsent(); w.latest.awaiting || !w.lostAt.IsZero() {
		w.soughtAt = time.Now()
		w.lostAt = cmp.Or(w.lostAt, w.soughtAt)
	}
}

// forgetUnsent is for when net/http looks for another connection. If nothing went down the latest, it is as if
// that had never been taken. A read then goes on. A write is stopped, for a new send to take its place:
// net/http has closed its body, and a wrapper in Base may be looking while its first try is still queued.
func (w *wire) forgetUnsent() {
	c := &w.latest
	if !c.awaiting || w.vetoed != nil || w.unsent >= maxUnsent || c.left && !w.resendsOnlyUnwritten() {
		return
	}
	w.unsent++
	w.conns--
	c.awaiting = false
	if w.inner.Load() == 0 && (w.kind() != outgoing.Read || w.send.exchange.body.get == nil && hasBody(w.send.req)) {
		w.veto(c.conn)
	}
}

// gotConn precedes every send. If the send before it got no reply, this one is a re-send.
func (w *wire) gotConn(info httptrace.GotConnInfo) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.forgetUnsent()
	read, resend := w.kind() == outgoing.Read, w.latest.awaiting
	paid := w.latest.resend && !w.latest.left
	switch {
	case w.vetoed != nil:
		w.veto(info.Conn)
		return
	case w.isNestedRetry(), resend && read && w.inner.Load() > 0: // the inner one counts, so nothing is paid twice
	case (read || w.conns == 0) && w.suspects(info):
		w.skipped = true
		_ = info.Conn.Close() // so net/http writes nothing
		return
	case !resend:
	case read && w.resends < w.allowed && w.scope.Charge():
		w.resends++
		w.extras++
		paid = true
	default:
		w.refused = w.staysOnlyIfRefused(info.Conn)
		w.veto(info.Conn)
		return
	}
	w.conns++
	w.latest = carrier{conn: info.Conn, reused: info.Reused, resend: paid, awaiting: true}
}

func (w *wire) kind() outgoing.Kind { return w.send.exchange.request.Kind }

// isNestedRetry reports, once for each, whether a call inside Base has made another attempt, which it has counted
// and judged itself. Only a Transport or a Guard can judge a keyless write: an op there has not seen what it is.
func (w *wire) isNestedRetry() bool {
	if w.conns == 0 || w.extras >= w.scope.Extras() || w.kind() == outgoing.Keyless && w.inner.Load() == 0 {
		return false
	}
	w.extras++
	return true
}

// suspects reports whether a send had better not be spent on this connection. When a
// server restarts, or a NAT forgets, every idle HTTP/1 connection is dead, and net/http
// would try them all. So after a loss, what may be the last send gets one that is known to be alive.
func (w *wire) suspects(info httptrace.GotConnInfo) bool {
	if w.lostAt.IsZero() || !info.WasIdle || info.IdleTime < w.soughtAt.Sub(w.lostAt) {
		return false
	}
	after := w.allowed - w.resends
	if w.latest.awaiting {
		after--
	}
	mayBeLast := after <= 0 || w.scope.Budgeted() || w.send.call.Resent
	return mayBeLast && !sameConn(info.Conn, w.latest.conn) && !speaksHTTP2(w.send.exchange.base, info.Conn)
}

// veto keeps the request from going down conn.
func (w *wire) veto(conn net.Conn) {
	w.vetoed = append(w.vetoed, conn)
	w.cancel(errResend)
}

// wroteField hears of the headers before any is sent. The first tells the version. HTTP/2
// reports their end only when the write has returned, so there they count as having left from now on.
func (w *wire) wroteField(name string, _ []string) {
	if name == "Host" || name == ":authority" {
		w.writing(func(c *carrier) {
			c.http1 = name == "Host"
			c.left = c.left || !c.http1
		})
	}
}

// wroteHeaders comes, in HTTP/1, while the end of the headers is still in a buffer.
// So a request whose connection is closed by then has not left.
func (w *wire) wroteHeaders() {
	w.writing(func(c *carrier) { c.left = c.left || !c.http1 || !isClosed(c.conn) })
}

// writing records that headers are being written, or completes a veto. To cancel is not enough for that:
// HTTP/1 does not check the context before it writes, and HTTP/2 may have checked it already.
func (w *wire) writing(record func(*carrier)) {
	w.mu.Lock()
	vetoed := w.vetoed
	if vetoed == nil && w.latest.conn != nil {
		record(&w.latest)
	}
	w.mu.Unlock()
	for _, conn := range vetoed {
		if !isQUIC(conn) {
			_ = conn.Close()
		}
	}
}

func (w *wire) wroteRequest(info httptrace.WroteRequestInfo) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latest.over, w.latest.wrote = true, info.Err == nil
}

func (w *wire) gotReply() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latest.awaiting = false
}

// gotInterim takes back gotReply, since a 1xx settles nothing. net/http leaves
// it to this hook to end an endless run of them.
func (w *wire) gotInterim(int, textproto.MIMEHeader) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latest.awaiting, w.latest.left = true, true
	if w.interim++; w.interim > maxInterim {
		return errors.New("retryhttp: too many 1xx responses")
	}
	return nil
}

// carrier returns the latest connection that net/http took, or the zero carrier.
func (w *wire) carrier() carrier {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.latest
}

// resent returns how often net/http has sent the request again.
func (w *wire) resent() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.resends
}

// connections returns how many connections may have carried a request.
func (w *wire) connections() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.conns
}

// skippedSuspect reports whether a connection was closed in case it was dead.
func (w *wire) skippedSuspect() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.skipped
}
