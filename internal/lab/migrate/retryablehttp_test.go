package migrate

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// A stub gives every request one answer. It opens no socket, so that the
// clients' waits can pass in virtual time.
type stub struct {
	status   int
	header   http.Header
	requests int
}

func (s *stub) RoundTrip(req *http.Request) (*http.Response, error) {
	s.requests++
	return &http.Response{StatusCode: s.status, Header: s.header.Clone(), Body: http.NoBody, Request: req}, nil
}

func TestRequestsBeforeAndAfterRetryableHTTP(t *testing.T) {
	byDefault := func(base http.RoundTripper) *http.Client {
		return &http.Client{Transport: &retryhttp.Transport{Base: base}}
	}
	for _, test := range []struct {
		name, method, key, hint  string
		body                     io.Reader
		status                   int
		before, after, byDefault int
	}{
		{name: "503", method: "GET", status: 503, before: 5, after: 5, byDefault: 3},
		{name: "500", method: "GET", status: 500, before: 5, after: 5, byDefault: 1},
		{name: "507", method: "GET", status: 507, before: 5, after: 1, byDefault: 1},
		{name: "408", method: "GET", status: 408, before: 1, after: 5, byDefault: 3},
		{name: "404", method: "GET", status: 404, before: 1, after: 1, byDefault: 1},
		{name: "long hint", method: "GET", status: 429, hint: "120", before: 5, after: 1, byDefault: 1},
		{name: "keyless POST", method: "POST", status: 503, before: 5, after: 1, byDefault: 1},
		{name: "keyless PATCH", method: "PATCH", status: 503, before: 5, after: 1, byDefault: 1},
		{name: "throttled POST", method: "POST", status: 429, before: 5, after: 5, byDefault: 3},
		{name: "keyed POST", method: "POST", key: "order-42", status: 503, before: 5, after: 5, byDefault: 3},
		{name: "stream", method: "PUT", body: io.MultiReader(strings.NewReader("x")), status: 503, before: 5, after: 1, byDefault: 1},
	} {
		requests := func(client func(http.RoundTripper) *http.Client) int {
			server := &stub{status: test.status, header: http.Header{"Retry-After": {test.hint}}}
			synctest.Test(t, func(t *testing.T) {
				req, err := http.NewRequest(test.method, "http://service.invalid", test.body)
				require.NoError(t, err)
				if test.key != "" {
					req.Header.Set("Idempotency-Key", test.key)
				}
				if resp, err := client(server).Do(req); err == nil {
					resp.Body.Close()
				}
			})
			return server.requests
		}
		assert.Equal(t, []int{test.before, test.after, test.byDefault},
			[]int{requests(beforeRetryableHTTP), requests(afterRetryableHTTP), requests(byDefault)}, test.name)
	}
}

func TestTheLastResponseComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &stub{status: http.StatusServiceUnavailable}
		_, err := beforeRetryableHTTP(server).Get("http://service.invalid") //nolint:bodyclose // there is no response
		assert.ErrorContains(t, err, "giving up")

		resp, err := afterRetryableHTTP(server).Get("http://service.invalid")
		require.NoError(t, err)
		defer resp.Body.Close()
		assert.Equal(t, http.StatusServiceUnavailable, resp.StatusCode)
		assert.ErrorIs(t, retryhttp.Check(resp), retry.ErrExhausted)
	})
}
