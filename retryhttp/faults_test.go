package retryhttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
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

// A trial is one operation of the fault run, and the server's record of it.
type trial struct {
	clock *retrytest.Clock

	mu                sync.Mutex
	faults            *rand.Rand
	arrivals, effects int
	keys              map[string]bool

	write  bool
	budget int
	err    error
}

// ServeHTTP picks a fault, and whether it strikes before or after the effect.
func (tr *trial) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	faults := []struct {
		answer  http.HandlerFunc
		applied bool
	}{
		{drop, false}, {drop, true}, {silent(tr.clock), false}, {silent(tr.clock), true}, {truncate, true},
		{reply(503), false}, {reply(503), true}, {reply(500), true}, {reply(429), false}, {reply(429), false}, {reply(400), false},
	}
	tr.mu.Lock()
	answer, applied := reply(200), true
	if i := tr.faults.IntN(3 * len(faults)); i < len(faults) {
		answer, applied = faults[i].answer, faults[i].applied
	}
	tr.arrivals++
	if key := r.Header.Get(keyHeader); applied && (key == "" || !tr.keys[key]) {
		tr.keys[key] = true
		tr.effects++
	}
	early := tr.faults.IntN(4) == 0
	tr.mu.Unlock()

	if !early || r.ProtoMajor == 1 { // which notices a client that has left only after the body
		_, _ = io.Copy(io.Discard, r.Body)
	}
	answer(w, r)
}

// run makes the operation in one of the ways that users do.
func (tr *trial) run(ctx context.Context, r *rand.Rand, base http.RoundTripper, url string) {
	method, body := []string{"GET", "PUT", "POST", "POST", "POST"}[r.IntN(5)], []string{"", "payload"}[r.IntN(2)]
	key := []string{"", "k"}[r.IntN(2)]
	tr.write, tr.budget = method == "POST", 1+r.IntN(6)
	ctx = retry.WithBudget(ctx, retry.NewBudget(tr.budget))
	policy := retry.Policy{Clock: tr.clock, AttemptTimeout: time.Second}

	client := &http.Client{Transport: &retryhttp.Transport{Base: base, Policy: policy}}
	op := retry.Op{Idempotent: !tr.write, Run: func(ctx context.Context) error {
		return call(client, request(ctx, method, url, body, keyHeader, key))
	}}
	if tr.write {
		op.Key, op.AtMostOnce = retry.Key(key), key == ""
	}
	switch r.IntN(3) {
	case 0: // the transport alone; a cut-off body follows a 200, so the caller knows
		if tr.err = op.Run(ctx); !errors.As(tr.err, new(*retry.Error)) {
			tr.err = nil
		}
	case 1:
		tr.err = retry.Policy{Clock: tr.clock}.Do(ctx, op)
	default:
		op.Run = sdk(&http.Client{Transport: &retryhttp.Guard{Base: base}}, 3, method, url, keyHeader, key)
		tr.err = policy.Do(ctx, op)
	}
}

// count adds one to open, until the function that it returns is called.
func count(open *atomic.Int64) func() {
	open.Add(1)
	return sync.OnceFunc(func() { open.Add(-1) })
}

type countedBody struct {
	io.ReadCloser

	closed func()
}

func (b countedBody) Close() error { b.closed(); return b.ReadCloser.Close() }

type countedConn struct {
	net.Conn

	closed func()
}

func (c countedConn) Close() error { c.closed(); return c.Conn.Close() }

func TestFaultRun(t *testing.T) {
	const perProtocol, workers = 5000, 8
	eachProtocol(t, func(t *testing.T, p protocol) {
		trials := make([]*trial, perProtocol)
		for i := range trials {
			trials[i] = &trial{clock: retrytest.NewClock(), faults: rand.New(rand.NewPCG(uint64(i), 1)), keys: map[string]bool{}}
		}
		server := &http.Server{Protocols: new(http.Protocols), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			i, _ := strconv.Atoi(r.URL.Path[1:])
			trials[i].ServeHTTP(w, r)
		})}
		server.Protocols.SetHTTP1(p == 1)
		server.Protocols.SetUnencryptedHTTP2(p == 2)
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		require.NoError(t, err)
		go server.Serve(listener) //nolint:errcheck // it ends with Shutdown

		var bodies, conns, dials atomic.Int64
		pool := &http.Transport{Protocols: server.Protocols, MaxIdleConnsPerHost: workers}
		pool.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			if dials.Add(1)%5 == 1 {
				return nil, errRefused
			}
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return countedConn{conn, count(&conns)}, nil
		}
		base := roundTripFunc(func(r *http.Request) (*http.Response, error) {
			resp, err := pool.RoundTrip(r)
			if err == nil {
				resp.Body = countedBody{resp.Body, count(&bodies)}
			}
			return resp, err
		})

		var wg sync.WaitGroup
		for worker := range workers {
			wg.Go(func() {
				for i := worker; i < len(trials); i += workers {
					trials[i].run(t.Context(), rand.New(rand.NewPCG(uint64(i), 2)), base, fmt.Sprintf("http://%s/%d", listener.Addr(), i))
				}
			})
		}
		wg.Wait()

		assert.Zero(t, bodies.Load(), "leaked bodies")
		assert.Eventually(t, func() bool {
			pool.CloseIdleConnections()
			return conns.Load() == 0
		}, 30*time.Second, time.Millisecond, "leaked connections")
		require.NoError(t, server.Shutdown(t.Context()))
		judge(t, trials)
	})
}

func judge(t *testing.T, trials []*trial) {
	t.Helper()
	var uncertain, certain, recovered int
	for i, tr := range trials {
		tr.mu.Lock()
		require.LessOrEqual(t, tr.arrivals, tr.budget, "trial %d went over its budget", i)
		switch {
		case !tr.write:
		case tr.err == nil:
			require.Equal(t, 1, tr.effects, "trial %d succeeded", i)
			recovered += min(tr.arrivals-1, 1)
		case errors.Is(tr.err, retry.ErrUncertain):
			require.LessOrEqual(t, tr.effects, 1, "trial %d repeated an effect", i)
			uncertain++
		default:
			require.Zero(t, tr.effects, "trial %d denied an effect: %v", i, tr.err)
			certain++
		}
		tr.mu.Unlock()
	}
	assert.Greater(t, min(uncertain, certain, recovered), 50, "every outcome must occur: %d %d %d", uncertain, certain, recovered)
}
