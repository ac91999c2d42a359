package retryhttp_test

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// proxyTo starts a reverse proxy that has our Transport and Handler.
func (p protocol) proxyTo(t *testing.T, o *origin) *origin {
	t.Helper()
	target, err := url.Parse(o.URL)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.Transport = o.client(retryhttp.Transport{}).Transport
	return p.listen(t, retryhttp.Handler(proxy))
}

func TestAProxyPassesOnUncertaintyAndExhaustion(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t, drop, reply(429))
		proxy := p.proxyTo(t, o)
		client := proxy.client(retryhttp.Transport{})

		err := call(client, request(t.Context(), "POST", proxy.URL, "x", keyHeader, "k"))
		assert.Equal(t, 429, statusOf(t, err))
		assert.ErrorIs(t, err, retry.ErrUncertain)
		assert.Len(t, o.received(), 3)

		o.play(reply(429))
		err = call(client, request(t.Context(), "POST", proxy.URL, "x", keyHeader, "k"))
		assert.Equal(t, retry.EffectNone, callError(t, err).Effect, "a plain refusal stays one")
		assert.Len(t, o.received(), 3)

		o.play(drop, redirectTo(307, "/node"), reply(400))
		err = call(client, request(t.Context(), "POST", proxy.URL, "x", keyHeader, "k"))
		assert.ErrorIs(t, err, retry.ErrUncertain, "by way of a redirect")
	})
}

func TestA429AfterAWriteIsNoInvitationToRepeatIt(t *testing.T) {
	cases := []struct {
		method    string
		header    []string
		uncertain bool
	}{{"POST", nil, true}, {"POST", []string{keyHeader, "k"}, true}, {"PUT", []string{"If-Match", "1"}, true}, {"PUT", nil, false}, {"GET", nil, false}}
	for _, c := range cases {
		o := protocol(1).serve(t, reply(200))
		service := protocol(1).listen(t, retryhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.NoError(t, call(o.client(retryhttp.Transport{}), request(r.Context(), c.method, o.URL, "", c.header...)))
			w.WriteHeader(http.StatusTooManyRequests)
		})))

		err := call(service.client(retryhttp.Transport{}), request(t.Context(), "POST", service.URL, "x"))

		assert.Equal(t, c.uncertain, errors.Is(err, retry.ErrUncertain), c)
		assert.Equal(t, c.uncertain, len(o.received()) == 1, c)
	}
}

// responseError is an SDK's error that holds the response.
type responseError struct{ Response *http.Response }

func (*responseError) Error() string { return "the API said no" }

func TestAServersUncertaintyIsBelievedFromAnyClient(t *testing.T) {
	o := protocol(1).serve(t, reply(429, "Outcome-Uncertain", "true"))

	err := call(o.Client(), request(t.Context(), "POST", o.URL, "x"))
	assert.ErrorIs(t, err, retry.ErrUncertain)
	assert.Equal(t, retry.Verdict{Class: retry.ClassThrottled}, retry.Classify(err))
	assert.NotErrorIs(t, call(o.Client(), request(t.Context(), "GET", o.URL, "")), retry.ErrUncertain)

	for _, convert := range []func(*http.Response) error{
		retryhttp.Check,
		func(resp *http.Response) error { return &responseError{resp} },
		func(resp *http.Response) error { return &retry.StatusError{Code: resp.StatusCode, Header: resp.Header} },
	} {
		o.play(reply(429, "Outcome-Uncertain", "true"))
		err = instant.Do(t.Context(), retry.AtMostOnce(func(ctx context.Context) error {
			resp, err := o.Client().Do(request(ctx, "POST", o.URL, "x"))
			require.NoError(t, err)
			defer resp.Body.Close()
			return convert(resp)
		}))
		assert.ErrorIs(t, err, retry.ErrUncertain)
		assert.Len(t, o.received(), 1)
	}
}
