package retryhttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

const alphabet = "abcdefghijklmnopqrstuvwxyz"

// file serves content, with ranges, under these header names and values.
func file(content string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		modified, _ := http.ParseTime(w.Header().Get("Last-Modified"))
		http.ServeContent(w, r, "file.txt", modified, strings.NewReader(content))
	}
}

var versionOne = file(alphabet, "ETag", `"1"`)

// after lets next write n bytes of its body, and then runs end, such as drop or stall.
func after(n int64, next, end http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		next(&limitedWriter{w, n, func() { end(w, r) }}, r)
	}
}

type limitedWriter struct {
	http.ResponseWriter
	left int64
	end  func()
}

func (w *limitedWriter) Write(p []byte) (int, error) {
	if int64(len(p)) <= w.left {
		w.left -= int64(len(p))
		return w.ResponseWriter.Write(p)
	}
	_, _ = w.ResponseWriter.Write(p[:w.left])
	w.ResponseWriter.(http.Flusher).Flush()
	w.end()
	panic(http.ErrAbortHandler)
}

// raw answers with exactly this status, body and headers, and no length.
func raw(code int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(code)
		if f, ok := w.(http.Flusher); ok {
			f.Flush()
		}
		_, _ = io.WriteString(w, body)
	}
}

func piece(body, contentRange string, header ...string) http.HandlerFunc {
	return raw(206, body, append([]string{"ETag", `"1"`, "Content-Range", contentRange}, header...)...)
}

func (o *origin) ranges() (ranges []string) {
	for _, a := range o.received() {
		ranges = append(ranges, strings.Join(a.header.Values("Range"), "|"))
	}
	return ranges
}

func TestCutDownloadGoesOn(t *testing.T) {
	type steps = []http.HandlerFunc
	old := file(alphabet, "Last-Modified", "Wed, 01 Jan 2020 00:00:00 GMT")
	cases := map[string]struct {
		steps  steps
		want   string
		ranges []string // the first is the caller's own
	}{
		"progress restarts the count": {steps{after(6, versionOne, drop)}, alphabet, []string{"", "bytes=6-", "bytes=12-", "bytes=18-", "bytes=24-"}},
		"before the first byte":       {steps{after(0, versionOne, drop), versionOne}, alphabet, []string{"", "bytes=0-"}},
		"by an old date":              {steps{after(20, old, drop)}, alphabet, []string{"", "bytes=20-"}},
		"past a 503":                  {steps{after(9, versionOne, drop), reply(503), versionOne}, alphabet, []string{"", "bytes=9-", "bytes=9-"}},
		"of unknown length":           {steps{after(9, raw(200, alphabet, "ETag", `"1"`), drop), versionOne}, alphabet, []string{"", "bytes=9-"}},
		"own range":                   {steps{after(4, versionOne, drop)}, "cdefghijk", []string{"bytes=2-10", "bytes=6-10", "bytes=10-10"}},
		"own suffix":                  {steps{after(4, versionOne, drop)}, "uvwxyz", []string{"bytes=-6", "bytes=24-"}},
		"own range, ignored":          {steps{after(4, raw(200, alphabet, "ETag", `"1"`), drop), versionOne}, alphabet, []string{"bytes=2-10", "bytes=4-"}},
		"own range, of unknown size":  {steps{after(1, piece("cde", "bytes 2-4/*"), drop), piece("de", "Bytes 3-4/*")}, "cde", []string{"bytes=2-4", "bytes=3-4"}},
		"in short pieces": {
			steps{after(20, versionOne, drop), piece("uvw-extra", "bytes 20-22/26"), piece("x", "bytes 23-25/26"), versionOne},
			alphabet, []string{"", "bytes=20-", "bytes=23-", "bytes=24-"},
		},
		"after the last byte": {steps{after(3, piece("cde!", "bytes 2-4/26"), drop)}, "cde", []string{"bytes=2-4"}},
	}
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t)
		for name, c := range cases {
			o.play(c.steps...)
			req := request(t.Context(), "GET", o.URL, "")
			if c.ranges[0] != "" {
				req.Header["range"] = c.ranges[:1] // as a caller may spell it
			}
			before := req.Header.Clone()

			got, err := fetch(o.client(retryhttp.Transport{}), req)

			assert.NoError(t, err, name)
			assert.Equal(t, c.want, got, name)
			assert.Equal(t, c.ranges, o.ranges(), name)
			assert.Equal(t, before, req.Header, name)
			for _, a := range o.received()[1:] {
				assert.NotEmpty(t, a.header.Get("If-Range"), name)
			}
		}
	})
}

