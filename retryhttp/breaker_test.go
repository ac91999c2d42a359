package retryhttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

func TestOneLostConnectionLeavesTheBreakerClosed(t *testing.T) {
	const reads = 50
	protocol(2).inFleet(t, func(t *testing.T, f *fleet) {
		f.play(stall)
		client := f.client(retryhttp.Transport{Breaker: retryhttp.BreakerPerHost(nil), Policy: retry.Policy{Backoff: retry.Constant(time.Millisecond)}})
		var wg sync.WaitGroup
		for range reads {
			wg.Go(func() { assert.NoError(t, call(client, request(t.Context(), "GET", bubbleURL, ""))) })
		}
		synctest.Wait()
		f.play(reply(200))
		f.each(func(c *breakableConn) { _ = c.far.Close() })
		wg.Wait()
		assert.Len(t, f.received(), reads)
	})
}

func TestFailingUploadsLeaveTheBreakerClosed(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o, breaker := p.serve(t, reply(200)), new(retry.Breaker)
		source := func() io.ReadCloser {
			return io.NopCloser(io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF)))
		}
		client := o.client(retryhttp.Transport{Policy: retry.Policy{Breaker: breaker}})
		for range 25 {
			require.ErrorIs(t, call(client, upload(t.Context(), "PUT", o.URL, source())), io.ErrUnexpectedEOF)
		}
		for range 25 {
			require.ErrorIs(t, retry.Policy{Breaker: breaker, MaxAttempts: 1}.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
				return call(o.guarded(retryhttp.Guard{}), upload(ctx, "PUT", o.URL, source()))
			})), io.ErrUnexpectedEOF, "an op's breaker, over a Guard")
		}
		assert.NoError(t, call(client, request(t.Context(), "GET", o.URL, "")))
	})
}

func TestClientTimeoutCountsAgainstAHungServer(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		p.inFleet(t, func(t *testing.T, f *fleet) {
			f.play(stall)
			client := f.client(retryhttp.Transport{Policy: retry.Policy{Breaker: &retry.Breaker{Pause: time.Hour}}})
			client.Timeout = time.Second
			for range 60 {
				require.Error(t, call(client, request(t.Context(), "GET", bubbleURL, "")))
			}
			assert.Len(t, f.received(), 20)
		})
	})
}

func TestDeadHostKeepsItsBreakerAmongIdleOnes(t *testing.T) {
	reached := 0
	client := &http.Client{Transport: &retryhttp.Transport{
		Policy:  instant,
		Breaker: retryhttp.BreakerPerHost(func() *retry.Breaker { return &retry.Breaker{Pause: time.Hour} }),
		Base: roundTripFunc(func(r *http.Request) (*http.Response, error) {
			if r.URL.Host == "dead.test" {
				reached++
				return nil, errRefused
			}
			return &http.Response{StatusCode: http.StatusOK}, nil
		}),
	}}
	for i := range 100_000 {
		require.NoError(t, call(client, request(t.Context(), "GET", fmt.Sprintf("http://%d.test", i), "")))
		if i%100 == 0 && i < 50_000 || i%10_000 == 0 { // and later, not once while 4,096 others come
			err := call(client, request(t.Context(), "GET", "http://dead.test", ""))
			require.True(t, errors.Is(err, errRefused) || errors.Is(err, retry.ErrOpen), err)
		}
	}
	assert.Equal(t, 20, reached)
}

func TestEachLostHTTP1ConnectionCounts(t *testing.T) {
	protocol(1).inFleet(t, func(t *testing.T, f *fleet) {
		f.play(stall)
		client := f.client(retryhttp.Transport{Policy: retry.Policy{MaxAttempts: 1, Breaker: new(retry.Breaker)}})
		var wg sync.WaitGroup
		for range 30 {
			wg.Go(func() { assert.Error(t, call(client, request(t.Context(), "POST", bubbleURL, "x"))) })
		}
		synctest.Wait()
		f.each(func(c *breakableConn) { _ = c.far.Close() })
		wg.Wait()
		assert.ErrorIs(t, call(client, request(patient(t), "GET", bubbleURL, "")), retry.ErrOpen)
	})
}

func TestOneGoAwayLeavesTheBreakerClosed(t *testing.T) {
	const writes = 50
	var arrived sync.WaitGroup
	arrived.Add(writes)
	var sends atomic.Int64
	client := &http.Client{Transport: &retryhttp.Transport{
		Policy: retry.Policy{Breaker: &retry.Breaker{Failures: 20}, Backoff: retry.Constant(0)},
		Base: roundTripFunc(func(r *http.Request) (*http.Response, error) {
			if sends.Add(1) > writes {
				return nil, retry.Permanent(io.EOF) // which tells a breaker nothing
			}
			trace := httptrace.ContextClientTrace(r.Context())
			trace.GotConn(httptrace.GotConnInfo{Conn: new(net.TCPConn)})
			trace.WroteHeaders()
			arrived.Done()
			arrived.Wait()
			trace.GotConn(httptrace.GotConnInfo{Conn: new(net.TCPConn)}) // as net/http does after a GOAWAY
			return nil, r.Context().Err()
		}),
	}}
	var wg sync.WaitGroup
	for range writes {
		wg.Go(func() {
			assert.NotErrorIs(t, call(client, request(t.Context(), "DELETE", bubbleURL, "")), retry.ErrOpen)
		})
	}
	wg.Wait()
	assert.EqualValues(t, 2*writes, sends.Load())
}
