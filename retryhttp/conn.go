package retryhttp

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"reflect"
	"syscall"
)

// This file has what can be learned from a connection that net/http has taken.

// speaksHTTP2 is false for unencrypted HTTP/2 behind a wrapper, which a connection does not show.
func speaksHTTP2(base http.RoundTripper, conn net.Conn) bool {
	if secure, ok := conn.(interface{ ConnectionState() tls.ConnectionState }); ok {
		return secure.ConnectionState().NegotiatedProtocol == "h2"
	}
	t, ok := base.(*http.Transport)
	return ok && t.Protocols != nil && t.Protocols.UnencryptedHTTP2() && !t.Protocols.HTTP1()
}

// isClosed is false for a connection that does not show its socket.
func isClosed(conn net.Conn) bool {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := socket.SyscallConn()
	if err == nil {
		err = raw.Control(func(uintptr) {})
	}
	return errors.Is(err, net.ErrClosed)
}

// isQUIC reports whether conn only stands for an HTTP/3 connection, and must not be touched.
func isQUIC(conn net.Conn) bool {
	_, udp := conn.LocalAddr().(*net.UDPAddr)
	return udp
}

// sameConn does without ==, which panics for some types that a dialer may return. B may be nil.
func sameConn(a, b net.Conn) bool {
	if b == nil || reflect.ValueOf(a).Comparable() {
		return a == b
	}
	return fmt.Sprint(a.LocalAddr()) == fmt.Sprint(b.LocalAddr())
}