func TestSomeDownloadsAreNotResumed(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t)
		cut := func(name, method string, tr retryhttp.Transport, step http.HandlerFunc) {
			o.play(after(15, step, drop))
			assert.Error(t, call(o.client(tr), request(t.Context(), method, o.URL, "")), name)
			assert.Len(t, o.received(), 1, name)
		}
		for name, step := range map[string]http.HandlerFunc{
			"no validator":        file(alphabet),
			"a trailer":           raw(200, alphabet, "ETag", `"1"`, "Trailer", "Checksum"),
			"several ranges":      raw(206, alphabet, "ETag", `"1"`, "Content-Type", "multipart/byteranges; boundary=x"),
			"more than its range": piece(alphabet, "bytes 0-3/26"),
			"another status":      raw(202, alphabet, "ETag", `"1"`),
		} {
			cut(name, "GET", retryhttp.Transport{}, step)
		}
		cut("a PUT", "PUT", retryhttp.Transport{}, versionOne)
		cut("turned off", "GET", retryhttp.Transport{NoResume: true}, versionOne)
		cut("no retries", "GET", retryhttp.Transport{Policy: retry.Policy{NoRetries: true}}, versionOne)
		cut("one attempt", "GET", retryhttp.Transport{Policy: retry.Policy{MaxAttempts: 1}}, versionOne)

		o.play(after(15, versionOne, drop))
		assert.Error(t, call(o.guarded(retryhttp.Guard{}), request(t.Context(), "GET", o.URL, "")))
		assert.Len(t, o.received(), 1)
	})
}

func TestResumingDoesNotEvadeALimitInBase(t *testing.T) {
	o := protocol(1).serve(t, versionOne)
	limited := roundTripFunc(func(r *http.Request) (*http.Response, error) {
		resp, err := o.base.RoundTrip(r)
		if err == nil {
			resp.Body = http.MaxBytesReader(nil, resp.Body, 10)
		}
		return resp, err
	})
	err := call(o.client(retryhttp.Transport{Base: limited}), request(t.Context(), "GET", o.URL, ""))
	assert.ErrorAs(t, err, new(*http.MaxBytesError))
	assert.Len(t, o.received(), 1)
}

func TestOnlyTheExpectedBytesAreJoined(t *testing.T) {
	upper := strings.ToUpper(alphabet)
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t)
		for _, c := range []struct {
			says     string
			requests int // 3 if it is asked for again from the top
			step     http.HandlerFunc
		}{
			{"same version", 2, file(upper, "ETag", `"2"`)},
			{"same version", 2, raw(200, upper, "ETag", `"1"`)},
			{"same version", 2, raw(200, alphabet[:5], "ETag", `"1"`)},
			{"same version", 2, raw(200, alphabet+"!", "ETag", `"1"`, "Content-Length", "27")},
			{"same version", 2, reply(302, "Location", "/elsewhere")},
			{"same version", 3, piece(upper[9:], "bytes 9-25/26", "ETag", `"2"`)},
			{"same version", 3, piece(upper[9:], "bytes 9-25/26", "ETag", `W/"1"`)},
			{"same version", 3, raw(206, upper[9:], "Content-Range", "bytes 9-25/26")},
			{"same version", 3, piece(upper[9:], "bytes 9-25/30")},
			{"same version", 3, piece(upper[9:], "bytes 9-25/26", "Content-Encoding", "br")},
			{"same version", 3, piece(upper[8:], "bytes 8-25/26")},
			{"same version", 3, piece(upper[10:], "bytes 10-25/26")},
			{"same version", 3, piece(upper[9:]+"!", "bytes 9-26/*")},
			{"same version", 3, piece(upper, "bytes 9-25/26", "Content-Length", "26")},
			{"same version", 3, piece(upper[9:], "bytes 9-/26")},
			{"same version", 3, reply(416)},
			{"403 Forbidden", 2, reply(403)},
		} {
			o.play(after(9, versionOne, drop), c.step)

			var observed error
			policy := retry.Policy{Observe: keepLastError(&observed)}

			got, err := fetch(o.client(retryhttp.Transport{Policy: policy}), request(t.Context(), "GET", o.URL, ""))

			assert.Equal(t, alphabet[:9], got, c.says)
			assert.Error(t, err)
			assert.ErrorContains(t, observed, c.says)
			assert.Len(t, o.received(), c.requests, c.says)
		}
	})
}

