package retryhttp

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/outgoing"
)

// statusError is the failure that resp stands for. Where its headers overrule its
// status it is marked, so that they also outrank a policy's classifier.
func statusError(resp *http.Response, now time.Time) *retry.StatusError {
	e := &retry.StatusError{Code: resp.StatusCode, Header: resp.Header}
	reply := known.Reply{Status: e.Code, Header: e.Header, Request: resp.Request}
	e.Err = reply.Objection()
	if remark := reply.Remark(); remark != "" {
		v := retry.Classify(e)
		v.After = reply.Wait(now)
		e.Err = retry.Mark(errors.New(remark), v)
	} else if e.Err == nil && signalsOf(resp).Exhausted {
		e.Err = errors.New("the server has used up its own retries")
	}
	return e
}

// hintOf returns the wait that resp asks for, or zero.
func hintOf(resp *http.Response, now time.Time) time.Duration {
	wait, _ := retry.RetryAfter{}.Parse(resp.Header, now)
	return wait
}

// answersLaterSend reports whether Base made several requests for a write that is not safe to
// repeat, so that s.resp speaks only for the last. A Transport inside Base accounts for its own.
func (s *send) answersLaterSend() bool {
	if r := &s.exchange.request; r.Kind == outgoing.Read || r.Kind == outgoing.Idempotent && r.Condition == "" || trailOn(s.resp).failure != nil {
		return false
	}
	return s.wire().connections() > 1
}

// awsCodeError is the error code of an AWS service, in the form that the AWS SDK gives it.
type awsCodeError string

func (e awsCodeError) Error() string     { return string(e) }
func (e awsCodeError) ErrorCode() string { return string(e) }

// unfinishedAWSCall returns the error code of a 400 to an AWS SDK, if it says that
// the work may still be running; and otherwise nil.
func unfinishedAWSCall(req *http.Request, resp *http.Response) error {
	if resp.StatusCode != http.StatusBadRequest || len(req.Header["Amz-Sdk-Invocation-Id"]) == 0 {
		return nil
	}
	if code := known.UnfinishedAWSCode(resp.Header, func() []byte { return askAboutResponse(resp, peek) }); code != "" {
		return awsCodeError(code)
	}
	return nil
}

const maxPeek = 4 << 10

// peek returns the start of resp's body.
func peek(resp *http.Response) []byte {
	start, _ := io.ReadAll(io.LimitReader(resp.Body, maxPeek))
	return start
}
