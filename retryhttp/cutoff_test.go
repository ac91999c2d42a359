package retryhttp_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

func truncated(code int, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.Header().Set("Content-Length", "100")
		w.WriteHeader(code)
		_, _ = io.WriteString(w, "half")
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	}
}

func TestAReplyThatIsCutShortSaysWhetherAWriteMayHaveHappened(t *testing.T) {
	o := protocol(1).serve(t)
	for name, c := range map[string]struct {
		method    string
		header    []string
		steps     []http.HandlerFunc
		uncertain bool
	}{
		"keyless":           {"POST", nil, []http.HandlerFunc{truncated(200)}, true},
		"keyed":             {"POST", []string{"Idempotency-Key", "k"}, []http.HandlerFunc{truncated(201)}, true},
		"failed":            {"POST", nil, []http.HandlerFunc{truncated(500)}, true},
		"receipt":           {"POST", nil, []http.HandlerFunc{redirectTo(303, "/receipt"), truncated(200)}, true},
		"resumable receipt": {"POST", nil, []http.HandlerFunc{redirectTo(303, "/receipt"), truncated(200, "ETag", `"1"`), reply(404)}, true},
		"refused":           {"POST", nil, []http.HandlerFunc{truncated(400)}, false},
		"idempotent":        {"PUT", nil, []http.HandlerFunc{truncated(200)}, false},
		"read":              {"GET", nil, []http.HandlerFunc{truncated(200)}, false},
	} {
		read := func(ctx context.Context) error {
			o.play(c.steps...)
			resp, err := o.client(retryhttp.Transport{}).Do(request(ctx, c.method, o.URL, "", c.header...))
			require.NoError(t, err, name)
			defer resp.Body.Close()
			text, err := io.ReadAll(resp.Body)
			assert.Equal(t, "half", string(text), name)
			assertUncertain(t, c.uncertain, err, name)
			if c.uncertain {
				assert.ErrorIs(t, err, io.ErrUnexpectedEOF, name)
				_, again := resp.Body.Read(make([]byte, 1))
				assertUncertain(t, true, again, name)
			} else {
				assert.Equal(t, io.ErrUnexpectedEOF, err, name)
			}
			return nil
		}
		require.NoError(t, read(t.Context()))
		require.NoError(t, instant.Do(t.Context(), retry.Idempotent(read)))
	}
}

// silence is a body that ends with its request.
type silence struct{ req *http.Request }

func (s silence) Read([]byte) (int, error) {
	<-s.req.Context().Done()
	return 0, s.req.Context().Err()
}

func TestTheClientsTimeoutDoesNotHideADoubt(t *testing.T) {
	for name, base := range map[string]roundTripFunc{
		"before the headers": func(req *http.Request) (*http.Response, error) {
			_, err := silence{req}.Read(nil)
			return nil, err
		},
		"in the body": func(req *http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(silence{req})}, nil
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			client := &http.Client{Transport: &retryhttp.Transport{Base: base}, Timeout: 10 * time.Second}
			start := time.Now()
			err := call(client, request(t.Context(), "POST", "http://shop.test", "x"))
			assertUncertain(t, true, err, name)
			assert.ErrorIs(t, err, context.DeadlineExceeded, name)
			assert.Equal(t, 10*time.Second-20*time.Millisecond, time.Since(start), name)

			start = time.Now()
			assertUncertain(t, false, call(client, request(t.Context(), "GET", "http://shop.test", "")), name)
			assert.Equal(t, 10*time.Second, time.Since(start), "a read has all of its time")
		})
	}
}

func TestADoubtThatTheClientsTimeoutHasFlattenedStillStopsAnOp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sends := 0
		slowToStop := roundTripFunc(func(*http.Request) (*http.Response, error) {
			sends++
			time.Sleep(2 * time.Second)
			return nil, context.DeadlineExceeded
		})
		client := &http.Client{Transport: &retryhttp.Transport{Base: slowToStop}, Timeout: time.Second}

		err := instant.Do(t.Context(), keyed("k", func(context.Context) error {
			return call(client, request(t.Context(), "POST", "http://shop.test", "x"))
		}))
		assert.ErrorIs(t, err, retry.ErrUncertain)
		assert.Equal(t, 1, sends)

		err = instant.Do(t.Context(), keyed("k", func(ctx context.Context) error {
			return call(client, request(ctx, "POST", "http://shop.test", "x", keyHeader, "k"))
		}))
		assert.ErrorIs(t, err, retry.ErrExhausted, "an op that saw the write repeats it under its key")
		assert.Equal(t, 1+3, sends)

		assert.True(t, retryhttp.Uncertain(call(client, request(t.Context(), "POST", "http://shop.test", "x"))))
		assert.False(t, retryhttp.Uncertain(call(client, request(t.Context(), "GET", "http://shop.test", ""))))
	})
}

func TestNewClientDoesNotQuoteABadLocation(t *testing.T) {
	o := httptest.NewServer(reply(302, "Location", "http://files.test/%zz?signature=s3cret"))
	defer o.Close()
	for _, method := range []string{"GET", "POST"} {
		err := call(retryhttp.NewClient(instant), request(t.Context(), method, o.URL, ""))
		require.ErrorContains(t, err, "Location")
		assert.NotContains(t, err.Error(), "s3cret")
		assertUncertain(t, method == "POST", err)
	}
}