func keepLastError(last *error) func(context.Context, retry.Event) {
	return func(_ context.Context, e retry.Event) { *last = e.Err }
}

func TestFailedDownloadEndsWithTheErrorOfNetHTTP(t *testing.T) {
	o, cut := protocol(1).serve(t), after(9, versionOne, drop)
	for name, c := range map[string]struct {
		attempts int
		next     http.HandlerFunc
	}{
		"one attempt":   {1, versionOne},
		"other bytes":   {3, raw(200, strings.ToUpper(alphabet), "ETag", `"1"`)},
		"an outage":     {3, reply(503)},
		"a new version": {3, file(alphabet, "ETag", `"2"`)},
	} {
		o.play(cut, c.next)
		_, err := fetch(o.client(retryhttp.Transport{Policy: retry.Policy{MaxAttempts: c.attempts}}), request(t.Context(), "GET", o.URL, ""))
		assert.Same(t, io.ErrUnexpectedEOF, err, name)
	}
}

func TestPiecesFollowThePolicy(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		cut := after(10, versionOne, drop)
		o := p.serve(t, cut, after(0, versionOne, drop), cut, reply(429, "Retry-After", "30"), cut)
		var events []string
		clock := retrytest.NewClock()
		client := o.client(retryhttp.Transport{
			Policy: retry.Policy{
				Clock: clock, Backoff: retry.Exponential{Base: time.Second, Cap: time.Minute}, Rand: func() float64 { return 0 },
				AttemptTimeout: time.Second, Timeout: 32 * time.Second,
				Observe: func(_ context.Context, e retry.Event) { events = append(events, fmt.Sprint(e.Kind, " ", e.Attempt)) },
			},
			Prepare: func(r *http.Request) error {
				r.Header.Set("Signature", r.Header.Get("Range"))
				return nil
			},
		})

		got, err := fetch(client, request(t.Context(), "GET", o.URL, ""))

		require.NoError(t, err)
		assert.Equal(t, alphabet, got)
		assert.Equal(t, []time.Duration{time.Second, 2 * time.Second, time.Second, 30 * time.Second}, clock.Sleeps())
		assert.Equal(t, "attempt 1, success 1, retry 1, attempt 2, retry 2, attempt 3, success 3, "+
			"retry 3, attempt 4, retry 4, attempt 5, success 5", strings.Join(events, ", "))
		assert.Equal(t, "bytes=20-", o.received()[4].header.Get("Signature"))
	})
}

func TestAnAnswerWithNoBytesDoesNotRestartTheCount(t *testing.T) {
	o := protocol(1).serve(t)
	get := func(ctx context.Context) error {
		return call(o.client(retryhttp.Transport{}), request(ctx, "GET", o.URL, ""))
	}
	steps := []http.HandlerFunc{reply(503), after(0, versionOne, drop), reply(503)}

	o.play(steps...)
	assert.Error(t, get(t.Context()))
	assert.Len(t, o.received(), 3)

	o.play(steps...)
	assert.Error(t, retry.Policy{MaxAttempts: 5, Backoff: retry.Constant(0)}.Do(t.Context(), retry.Idempotent(get)))
	assert.Len(t, o.received(), 5)
}

func TestBudgetsBindADownload(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t)
		for own, ctx := range map[int]context.Context{4: t.Context(), 0: retry.WithBudget(t.Context(), retry.NewBudget(4))} {
			o.play(after(2, versionOne, drop))
			var observed error
			policy := retry.Policy{Budget: own, Observe: keepLastError(&observed)}
			got, err := fetch(o.client(retryhttp.Transport{Policy: policy}), request(ctx, "GET", o.URL, ""))
			assert.Error(t, err)
			assert.ErrorIs(t, observed, retry.ErrBudget)
			assert.Equal(t, alphabet[:8], got)
			assert.Len(t, o.received(), 4)
		}
	})
}

