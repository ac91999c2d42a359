package retryhttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// A fleet is a server in a bubble that can be replaced, as in a deploy. It answers as its origin does.
type fleet struct {
	*origin
	protocols http.Protocols

	mu       sync.Mutex
	server   *http.Server
	listener pipes
	conns    []*breakableConn
}

// A breakableConn, once it is broken, fails every write, as after a reset that no read has seen yet.
type breakableConn struct {
	net.Conn
	far            net.Conn
	broken, silent atomic.Bool
}

func (c *breakableConn) Write(p []byte) (int, error) {
	switch {
	case c.broken.Load():
		return 0, &net.OpError{Op: "write", Net: "tcp", Err: syscall.EPIPE}
	case c.silent.Load():
		return len(p), nil
	}
	return c.Conn.Write(p)
}

// inFleet runs test in fake time, with a connection in the pool.
func (p protocol) inFleet(t *testing.T, test func(*testing.T, *fleet)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{origin: new(origin)}
		f.protocols.SetHTTP1(p == 1)
		f.protocols.SetUnencryptedHTTP2(p == 2)
		f.base = &http.Transport{Protocols: &f.protocols, DialContext: func(context.Context, string, string) (net.Conn, error) {
			f.mu.Lock()
			defer f.mu.Unlock()
			if f.refuse.Add(-1) >= 0 {
				return nil, errRefused
			}
			near, far := net.Pipe()
			f.listener <- far
			f.conns = append(f.conns, &breakableConn{Conn: near, far: far})
			return f.conns[len(f.conns)-1], nil
		}}
		f.replace(t)
		t.Cleanup(func() { time.Sleep(time.Hour) })
		t.Cleanup(func() { f.each(func(c *breakableConn) { _ = c.Close() }) })
		f.play(reply(200))
		require.NoError(t, call(&http.Client{Transport: f.base}, request(t.Context(), "GET", bubbleURL, "")))
		synctest.Wait()
		f.play(reply(200))
		test(t, f)
	})
}

// replace starts a new server, and shuts the old one down gracefully.
func (f *fleet) replace(t *testing.T) {
	server, listener := &http.Server{Protocols: &f.protocols, Handler: f.origin}, make(pipes)
	f.mu.Lock()
	old := f.server
	f.server, f.listener = server, listener
	f.mu.Unlock()
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	if old != nil {
		go func() { _ = old.Shutdown(t.Context()) }()
	}
	synctest.Wait()
}

func (f *fleet) each(do func(*breakableConn)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range f.conns {
		do(c)
	}
}

// atPick returns a context under which do runs once, when a request has taken a connection.
func atPick(ctx context.Context, do func()) context.Context {
	once := sync.OnceFunc(do)
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { once() }})
}

// closable is a body that, like a file or a pipe, gives nothing after Close.
type closable struct {
	io.Reader
	closes atomic.Int64
}

func (c *closable) Read(p []byte) (int, error) {
	if c.closes.Load() > 0 {
		return 0, io.ErrClosedPipe
	}
	return c.Reader.Read(p)
}

func (c *closable) Close() error {
	c.closes.Add(1)
	return nil
}

