package retryhttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

// A blackHole makes the connections that are open lose all that is written to them.
// While the test waits on one of those, it moves the clock on.
type blackHole struct {
	clock  *retrytest.Clock
	dials  atomic.Int64
	silent atomic.Int64 // the connections up to this one
	lost   chan struct{}
}

type holedConn struct {
	net.Conn
	hole   *blackHole
	number int64
}

func (c holedConn) Write(p []byte) (int, error) {
	if c.number > c.hole.silent.Load() {
		return c.Conn.Write(p)
	}
	select {
	case c.hole.lost <- struct{}{}:
	default:
	}
	return len(p), nil
}

func newBlackHole(base *http.Transport) *blackHole {
	h := &blackHole{clock: retrytest.NewClock(), lost: make(chan struct{}, 1)}
	base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return holedConn{conn, h, h.dials.Add(1)}, err
	}
	return h
}

// during runs f with the open connections silent, and lets a minute pass once f has written to one.
func (h *blackHole) during(f func()) {
	h.silent.Store(h.dials.Load())
	var wg sync.WaitGroup
	wg.Go(func() {
		<-h.lost
		h.clock.Advance(time.Minute)
	})
	f()
	wg.Wait()
}

// patient returns a context that ends a test which would otherwise hang.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(cancel)
	return ctx
}

func TestRepeatLeavesASilentConnection(t *testing.T) {
	for name, send := range map[string]func(context.Context, *origin, retry.Clock) error{
		"AttemptTimeout": func(ctx context.Context, o *origin, clock retry.Clock) error {
			return call(o.client(retryhttp.Transport{Policy: retry.Policy{Clock: clock, AttemptTimeout: time.Second}}), request(ctx, "PUT", o.URL, "x"))
		},
		"StallTimeout, and a wrapped Base": func(ctx context.Context, o *origin, clock retry.Clock) error {
			base := roundTripFunc(func(r *http.Request) (*http.Response, error) { return o.base.RoundTrip(r.Clone(r.Context())) })
			return call(o.client(retryhttp.Transport{Base: base, Policy: retry.Policy{Clock: clock}, StallTimeout: time.Second}), request(ctx, "GET", o.URL, ""))
		},
		"an op's AttemptTimeout, over a Guard": func(ctx context.Context, o *origin, clock retry.Clock) error {
			return retry.Policy{Clock: clock, AttemptTimeout: time.Second}.Do(ctx, retry.Idempotent(func(ctx context.Context) error {
				return call(o.guarded(retryhttp.Guard{}), request(ctx, "GET", o.URL, ""))
			}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachProtocol(t, func(t *testing.T, p protocol) {
				o := p.serve(t)
				hole := newBlackHole(o.base)
				o.warm(t, 1)
				o.warm(t, 1) // by now, the connection has nothing of its own to write
				o.play(reply(200))

				hole.during(func() { require.NoError(t, send(patient(t), o, hole.clock)) })
				require.NoError(t, send(patient(t), o, hole.clock), "a later call")

				assert.Len(t, o.received(), 2)
				assert.EqualValues(t, 2, hole.dials.Load())
			})
		})
	}
}

func TestStalledDownloadLeavesItsConnection(t *testing.T) {
	inBubble(t, func(t *testing.T, serve serveFunc) {
		var conns []net.Conn
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
			conns = append(conns, got.Conn)
		}})
		require.NoError(t, call(serve(watchful, after(20, versionOne, stall)), request(ctx, "GET", bubbleURL, "")))
		assert.NotSame(t, conns[0], conns[len(conns)-1])
	})
}

