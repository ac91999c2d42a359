package retrygrpc

import (
	"errors"
	"path"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/retry/retry"
)

// Classify is the [retry.Classifier] for gRPC statuses. The interceptors ask it
// after Policy.Classifier. Set it yourself on a policy whose op uses a
// connection without them.
//
//	Unavailable, Aborted, DeadlineExceeded   transient
//	a stream that was reset                  transient
//	ResourceExhausted with a hint            throttled  a refusal
//	Unauthenticated, PermissionDenied        denied     a refusal
//	InvalidArgument, FailedPrecondition,
//	OutOfRange, NotFound, Unimplemented      permanent  a refusal
//	any other code                           permanent
//
// A hint is a RetryInfo detail or, through the interceptors, a
// grpc-retry-pushback-ms trailer. Without one, ResourceExhausted may mean that
// the work was done and its reply was too large. An error with no status gets
// the zero Verdict.
//
// A refusal has no effect if the interceptors saw that it answered the only send, before any
// header or message. A status alone shows neither, so its effect is unknown. The effect of a
// [*retry.Error] is that of all its attempts.
func Classify(err error) retry.Verdict {
	v, _ := classifyStatus(statusIn(err), false, false)
	if f, ok := errors.AsType[*failure](err); ok {
		v = f.verdict
	}
	if e, ok := errors.AsType[*retry.Error](err); ok && v.Class != retry.ClassUnknown {
		v.Effect = e.Effect
	}
	return v
}

// classifyStatus gives the class and the hint of s, which may be nil. Hinted says that a pushback
// came with it, and answered that the server is known to have sent it.
func classifyStatus(s *status.Status, hinted, answered bool) (v retry.Verdict, refusal bool) {
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			hinted, v.After = true, max(v.After, info.GetRetryDelay().AsDuration())
		}
	}
	switch code := s.Code(); {
	case code == codes.OK:
	case code == codes.Unavailable, code == codes.Aborted, code == codes.DeadlineExceeded:
		v.Class = retry.ClassTransient
	case code == codes.ResourceExhausted && hinted:
		// A server may hint with every such status, even that of a reply which was too large to send.
		v.Class, refusal = retry.ClassThrottled, !strings.Contains(s.Message(), "send message larger than max")
	case !answered && isReset(s):
		v.Class = retry.ClassTransient
	case code == codes.Unauthenticated, code == codes.PermissionDenied:
		v.Class, refusal = retry.ClassDenied, true
	case code == codes.InvalidArgument, code == codes.FailedPrecondition,
		code == codes.OutOfRange, code == codes.NotFound, code == codes.Unimplemented:
		v.Class, refusal = retry.ClassPermanent, true
	default:
		v.Class = retry.ClassPermanent
	}
	return v, refusal && (answered || !strings.HasPrefix(s.Message(), resetText))
}

// targetChanged reports whether code is what a write gets when it repeats one that was applied.
func targetChanged(method string, code codes.Code) bool {
	return code == codes.AlreadyExists || code == codes.NotFound && strings.HasPrefix(path.Base(method), "Delete")
}

const resetText = "stream terminated by RST_STREAM with error code: "

// isReset reports whether grpc-go made up s for a stream that the peer reset, other than
// to demand another kind of connection. Its code is mostly Internal, so only the text tells.
func isReset(s *status.Status) bool {
	code, reset := strings.CutPrefix(s.Message(), resetText)
	return reset && code != "HTTP_1_1_REQUIRED" && code != "INADEQUATE_SECURITY"
}

// thenClassify returns a classifier that completes first's verdicts by Classify.
// A marker would not do here, since it would outrank first.
func thenClassify(first retry.Classifier) retry.Classifier {
	if first == nil {
		return Classify
	}
	return func(err error) retry.Verdict {
		v, rest := first(err), Classify(err)
		if v.Class == retry.ClassUnknown {
			v.Class = rest.Class
			if v.Effect == retry.EffectUnknown {
				v.Effect = rest.Effect
			}
		} else if v.Effect == retry.EffectUnknown && rest.Effect == retry.EffectNone { // retry.RetryIf passes such proof on
			v.Effect = first(retry.Mark(err, retry.Verdict{Effect: retry.EffectNone})).Effect
		}
		v.After = max(v.After, rest.After)
		return v
	}
}
