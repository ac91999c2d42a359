package parity_test

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// latency is how long bytes travel. It puts the events of a scenario in a fixed order.
const latency = time.Millisecond

var (
	errRefused = &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	errReset   = &net.OpError{Op: "read", Net: "tcp", Err: syscall.ECONNRESET}
	errPipe    = &net.OpError{Op: "write", Net: "tcp", Err: syscall.EPIPE}
)

// A link is one connection in memory. As with a socket that has room in its buffer,
// a write never blocks, and succeeds whether or not it will arrive.
type link struct {
	client, server *end

	mu      sync.Mutex
	changed sync.Cond
	state   linkState
	goAway  func() // set by the HTTP/2 server
}

type linkState int

const (
	up        linkState = iota
	down                // nothing more arrives at either end
	forgotten           // down, and the client's next write is answered with a reset
	broken              // down, and the client's writes fail
)

// An end is the net.Conn of the client or of the server. Its link's mutex guards it.
type end struct {
	link     *link
	peer     *end
	inbound  []packet
	closed   bool
	deadline time.Time
}

type packet struct {
	due  time.Time
	data []byte
	err  error // in place of data; it is the last packet that is read
}

func newLink() *link {
	l := new(link)
	l.changed.L = &l.mu
	l.client, l.server = &end{link: l}, &end{link: l}
	l.client.peer, l.server.peer = l.server, l.client
	return l
}

func linkOf(conn net.Conn) *link {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return conn.(*end).link
}

// fail puts a link that is up in another state. If err is not nil, both ends read it after what is on its way.
func (l *link) fail(state linkState, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state != up {
		return
	}
	if l.state = state; err != nil {
		l.client.deliver(packet{err: err})
		l.server.deliver(packet{err: err})
	}
}

func (l *link) is(state linkState) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state == state
}

// takesWrites reports whether a write of the client's would seem to it to have left.
func (l *link) takesWrites() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state != broken && !l.client.closed
}

func (l *link) onShutdown(goAway func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.goAway = goAway
}

// shutDown makes the HTTP/2 server, if one has begun to serve l, send a graceful GOAWAY.
func (l *link) shutDown() {
	l.mu.Lock()
	goAway := l.goAway
	l.mu.Unlock()
	if goAway != nil {
		goAway()
	}
}

func (l *link) wake() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.changed.Broadcast()
}

func (e *end) deliver(p packet) {
	p.due = time.Now().Add(latency)
	if n := len(e.inbound); n == 0 || e.inbound[n-1].due != p.due {
		time.AfterFunc(latency, e.link.wake)
	}
	e.inbound = append(e.inbound, p)
}

func (e *end) Read(p []byte) (int, error) {
	e.link.mu.Lock()
	defer e.link.mu.Unlock()
	for {
		switch now := time.Now(); {
		case e.closed:
			return 0, &net.OpError{Op: "read", Net: "tcp", Err: net.ErrClosed}
		case !e.deadline.IsZero() && !now.Before(e.deadline):
			return 0, os.ErrDeadlineExceeded
		case len(e.inbound) > 0 && !now.Before(e.inbound[0].due):
			next := &e.inbound[0]
			n, err := copy(p, next.data), next.err
			if next.data = next.data[n:]; len(next.data) == 0 && err == nil {
				e.inbound = e.inbound[1:]
			}
			return n, err
		}
		e.link.changed.Wait()
	}
}

func (e *end) Write(p []byte) (int, error) {
	l := e.link
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case e.closed:
		return 0, &net.OpError{Op: "write", Net: "tcp", Err: net.ErrClosed}
	case l.state == up:
		e.peer.deliver(packet{data: bytes.Clone(p)})
	case l.state == broken && e == l.client:
		return 0, errPipe
	case l.state == forgotten && e == l.client:
		e.deliver(packet{err: errReset})
	}
	return len(p), nil
}

func (e *end) Close() error {
	e.link.mu.Lock()
	defer e.link.mu.Unlock()
	if !e.closed && e.link.state == up {
		e.peer.deliver(packet{err: io.EOF})
	}
	e.closed = true
	e.link.changed.Broadcast()
	return nil
}

func (e *end) SetReadDeadline(t time.Time) error {
	e.link.mu.Lock()
	defer e.link.mu.Unlock()
	if e.closed {
		return net.ErrClosed
	}
	if e.deadline = t; t.After(time.Now()) { // a timer that is due already can crash synctest under the race detector
		time.AfterFunc(time.Until(t), e.link.wake)
	}
	e.link.changed.Broadcast()
	return nil
}

func (e *end) SetDeadline(t time.Time) error  { return e.SetReadDeadline(t) }
func (*end) SetWriteDeadline(time.Time) error { return nil }
func (*end) LocalAddr() net.Addr              { return new(net.TCPAddr) }
func (*end) RemoteAddr() net.Addr             { return new(net.TCPAddr) }

// A listener hands connections to an http.Server.
type listener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l listener) Close() error {
	close(l.closed)
	return nil
}

func (listener) Addr() net.Addr { return new(net.TCPAddr) }