func TestRepeatLeavesASilentUnencryptedHTTP2Connection(t *testing.T) {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	server := httptest.NewUnstartedServer(reply(200))
	server.Config.Protocols = &protocols
	server.Start()
	defer server.Close()
	base := &http.Transport{Protocols: &protocols}
	defer base.CloseIdleConnections()
	hole := newBlackHole(base)
	client := &http.Client{Transport: &retryhttp.Transport{Base: base, Policy: retry.Policy{Clock: hole.clock, AttemptTimeout: time.Second}}}
	get := func() { require.NoError(t, call(client, request(patient(t), "GET", server.URL, ""))) }

	get()
	get()
	hole.during(get)

	assert.EqualValues(t, 2, hole.dials.Load())
}

// cloggedConn blocks a large write until the test ends, as a full socket does.
type cloggedConn struct {
	net.Conn
	clog func()
}

func (c cloggedConn) Write(p []byte) (int, error) {
	if len(p) > 8<<10 {
		c.clog()
		return 0, errors.Join(net.ErrClosed, c.Close())
	}
	return c.Conn.Write(p)
}

func TestUploadLeavesAnHTTP2ConnectionThatIsStuckInAWrite(t *testing.T) {
	o, clock := protocol(2).serve(t, reply(200)), retrytest.NewClock()
	dial := o.base.DialContext
	o.base.TLSClientConfig.DynamicRecordSizingDisabled = true
	o.base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if o.dials.Load() > 1 {
			return conn, err
		}
		return cloggedConn{conn, func() {
			clock.Advance(time.Minute)
			<-t.Context().Done()
		}}, err
	}
	client := o.client(retryhttp.Transport{Policy: retry.Policy{Clock: clock}, StallTimeout: time.Second})

	require.NoError(t, call(client, request(patient(t), "PUT", o.URL, strings.Repeat("x", 1<<20))))

	assert.EqualValues(t, 2, o.dials.Load())
}

func TestTimeoutCutsNoOtherRequestOnTheConnection(t *testing.T) {
	clock, finish := retrytest.NewClock(), make(chan struct{})
	o := protocol(2).serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		<-finish
		_, _ = io.WriteString(w, "whole")
	}, func(w http.ResponseWriter, r *http.Request) {
		clock.Advance(time.Minute)
		stall(w, r)
	}, reply(200))
	healthy, err := o.Client().Do(request(t.Context(), "GET", o.URL, "")) // which this package knows nothing of
	require.NoError(t, err)
	defer healthy.Body.Close()

	err = call(o.client(retryhttp.Transport{Policy: retry.Policy{Clock: clock, AttemptTimeout: time.Second}}), request(t.Context(), "GET", o.URL, ""))
	close(finish)

	require.NoError(t, err)
	got, err := io.ReadAll(healthy.Body)
	require.NoError(t, err)
	assert.Equal(t, "whole", string(got))
	assert.EqualValues(t, 2, o.dials.Load())
	assert.Len(t, o.received(), 3, "to retire a connection sends nothing")
}

func TestCallersOwnDeadlineLeavesTheConnectionAlone(t *testing.T) {
	clock := retrytest.NewClock()
	o := protocol(2).serve(t, func(w http.ResponseWriter, r *http.Request) {
		clock.Advance(time.Minute)
		stall(w, r)
	}, reply(200))
	var methods []string
	client := o.client(retryhttp.Transport{StallTimeout: time.Hour, Base: roundTripFunc(func(r *http.Request) (*http.Response, error) {
		methods = append(methods, r.Method)
		return o.base.RoundTrip(r)
	})})
	ctx, cancel := clock.WithTimeout(t.Context(), time.Second)
	defer cancel()

	require.ErrorIs(t, call(client, request(ctx, "GET", o.URL, "")), context.DeadlineExceeded)
	require.NoError(t, call(client, request(t.Context(), "GET", o.URL, "")))

	assert.Equal(t, []string{"GET", "GET"}, methods)
	assert.EqualValues(t, 1, o.dials.Load())
}

