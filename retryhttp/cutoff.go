package retryhttp

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/outgoing"
)

// A call can still fail after its response has begun. This file reports that.

// watchBody prepares for the body of the latest response to be cut off. Failure is the call's, or nil.
func (x *exchange) watchBody(failure *retry.Error) {
	switch s := x.latest; {
	case s.resp.Body == http.NoBody, s.resp.StatusCode == http.StatusSwitchingProtocols:
	case failure != nil:
		s.body.cutOff = func(cut error) error { return x.readError(cut, failure) }
	case !x.settings.NoResume && x.resumeBody():
	case x.scope.Nested() || x.request.Streaming || x.mayEndUncertain() || x.policy.Observe != nil:
		s.body.cutOff = func(cut error) error { return x.readError(cut, x.broke(&x.request, cut)) }
	}
}

// mayEndUncertain reports whether the request is a write that is not idempotent, or may follow from one.
func (x *exchange) mayEndUncertain() bool {
	return x.request.Kind == outgoing.Keyless || x.request.Kind == outgoing.Keyed || x.req.Response != nil && ofWrite(x.req)
}

// broke tells the observer and the enclosing op that err has ended the body that a call of x got,
// and that it will not be resumed. It returns the call's failure.
func (x *exchange) broke(call *outgoing.Request, err error) *retry.Error {
	x.latest.leaveIfSilent(x.req.Context(), err)
	failure := outgoing.Broke(x.req.Context(), *x.policy, *call, outgoing.Ending{
		Reason: retry.ErrNotRetryable, Why: "the response was cut off",
		Attempts: x.sent() - call.Earlier, Last: retry.Failure{Err: retry.Transient(err)},
	})
	outgoing.ObserveBreak(x.req.Context(), *x.policy, *call, failure)
	return x.failRedirects(x.req.Response, failure, x.cost(call))
}

// readError returns the error of a Read that met cut, in a call that ends in failure. Callers compare
// net/http's errors with == or assert their type, so it is cut itself unless that would hide a doubt.
func (x *exchange) readError(cut error, failure *retry.Error) error {
	switch {
	case x.request.Guarded || !errors.Is(failure, retry.ErrUncertain): // a guard leaves an SDK's errors alone
		return cut
	case errors.Is(failure, cut):
		return failure
	}
	return fmt.Errorf("%w; reading the response: %w", failure, cut)
}
