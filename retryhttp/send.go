package retryhttp

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/outgoing"
)

// A sender makes the sends of one RoundTrip, for a Transport or a Guard.
type sender struct {
	options
	policy retry.Policy
	hedger *retry.Hedger // nil unless attempts may overlap

	req      *http.Request  // the caller's; never modified
	scope    outgoing.Scope // of its context
	request  outgoing.Request
	addedKey string // the header value to add, if any
	body     requestBody

	resp       *http.Response // of the latest attempt, until the caller has it
	awsCode    error          // in resp, if it says more than the status
	wire       *wire          // of the latest attempt
	attempts   int            // net/http's own re-sends too
	mayHaveRun bool           // a failed attempt of a write may have had an effect, in this call or an earlier one
}

// do sends the request under s.policy, and returns the call's failure, or nil.
func (s *sender) do() *retry.Error {
	var err error
	if s.hedger != nil {
		err = s.hedge()
	} else {
		err = outgoing.Do(s.req.Context(), s.policy, s.request, s.attempt)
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
		return nil
	case isRedirect(resp):
		s.redirected(failure)
	case failure != nil:
		attach(resp, result{failure: failure})
		s.watchFailedBody(failure)
	}
	resp := s.resp
	s.resp = nil
	return resp
}

// release closes the bodies that s has not passed on. It is deferred, since a callback may panic.
func (s *sender) release() {
	closeBody(s.resp)
	s.body.closeUnsent()
}

// attempt sends the request once, and returns nil if the response is a success.
func (s *sender) attempt(ctx context.Context) error {
	s.resp = nil
	w := s.watch(ctx)
	s.wire = w
	resp, verdict, err := s.send(ctx, w) //nolint:bodyclose // it goes to the caller, or to drain
	resends := w.resent()
	s.attempts += 1 + resends
	if err == nil && resp.StatusCode < http.StatusBadRequest && verdict.Class == retry.ClassUnknown && !s.mustNotFollow(resp) {
		if s.resp = resp; s.onlyPassedOn() {
			outgoing.PassedOn(ctx)
		}
		return nil
	}

	f := &outgoing.SendError{Err: err, Partial: w.partial(), Resends: resends}
	if s.resp = resp; resp != nil {
		s.explainAnswer(f, verdict, outgoing.ScopeOf(ctx).Now())
	}
	if s.request.Kind != outgoing.Read {
		s.mayHaveRun = s.mayHaveRun || f.Uncertain || retry.Classify(f.Err).Effect != retry.EffectNone
	}
	return f
}

// send is one RoundTrip of Base. It returns a response, with ClassifyResponse's
// verdict on it, or else an error that says whether the request left.
func (s *sender) send(ctx context.Context, w *wire) (resp *http.Response, verdict retry.Verdict, err error) {
	if outer, ok := ctx.Value(wireKey{}).(*wire); ok {
		outer.inner.Add(1)
		defer outer.inner.Add(-1)
	}
	end := w.cancel
	var unjudged io.Closer // what a callback's panic would leave open
	defer func() {
		if unjudged != nil {
			_ = unjudged.Close()
			resp = nil
		}
		s.endWith(ctx, resp, end)
	}()

	out, err := s.outgoing(w)
	if err != nil {
		return nil, verdict, retry.Mark(err, retry.Verdict{Effect: retry.EffectNone})
	}
	w.seal(out)
	unjudged = out.Body
	resp, err = s.roundTripOrStall(out, w)
	if unjudged = nil; err == nil { // while the timeouts apply, as both may read the body
		unjudged = resp.Body
		s.awsCode = unfinishedAWSCall(out, resp)
		if s.classify != nil {
			verdict = askAboutResponse(resp, s.classify)
		}
		unjudged = nil
	}

	if s.request.Streaming {
		if release, timeout := outgoing.Keep(ctx); timeout != nil {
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

// endWith calls end, which ends the context of a send under ctx, as soon as resp has no more need of it.
func (s *sender) endWith(ctx context.Context, resp *http.Response, end context.CancelCauseFunc) {
	if resp == nil {
		end(nil)
		return
	}
	plain := s.wire.read && !s.request.Streaming && !hasBody(s.req)
	if plain { // the caller has set nothing that would end it
		s.wire.handBack(ctx, resp)
	}
	if plain && resp.Body == http.NoBody {
		end(nil)
		return
	}
	body := wrapBody(resp)
	body.cancel, body.cancelAtEnd = end, plain && resp.StatusCode != http.StatusSwitchingProtocols
}

// roundTrip calls Base, and makes up for a sloppy one.
func (s *sender) roundTrip(out *http.Request) (*http.Response, error) {
	resp, err := s.base.RoundTrip(out)
	switch {
	case err != nil:
		return nil, err
	case resp == nil:
		return nil, errors.New("retryhttp: Base returned neither a response nor an error")
	case s.checkLocation && hasBadLocation(resp, out): // the client would quote it, secrets and all
		closeBody(resp)
		return nil, errBadLocation
	}
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
	if resp.Request == nil {
		resp.Request = out
	}
	if isRedirect(resp) {
		s.leaveTrail(out, resp)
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
	from := s.trailIfElsewhere()
	if s.addedKey == "" && s.prepare == nil && from == nil {
		out = s.req.WithContext(ctx)
	} else if out = s.req.Clone(ctx); out.Header == nil {
		out.Header = http.Header{}
	}
	if s.addedKey != "" {
		out.Header.Set(s.keyHeader, s.addedKey)
	}
	if from != nil {
		from.dropCredentials(out, s.keyHeader)
	}
	if err := s.body.next(out); err != nil || s.prepare == nil {
		return out, err
	}

	prepared := false
	defer func() {
		if !prepared && out.Body != nil {
			_ = out.Body.Close()
		}
	}()
	var err error
	if from != nil {
		err = prepareUnsigned(s.prepare, out)
	} else {
		err = prepareWhole(s.prepare, out)
	}
	prepared = err == nil
	return out, err
}

// refuse reports a request that is not sent.
func (s *sender) refuse(end *outgoing.Ending) error {
	return stoppingSDK(s.failRedirects(s.req.Response, outgoing.Refuse(s.req.Context(), s.policy, s.request, *end)))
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
