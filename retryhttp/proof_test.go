package retryhttp_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

func TestAPlainClientsRefusalAfterARedirect(t *testing.T) {
	for name, c := range map[string]struct {
		method, doubt string
		redirect      int
		effect        retry.Effect
	}{
		"the write was answered": {http.MethodPost, "", http.StatusSeeOther, retry.EffectUnknown},
		"it was passed on":       {http.MethodPost, "", http.StatusTemporaryRedirect, retry.EffectNone},
		"the server has doubts":  {http.MethodPost, "true", http.StatusTemporaryRedirect, retry.EffectUnknown},
		"it was a read":          {http.MethodGet, "", http.StatusSeeOther, retry.EffectNone},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/receipt" {
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			w.Header().Set("Outcome-Uncertain", c.doubt)
			http.Redirect(w, r, "/receipt", c.redirect)
		}))
		req, err := http.NewRequestWithContext(t.Context(), c.method, server.URL, nil)
		require.NoError(t, err)
		resp, err := server.Client().Do(req)
		require.NoError(t, err)

		assert.Equal(t, retry.Verdict{Class: retry.ClassThrottled, Effect: c.effect}, retry.Classify(retryhttp.Check(resp)), name)
		assert.NoError(t, resp.Body.Close())
		server.Close()
	}
}

// tokenBase fails as an OAuth 2 transport does, after so many sends of its own.
type tokenBase struct {
	http.RoundTripper
	sends int
}

func (b tokenBase) RoundTrip(req *http.Request) (*http.Response, error) {
	for range b.sends {
		if resp, err := b.RoundTripper.RoundTrip(req); err == nil {
			_ = resp.Body.Close()
		}
	}
	return nil, errors.New("oauth2: cannot fetch token: 400 Bad Request")
}

func TestAMissingTokenIsProofOnlyIfNothingLeftBefore(t *testing.T) {
	var received atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { received.Add(1) }))
	defer server.Close()
	for sends := range 2 {
		transport := &retryhttp.Transport{Base: tokenBase{server.Client().Transport, sends}, Policy: retry.Policy{Clock: retrytest.NewClock()}}
		_, err := (&http.Client{Transport: transport}).Post(server.URL, "text/plain", strings.NewReader("order")) //nolint:bodyclose // there is none

		require.Error(t, err)
		assert.Equal(t, received.Swap(0) > 0, errors.Is(err, retry.ErrUncertain), sends)
	}
}

// twiceBase sends every request twice, as a retrying transport may.
type twiceBase struct{ http.RoundTripper }

func (b twiceBase) RoundTrip(req *http.Request) (*http.Response, error) {
	if resp, err := b.RoundTripper.RoundTrip(req); err == nil {
		_ = resp.Body.Close()
	}
	return b.RoundTripper.RoundTrip(req)
}

func TestARefusalOfBasesSecondSend(t *testing.T) {
	p := retry.Policy{Clock: retrytest.NewClock()}
	for name, c := range map[string]struct {
		method    string
		first     int
		wrap      func(http.RoundTripper) http.RoundTripper
		uncertain bool
	}{
		"is no proof":         {http.MethodPost, 503, func(base http.RoundTripper) http.RoundTripper { return twiceBase{base} }, true},
		"is no doubt for PUT": {http.MethodPut, 503, func(base http.RoundTripper) http.RoundTripper { return twiceBase{base} }, false},
		"is proof if Base is ours": {http.MethodPost, 429, func(base http.RoundTripper) http.RoundTripper {
			return &retryhttp.Transport{Base: base, Policy: p}
		}, false},
	} {
		var received atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if received.Add(1) == 1 {
				w.WriteHeader(c.first)
			} else {
				w.WriteHeader(http.StatusUnprocessableEntity)
			}
		}))
		req, err := http.NewRequestWithContext(t.Context(), c.method, server.URL, nil)
		require.NoError(t, err)
		resp, err := (&retryhttp.Transport{Base: c.wrap(server.Client().Transport), Policy: p}).RoundTrip(req)
		require.NoError(t, err)

		assert.Equal(t, c.uncertain, errors.Is(retryhttp.Check(resp), retry.ErrUncertain), name)
		assert.EqualValues(t, 2, received.Load(), name)
		assert.NoError(t, resp.Body.Close())
		server.Close()
	}
}
