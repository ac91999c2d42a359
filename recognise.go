package retry

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"syscall"
)

var (
	transient = Verdict{Class: ClassTransient}
	permanent = Verdict{Class: ClassPermanent}
	throttled = Verdict{Class: ClassThrottled, Effect: EffectNone}
)

// ClassifyStatus judges an HTTP status:
//
//	408, 502, 503, 504   transient  effect unknown
//	429                  throttled  no effect
//	401, 403, 407        denied     no effect
//	409                  permanent  effect unknown
//	other 4xx            permanent  no effect
//	500, other 5xx       permanent  effect unknown
//
// Any other code gives the zero Verdict. For a keyed op, Do takes 409 as
// transient, because the first attempt may still be running.
func ClassifyStatus(code int) Verdict {
	switch code {
	case http.StatusRequestTimeout, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return transient
	case http.StatusTooManyRequests:
		return throttled
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired:
		return Verdict{Class: ClassDenied, Effect: EffectNone}
	case http.StatusConflict:
		return permanent
	}
	switch code / 100 {
	case 4:
		return Verdict{Class: ClassPermanent, Effect: EffectNone}
	case 5:
		return permanent
	}
	return Verdict{}
}

// recognise is the default table. It follows err's chain, but enters no join.
func recognise(err error, keyed bool) Verdict {
	status := statusOf(err)
	if v := recogniseAWS(err, status); v.Class != ClassUnknown {
		return v
	}
	if keyed && status == http.StatusConflict {
		return transient
	}
	if v := ClassifyStatus(status); v.Class != ClassUnknown {
		return v
	}
	for ; err != nil; err = cause(err) {
		if v := recogniseLink(err); v.Class != ClassUnknown {
			return v
		}
	}
	return Verdict{}
}

// statusOf returns the outermost HTTP status in err's chain, or 0.
func statusOf(err error) (code int) {
	for ; err != nil && code == 0; err = cause(err) {
		switch e := err.(type) { //nolint:errorlint // one link at a time
		case *StatusError:
			code = e.Code
		case interface{ HTTPStatusCode() int }:
			code = e.HTTPStatusCode()
		case interface{ StatusCode() int }:
			code = e.StatusCode()
		}
	}
	return code
}

var awsThrottlingCodes = []string{
	"BandwidthLimitExceeded", "EC2ThrottledException", "LimitExceededException", "PriorRequestNotComplete",
	"ProvisionedThroughputExceededException", "RequestLimitExceeded", "RequestThrottled",
	"RequestThrottledException", "SlowDown", "ThrottledException", "Throttling", "ThrottlingException",
	"TooManyRequestsException",
}

// recogniseAWS looks for the error codes that outrank the status they come with.
func recogniseAWS(err error, status int) Verdict {
	for ; err != nil; err = cause(err) {
		e, ok := err.(interface{ ErrorCode() string })
		switch {
		case !ok:
		case e.ErrorCode() == "TransactionInProgressException":
			return Verdict{Class: ClassThrottled} // an earlier attempt is still running
		case !slices.Contains(awsThrottlingCodes, e.ErrorCode()):
		case status >= http.StatusInternalServerError:
			return Verdict{Class: ClassThrottled} // a 5xx promises nothing
		default:
			return throttled
		}
	}
	return Verdict{}
}

//nolint:errorlint // one link at a time
func recogniseLink(err error) Verdict {
	switch e := err.(type) {
	case interface{ SQLState() string }:
		switch e.SQLState() {
		case "40001", "40P01", "57P03", "53300": // rolled back, or turned away while connecting
			return Verdict{Class: ClassTransient, Effect: EffectNone}
		}
	case *tls.CertificateVerificationError, x509.UnknownAuthorityError, x509.HostnameError, x509.CertificateInvalidError:
		return permanent
	case *net.DNSError:
		if e.IsNotFound {
			return permanent
		}
		if e.IsTemporary {
			return transient
		}
	case *url.Error:
		if errors.Is(e.Err, io.EOF) {
			return transient
		}
	case *net.OpError:
		if e.Op == "read" || e.Op == "write" {
			return transient
		}
		if e.Op == "remote error" && e.Err != nil && strings.Contains(e.Err.Error(), "certificate") {
			return permanent
		}
	case syscall.Errno:
		if slices.Contains(networkErrnos, e) {
			return transient
		}
	}
	if isTimeout(err) || err == io.ErrUnexpectedEOF || connectionLost(err) {
		return transient
	}
	return Verdict{}
}

var networkErrnos = []syscall.Errno{
	syscall.ECONNREFUSED, syscall.ECONNRESET, syscall.ECONNABORTED, syscall.EPIPE,
	syscall.EHOSTUNREACH, syscall.ENETUNREACH, syscall.ENETDOWN, syscall.ENETRESET,
	10050, 10051, 10052, 10053, 10054, 10060, 10061, 10065, // their Winsock numbers, and a timeout's
}

func isTimeout(err error) bool {
	e, ok := err.(interface{ Timeout() bool })
	return ok && e.Timeout()
}

// lostPrefixes begin the errors for a lost stream or connection that net/http
// does not export.
var lostPrefixes = []string{
	"stream error: stream ID ",
	"http2: server sent GOAWAY",
	"http2: Transport received GOAWAY",
	"http2: Transport received Server's graceful shutdown GOAWAY",
	"http2: Transport: cannot retry err",
	"http2: client conn", // closed, lost, not usable or not established
	"http: server closed idle connection",
}

func connectionLost(err error) bool {
	if _, joined := err.(interface{ Unwrap() []error }); joined || errors.Unwrap(err) != nil {
		return false
	}
	text := err.Error()
	return slices.ContainsFunc(lostPrefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}