func TestRequestThatNeverLeftIsSent(t *testing.T) {
	once := retry.Policy{NoRetries: true, Budget: 1}
	clients := map[string]func(*fleet) *http.Client{
		"Transport": func(f *fleet) *http.Client { return f.client(retryhttp.Transport{Policy: once}) },
		"Guard":     func(f *fleet) *http.Client { return f.guarded(retryhttp.Guard{}) },
	}
	faults := map[string]func(*testing.T, *fleet){
		"a graceful shutdown": func(t *testing.T, f *fleet) { f.replace(t) },
		"a close": func(_ *testing.T, f *fleet) {
			f.each(func(c *breakableConn) { _ = c.far.Close() })
			synctest.Wait()
		},
	}
	requests := map[string]func(context.Context) (*http.Request, string){
		"GET":        func(ctx context.Context) (*http.Request, string) { return request(ctx, "GET", bubbleURL, ""), "" },
		"PUT":        func(ctx context.Context) (*http.Request, string) { return request(ctx, "PUT", bubbleURL, "x"), "x" },
		"POST":       func(ctx context.Context) (*http.Request, string) { return request(ctx, "POST", bubbleURL, "x"), "x" },
		"empty POST": func(ctx context.Context) (*http.Request, string) { return request(ctx, "POST", bubbleURL, ""), "" },
		"keyed POST": func(ctx context.Context) (*http.Request, string) {
			return request(ctx, "POST", bubbleURL, "x", keyHeader, "k"), "x"
		},
		"streamed POST": func(ctx context.Context) (*http.Request, string) {
			return upload(ctx, "POST", bubbleURL, &closable{Reader: strings.NewReader("x")}), "x"
		},
	}
	eachProtocol(t, func(t *testing.T, p protocol) {
		for client, newClient := range clients {
			for fault, cause := range faults {
				for name, newRequest := range requests {
					t.Run(fmt.Sprint(client, ", ", name, ", ", fault), func(t *testing.T) {
						p.inFleet(t, func(t *testing.T, f *fleet) {
							req, body := newRequest(atPick(t.Context(), func() { cause(t, f) }))
							require.NoError(t, call(newClient(f), req))
							require.Len(t, f.received(), 1)
							assert.Equal(t, body, f.received()[0].body)
						})
					})
				}
			}
		}
	})
}

func TestWriteThatFailsAtItsFirstByteIsSent(t *testing.T) {
	for _, body := range []string{"", "x"} {
		protocol(1).inFleet(t, func(t *testing.T, f *fleet) {
			f.each(func(c *breakableConn) { c.broken.Store(true) })
			require.NoError(t, call(f.guarded(retryhttp.Guard{}), request(t.Context(), "POST", bubbleURL, body)))
			assert.Len(t, f.received(), 1)
		})
	}
}

func TestUntouchedStreamSurvivesARefusedDial(t *testing.T) {
	protocol(1).inFleet(t, func(t *testing.T, f *fleet) {
		for refusals, want := range map[int64]int{2: 1, 3: 0} {
			f.base.CloseIdleConnections()
			f.refuse.Store(refusals)
			f.play(reply(200))
			body := &closable{Reader: strings.NewReader("stream")}

			err := call(f.client(retryhttp.Transport{}), upload(t.Context(), "POST", bubbleURL, body))

			synctest.Wait()
			assert.Equal(t, want == 0, errors.Is(err, retry.ErrExhausted), err)
			assert.NotErrorIs(t, err, retry.ErrUncertain)
			require.Len(t, f.received(), want)
			assert.EqualValues(t, 1, body.closes.Load())
		}
	})
}

func TestGuardMakesTheSafeResendsOfNetHTTP(t *testing.T) {
	for _, c := range []struct {
		kind        byte
		code        uint32
		method, key string
		around      func(func(context.Context) error) retry.Op
		want        int64
	}{
		{frameGoAway, 0, "POST", "", retry.AtMostOnce, 2},
		{frameReset, refusedStream, "POST", "", retry.Idempotent, 2},
		{frameReset, protocolError, "PUT", "", retry.Idempotent, 2},
		{frameReset, protocolError, "POST", "k", retry.Idempotent, 2},
		{frameReset, protocolError, "POST", "", retry.AtMostOnce, 1},
		{frameReset, protocolError, "PUT", "", retry.AtMostOnce, 1},
		{frameReset, protocolError, "POST", "k", retry.AtMostOnce, 1},
	} {
		url, base, received := rudeServer(t, 1, c.kind, c.code)
		runs, send := 0, sdk(&http.Client{Transport: &retryhttp.Guard{Base: base}}, 1, c.method, url, keyHeader, c.key)
		err := instant.Do(t.Context(), c.around(func(ctx context.Context) error {
			runs++
			return send(ctx)
		}))
		assert.Equal(t, c.want, received.Load(), c)
		assert.Equal(t, c.want == 1, errors.Is(err, retry.ErrUncertain), "%v %v", c, err)
		assert.Equal(t, 1, runs, c)
	}
}

