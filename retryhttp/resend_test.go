package retryhttp_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// getters make one GET over base, within the limits of a policy.
var getters = map[string]func(context.Context, retry.Policy, http.RoundTripper, string) error{
	"Transport": func(ctx context.Context, p retry.Policy, base http.RoundTripper, url string) error {
		return call(&http.Client{Transport: &retryhttp.Transport{Base: base, Policy: p}}, request(ctx, "GET", url, ""))
	},
	"hedged": func(ctx context.Context, p retry.Policy, base http.RoundTripper, url string) error {
		return call(&http.Client{Transport: &retryhttp.Transport{Base: base, Policy: p, Hedger: new(retry.Hedger)}}, request(ctx, "GET", url, ""))
	},
	"Transport in a Transport": func(ctx context.Context, p retry.Policy, base http.RoundTripper, url string) error {
		inner := &retryhttp.Transport{Base: base, Policy: p}
		return call(&http.Client{Transport: &retryhttp.Transport{Base: inner, Policy: p}}, request(ctx, "GET", url, ""))
	},
	"Guard": func(ctx context.Context, p retry.Policy, base http.RoundTripper, url string) error {
		return p.Do(ctx, retry.Idempotent(sdk(&http.Client{Transport: &retryhttp.Guard{Base: base}}, 1, "GET", url)))
	},
}

func TestResetReadsStayWithinTheLimits(t *testing.T) {
	for name, get := range getters {
		for _, c := range []struct {
			policy retry.Policy
			want   int64
		}{
			{retry.Policy{NoRetries: true}, 1}, {retry.Policy{MaxAttempts: 1}, 1}, {retry.Policy{MaxAttempts: 2}, 2}, {retry.Policy{}, 3},
			{retry.Policy{MaxAttempts: 7}, 7}, {retry.Policy{MaxAttempts: retry.Unlimited, Budget: 5}, 5},
		} {
			t.Run(fmt.Sprint(name, " ", c.want), func(t *testing.T) {
				url, base, received := rudeServer(t, 100, frameReset, protocolError)
				c.policy.Backoff = retry.Constant(0)
				assert.Error(t, get(t.Context(), c.policy, base, url))
				assert.Equal(t, c.want, received.Load())
			})
		}
	}
}

func TestGuardBoundsResetReads(t *testing.T) {
	url, base, received := rudeServer(t, 100, frameReset, protocolError)
	client := &http.Client{Transport: &retryhttp.Guard{Base: base}}

	assert.Error(t, call(client, request(t.Context(), "GET", url, "")))
	assert.EqualValues(t, 3, received.Swap(0), "with no op")

	assert.Error(t, instant.Do(t.Context(), retry.Idempotent(sdk(client, 3, "GET", url))))
	assert.EqualValues(t, 3, received.Load(), "under an SDK's loop")
}

func TestReadSurvivesAnHTTP2Refusal(t *testing.T) {
	for name, get := range getters {
		for kind, code := range map[byte]uint32{frameGoAway: 0, frameReset: refusedStream} {
			url, base, received := rudeServer(t, 1, kind, code)
			assert.NoError(t, get(t.Context(), instant, base, url), name)
			assert.EqualValues(t, 2, received.Load(), name)
		}
	}
}

// A staleConn, once its server has forgotten it, is reset by the next write.
type staleConn struct {
	net.Conn
	stale func() bool
	tried *atomic.Int64
}

func (c staleConn) Write(p []byte) (int, error) {
	if !c.stale() {
		return c.Conn.Write(p)
	}
	if _, err := c.Conn.Write(nil); err != nil {
		return 0, err // the client has closed it
	}
	if bytes.HasPrefix(p, []byte("GET ")) {
		c.tried.Add(1)
	}
	_ = c.Conn.(*net.TCPConn).CloseRead()
	return len(p), nil
}

// stalePool returns a server, and a transport that has five dead connections to it.
func stalePool(t *testing.T) (o *origin, tried *atomic.Int64) {
	o, tried = plainOrigin(t), new(atomic.Int64)
	var forgotten atomic.Int64
	o.base = o.Client().Transport.(*http.Transport)
	o.base.MaxIdleConnsPerHost = 100
	o.base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		number := o.dials.Add(1)
		return staleConn{conn, func() bool { return number <= forgotten.Load() }, tried}, err
	}
	o.warm(t, 5)
	forgotten.Store(o.dials.Load())
	o.play(reply(200))
	return o, tried
}

func TestReadSurvivesAPoolOfStaleConnections(t *testing.T) {
	for name, get := range getters {
		for limit, policy := range map[int64]retry.Policy{3: instant, 2: {Budget: 2, Backoff: retry.Constant(0)}} {
			o, tried := stalePool(t)
			require.NoError(t, get(t.Context(), policy, o.base, o.URL), name)
			assert.Len(t, o.received(), 1, name)
			assert.Less(t, tried.Load(), limit, name)
		}
	}

	o, _ := stalePool(t)
	assert.NoError(t, call(o.guarded(retryhttp.Guard{}), request(t.Context(), "GET", o.URL, "")), "a Guard with no op")
	o, _ = stalePool(t)
	assert.NoError(t, call(o.client(retryhttp.Transport{}), request(t.Context(), "GET", o.URL, "a query")), "a read with a body")
}

func TestOneLostReadLeavesThePoolAlone(t *testing.T) {
	o := protocol(1).serve(t)
	o.warm(t, 5)
	o.play(drop, reply(200))
	require.NoError(t, call(o.client(retryhttp.Transport{}), request(t.Context(), "GET", o.URL, "")))
	assert.EqualValues(t, 5, o.dials.Load())
}

func TestReadThatNeverLeftCostsNothing(t *testing.T) {
	base := roundTripFunc(func(r *http.Request) (*http.Response, error) {
		for range 3 { // as after a GOAWAY that comes between the choice of a connection and the write
			httptrace.ContextClientTrace(r.Context()).GotConn(httptrace.GotConnInfo{Conn: new(net.TCPConn)})
		}
		return &http.Response{StatusCode: http.StatusOK}, r.Context().Err()
	})
	assert.NoError(t, getters["Transport"](t.Context(), retry.Policy{NoRetries: true, Budget: 1}, base, bubbleURL))
}

func TestPlainReadLeavesItsRequestsContextAlive(t *testing.T) {
	o := protocol(1).serve(t, reply(200))
	resp, err := o.client(retryhttp.Transport{}).Do(request(t.Context(), "GET", o.URL, ""))
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	assert.NoError(t, call(o.Client(), resp.Request))
}
