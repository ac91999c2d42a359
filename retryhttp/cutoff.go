package retryhttp

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/outgoing"
)

// A call can still fail after its response has begun. This file reports that.

// watchBody prepares for the body of a good response to be cut off.
func (s *sender) watchBody() {
	if s.resp.Body == http.NoBody || s.resp.StatusCode == http.StatusSwitchingProtocols || s.resume && s.resumeBody() {
		return
	}
	if s.scope.Nested() || s.request.Streaming || s.mayEndUncertain() {
		later := *s // which lets s stay on the stack
		wrapBody(s.resp).cutOff = later.cutOff
	}
}

// mayEndUncertain reports whether the request is a write that is not idempotent, or may follow from one.
func (s *sender) mayEndUncertain() bool {
	return s.request.Kind == outgoing.Keyless || s.request.Kind == outgoing.Keyed || s.req.Response != nil && ofWrite(s.req)
}

// cutOff returns the error of a Read that met cut, in a body that will not be resumed.
func (s *sender) cutOff(cut error) error { return s.readError(cut, s.broke(cut)) }

// broke tells the enclosing op, if any, of such a body, and returns the call's failure.
func (s *sender) broke(err error) *retry.Error {
	s.leaveIfSilent(s.req.Context(), err)
	failure := outgoing.Broke(s.req.Context(), s.policy, s.request, outgoing.Ending{
		Reason: retry.ErrNotRetryable, Why: "the response was cut off",
		Attempts: s.attempts - s.request.Earlier, Last: retry.Failure{Err: retry.Transient(err)},
	})
	return s.failRedirects(s.req.Response, failure)
}

// readError returns the error of a Read that met cut, in a call that ends in failure. Callers compare
// net/http's errors with == or assert their type, so it is cut itself unless that would hide a doubt.
func (s *sender) readError(cut error, failure *retry.Error) error {
	switch {
	case s.guarded || !errors.Is(failure, retry.ErrUncertain): // a guard leaves an SDK's errors alone
		return cut
	case errors.Is(failure, cut):
		return failure
	}
	return fmt.Errorf("%w; reading the response: %w", failure, cut)
}

// watchFailedBody keeps the doubt of failure in any error from the body of its response.
func (s *sender) watchFailedBody(failure *retry.Error) {
	if s.resp.Body != http.NoBody && errors.Is(failure, retry.ErrUncertain) {
		later := *s
		wrapBody(s.resp).cutOff = func(cut error) error { return later.readError(cut, failure) }
	}
}