func TestGuardsResendsStayWithinTheLimits(t *testing.T) {
	for want, p := range map[int64]retry.Policy{1: {NoRetries: true}, 2: {Budget: 2}, 3: {}} {
		url, base, received := rudeServer(t, 100, frameReset, protocolError)
		p.Backoff = retry.Constant(0)
		assert.Error(t, p.Do(t.Context(), retry.Idempotent(sdk(&http.Client{Transport: &retryhttp.Guard{Base: base}}, 3, "PUT", url))))
		assert.Equal(t, want, received.Load())
	}
}

func TestGuardOwnsUpToTheSendBeforeItsResend(t *testing.T) {
	for name, then := range map[string]func(*origin){
		"a refusal":      func(o *origin) { o.play(drop, reply(429)) },
		"a refused dial": func(o *origin) { o.play(drop); o.refuse.Store(9) },
	} {
		o := protocol(1).serve(t)
		o.warm(t, 1)
		then(o)
		err := call(o.guarded(retryhttp.Guard{}), request(t.Context(), "POST", o.URL, "x", keyHeader, "k"))
		assert.ErrorIs(t, err, retry.ErrUncertain, name)
	}
}

func TestKeyedWriteSurvivesAPoolOfStaleConnections(t *testing.T) {
	for _, body := range []string{"", "x"} {
		o, _ := stalePool(t)
		require.NoError(t, call(o.client(retryhttp.Transport{}), request(t.Context(), "POST", o.URL, body, keyHeader, "k")))
		assert.Len(t, o.received(), 1)

		o, _ = stalePool(t)
		require.NoError(t, call(o.guarded(retryhttp.Guard{}), request(t.Context(), "POST", o.URL, body, keyHeader, "k")))
		assert.Len(t, o.received(), 1)
	}
}

func TestSilentConnectionDoesNotTakeEveryAttempt(t *testing.T) {
	hedger := func() *retry.Hedger { return &retry.Hedger{Delay: time.Second, Extra: 2} }
	for name, c := range map[string]struct {
		transport     retryhttp.Transport
		headerTimeout time.Duration
	}{
		"Hedger":                {transport: retryhttp.Transport{Hedger: hedger()}},
		"Hedger, two attempts":  {transport: retryhttp.Transport{Hedger: hedger(), Policy: retry.Policy{MaxAttempts: 2}}},
		"Hedger, no limit":      {transport: retryhttp.Transport{Hedger: hedger(), Policy: retry.Policy{MaxAttempts: retry.Unlimited}}},
		"Hedger and a timeout":  {transport: retryhttp.Transport{Hedger: hedger(), Policy: retry.Policy{AttemptTimeout: 5 * time.Second}}},
		"ResponseHeaderTimeout": {headerTimeout: time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			protocol(2).inFleet(t, func(t *testing.T, f *fleet) {
				f.base.ResponseHeaderTimeout = c.headerTimeout
				f.each(func(c *breakableConn) { c.silent.Store(true) })
				require.NoError(t, call(f.client(c.transport), request(patient(t), "GET", bubbleURL, "")))
				assert.Len(t, f.conns, 2)
			})
		})
	}
}

func TestFirstHedgeSharesTheConnection(t *testing.T) {
	protocol(2).inFleet(t, func(t *testing.T, f *fleet) {
		f.play(stall, reply(200))
		client := f.client(retryhttp.Transport{Hedger: &retry.Hedger{Delay: time.Second, Extra: 2}})
		require.NoError(t, call(client, request(patient(t), "GET", bubbleURL, "")))
		assert.Len(t, f.conns, 1)
	})
}

