package retryhttp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/known"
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

	given  io.ReadCloser // the reader of the request's body; may be nil
	source *source       // around given; may be nil
	lostAt time.Time     // when an earlier attempt lost an idle connection; zero if none has
	unsent int           // the sends before it, in the same attempt, that never left
	resent int           // and the re-sends that net/http made within those
	fate   fate          // if there was no response

	resp    *http.Response // nil if there was none, or once it has been passed on
	body    responseBody   // of resp
	verdict retry.Verdict  // ClassifyResponse's
	awsCode error          // in resp, if it says more than the status
}

// errUnsent ends a send that never left, when another can take its place at no cost.
var errUnsent = errors.New("not sent")

// do sends the request, and returns nil if the response is a success. With that it
// returns s or, if s never left, the send that took its place.
func (s *send) do() (*send, error) {
	err := s.getResponse()
	for err == errUnsent { //nolint:errorlint // it is never wrapped
		s = &send{exchange: s.exchange, call: s.call, req: s.req, attempt: s.attempt, lostAt: s.lostAt, unsent: s.unsent, resent: s.resends()}
		err = s.getResponse()
	}
	return s, s.judge(err)
}

// judge returns the failure of s, whose getResponse returned err, or nil.
func (s *send) judge(err error) error {
	x, ctx := s.exchange, s.attempt
	resends := s.resends()
	x.sends.Add(int64(resends))
	s.noteReading()
	if err == nil && s.resp.StatusCode < http.StatusBadRequest && s.verdict.Class == retry.ClassUnknown && !s.mustNotFollow() {
		if s.onlyPassedOn() {
			outgoing.PassedOn(ctx)
		}
		outgoing.Pace(ctx, func(now time.Time) time.Duration { return hintOf(s.resp, now) })
		return nil
	}

	f := &outgoing.SendError{Err: err, Last: x.body.spent(x.req), Resends: resends}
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
		outer.wire().nested.Store(true)
		outer.wire().inner.Add(1)
		defer outer.wire().inner.Add(-1)
	}
	var unjudged io.Closer // what a callback's panic would leave open
	defer func() {
		if unjudged != nil {
			_ = unjudged.Close()
		}
		s.settleBody(s.resp == nil)
		s.endWithResponse()
	}()

	if err := s.prepare(); err != nil {
		return retry.Mark(known.OwnError{Err: err}, retry.Verdict{Effect: retry.EffectNone})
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
	} else if s.settleBody(true); s.mayGoAgain(err) {
		return errUnsent
	}

	if s.exchange.request.Streaming {
		var timeout error
		if s.release, timeout = outgoing.Keep(ctx); timeout != nil {
			closeBody(resp)
			err = timeout
		}
	}
	if err != nil {
		return s.explain(err)
	}
	s.resp = resp
	return nil
}

// mayGoAgain reports whether s, which Base has failed with err, never left, and can be made again at once.
func (s *send) mayGoAgain(err error) bool {
	w := s.wire()
	if fate, _ := w.explain(err); fate != unsent || s.attempt.Err() != nil || s.exchange.body.spent(s.req) {
		return false
	}
	if !w.skippedSuspect() { // those run out by themselves
		s.unsent++
	}
	return s.unsent <= maxUnsent
}

// explain returns the error of a send that Base has failed with err.
func (s *send) explain(err error) error {
	s.leaveIfSilent(s.attempt, err)
	c, ownTimeout := s.wire().carrier(), s.req.Context().Err() == nil && errors.Is(context.Cause(s.attempt), context.DeadlineExceeded)
	switch {
	case ownTimeout && hasBody(&s.out) && c.conn != nil && !c.wrote:
		err = slowUploadError{}
	case s.source.caused(err):
		err = known.OwnError{Err: err}
	case c.lostStale(err) && s.lostAt.IsZero():
		s.lostAt = time.Now()
	}
	if s.fate, err = s.wire().explain(err); c.http1 && lostConnection(err) {
		err = known.LoneError{Err: err}
	}
	return err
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
	if s.lendBody(); edit != nil {
		if err := prepareOrClose(edit, out, elsewhere); err != nil {
			return err
		}
	}
	// Without GetBody, net/http cannot re-send a write's body, and returns its reason for wanting to,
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
func (s *send) roundTrip(out *http.Request) (*http.Response, error) {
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
