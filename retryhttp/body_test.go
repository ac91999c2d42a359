package retryhttp_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

func TestOneShotBodyIsTheSameBytesAgainOrSentOnce(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t)
		for _, c := range []struct {
			length, maxBuffer int64
			sends             int
		}{{7, 0, 2}, {7, 7, 2}, {7, 6, 1}, {7, -1, 1}, {-1, 0, 1}, {0, 0, 1}} {
			o.play(reply(503), reply(200))
			req := request(t.Context(), "PUT", o.URL, "")
			body := withBody(req, strings.NewReader("payload"), c.length)

			err := call(o.client(retryhttp.Transport{MaxBuffer: c.maxBuffer}), req)

			assert.Equal(t, c.sends == 1, err != nil, c)
			require.Len(t, o.received(), c.sends, c)
			for _, a := range o.received() {
				assert.Equal(t, "payload", a.body)
			}
			assert.Eventually(t, func() bool { return body.closes.Load() > 0 }, 10*time.Second, time.Millisecond)
		}
	})
}

func TestBadBodyIsNeverSent(t *testing.T) {
	o, errDisk := protocol(1).serve(t), errors.New("disk failed")
	for says, body := range map[string]io.Reader{
		"ContentLength": strings.NewReader("too long"),
		"length":        strings.NewReader("short"),
		"disk failed":   iotest.ErrReader(errDisk),
	} {
		req := request(t.Context(), "POST", o.URL, "")
		tracker := withBody(req, body, 6)
		err := call(o.client(retryhttp.Transport{}), req)
		assert.ErrorContains(t, err, says)
		assert.Equal(t, retry.EffectNone, retry.Classify(err).Effect)
		assert.EqualValues(t, 1, tracker.closes.Load())
	}
	assert.Empty(t, o.received())

	o.play(reply(503))
	req := request(t.Context(), "PUT", o.URL, "payload")
	req.GetBody = func() (io.ReadCloser, error) { return nil, errDisk }
	assert.ErrorIs(t, call(o.client(retryhttp.Transport{}), req), errDisk)
	assert.Len(t, o.received(), 1)
}

func TestBufferingObeysTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		req := request(ctx, "PUT", "http://127.0.0.1:1", "")
		req.Body, _ = io.Pipe()
		req.GetBody, req.ContentLength = nil, 10
		assert.ErrorIs(t, call(retryhttp.NewClient(instant), req), context.DeadlineExceeded)
	})
}

func TestBodyIsClosedWhenNothingIsSent(t *testing.T) {
	spent := retry.WithBudget(t.Context(), retry.NewBudget(0))
	for reason, transport := range map[error]http.RoundTripper{
		retry.ErrBudget:      &retryhttp.Guard{},
		retry.ErrInvalid:     &retryhttp.Transport{Policy: retry.Policy{MaxAttempts: -2}},
		retry.ErrKeyRequired: &retryhttp.Transport{RequireKey: true},
	} {
		req := request(spent, "POST", "http://127.0.0.1:1", "")
		body := withBody(req, strings.NewReader("x"), -1)
		assert.ErrorIs(t, call(&http.Client{Transport: transport}, req), reason)
		assert.EqualValues(t, 1, body.closes.Load())
	}
}

func TestGetBodyCopiesNothing(t *testing.T) {
	payload := make([]byte, 1<<20)
	transport := &retryhttp.Transport{Policy: instant, Base: roundTripFunc(func(r *http.Request) (*http.Response, error) {
		n, err := io.Copy(io.Discard, r.Body)
		assert.EqualValues(t, len(payload), n)
		return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: http.NoBody}, err
	})}
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPut, "http://127.0.0.1:1", bytes.NewReader(payload))
	require.NoError(t, err)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	assert.ErrorIs(t, call(&http.Client{Transport: transport}, req), retry.ErrExhausted)
	runtime.ReadMemStats(&after)

	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(len(payload)/8))
}

func TestRefusalBeforeALargeUploadIsRead(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		payload := strings.Repeat("0123456789abcdef", 1<<19)
		var requests atomic.Int64
		o := p.listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1) < 3 {
				w.WriteHeader(http.StatusServiceUnavailable)
			} else if got, _ := io.ReadAll(r.Body); string(got) != payload {
				w.WriteHeader(http.StatusBadRequest)
			}
		}))
		assert.NoError(t, call(o.client(retryhttp.Transport{}), request(t.Context(), "PUT", o.URL, payload)))
		assert.EqualValues(t, 3, requests.Load())
	})
}

func TestConnectionIsReusedAfterAFailedResponse(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, policy := range []retry.Policy{{}, {AttemptTimeout: time.Minute}} {
			o := p.serve(t, reply(503), reply(200))
			o.base.MaxConnsPerHost = 1
			require.NoError(t, call(o.client(retryhttp.Transport{Policy: policy}), request(t.Context(), "GET", o.URL, "")))
			assert.EqualValues(t, 1, o.dials.Load())
		}
	})
}

