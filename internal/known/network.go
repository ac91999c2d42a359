package known

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
	"syscall"
)

// None of these proves that nothing was sent, not even a failed dial: net/http
// may have sent the request on another connection first.
var (
	passing = Failure{Kind: Passing}
	lasting = Failure{Kind: Lasting}
)

//nolint:errorlint // one link at a time
func networkFailure(l link) Failure {
	switch e := l.err.(type) {
	case *tls.CertificateVerificationError, x509.UnknownAuthorityError, x509.HostnameError, x509.CertificateInvalidError:
		return lasting
	case tls.RecordHeaderError:
		if hasPrefix(e.Msg, damagedRecords) {
			return passing
		}
	case *net.DNSError:
		if e.IsNotFound {
			return lasting
		}
		if !errors.Is(e.UnwrapErr, context.Canceled) {
			return passing
		}
	case *net.OpError:
		if e.Op == "read" || e.Op == "write" {
			return passing
		}
		return Failure{} // the links inside say more
	case *url.Error:
		return Failure{}
	case syscall.Errno:
		hostDown := l.text == "host is down" // not every system has EHOSTDOWN
		if hostDown || slices.Contains(lostErrnos, e) || l.netOp == "dial" && slices.Contains(dialErrnos, e) {
			return passing
		}
	}

	inExchange := l.inRequest || l.netOp != ""
	switch {
	case IsTimeout(l.err), l.err == io.ErrUnexpectedEOF, inExchange && l.err == io.EOF,
		l.inRequest && l.err == net.ErrClosed, hasPrefix(l.text, lostConnections):
		return passing
	case l.netOp == "remote error", l.netOp == "local error":
		return tlsAlert(l.text)
	case l.netOp == "socks connect":
		return socksRefusal(l.text)
	case l.inRequest, l.netOp == "proxyconnect":
		return connectRefusal(l.text)
	}
	return Failure{}
}

// IsTimeout reports whether err itself says that it is a timeout.
func IsTimeout(err error) bool {
	e, ok := err.(interface{ Timeout() bool })
	return ok && e.Timeout()
}

var lostErrnos = []syscall.Errno{
	syscall.ECONNREFUSED, syscall.ECONNRESET, syscall.ECONNABORTED, syscall.EPIPE,
	syscall.EHOSTUNREACH, syscall.ENETUNREACH, syscall.ENETDOWN, syscall.ENETRESET,
	10050, 10051, 10052, 10053, 10054, 10060, 10061, 10064, 10065, // their Winsock numbers, and a timeout's
}

// dialErrnos pass when they end a dial: this machine is out of ports, files or
// memory, or a server that is restarting has not made its Unix socket yet.
var dialErrnos = []syscall.Errno{
	syscall.EADDRNOTAVAIL, syscall.EADDRINUSE, syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM,
	syscall.EINTR, syscall.ENOENT,
	10024, 10048, 10049, 10055, // Winsock's
}

// lostConnections begin the errors for a lost stream or connection that net/http
// does not export.
var lostConnections = []string{
	"stream error: stream ID ",
	"http2: server sent GOAWAY",
	"http2: Transport received GOAWAY",
	"http2: Transport received Server's graceful shutdown GOAWAY",
	"http2: Transport: cannot retry err",
	"http2: client conn", // closed, lost, not usable or not established
	ClosedIdle,
	cannotRewind,
	"http: unexpected EOF reading trailer",
}

// damagedRecords begin the complaints about a TLS record's header, other than
// that the peer does not speak TLS at all.
var damagedRecords = []string{"received record with version", "oversized record"}

func tlsAlert(text string) Failure {
	switch strings.TrimPrefix(text, "tls: ") {
	case "bad record MAC", "decryption failed", "record overflow", "unexpected message", "error decoding message", // damaged on the way
		"internal error":
		return passing
	}
	if strings.Contains(text, "certificate") {
		return lasting
	}
	return Failure{}
}

// IsVersionAlert reports whether the peer has rejected the version of a TLS record.
// That can pass only if it came after the handshake, which err does not show.
func IsVersionAlert(err error) bool {
	return strings.HasSuffix(err.Error(), "remote error: tls: protocol version not supported")
}

func hasPrefix(text string, prefixes []string) bool {
	return text != "" && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}
