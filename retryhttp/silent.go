package retryhttp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/known"
)

// When a request times out, net/http closes its HTTP/1 connection, but keeps an
// HTTP/2 one in the pool. If that one has gone silent, every later request times
// out too. To close it ourselves would cut the other requests on it.
//
// net/http has one way to retire a connection gently: once a request that says
// "Connection: close" has taken a stream, the connection gets no more, and is closed
// when its last request ends. That happens before the request is encoded. So we give
// Base such a request that cannot be encoded, and nothing is sent.

// maxRetireTime bounds the wait for a connection that is stuck in a write, or for a dial.
const maxRetireTime = 250 * time.Millisecond

// leaveIfSilent retires the send's connection, if err, its failure under ctx, is a timeout.
func (s *send) leaveIfSilent(ctx context.Context, err error) {
	if s.req.Context().Err() != nil && !s.exchange.scope.Nested() {
		return // the caller's own deadline, as of a long poll: no repeat follows, and it must not be kept waiting
	}
	timedOut := known.IsTimeout(err) || errors.Is(context.Cause(ctx), context.DeadlineExceeded)
	if conn := s.wire().connection(); timedOut && conn != nil && (speaksHTTP2(s.exchange.base, conn) || isOpen(conn)) {
		retire(s.exchange.base, s.req, conn)
	}
}

// speaksHTTP2 is false for unencrypted HTTP/2 behind a wrapper, which nothing shows.
func speaksHTTP2(base http.RoundTripper, conn net.Conn) bool {
	if secure, ok := conn.(interface{ ConnectionState() tls.ConnectionState }); ok {
		return secure.ConnectionState().NegotiatedProtocol == "h2"
	}
	t, ok := base.(*http.Transport)
	return ok && t.Protocols != nil && t.Protocols.UnencryptedHTTP2() && !t.Protocols.HTTP1()
}

// isOpen changes nothing, since net/http's client sets no read deadlines.
func isOpen(conn net.Conn) bool { return !isQUIC(conn) && conn.SetReadDeadline(time.Time{}) == nil }

// isQUIC reports whether conn only stands for an HTTP/3 connection, and must not be touched.
func isQUIC(conn net.Conn) bool {
	_, udp := conn.LocalAddr().(*net.UDPAddr)
	return udp
}

// sameConn does without ==, which panics for some types that a dialer may return.
func sameConn(a, b net.Conn) bool {
	if reflect.ValueOf(a).Comparable() {
		return a == b
	}
	return fmt.Sprint(a.LocalAddr()) == fmt.Sprint(b.LocalAddr())
}

// retire keeps base from giving any more requests to conn, which carried req.
//
// Base may rebuild the request, so three things each keep it from the server: headers that
// cannot be encoded, a context that ends on any other connection, and a hook that closes
// the connection if encoding begins all the same.
func retire(base http.RoundTripper, req *http.Request, conn net.Conn) {
	ctx, cancel := context.WithCancel(retry.NewWorkflow(context.WithoutCancel(req.Context())))
	defer cancel()
	defer time.AfterFunc(maxRetireTime, cancel).Stop()

	origin := *req.URL
	origin.User = nil
	last := &http.Request{
		Method: http.MethodOptions, URL: &origin, Host: req.Host, Close: true,
		Header:        http.Header{"Connection": {"close", "unsendable"}}, // which HTTP/2 refuses
		ContentLength: 1,                                                  // with no body, which HTTP/1 refuses
	}
	var taken atomic.Pointer[net.Conn]
	last = last.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(got httptrace.GotConnInfo) {
			if taken.Store(&got.Conn); !sameConn(got.Conn, conn) { // conn is retired already
				last.Close, last.Header["Connection"][0] = false, "keep-alive"
				cancel()
			}
		},
		WroteHeaderField: func(string, []string) { // they are still in a buffer
			if c := taken.Load(); c != nil {
				_ = (*c).Close()
			}
			cancel()
		},
	}))
	if resp, err := base.RoundTrip(last); err == nil {
		closeBody(resp)
	}
}