func TestResendThatNeverLeftCostsNoAttempt(t *testing.T) {
	sends := 0
	base := roundTripFunc(func(r *http.Request) (*http.Response, error) {
		if sends++; sends > 1 {
			return &http.Response{StatusCode: http.StatusOK}, nil
		}
		trace := httptrace.ContextClientTrace(r.Context())
		trace.GotConn(httptrace.GotConnInfo{Conn: new(net.TCPConn)})
		trace.WroteHeaders()
		trace.GotConn(httptrace.GotConnInfo{Conn: new(net.TCPConn)})
		return nil, errors.New("http2: client conn could not be established")
	})
	assert.NoError(t, getters["Transport"](t.Context(), retry.Policy{MaxAttempts: 2, Budget: 2, Backoff: retry.Constant(0)}, base, bubbleURL))
}

func TestUploadOverAClosedTLSConnectionIsRetried(t *testing.T) {
	o, failed := protocol(1).serve(t, reply(200)), false
	client := o.client(retryhttp.Transport{Base: roundTripFunc(func(r *http.Request) (*http.Response, error) {
		if !failed {
			failed = true
			return nil, net.ErrClosed // as tls.Conn.Write gives it
		}
		return o.base.RoundTrip(r)
	})})
	assert.NoError(t, call(client, request(t.Context(), "PUT", o.URL, "x")))
}

func TestGuardLeavesResendsToATransportInsideIt(t *testing.T) {
	for want, p := range map[int64]retry.Policy{1: {NoRetries: true}, 2: {Budget: 2}, 3: {}} {
		url, base, received := rudeServer(t, 100, frameReset, protocolError)
		p.Backoff = retry.Constant(0)
		client := &http.Client{Transport: &retryhttp.Guard{Base: &retryhttp.Transport{Base: base, Policy: p}}}
		assert.Error(t, call(client, request(t.Context(), "POST", url, "x", keyHeader, "k")))
		assert.Equal(t, want, received.Load())
	}
}

func TestWrappersSecondTryDoesNotRepeatAWriteThatIsStillOnItsWay(t *testing.T) {
	for _, hold := range []string{"taken", "begun"} {
		eachProtocol(t, func(t *testing.T, p protocol) {
			p.inFleet(t, func(t *testing.T, f *fleet) {
				release, tries := make(chan struct{}), 0
				wait := func() { <-release }
				hedging := roundTripFunc(func(r *http.Request) (*http.Response, error) {
					if tries++; tries > 1 {
						return f.base.RoundTrip(r)
					}
					ours := *httptrace.ContextClientTrace(r.Context())
					slow := ours
					if hold == "taken" {
						slow.GotConn = func(info httptrace.GotConnInfo) { ours.GotConn(info); wait() }
					} else {
						slow.WroteHeaderField = func(name string, values []string) { ours.WroteHeaderField(name, values); wait() }
					}
					var first sync.WaitGroup
					first.Go(func() {
						_ = call(&http.Client{Transport: f.base}, r.WithContext(httptrace.WithClientTrace(t.Context(), &slow)))
					})
					synctest.Wait()
					defer first.Wait()
					defer close(release)
					return f.base.RoundTrip(r)
				})

				err := call(f.client(retryhttp.Transport{Base: hedging}), request(t.Context(), "POST", bubbleURL, ""))

				synctest.Wait()
				if err == nil {
					assert.Len(t, f.received(), 1, hold)
				} else {
					assert.ErrorIs(t, err, retry.ErrUncertain, hold)
					assert.LessOrEqual(t, len(f.received()), 1, hold)
				}
			})
		})
	}
}

func TestDialersWriteDeadlineStays(t *testing.T) {
	protocol(1).inFleet(t, func(t *testing.T, f *fleet) {
		f.each(func(c *breakableConn) { require.NoError(t, c.SetWriteDeadline(time.Now().Add(time.Second))) })
		require.NoError(t, call(f.client(retryhttp.Transport{}), request(t.Context(), "PUT", bubbleURL, "x")))
		time.Sleep(time.Minute)
		f.each(func(c *breakableConn) {
			_, err := c.Write([]byte("x"))
			assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
		})
	})
}
