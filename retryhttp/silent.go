package retryhttp

import (
	"context"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/outgoing"
	"github.com/retry/retry/internal/timer"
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
	if caller := s.req.Context(); (caller.Err() != nil || timer.Expired(caller)) && !s.exchange.scope.Nested() {
		return // the caller's own deadline, as of a long poll: no repeat follows, and it must not be kept waiting
	}
	if c := s.wire().carrier(); c.mayBeShared() && (known.IsTimeout(err) || timer.Expired(ctx)) {
		retire(s.exchange.base, s.req, c.conn)
	}
}

// mayBeShared reports whether later requests could go down the connection while this one has it, or after it has failed.
func (c carrier) mayBeShared() bool { return c.conn != nil && !c.http1 && !isQUIC(c.conn) }

// rivals are the sends of a hedged exchange.
type rivals struct {
	mu    sync.Mutex
	sends []*send
}

// join adds s. A hedge shares a connection, which is quicker than a dial. But s is kept off
// one on which two sends have had no reply, or one, if s may be the last.
func (r *rivals) join(s *send) {
	r.mu.Lock()
	r.sends = slices.DeleteFunc(r.sends, func(earlier *send) bool { return earlier.ended.Load() })
	earlier := slices.Clone(r.sends)
	r.sends = append(r.sends, s)
	r.mu.Unlock()

	var waiting []net.Conn
	for _, e := range earlier {
		if c := e.wire().carrier(); c.awaiting && c.left && c.mayBeShared() {
			twice := slices.ContainsFunc(waiting, func(other net.Conn) bool { return sameConn(c.conn, other) })
			if twice || outgoing.ScopeOf(s.attempt).IsLast() {
				retire(s.exchange.base, s.req, c.conn)
				return
			}
			waiting = append(waiting, c.conn)
		}
	}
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
