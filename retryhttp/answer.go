package retryhttp

import (
	"errors"
	"net/http"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/outgoing"
)

// This file has what an answer means for the request that it came to.

var errNotFollowed = errors.New("not followed, since the server may have carried out the request already")

// mustNotFollow reports whether s.resp asks for the request again, when that could repeat its effect.
// To a read, a 307 is no different from a 302.
func (s *send) mustNotFollow() bool {
	if !resendsRequest(s.resp) || s.exchange.request.Kind == outgoing.Read {
		return false
	}
	signals := signalsOf(s.resp)
	return signals.Final || signals.Uncertain && s.exchange.request.Kind == outgoing.Keyless
}

// onlyPassedOn reports whether s.resp asks for a write to be sent elsewhere, and nothing has come of it so far.
func (s *send) onlyPassedOn() bool {
	return resendsRequest(s.resp) && movedWrite(s.resp) && !s.exchange.mayHaveRun && !signalsOf(s.resp).Uncertain && !s.answersLaterSend()
}

// explainAnswer fills in f for s.resp, which is a failure.
func (s *send) explainAnswer(f *outgoing.SendError, now time.Time) {
	resp := s.resp
	if f.Signals = signalsOf(resp); s.mustNotFollow() { // a client would, so it gets an error
		closeBody(resp)
		s.resp, f.Err = nil, retry.Permanent(&retry.StatusError{Code: resp.StatusCode, Header: resp.Header, Err: errNotFollowed})
		return
	}

	f.Uncertain, f.TooLarge = f.Uncertain || s.answersLaterSend(), resp.StatusCode == http.StatusRequestEntityTooLarge
	status := statusErrorFor(s.req.Method, resp, now)
	if s.awsCode != nil {
		status.Err = s.awsCode
	}
	f.Err, f.Release = status, func() { drain(resp) }
	f.ConditionFailed = targetChanged(s.req.Method, resp.StatusCode, s.exchange.request.Kind == outgoing.Keyed)
	if f.ConditionFailed && resp.StatusCode == http.StatusConflict && !f.Uncertain {
		f.Err = retry.Mark(f.Err, retry.Verdict{Effect: retry.EffectNone})
	}
	if s.verdict != (retry.Verdict{}) {
		f.Err = retry.Mark(f.Err, s.verdict)
	}
}

// targetChanged reports whether status turns the request away for the state that its target is in.
func targetChanged(method string, status int, keyed bool) bool {
	switch status {
	case http.StatusPreconditionFailed:
		return true
	case http.StatusConflict: // with a key, it says that the first attempt is still running
		return (method == http.MethodPut || method == http.MethodDelete) && !keyed
	case http.StatusNotFound, http.StatusGone:
		return method == http.MethodDelete
	}
	return false
}

// statusErrorFor is statusError for the answer to a request with this method. Whatever a
// server does while it answers a read is no effect of the caller's, unless it is final.
func statusErrorFor(method string, resp *http.Response, now time.Time) *retry.StatusError {
	if signals := signalsOf(resp); known.IsSafeMethod(method) && signals.Uncertain && !signals.Final {
		resp = &http.Response{StatusCode: resp.StatusCode, Header: resp.Header.Clone(), Request: resp.Request}
		resp.Header.Del("Outcome-Uncertain")
	}
	return statusError(resp, now)
}
