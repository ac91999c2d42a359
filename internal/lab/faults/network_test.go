package faults_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
)

// A link is one tier's connections, and the faults on them.
type link struct {
	pools map[protocol]*http.Transport
	conns map[*site]*grpc.ClientConn
	open  *atomic.Int64 // connections and bodies

	trap   atomic.Pointer[trap]
	refuse atomic.Bool // the next dial
	resets atomic.Int64
}

// A trap springs when so many more bytes have passed in one direction.
type trap struct {
	outgoing bool
	after    atomic.Int64
	cancel   func() // if nil, the trap cuts the connection
}

func newLink(open *atomic.Int64, to ...*site) *link {
	l := &link{pools: map[protocol]*http.Transport{}, conns: map[*site]*grpc.ClientConn{}, open: open}
	for _, p := range []protocol{http1, http2} {
		pool := &http.Transport{Protocols: new(http.Protocols), MaxIdleConnsPerHost: 4}
		pool.Protocols.SetHTTP1(p == http1)
		pool.Protocols.SetUnencryptedHTTP2(p == http2)
		pool.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
			conn, err := l.dial(ctx, strings.Replace(address, otherHost, loopback, 1))
			if err == nil && p == http2 {
				conn = negotiatedConn{conn}
			}
			return conn, err
		}
		l.pools[p] = pool
	}
	atOnce := grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: time.Microsecond, MaxDelay: time.Microsecond}, MinConnectTimeout: patience}
	for _, s := range to {
		l.conns[s] = must(grpc.NewClient("passthrough:///"+s.grpcAddress, grpc.WithContextDialer(l.dial), grpc.WithConnectParams(atOnce),
			grpc.WithStaticConnWindowSize(window), grpc.WithReadBufferSize(4096), grpc.WithDisableRetry(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	}
	return l
}

func (l *link) dial(ctx context.Context, address string) (net.Conn, error) {
	if l.refuse.Swap(false) {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return &faultyConn{Conn: conn, link: l, closed: count(l.open)}, nil
}

// arm may set a fault for the send that is about to start.
func (l *link) arm(t *trial, p protocol) {
	if t.inOutage() {
		return
	}
	switch fault := t.random(100); {
	case fault < 2:
		if l.refuse.Store(true); p != gRPC {
			l.pools[p].CloseIdleConnections()
		}
	case fault < 14:
		next := &trap{outgoing: fault%2 == 0}
		next.after.Store(int64(t.random([]int{1, 60, 250, 250, 10_000}[t.random(5)])))
		if fault < 4 {
			next.cancel = t.cancel
		}
		l.trap.Store(next)
	}
}

func (l *link) disarm() {
	l.trap.Store(nil)
	l.refuse.Store(false)
}

// pass returns how many of n bytes get through, and whether the connection is cut there.
func (l *link) pass(n int, outgoing bool) (_ int, cut bool) {
	t := l.trap.Load()
	if t == nil || t.outgoing != outgoing {
		return n, false
	}
	left := int(t.after.Add(-int64(n)))
	if left >= 0 || !l.trap.CompareAndSwap(t, nil) {
		return n, false
	}
	if t.cancel != nil {
		t.cancel()
		return n, false
	}
	return max(n+left, 0), true
}

func (l *link) closeIdle() {
	for _, pool := range l.pools {
		pool.CloseIdleConnections()
	}
	for _, conn := range l.conns {
		_ = conn.Close()
	}
}

// A negotiatedConn shows that it speaks HTTP/2 as a TLS connection does, without the cost of one.
type negotiatedConn struct{ net.Conn }

func (negotiatedConn) ConnectionState() tls.ConnectionState {
	return tls.ConnectionState{HandshakeComplete: true, NegotiatedProtocol: "h2"}
}

type faultyConn struct {
	net.Conn

	link   *link
	closed func()
	cut    atomic.Bool
}

func (c *faultyConn) Write(p []byte) (int, error) {
	n, cut := c.link.pass(len(p), true)
	n, err := c.Conn.Write(p[:n])
	if cut {
		c.sever()
		err = &net.OpError{Op: "write", Net: "tcp", Err: syscall.EPIPE}
	}
	return n, err
}

func (c *faultyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.cut.Load() {
		return 0, io.EOF
	}
	n, cut := c.link.pass(n, false)
	if cut {
		if c.sever(); n == 0 {
			err = io.EOF
		}
	}
	c.link.blameTheProtocol(p[:n])
	return n, err
}

func (c *faultyConn) sever() {
	c.cut.Store(true)
	_ = c.Conn.Close()
}

func (c *faultyConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

// blameTheProtocol changes every other HTTP/2 reset from INTERNAL_ERROR, which Go's
// server sends, to PROTOCOL_ERROR, after which net/http sends the request again.
func (l *link) blameTheProtocol(received []byte) {
	const protocolError, internalError = 1, 2
	_, frame, found := bytes.Cut(received, []byte{0, 0, 4, 3, 0}) // the head of an RST_STREAM
	if found && len(frame) >= 8 && frame[7] == internalError && l.resets.Add(1)%2 == 0 {
		frame[7] = protocolError
	}
}

// count adds one to open, until the function that it returns is called.
func count(open *atomic.Int64) func() {
	open.Add(1)
	return sync.OnceFunc(func() { open.Add(-1) })
}

type countedBody struct {
	io.ReadCloser

	closed func()
}

func (b countedBody) Close() error {
	b.closed()
	return b.ReadCloser.Close()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
