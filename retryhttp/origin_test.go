package retryhttp_test

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const keyHeader = "Idempotency-Key"

var errRefused = &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}

// instant makes three attempts and never waits.
var instant = retry.Policy{Backoff: retry.Constant(0)}

// protocol is the major version of HTTP.
type protocol int

func eachProtocol(t *testing.T, test func(*testing.T, protocol)) {
	t.Helper()
	t.Run("HTTP1", func(t *testing.T) { test(t, 1) })
	t.Run("HTTP2", func(t *testing.T) { test(t, 2) })
}

// arrival is a request as the server received it.
type arrival struct {
	method, path, body string
	header             http.Header
}

// origin is a real server that answers each request with the next of its steps,
// and with the last one from then on.
type origin struct {
	*httptest.Server

	base   *http.Transport
	dials  atomic.Int64
	refuse atomic.Int64 // so many dials are still to be refused

	mu       sync.Mutex
	steps    []http.HandlerFunc
	arrivals []arrival
}

func (p protocol) listen(t *testing.T, handler http.Handler) *origin {
	t.Helper()
	o := &origin{Server: httptest.NewUnstartedServer(handler)}
	if handler == nil {
		o.Config.Handler = o
	}
	o.EnableHTTP2, o.Config.ErrorLog = p == 2, log.New(io.Discard, "", 0)
	o.StartTLS()
	t.Cleanup(o.Close)

	o.base = o.Client().Transport.(*http.Transport)
	o.base.MaxIdleConnsPerHost = 100
	o.base.TLSClientConfig.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	o.base.TLSClientConfig.CurvePreferences = []tls.CurveID{tls.X25519}
	o.base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		o.dials.Add(1)
		if o.refuse.Load() > 0 && o.refuse.Add(-1) >= 0 {
			return nil, errRefused
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	return o
}

func (p protocol) serve(t *testing.T, steps ...http.HandlerFunc) *origin {
	t.Helper()
	o := p.listen(t, nil)
	o.play(steps...)
	t.Cleanup(func() {
		for _, a := range o.received() {
			assert.Equal(t, p == 2, a.header.Get("Test-Proto") == "HTTP/2.0")
		}
	})
	return o
}

// play starts a new script, and forgets what has arrived.
func (o *origin) play(steps ...http.HandlerFunc) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.steps, o.arrivals = steps, nil
}

func (o *origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.Header.Set("Test-Proto", r.Proto)
	o.mu.Lock()
	o.arrivals = append(o.arrivals, arrival{r.Method, r.URL.Path, string(body), r.Header})
	step := o.steps[min(len(o.arrivals), len(o.steps))-1]
	o.mu.Unlock()
	step(w, r)
}

func (o *origin) received() []arrival {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.arrivals)
}

func (o *origin) keys() (keys []string) {
	for _, a := range o.received() {
		keys = append(keys, a.header.Get(keyHeader))
	}
	return keys
}

// client returns a client of tr over the origin's own transport. Unless tr says otherwise, it never waits.
func (o *origin) client(tr retryhttp.Transport) *http.Client {
	if tr.Base == nil {
		tr.Base = o.base
	}
	if tr.Policy.Backoff == nil {
		tr.Policy.Backoff = retry.Constant(0)
	}
	return &http.Client{Transport: &tr}
}

func (o *origin) guarded(g retryhttp.Guard) *http.Client {
	g.Base = o.base
	return &http.Client{Transport: &g}
}

// warm fills the pool with n idle connections, on which net/http will re-send.
func (o *origin) warm(t *testing.T, n int) {
	t.Helper()
	var arrived, done sync.WaitGroup
	arrived.Add(n)
	o.play(func(http.ResponseWriter, *http.Request) {
		arrived.Done()
		arrived.Wait()
	})
	for range n {
		done.Go(func() { assert.NoError(t, call(o.Client(), request(t.Context(), "GET", o.URL, ""))) })
	}
	done.Wait()
}

// reply answers with a status, header names and values, and a body that names the status.
func reply(code int, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(code)
		_, _ = io.WriteString(w, http.StatusText(code))
	}
}

// drop loses the reply to a request that has been read in full.
func drop(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func stall(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// truncate sends a 200, and loses the end of its body.
func truncate(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Length", "100")
	_, _ = io.WriteString(w, "half")
	w.(http.Flusher).Flush()
	panic(http.ErrAbortHandler)
}

func request(ctx context.Context, method, url, body string, header ...string) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	for pair := range slices.Chunk(header, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	return req
}

// fetch makes a request and reads the response. A failing status is an error.
func fetch(client *http.Client, req *http.Request) (body string, err error) {
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return string(text), err
	}
	return string(text), retryhttp.Check(resp)
}

func call(client *http.Client, req *http.Request) error {
	_, err := fetch(client, req)
	return err
}

func statusOf(t *testing.T, err error) int {
	t.Helper()
	var status *retry.StatusError
	require.ErrorAs(t, err, &status)
	return status.Code
}

func callError(t *testing.T, err error) *retry.Error {
	t.Helper()
	var e *retry.Error
	require.ErrorAs(t, err, &e)
	return e
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// tracked is a body that counts how often it is closed.
type tracked struct {
	io.Reader

	closes atomic.Int64
}

func (b *tracked) Close() error {
	b.closes.Add(1)
	return nil
}

// withBody gives req a body that net/http cannot rewind.
func withBody(req *http.Request, r io.Reader, length int64) *tracked {
	body := &tracked{Reader: r}
	req.Body, req.GetBody, req.ContentLength = body, nil, length
	return body
}
