package retry_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

// linkError is one link of a chain, with a text of its own.
type linkError struct{ next error }

func (*linkError) Error() string   { return "link" }
func (e *linkError) Unwrap() error { return e.next }

type forkError struct{ parts []error }

func (*forkError) Error() string     { return "fork" }
func (e *forkError) Unwrap() []error { return e.parts }

// responseError panics without its response, as the AWS SDK's does.
type responseError struct{ Response *http.Response }

func (e *responseError) Error() string       { return e.Response.Status }
func (e *responseError) HTTPStatusCode() int { return e.Response.StatusCode }

// sdkError has a status, and has dropped the headers.
type sdkError struct {
	StatusCode int
	Code       string
}

func (sdkError) Error() string { return "the SDK failed" }

func TestOddErrorsNeitherPanicNorHang(t *testing.T) {
	ring, fork := new(linkError), new(forkError)
	ring.next, fork.parts = &linkError{ring}, []error{errBoom, fork, fork}

	for name, odd := range map[string]error{
		"a cycle": ring, "a cycle of joins": fork, "a nil field": new(responseError), "a nil pointer": (*responseError)(nil),
		"a nil wrapper": (*linkError)(nil), "a nil StatusError": (*retry.StatusError)(nil), "a nil Error": (*retry.Error)(nil),
		"a nil OpError": (*net.OpError)(nil), "one inside a url.Error": &url.Error{Err: (*net.DNSError)(nil)},
	} {
		assert.Equal(t, unknown, retry.Classify(odd), name)
		assert.Equal(t, unknown, retry.RetryStatuses(500)(odd), name)

		err := instant(0).Do(t.Context(), retry.AtMostOnce(func(context.Context) error { return odd }))
		assert.ErrorIs(t, err, retry.ErrUncertain, name)
		assert.NotErrorIs(t, err, errLost, name)
		assert.ErrorContains(t, err, "after 1 attempt", name)
	}
}

func TestLongChain(t *testing.T) {
	long := hinted(503, "2")
	for range 10_000 {
		long = &linkError{long}
	}
	p, clock := fake(2)
	err := p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(long).Run))
	assert.ErrorContains(t, err, "gave up after 2 attempts")
	assert.Greater(t, clock.Sleeps()[0].Seconds(), 2.0)
}

func TestAnSDKsErrorProvesNothingWithoutANestedCall(t *testing.T) {
	// attempts runs an at-most-once op that returns failure, after a nested write that failed with seen.
	attempts := func(p retry.Policy, seen, failure error) (n int, uncertain bool) {
		err := p.Do(t.Context(), retry.AtMostOnce(func(ctx context.Context) error {
			if n++; seen != nil {
				_ = instant(1).Do(ctx, retry.AtMostOnce(retrytest.NewScript(seen).Run))
			}
			return failure
		}))
		return n, errors.Is(err, retry.ErrUncertain)
	}
	listed, all := instant(0), instant(0)
	listed.Classifier, all.Classifier = retry.RetryStatuses(429), retry.RetryAll
	header := http.Header{"Server": {"shop"}}
	withHeader := func(h http.Header) error { return &responseError{&http.Response{StatusCode: 429, Header: h}} }

	for name, c := range map[string]struct {
		policy        retry.Policy
		seen, failure error
		attempts      int
		uncertain     bool
	}{
		"nothing seen":        {instant(0), nil, sdkError{StatusCode: 429}, 1, true},
		"the same reply":      {instant(0), status(429), sdkError{StatusCode: 429}, 3, false},
		"with RetryStatuses":  {listed, status(429), sdkError{StatusCode: 429}, 3, false},
		"with RetryAll":       {all, status(429), sdkError{StatusCode: 429}, 3, false},
		"a method":            {instant(0), nil, codedError(429), 1, true},
		"a method, and seen":  {instant(0), status(429), codedError(429), 3, false},
		"the very response":   {instant(0), &retry.StatusError{Code: 429, Header: header}, withHeader(header), 3, false},
		"one like it":         {instant(0), &retry.StatusError{Code: 429, Header: header}, withHeader(header.Clone()), 1, true},
		"a deadlock":          {instant(0), status(429), sqlError("40P01"), 1, true},
		"another reply":       {instant(0), status(404), sdkError{StatusCode: 429}, 1, true},
		"its headers":         {instant(0), retry.Mark(status(403), throttled), sdkError{StatusCode: 403}, 3, false},
		"a code says no more": {instant(0), retry.Mark(status(429), throttled), sdkError{429, "insufficient_quota"}, 1, false},
	} {
		n, uncertain := attempts(c.policy, c.seen, c.failure)
		assert.Equal(t, c.attempts, n, name)
		assert.Equal(t, c.uncertain, uncertain, name)
	}
}

func TestAdviceOnKnownFailures(t *testing.T) {
	for advice, failure := range map[string]error{
		"check its plan and billing":    sdkError{429, "insufficient_quota"},
		"have expired: renew them":      awsResponseError{awsCodeError("ExpiredTokenException"), 400},
		"check the proxy's credentials": &url.Error{Err: errors.New("Proxy Authentication Required")},
	} {
		err := instant(0).Do(t.Context(), retry.Idempotent(retrytest.NewScript(failure).Run))
		assert.ErrorContains(t, err, advice)
		assert.Equal(t, 1, asError(t, err).Attempts)
	}
}