// rebuilds are the ways in which a Base passes on a request of its own making.
var rebuilds = map[string]func(r *http.Request) *http.Request{
	"the URL": func(r *http.Request) *http.Request {
		r = r.Clone(r.Context())
		r.URL = &url.URL{Scheme: r.URL.Scheme, Host: r.URL.Host, Path: "/v2" + r.URL.Path}
		return r
	},
	"the URL from its text, and the method": func(r *http.Request) *http.Request {
		out := request(r.Context(), "GET", r.URL.String(), "")
		out.Header = r.Header.Clone()
		return out
	},
	"all but the context": func(r *http.Request) *http.Request {
		return request(r.Context(), "GET", r.URL.Scheme+"://"+r.URL.Host, "")
	},
	"the context too": func(r *http.Request) *http.Request {
		ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
		if r.Method == http.MethodGet {
			context.AfterFunc(r.Context(), cancel)
		} else {
			time.AfterFunc(time.Second, cancel)
		}
		return request(ctx, "GET", r.URL.Scheme+"://"+r.URL.Host, "")
	},
}

func TestTimeoutUnderABaseThatRebuildsRequestsSendsNothingElse(t *testing.T) {
	for name, rebuild := range rebuilds {
		for _, encrypted := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " ", encrypted), func(t *testing.T) {
				clock := retrytest.NewClock()
				peers := make(chan string, 9) // not the dials, of which net/http may make a spare
				steps := []http.HandlerFunc{func(w http.ResponseWriter, r *http.Request) {
					peers <- r.RemoteAddr
					clock.Advance(time.Minute)
					stall(w, r)
				}, func(_ http.ResponseWriter, r *http.Request) { peers <- r.RemoteAddr }}
				o := unencryptedHTTP2(t, steps...)
				if encrypted {
					o = protocol(2).serve(t, steps...)
				}
				base := roundTripFunc(func(r *http.Request) (*http.Response, error) { return o.base.RoundTrip(rebuild(r)) })
				client := o.client(retryhttp.Transport{Base: base, Policy: retry.Policy{Clock: clock, AttemptTimeout: time.Second}})

				require.NoError(t, call(client, request(patient(t), "GET", o.URL, "")))

				require.Len(t, o.received(), 2)
				first, second := <-peers, <-peers
				assert.NotEqual(t, first, second, "the connection is left")
			})
		}
	}
}

func unencryptedHTTP2(t *testing.T, steps ...http.HandlerFunc) *origin {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	o := &origin{steps: steps}
	o.Server = httptest.NewUnstartedServer(o)
	o.Config.Protocols = &protocols
	o.Start()
	o.base = &http.Transport{Protocols: &protocols}
	t.Cleanup(o.Close)
	t.Cleanup(o.base.CloseIdleConnections)
	return o
}

func TestRequestsThatTimeOutTogetherLeaveOneConnection(t *testing.T) {
	const n = 5
	clock := retrytest.NewClock()
	var arrived atomic.Int64
	o := protocol(2).serve(t)
	o.warm(t, 1)
	o.play(func(w http.ResponseWriter, r *http.Request) {
		if count := arrived.Add(1); count <= n {
			w.(http.Flusher).Flush()
			stall(w, r)
		}
	})
	client := o.client(retryhttp.Transport{Policy: retry.Policy{Clock: clock}, StallTimeout: time.Second})
	var bodies []io.ReadCloser
	for range n {
		resp, err := client.Do(request(t.Context(), "GET", o.URL, "")) //nolint:bodyclose // it is, below
		require.NoError(t, err)
		bodies = append(bodies, resp.Body)
	}

	for _, body := range bodies {
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			_, _ = io.ReadAll(body)
			_ = body.Close()
		}()
		require.Eventually(t, func() bool {
			clock.Advance(time.Minute)
			select {
			case <-ended:
				return true
			default:
				return false
			}
		}, 10*time.Second, time.Millisecond)
		require.NoError(t, call(o.Client(), request(t.Context(), "GET", o.URL, "")))
	}

	assert.EqualValues(t, 2, o.dials.Load())
	assert.Len(t, o.received(), 2*n)
}
