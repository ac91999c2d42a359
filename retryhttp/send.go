package retryhttp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/outgoing"
)

// A send is one attempt of an exchange: one RoundTrip of Base, and what came of it.
type send struct {
	exchange *exchange
	call     *outgoing.Request // describes the call that it is an attempt of
	req      *http.Request     // the caller's, or a download's request for the rest
	out      http.Request      // the copy of it that Base gets

	attempt context.Context         //nolint:containedctx // a send is a context, derived from this
	release context.CancelCauseFunc // of attempt; may be nil
	wired   atomic.Pointer[wire]
	ended   atomic.Bool

	resp    *http.Response // nil if there was none, or once it has been passed on
	body    responseBody   // of resp
	verdict retry.Verdict  // ClassifyResponse's
	awsCode error          // in resp, if it says more than the status
}

// do sends the request, and returns nil if the response is a success.
func (s *send) do() error {
	x, ctx := s.exchange, s.attempt
	err := s.getResponse()
	resends := s.resends()
	x.sends.Add(int64(resends))
	if err == nil && s.resp.StatusCode < http.StatusBadRequest && s.verdict.Class == retry.ClassUnknown && !s.mustNotFollow() {
		if s.onlyPassedOn() {
			outgoing.PassedOn(ctx)
		}
		return nil
	}

	f := &outgoing.SendError{Err: err, Partial: s.wire().partial(), Resends: resends}
	if s.resp != nil {
		s.explainAnswer(f, outgoing.ScopeOf(ctx).Now())
	}
	if x.request.Kind != outgoing.Read {
		x.mayHaveRun = x.mayHaveRun || f.Uncertain || retry.Classify(f.Err).Effect != retry.EffectNone
	}
	return f
}

// getResponse sets s.resp and the verdict on it, or else returns an error that says whether the request left.
func (s *send) getResponse() error {
	ctx := s.attempt
	if outer, ok := ctx.Value(sendKey{}).(*send); ok {
		outer.wire().inner.Add(1)
		defer outer.wire().inner.Add(-1)
	}
	var unjudged io.Closer // what a callback's panic would leave open
	defer func() {
		if unjudged != nil {
			_ = unjudged.Close()
		}
		s.endWithResponse()
	}()

	if err := s.prepare(); err != nil {
		return retry.Mark(err, retry.Verdict{Effect: retry.EffectNone})
	}
	unjudged = s.out.Body
	resp, err := s.roundTripOrStall()
	if unjudged = nil; err == nil { // while the timeouts apply, as both may read the body
		unjudged = resp.Body
		s.awsCode = unfinishedAWSCall(&s.out, resp)
		if classify := s.exchange.settings.ClassifyResponse; classify != nil {
			s.verdict = askAboutResponse(resp, classify)
		}
		unjudged = nil
	}

	if s.exchange.request.Streaming {
		var timeout error
		if s.release, timeout = outgoing.Keep(ctx); timeout != nil {
			closeBody(resp)
			err = timeout
		}
	}
	if err != nil {
		s.leaveIfSilent(ctx, err)
		if ownTimeout := s.req.Context().Err() == nil && errors.Is(context.Cause(ctx), context.DeadlineExceeded); ownTimeout && hasBody(&s.out) && s.wire().partial() {
			err = slowUploadError{}
		}
		return s.wire().explain(err)
	}
	s.resp = resp
	return nil
}

// prepare fills in s.out.
func (s *send) prepare() error {
	x, out := s.exchange, &s.out
	edit, elsewhere := x.settings.Prepare, x.from != nil && !x.from.sameOrigin(s.req.URL)
	if x.addedKey == "" && edit == nil && !elsewhere {
		*out = *s.req.WithContext(s)
	} else if *out = *s.req.Clone(s); out.Header == nil {
		out.Header = http.Header{}
	}
	if x.addedKey != "" {
		out.Header.Set(x.settings.keyHeader(), x.addedKey)
	}
	if elsewhere {
		x.from.dropCredentials(out, x.settings.keyHeader())
	}
	if err := x.body.next(out); err != nil {
		return err
	}
	if edit != nil {
		if err := prepareOrClose(edit, out, elsewhere); err != nil {
			return err
		}
	}
	// Without GetBody, net/http cannot re-send a write's body. That keeps the real error,
	// which a veto loses. A wrapper in Base may set another, so the wire still watches.
	if x.request.Kind != outgoing.Read && hasBody(out) {
		out.GetBody = nil
	}
	return nil
}

// prepareOrClose runs Transport.Prepare on out, and closes out's body unless that succeeds.
func prepareOrClose(prepare func(*http.Request) error, out *http.Request, elsewhere bool) (err error) {
	prepared := false
	defer func() {
		if !prepared && out.Body != nil {
			_ = out.Body.Close()
		}
	}()
	if elsewhere {
		err = prepareUnsigned(prepare, out)
	} else {
		err = prepareWhole(prepare, out)
	}
	prepared = err == nil
	return err
}

// roundTrip calls Base, and makes up for a sloppy one.
func (s *send) roundTrip() (*http.Response, error) {
	out := &s.out
	resp, err := s.exchange.base.RoundTrip(out)
	switch {
	case err != nil:
		return nil, err
	case resp == nil:
		return nil, errors.New("retryhttp: Base returned neither a response nor an error")
	case s.exchange.settings.checkLocation && hasBadLocation(resp, out): // the client would quote it, secrets and all
		closeBody(resp)
		return nil, errBadLocation
	}
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
	if resp.Request == nil {
		resp.Request = out
	}
	if dropsRequest(resp) && len(out.Header["Amz-Sdk-Invocation-Id"]) > 0 {
		// The AWS SDK would take the page that a GET finds there for the call's
		// result. Its own client follows none of these, and with no Location none does.
		resp.Header.Del("Location")
	}
	return resp, nil
}

// endWithResponse ends the send's context as soon as s.resp has no more need of it.
func (s *send) endWithResponse() {
	r := &s.exchange.request
	onlyReads := r.Kind == outgoing.Read && !r.Streaming && !hasBody(s.req) // so nothing goes on after the response's body
	if s.resp == nil || onlyReads && s.resp.Body == http.NoBody {
		s.end()
		return
	}
	s.body.wrap(s.resp, s)
	s.body.endAtEOF = onlyReads && s.resp.StatusCode != http.StatusSwitchingProtocols
}

func closeBody(resp *http.Response) {
	if resp != nil && resp.Body != nil {
		_ = resp.Body.Close()
	}
}