func TestOpAroundADownload(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t)
		get := func(steps ...http.HandlerFunc) (string, error) {
			o.play(steps...)
			return retry.Get(t.Context(), instant, func(ctx context.Context) (string, error) {
				got, err := fetch(o.client(retryhttp.Transport{}), request(ctx, "GET", o.URL, ""))
				if err != nil {
					return "", errors.New("an SDK's own words")
				}
				return got, nil
			})
		}

		got, err := get(after(5, versionOne, drop))
		require.NoError(t, err)
		assert.Equal(t, alphabet, got)
		assert.Len(t, o.received(), 6)

		_, err = get(after(0, versionOne, drop))
		assert.ErrorIs(t, err, retry.ErrExhausted)
		assert.Len(t, o.received(), 3, "the layers do not multiply")

		got, err = get(after(5, versionOne, drop), file("NEW", "ETag", `"2"`))
		require.NoError(t, err)
		assert.Equal(t, "NEW", got)
		assert.Equal(t, []string{"", "bytes=5-", ""}, o.ranges())
	})
}

func TestDownloadGoesOnAfterACommitAndPastABreaker(t *testing.T) {
	o := protocol(2).serve(t, after(1, versionOne, drop))
	client := o.client(retryhttp.Transport{Policy: retry.Policy{Breaker: new(retry.Breaker)}})
	got, err := retry.Get(t.Context(), instant, func(ctx context.Context) (string, error) {
		require.NoError(t, retry.Commit(ctx))
		return fetch(client, request(ctx, "GET", o.URL, ""))
	})
	require.NoError(t, err)
	assert.Equal(t, alphabet, got)
}

func TestCloseOrTheContextEndsABlockedRead(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		blocked := make(chan struct{}, 1)
		block := func(w http.ResponseWriter, r *http.Request) {
			blocked <- struct{}{}
			stall(w, r)
		}
		cut := after(5, versionOne, drop)
		for name, steps := range map[string][]http.HandlerFunc{
			"the first piece": {after(5, versionOne, block)},
			"the wait":        {cut},
			"the headers":     {cut, block},
			"the first byte":  {cut, after(0, versionOne, block)},
			"a later piece":   {cut, after(5, versionOne, block)},
		} {
			for _, closing := range []bool{true, false} {
				o, clock := p.serve(t, steps...), retrytest.NewManualClock()
				policy := retry.Policy{Clock: clock}
				if name == "the wait" {
					policy.Backoff = retry.Constant(time.Hour)
				}
				ctx, cancel := context.WithCancel(t.Context())
				resp, err := o.client(retryhttp.Transport{Policy: policy}).Do(request(ctx, "GET", o.URL, "")) //nolint:bodyclose // it is, below
				require.NoError(t, err)
				go func() {
					if name == "the wait" {
						assert.NoError(t, clock.AwaitSleepers(ctx, 1))
					} else {
						<-blocked
					}
					if closing {
						_ = resp.Body.Close()
					} else {
						cancel()
					}
				}()

				_, err = io.ReadAll(resp.Body)

				assert.Error(t, err, name)
				if !closing {
					assert.ErrorIs(t, err, context.Canceled, name)
				}
				assert.Len(t, o.received(), len(steps), name)
				_ = resp.Body.Close()
				cancel()
			}
		}
	})
}

func TestRandomCutsNeverChangeOrRepeatAByte(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t)
		for seed := range uint64(15) {
			random := rand.New(rand.NewPCG(seed, 0))
			content := make([]byte, 1+random.IntN(20_000))
			for i := range content {
				content[i] = byte(random.Uint32())
			}
			whole := file(string(content), "ETag", `"1"`)
			var steps []http.HandlerFunc
			var want []string
			for at, asks := 0, ""; at < len(content); asks = fmt.Sprintf("bytes=%d-", at) {
				if random.IntN(3) == 0 {
					steps, want = append(steps, reply(503)), append(want, asks)
				}
				n := 1 + random.IntN(8000)
				steps, want = append(steps, after(int64(n), whole, drop)), append(want, asks)
				at += n
			}
			o.play(steps...)
			tr := retryhttp.Transport{
				StallTimeout: time.Duration(random.IntN(2)) * time.Hour,
				Policy:       retry.Policy{AttemptTimeout: time.Duration(random.IntN(2)) * time.Hour, Budget: random.IntN(2) * len(steps)},
			}

			resp, err := o.client(tr).Do(request(t.Context(), "GET", o.URL, ""))
			require.NoError(t, err)
			assert.NoError(t, iotest.TestReader(resp.Body, content), seed)
			assert.NoError(t, resp.Body.Close())
			assert.Equal(t, want, o.ranges(), seed)
		}
	})
}
