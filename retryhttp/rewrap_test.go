package retryhttp_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// signing reads the body, as a wrapper that signs or compresses does, and gives
// net/http the GetBody that it needs to send the request again.
func signing(base http.RoundTripper) http.RoundTripper {
	return roundTripFunc(func(r *http.Request) (*http.Response, error) {
		defer r.Body.Close()
		text, err := io.ReadAll(r.Body)
		if err != nil {
			return nil, err
		}
		out := r.Clone(r.Context())
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(text)), nil }
		out.Body, _ = out.GetBody()
		return base.RoundTrip(out)
	})
}

func TestAWrappedBodyIsNotSentAgainAfterAProtocolError(t *testing.T) {
	url, base, received := rudeServer(t, 1, frameReset, protocolError)
	client := &http.Client{Transport: &retryhttp.Transport{Base: signing(base), Policy: instant}}

	err := call(client, request(t.Context(), "POST", url, "payload"))

	assert.ErrorIs(t, err, retry.ErrUncertain)
	assert.EqualValues(t, 1, received.Load())
}

func TestAWrappedBodyIsNotSentAgainOnAReusedConnection(t *testing.T) {
	o := protocol(1).serve(t)
	o.warm(t, 3)
	o.play(drop, reply(429))
	client := o.client(retryhttp.Transport{Base: signing(o.base), Policy: retry.Policy{Budget: 1}})

	err := call(client, request(t.Context(), "POST", o.URL, "payload", keyHeader, "k"))

	assert.ErrorIs(t, err, retry.ErrUncertain)
	o.Close() // waits for any request that is still on its way
	assert.Len(t, o.received(), 1)
}

func TestContextOfAReadOutlivesItsBodyUnderABaseThatAddsToIt(t *testing.T) {
	type spanKey struct{}
	o := protocol(1).serve(t, raw(200, alphabet))
	inner := o.client(retryhttp.Transport{ClassifyResponse: func(*http.Response) retry.Verdict { return retry.Verdict{Class: retry.ClassPermanent} }})
	for base, fails := range map[*http.Client]bool{o.Client(): false, inner: true} {
		client := &http.Client{Transport: &retryhttp.Transport{Base: roundTripFunc(func(r *http.Request) (*http.Response, error) {
			return base.Transport.RoundTrip(r.WithContext(context.WithValue(r.Context(), spanKey{}, "span")))
		})}}
		ctx, cancel := context.WithCancel(t.Context())
		resp, err := client.Do(request(ctx, "GET", o.URL, ""))
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		assert.Equal(t, fails, retryhttp.Check(resp) != nil)

		later := resp.Request.Context()
		assert.Equal(t, "span", later.Value(spanKey{}))
		assert.NoError(t, context.Cause(later))
		assert.NoError(t, call(o.client(retryhttp.Transport{}), request(later, "GET", o.URL, "")))
		cancel()
		assert.ErrorIs(t, later.Err(), context.Canceled)
	}
}
