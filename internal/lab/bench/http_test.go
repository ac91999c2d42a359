package bench_test

import (
	"bytes"
	"io"
	"net/http"
	"testing"

	"github.com/hashicorp/go-retryablehttp"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/retryhttp"
)

// stub consumes each request and answers 200, with no network.
type stub struct{}

func (stub) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		if _, err := io.Copy(io.Discard, req.Body); err != nil {
			return nil, err
		}
		_ = req.Body.Close()
	}
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody, Request: req}, nil
}

// through races both libraries' http.RoundTripper, and the stub alone.
func through(b *testing.B, send func(http.RoundTripper) (*http.Response, error)) {
	b.Helper()
	peer := retryablehttp.NewClient()
	peer.Logger, peer.HTTPClient = nil, &http.Client{Transport: stub{}}

	over := func(transport http.RoundTripper) func() error {
		return func() error {
			resp, err := send(transport)
			if err != nil {
				return err
			}
			return resp.Body.Close()
		}
	}
	race(b, []contender{
		{"retry", over(&retryhttp.Transport{Base: stub{}})},
		{"retryablehttp", over(&retryablehttp.RoundTripper{Client: peer})},
		{"none", over(stub{})},
	})
}

func newRequest(b *testing.B, method string, body io.Reader) *http.Request {
	b.Helper()
	req, err := http.NewRequest(method, "http://127.0.0.1/orders", body)
	require.NoError(b, err)
	return req
}

func BenchmarkGet(b *testing.B) {
	req := newRequest(b, http.MethodGet, nil)
	through(b, func(t http.RoundTripper) (*http.Response, error) { return t.RoundTrip(req) })
}

func BenchmarkGetByClient(b *testing.B) {
	req := newRequest(b, http.MethodGet, nil)
	through(b, func(t http.RoundTripper) (*http.Response, error) { return (&http.Client{Transport: t}).Do(req) })
}

func BenchmarkPost1MiB(b *testing.B) {
	req := newRequest(b, http.MethodPost, bytes.NewReader(make([]byte, 1<<20)))
	req.Header.Set("Idempotency-Key", "order-42")
	through(b, func(t http.RoundTripper) (*http.Response, error) {
		fresh := *req // the peer changes the request that it is given
		fresh.Body, _ = req.GetBody()
		return t.RoundTrip(&fresh)
	})
}
