package retryhttp

import (
	"context"
	"errors"
	"net/http"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// A sender makes the sends of one RoundTrip, for a Transport or a Guard.
type sender struct {
	options
	policy retry.Policy
	hedger *retry.Hedger // nil unless attempts may overlap

	req      *http.Request // the caller's; never modified
	scope    adapter.Scope // of its context
	request  adapter.Request
	addedKey string // the header value to add, if any
	body     requestBody

	resp       *http.Response // of the latest attempt
	awsCode    error          // in resp, if it says more than the status
	wire       *wire          // of the latest attempt; may be nil
	attempts   int
	sends      int  // the attempts, and the re-sends that a wire saw
	mayHaveRun bool // a failed attempt of a write may have had an effect
}

// do sends the request under s.policy, and returns the call's failure, or nil.
func (s *sender) do() *retry.Error {
	var err error
	if s.hedger != nil {
		err = s.hedge()
	} else {
		err = adapter.Do(s.req.Context(), s.policy, s.request, s.attempt)
	}
	if err == nil {
		s.watchBody()
		return nil
	}
	failure, _ := errors.AsType[*retry.Error](err)
	return s.failRedirects(s.req.Response, failure)
}

// response returns the response for the caller, or nil if it gets the failure instead.
func (s *sender) response(failure *retry.Error) *http.Response {
	switch resp := s.resp; {
	case resp == nil, resp.Body == nil: // drain could not keep it
		return nil
	case failure != nil && s.req.Context().Err() != nil:
		_ = resp.Body.Close()
		return nil
	case isRedirect(resp):
		s.redirected(failure)
	case failure != nil:
		attach(resp, result{failure: failure})
	}
	return s.resp
}

// attempt sends the request once, and returns nil if the response is a success.
func (s *sender) attempt(ctx context.Context) error {
	s.resp = nil
	s.attempts++
	sendCtx, w := s.watch(ctx)
	s.wire = w
	resp, verdict, err := s.send(sendCtx, w) //nolint:bodyclose // it goes to the caller, or to drain
	_, conns := w.connection()
	s.sends += max(conns, 1)
	if err == nil && resp.StatusCode < http.StatusBadRequest && verdict.Class == retry.ClassUnknown && !s.mustNotFollow(resp) {
		s.resp = resp
		return nil
	}

	f := &adapter.SendError{Err: err, Partial: w.partial()}
	if s.resp = resp; resp != nil {
		s.explainAnswer(f, verdict, adapter.ScopeOf(ctx).Now())
	}
	if s.request.Kind != adapter.Read {
		s.mayHaveRun = s.mayHaveRun || f.Uncertain || retry.Classify(f.Err).Effect != retry.EffectNone
	}
	return f
}

// send is one RoundTrip of Base. It returns a response, with ClassifyResponse's
// verdict on it, or else an error that says whether the request left.
func (s *sender) send(ctx context.Context, w *wire) (resp *http.Response, verdict retry.Verdict, err error) {
	end := w.canceller()
	defer func() {
		switch {
		case end == nil:
		case resp == nil:
			end(nil)
		default:
			wrapBody(resp).cancel = end // the context must last until the body is closed
		}
	}()

	out, err := s.outgoing(ctx)
	if err != nil {
		return nil, verdict, retry.Mark(err, retry.Verdict{Effect: retry.EffectNone})
	}
	w.seal(out)
	if resp, err = s.roundTripOrStall(out); err == nil { // while the timeouts apply, as both may read the body
		s.awsCode = unfinishedAWSCall(out, resp)
		if s.classify != nil {
			verdict = s.classify(resp)
		}
	}

	if s.request.Streaming {
		if release, timeout := adapter.Keep(ctx); timeout != nil {
			closeBody(resp)
			resp, err = nil, timeout
		} else if release != nil {
			end = release // which ends the wire's context too
		}
	}
	if err != nil {
		s.leaveIfSilent(ctx, err)
		if ownTimeout := s.req.Context().Err() == nil && errors.Is(context.Cause(ctx), context.DeadlineExceeded); ownTimeout && hasBody(out) && w.partial() {
			err = slowUploadError{}
		}
		return nil, verdict, w.explain(err)
	}
	return resp, verdict, nil
}

func (o *options) baseOrDefault() http.RoundTripper {
	if o.base == nil {
		return http.DefaultTransport
	}
	return o.base
}

// roundTrip calls Base, and makes up for a sloppy one.
func (s *sender) roundTrip(out *http.Request) (*http.Response, error) {
	resp, err := s.baseOrDefault().RoundTrip(out)
	switch {
	case err != nil:
		return nil, err
	case resp == nil:
		return nil, errors.New("retryhttp: Base returned neither a response nor an error")
	case s.checkLocation && hasBadLocation(resp, out) && ofWrite(out):
		closeBody(resp)
		return nil, errBadLocation
	}
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
	if resp.Request == nil {
		resp.Request = out
	}
	return resp, nil
}

func closeBody(resp *http.Response) {
	if resp != nil && resp.Body != nil {
		_ = resp.Body.Close()
	}
}

// outgoing returns the request for one attempt.
func (s *sender) outgoing(ctx context.Context) (*http.Request, error) {
	var out *http.Request
	if s.addedKey == "" && s.prepare == nil {
		out = s.req.WithContext(ctx)
	} else if out = s.req.Clone(ctx); out.Header == nil {
		out.Header = http.Header{}
	}
	if s.addedKey != "" {
		out.Header.Set(s.keyHeader, s.addedKey)
	}
	if err := s.body.next(out); err != nil {
		return nil, err
	}
	if s.prepare != nil {
		if err := s.prepare(out); err != nil {
			if out.Body != nil {
				_ = out.Body.Close()
			}
			return nil, err
		}
	}
	return out, nil
}

// watchBody prepares for the body of a good response to be cut off.
func (s *sender) watchBody() {
	if s.resp.Body == http.NoBody || s.resp.StatusCode == http.StatusSwitchingProtocols || s.resume && s.resumeBody() {
		return
	}
	if s.scope.Nested() || s.stallTimeout > 0 {
		later := *s // which lets s stay on the stack
		wrapBody(s.resp).cutOff = later.cutOff
	}
}

// cutOff tells the enclosing op, if any, of a body that will not be resumed.
func (s *sender) cutOff(err error) {
	s.leaveIfSilent(s.req.Context(), err)
	failure := adapter.Broke(s.req.Context(), s.policy, s.request, adapter.Ending{
		Reason: retry.ErrNotRetryable, Why: "the response was cut off",
		Attempts: s.attempts - s.request.Earlier, Last: retry.Failure{Err: retry.Transient(err)},
	})
	_ = s.failRedirects(s.req.Response, failure)
}

// refuse reports a request that is not sent.
func (s *sender) refuse(end *adapter.Ending) error {
	return stoppingSDK(s.failRedirects(s.req.Response, adapter.Refuse(s.req.Context(), s.policy, s.request, *end)))
}

// stoppingSDK returns e in a form that, if it is a refusal, stops the retry loop of the AWS SDK.
func stoppingSDK(e *retry.Error) error {
	if e.Attempts > 0 || errors.Is(e.Reason, context.Canceled) || errors.Is(e.Reason, context.DeadlineExceeded) {
		return e
	}
	return refusalError{e}
}

type refusalError struct{ error }

func (r refusalError) Unwrap() error      { return r.error }
func (refusalError) RetryableError() bool { return false }
