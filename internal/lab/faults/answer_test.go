package faults_test

import (
	"context"
	"io"
	"net/http"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// An answer is a status, in any protocol.
type answer struct {
	status int  // as HTTP has it
	hinted bool // it says when to try again
}

const (
	answeredMessage  = "from the server"
	throttledMessage = "ThrottlingException"
)

// anyClientError returns a 4xx. It leaves 412 to the origin, which gives it only when a precondition fails.
func (t *trial) anyClientError() answer {
	for {
		if code := [...]int{400 + t.random(32), 400 + t.random(32), 400 + t.random(100)}[t.random(3)]; code != http.StatusPreconditionFailed {
			return answer{code, t.random(3) == 0}
		}
	}
}

// refuses reports whether a's status is one by which a server says that it did nothing.
func (a answer) refuses() bool {
	switch a.status {
	case 421, 422, 426, 428, 429, 431, 451:
		return true
	}
	return 400 <= a.status && a.status <= 407 || 410 <= a.status && a.status <= 418
}

// dropsRequest reports whether a is a redirect that a client follows with a GET.
func (a answer) dropsRequest() bool { return 301 <= a.status && a.status <= 303 }

func (a answer) resendsRequest() bool { return a.status == 307 || a.status == 308 }

func (t *trial) answerHTTP(out http.ResponseWriter, r *http.Request, a answer) {
	switch {
	case a.hinted:
		out.Header().Set("Retry-After", "1")
	case out.Header().Get("Location") != "":
	case a.dropsRequest():
		out.Header().Set("Location", t.nextPage(r))
	case a.resendsRequest():
		out.Header().Set("Location", t.nextServer(r))
	}
	out.WriteHeader(a.status)
	_, _ = io.WriteString(out, answeredMessage)
}

var grpcCodes = map[int]codes.Code{
	200: codes.OK, 400: codes.InvalidArgument, 401: codes.Unauthenticated, 403: codes.PermissionDenied, 404: codes.NotFound,
	405: codes.Unimplemented, 409: codes.Aborted, 416: codes.OutOfRange, 423: codes.AlreadyExists, 428: codes.FailedPrecondition,
	429: codes.ResourceExhausted, 499: codes.Canceled, 500: codes.Internal, 503: codes.Unavailable, 504: codes.DeadlineExceeded,
}

// answerRPC gives a in its gRPC form.
func answerRPC(ctx context.Context, a answer, send func() error) error {
	code, known := grpcCodes[a.status]
	switch {
	case !known:
		code = codes.Unavailable
	case code == codes.OK && send != nil:
		return send()
	}
	if a.hinted {
		_ = grpc.SetTrailer(ctx, metadata.Pairs("grpc-retry-pushback-ms", "0"))
	}
	return status.Error(code, answeredMessage)
}
