package retryhttp_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry/retryhttp"
)

// passingOn is middleware, such as that for logs or traces.
type passingOn struct{ next http.RoundTripper }

func (w passingOn) RoundTrip(r *http.Request) (*http.Response, error) {
	return w.next.RoundTrip(r.Clone(r.Context()))
}

func (w passingOn) CloseIdleConnections() { (&http.Client{Transport: w.next}).CloseIdleConnections() }

func install(t *testing.T, transport http.RoundTripper) {
	before := http.DefaultTransport
	http.DefaultTransport = transport
	t.Cleanup(func() { http.DefaultTransport = before })
}

func TestOursMayBeTheDefaultTransport(t *testing.T) {
	prepared := 0
	ours := &retryhttp.Transport{Policy: instant, Prepare: func(*http.Request) error {
		prepared++
		return nil
	}}
	for name, c := range map[string]struct {
		transport http.RoundTripper
		retries   bool
	}{
		"a Transport":              {ours, true},
		"a wrapped Transport":      {passingOn{ours}, true},
		"a Guard over a Transport": {&retryhttp.Guard{Base: ours}, true},
		"a Transport over a Guard": {&retryhttp.Transport{Policy: instant, Prepare: ours.Prepare, Base: &retryhttp.Guard{}}, true},
		"a Guard":                  {&retryhttp.Guard{}, false},
		"a wrapped Guard":          {passingOn{&retryhttp.Guard{}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			install(t, c.transport)
			o := plainOrigin(t)
			for _, client := range []*http.Client{http.DefaultClient, retryhttp.NewClient(instant)} {
				want := 1
				if c.retries || client != http.DefaultClient {
					want = 3
				}
				o.play(reply(503))
				prepared = 0
				assert.Equal(t, 503, statusOf(t, call(client, request(t.Context(), "PUT", o.URL, "x"))))
				assert.Len(t, o.received(), want)
				assert.LessOrEqual(t, prepared, want)

				o.play(reply(200))
				assert.NoError(t, call(client, request(t.Context(), "GET", o.URL, "")))
				client.CloseIdleConnections()
			}
		})
	}
}

func TestAnotherDefaultTransportIsUsed(t *testing.T) {
	sends := 0
	install(t, roundTripFunc(func(r *http.Request) (*http.Response, error) {
		sends++
		return &http.Response{StatusCode: http.StatusOK, Request: r.Clone(r.Context())}, nil
	}))
	client, req := retryhttp.NewClient(instant), request(t.Context(), "GET", bubbleURL, "")
	for range 2 {
		resp, err := client.Do(req)
		if assert.NoError(t, err) {
			req = req.WithContext(context.WithoutCancel(resp.Request.Context()))
			_ = resp.Body.Close()
		}
	}
	assert.Equal(t, 2, sends)
}
