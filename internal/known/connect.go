package known

import (
	"cmp"
	"encoding/binary"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// isConnectError knows connect-go's error, which is the same under its three protocols.
// It exports no field, and the one that says who made it has another name in version 2.
func isConnectError(s *shape) bool {
	return s.named("Error") && s.hides("code") && s.hides("details") && (s.hides("wireErr") || s.hides("remote"))
}

// connectCode returns the gRPC code of connect-go's error, and 0 for any other.
func connectCode(e value) int {
	if !isConnectError(e.shape) || !e.v.CanAddr() {
		return 0
	}
	return result(e.v.Addr().MethodByName("Code")).number()
}

// connectReply has the error's metadata and the wait that it asks for. It has no
// status: under two of the protocols, that is 200.
func connectReply(e value) (r Reply) {
	if connectCode(e) == 0 {
		return r
	}
	// Meta writes to an error that has none, which others may be reading.
	if meta := e.v.FieldByName("meta"); meta.Kind() == reflect.Map && !meta.IsNil() {
		r.Header, _ = as[http.Header](result(e.v.Addr().MethodByName("Meta")))
	}
	if pushback, ok := parseHint(first(r.Header, pushbackHeader), time.Millisecond, clock{}); ok {
		r.wait, r.invited = pushback, true
	}
	for detail := range result(e.v.Addr().MethodByName("Details")).items {
		name, message := result(detail.v.Addr().MethodByName("Type")), result(detail.v.Addr().MethodByName("Bytes"))
		if detail.shape.has("Type") { // in version 2
			name, message = detail.field("Type"), detail.field("Value")
		}
		if info, ok := as[[]byte](message); ok && name.string() == "google.rpc.RetryInfo" {
			r.wait, r.invited = max(r.wait, retryDelay(info)), true
		}
	}
	return r
}

const pushbackHeader = "Grpc-Retry-Pushback-Ms"

// retryDelay reads a RetryInfo in protobuf's wire format. Its one field is a Duration.
func retryDelay(info []byte) (delay time.Duration) {
	const delayTag, secondsTag, nanosTag = 0x0a, 0x08, 0x10
	if len(info) < 2 || info[0] != delayTag {
		return 0
	}
	for rest := info[2:]; len(rest) > 1; {
		u, size := binary.Uvarint(rest[1:])
		switch {
		case size <= 0, u >= 1<<63: // malformed, or negative
			return 0
		case rest[0] == secondsTag:
			delay = time.Duration(min(u, 1<<32)) * time.Second
		case rest[0] == nanosTag:
			delay += time.Duration(min(u, 1e9))
		}
		rest = rest[1+size:]
	}
	return delay
}

// connectFailure gives each code the class that retrygrpc gives it. The client makes up
// codes for failures of its own, so ask only if the links inside l say nothing.
func connectFailure(l link) Failure {
	code, kind, r := connectCode(l.value), Lasting, l.reply
	switch r.Status = statusBehind(l); {
	case strings.HasPrefix(first(r.Header, pushbackHeader), "-"): // the server wants no retry
	case r.Status != 0 && code == grpcUnknown, r.Status == http.StatusTooManyRequests && code == grpcUnavailable:
		kind = r.Judge().Kind
	case code == grpcUnavailable, code == grpcAborted, code == grpcDeadlineExceeded:
		kind = Passing
	case code == grpcResourceExhausted && r.hinted(): // with no hint, it may be a reply that is too large
		kind = Overloaded
	case code == grpcUnauthenticated, code == grpcPermissionDenied:
		kind = Denied
	}
	if DoubtIn(r.Header) != NoDoubt {
		return Failure{Kind: kind}
	}
	return Failure{Kind: kind, Effect: LastSendOnly, connectCode: code}
}

var (
	// connectStatuses has, for each code, the status that the Connect protocol sends it with.
	connectStatuses = [...]int{1: 499, 500, 400, 504, 404, 409, 403, 429, 400, 409, 400, 501, 500, 503, 500, 401}

	// codesOfStatuses has the code that the client makes of a reply that has none. For the rest it is Unknown.
	codesOfStatuses = map[int]int{
		400: grpcInternal, 401: grpcUnauthenticated, 403: grpcPermissionDenied, 404: grpcUnimplemented,
		429: grpcUnavailable, 502: grpcUnavailable, 503: grpcUnavailable, 504: grpcUnavailable,
	}
)

// connectMayGive reports whether connect-go can give this code for a reply with this status.
func connectMayGive(code, status int) bool {
	return code < len(connectStatuses) && connectStatuses[code] == status || code == cmp.Or(codesOfStatuses[status], grpcUnknown)
}

// statusBehind returns the HTTP status of a reply that had no code, such as a proxy's
// page, or 0. The client keeps it only as the start of its message.
func statusBehind(l link) int {
	for _, name := range [...]string{"wireErr", "remote"} {
		if fromServer := l.v.FieldByName(name); fromServer.Kind() == reflect.Bool && fromServer.Bool() {
			return 0
		}
	}
	digits, _, _ := strings.Cut(strings.TrimPrefix(result(l.v.Addr().MethodByName("Message")).string(), "HTTP status "), " ")
	if status, _ := strconv.Atoi(digits); status/100 == 4 || status/100 == 5 {
		return status
	}
	return 0
}
