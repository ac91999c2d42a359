package retryhttp_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

func TestEverySafeMethodIsARead(t *testing.T) {
	for _, method := range []string{"QUERY", "PROPFIND", "REPORT", "SEARCH"} {
		o := protocol(1).serve(t, reply(503), reply(200))
		require.NoError(t, call(o.client(retryhttp.Transport{}), request(t.Context(), method, o.URL, "a query")), method)
		assert.Equal(t, "a query", o.received()[1].body)
	}
}

func TestSteadyGzipBodyDoesNotStall(t *testing.T) {
	content := noise(8000)
	var packed bytes.Buffer
	z := gzip.NewWriter(&packed)
	_, _ = io.WriteString(z, content)
	require.NoError(t, z.Close())
	trickle := func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "gzip", r.Header.Get("Accept-Encoding"))
		w.Header().Set("Content-Encoding", "gzip")
		for part := range slices.Chunk(packed.Bytes(), 200) {
			_, _ = w.Write(part)
			w.(http.Flusher).Flush()
			time.Sleep(time.Second)
		}
	}
	inBubble(t, func(t *testing.T, serve serveFunc) {
		for _, tr := range []retryhttp.Transport{{}, watchful, {Policy: retry.Policy{AttemptTimeout: 5 * time.Second}}} {
			resp, err := serve(tr, trickle).Do(request(t.Context(), "GET", bubbleURL, ""))
			require.NoError(t, err)
			got, err := io.ReadAll(resp.Body)
			require.NoError(t, err)
			require.NoError(t, resp.Body.Close())
			assert.Equal(t, content, string(got))
			assert.True(t, resp.Uncompressed)
			assert.Empty(t, resp.Header.Get("Content-Encoding")+resp.Request.Header.Get("Accept-Encoding"))
		}

		_, err := fetch(serve(watchful, raw(200, "this is not gzip", "Content-Encoding", "gzip")), request(t.Context(), "GET", bubbleURL, ""))
		assert.ErrorIs(t, err, gzip.ErrHeader)
	})
}

func TestHopelessDownloadDoesNotGrowWithTheProxies(t *testing.T) {
	hopeless := func(w http.ResponseWriter, r *http.Request) {
		const reachable = 64 << 10
		left := int64(reachable)
		if r.Header.Get("Range") != "" {
			left = 0
		}
		after(left, file(strings.Repeat("x", 2*reachable), "ETag", `"1"`), drop)(w, r)
	}
	eachProtocol(t, func(t *testing.T, p protocol) {
		var counts []int
		for _, proxies := range []int{1, 2, 4} {
			o := p.serve(t, hopeless)
			front := o
			for range proxies {
				front = p.proxyTo(t, front)
			}
			require.Error(t, call(front.client(retryhttp.Transport{}), request(t.Context(), "GET", front.URL, "")))
			counts = append(counts, len(o.received()))
		}
		t.Log(counts)
		assert.LessOrEqual(t, slices.Max(counts), 9, counts)
	})
}

func TestProxiesMendACutForAPlainClient(t *testing.T) {
	o := protocol(1).serve(t, after(10, versionOne, drop), versionOne)
	front := protocol(1).proxyTo(t, protocol(1).proxyTo(t, o))
	body, err := fetch(front.Client(), request(t.Context(), "GET", front.URL, ""))
	require.NoError(t, err)
	assert.Equal(t, alphabet, body)
}

// pollTimes polls until the answer is 200, and returns when each round began.
func pollTimes(ctx context.Context, p retry.Policy, client *http.Client) (times []time.Duration, err error) {
	began := time.Now()
	_, err = retry.Poll(ctx, p, func(ctx context.Context) (any, bool, error) {
		times = append(times, time.Since(began))
		body, err := fetch(client, request(ctx, "GET", bubbleURL, ""))
		return nil, body == "OK", err
	})
	return times, err
}