func TestDrainingIsBounded(t *testing.T) {
	endless := func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 4096))
		}
	}
	stuck := func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
		w.(http.Flusher).Flush()
		stall(w, r)
	}
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t, endless, stuck, reply(200))
		body, err := fetch(o.client(retryhttp.Transport{}), request(t.Context(), "GET", o.URL, ""))
		require.NoError(t, err)
		assert.Equal(t, "OK", body)
	})
}

func TestLastResponseSurvivesARetryThatNeverStarts(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t, reply(503))
		ctx := retry.WithBudget(t.Context(), retry.NewBudget(2))
		rival := func(ctx context.Context, e retry.Event) {
			if e.Kind == retry.EventRetry { // another goroutine takes the last attempt
				assert.NoError(t, instant.Do(ctx, retry.Idempotent(retrytest.NewScript().Run)))
			}
		}

		body, err := fetch(o.client(retryhttp.Transport{Policy: retry.Policy{Observe: rival}}), request(ctx, "GET", o.URL, ""))

		assert.Equal(t, "Service Unavailable", body)
		assert.ErrorIs(t, err, retry.ErrBudget)
	})
}

func TestSlowBodyOutlivesTheTimeouts(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		const size = 4 << 20
		clock, proceed := retrytest.NewClock(), make(chan struct{})
		o := p.serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.(http.Flusher).Flush()
			<-proceed
			_, _ = w.Write(make([]byte, size))
		})
		client := o.client(retryhttp.Transport{Policy: retry.Policy{AttemptTimeout: time.Second, Timeout: time.Minute, Clock: clock}})

		resp, err := client.Do(request(t.Context(), "GET", o.URL, ""))
		require.NoError(t, err)
		clock.Advance(time.Hour)
		close(proceed)

		n, err := io.Copy(io.Discard, resp.Body)
		require.NoError(t, err)
		assert.EqualValues(t, size, n)
		require.NoError(t, resp.Request.Context().Err())
		require.NoError(t, resp.Body.Close())
		assert.Error(t, resp.Request.Context().Err(), "the attempt's context ends with the body")
	})
}

func TestBodiesStreamBothWays(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.listen(t, retryhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.NoError(t, http.NewResponseController(w).EnableFullDuplex())
			for {
				w.(http.Flusher).Flush()
				if _, err := io.CopyN(w, r.Body, 4); err != nil {
					return
				}
			}
		})))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		upload, feed := io.Pipe()
		defer feed.Close()
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, o.URL, upload)
		require.NoError(t, err)

		resp, err := o.client(retryhttp.Transport{Policy: retry.Policy{Timeout: time.Minute}}).Do(req)
		require.NoError(t, err)
		defer resp.Body.Close()
		assertEchoes(t, feed, resp.Body)

		cancel()
		require.NoError(t, feed.Close())
		_, _ = io.ReadAll(resp.Body)
		assert.Error(t, resp.Request.Context().Err(), "the caller's context still bounds the body")
	})
}

func assertEchoes(t *testing.T, w io.Writer, r io.Reader) {
	t.Helper()
	for _, word := range []string{"ping", "pong"} {
		_, err := io.WriteString(w, word)
		require.NoError(t, err)
		echo, err := io.ReadAll(io.LimitReader(r, 4))
		require.NoError(t, err)
		assert.Equal(t, word, string(echo))
	}
}

func TestProtocolUpgrade(t *testing.T) {
	o := protocol(1).listen(t, retryhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := w.(http.Hijacker).Hijack()
		if assert.NoError(t, err) {
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
			_, _ = io.Copy(conn, conn)
		}
	})))
	for _, policy := range []retry.Policy{{}, {AttemptTimeout: time.Minute}, {Budget: 3}} {
		client := o.client(retryhttp.Transport{Policy: policy})
		resp, err := retry.Get(t.Context(), instant, func(ctx context.Context) (*http.Response, error) {
			return client.Do(request(ctx, "GET", o.URL, "", "Connection", "Upgrade", "Upgrade", "echo"))
		})
		require.NoError(t, err)
		conn := resp.Body.(io.ReadWriteCloser)
		assertEchoes(t, conn, conn)

		require.NoError(t, conn.(interface{ CloseWrite() error }).CloseWrite())
		_, err = conn.Read(make([]byte, 1))
		assert.Equal(t, io.EOF, err)
		_ = resp.Body.Close()
	}
}

func TestErrorSaysWhenTheBodyForbadeARetry(t *testing.T) {
	o := protocol(1).serve(t, reply(503))
	req := request(t.Context(), "PUT", o.URL, "")
	withBody(req, strings.NewReader("a stream"), 0)
	assert.ErrorContains(t, call(o.client(retryhttp.Transport{}), req), "set the request's GetBody")
}