func TestPollFollowsTheHintOfA202(t *testing.T) {
	inBubble(t, func(t *testing.T, serve serveFunc) {
		steady := retry.Policy{Rand: func() float64 { return 0 }}
		minute, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		times, err := pollTimes(minute, steady, serve(retryhttp.Transport{}, reply(202, "Retry-After", "30")))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, []time.Duration{0, 30 * time.Second, 59 * time.Second}, times, "the last is trimmed to the deadline")

		times, err = pollTimes(t.Context(), steady, serve(retryhttp.Transport{}, reply(202, "Retry-After", "600"), reply(202), reply(200)))
		require.NoError(t, err)
		assert.Equal(t, []time.Duration{0, 10 * time.Minute, 10 * time.Minute}, times, "whatever RetryAfter.Max is, and for one round")
	})
}

func TestPollWithTimeToSpareOutlastsFailures(t *testing.T) {
	inBubble(t, func(t *testing.T, serve serveFunc) {
		for name, failure := range map[string]http.HandlerFunc{
			"500": reply(500), "503": reply(503), "lost": drop,
			"a long hint": reply(503, "Retry-After", "120"), "exhausted": reply(503, "Retries-Exhausted", "true"),
		} {
			until := time.Now().Add(10 * time.Second)
			client := serve(retryhttp.Transport{Breaker: retryhttp.BreakerPerHost(nil)}, reply(202), func(w http.ResponseWriter, r *http.Request) {
				if time.Now().Before(until) {
					failure(w, r)
				} else {
					reply(200)(w, r)
				}
			})
			_, err := pollTimes(t.Context(), retry.Policy{Timeout: time.Hour}, client)
			assert.NoError(t, err, name)
		}
	})
}

func TestLogNamesTheDependency(t *testing.T) {
	var out strings.Builder
	logged := retry.Policy{Backoff: retry.Constant(0), Observe: retry.Log(slog.New(slog.NewTextHandler(&out, nil)))}
	o := protocol(1).serve(t, reply(200))
	host := "host=" + o.Listener.Addr().String()
	lineOf := func(step http.HandlerFunc, send func() error) string {
		out.Reset()
		o.play(step)
		require.Error(t, send())
		assert.NotContains(t, out.String(), "s3cret")
		return out.String()
	}
	via := func(method string) func() error {
		return func() error {
			return call(o.client(retryhttp.Transport{Policy: logged}), request(t.Context(), method, o.URL+"/s3cret?s3cret", ""))
		}
	}

	assert.Empty(t, lineOf(reply(404), via("GET")))
	assert.Contains(t, lineOf(reply(400), via("GET")), `WARN msg="retry: give up" `+host+" method=GET ")
	assert.Contains(t, lineOf(drop, via("POST")), `ERROR msg="retry: give up" `+host+" method=POST ")
	assert.Contains(t, lineOf(truncate, via("GET")), `WARN msg="retry: give up" `+host+" method=GET ")
	assert.Contains(t, lineOf(drop, func() error {
		return logged.Do(t.Context(), retry.AtMostOnce(sdk(o.guarded(retryhttp.Guard{}), 2, "POST", o.URL+"/s3cret")))
	}), `ERROR msg="retry: give up" `+host+" method=POST ", "an op, over an SDK")
}

func TestToCancelABodyIsNoFailure(t *testing.T) {
	var kinds []retry.EventKind
	o := protocol(1).serve(t, after(3, reply(202), stall))
	ctx, cancel := context.WithCancel(t.Context())
	client := o.client(retryhttp.Transport{Policy: retry.Policy{Observe: func(_ context.Context, e retry.Event) {
		if kinds = append(kinds, e.Kind); e.Kind == retry.EventSuccess {
			cancel()
		}
	}}})
	require.ErrorIs(t, call(client, request(ctx, "GET", o.URL, "")), context.Canceled)
	assert.Equal(t, []retry.EventKind{retry.EventAttempt, retry.EventSuccess}, kinds)
}
