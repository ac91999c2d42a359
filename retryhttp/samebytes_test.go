package retryhttp_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// changes are what can become of a body between two attempts.
var changes = map[string]func(string) string{
	"emptied":       func(string) string { return "" },
	"shrunk":        func(s string) string { return s[:len(s)-1] },
	"grown":         func(s string) string { return s + "!" },
	"in the middle": func(s string) string { return s[:len(s)/2] + "!" + s[len(s)/2+1:] },
	"at the end":    func(s string) string { return s[:len(s)-1] + "!" },
}

// wholeBodies answers the first request that arrives whole with first, and later ones with a 200.
// Its function closes the server, and returns the bodies of those requests.
func wholeBodies(t *testing.T, p protocol, first http.HandlerFunc) (*origin, func() []string) {
	var mu sync.Mutex
	var bodies []string
	o := p.listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			return
		}
		if bodies = append(bodies, string(body)); len(bodies) == 1 {
			first(w, r)
		}
	}))
	return o, func() []string {
		o.Close()
		mu.Lock()
		defer mu.Unlock()
		return bodies
	}
}

func eachChange(t *testing.T, test func(t *testing.T, p protocol, before, after string, length int64)) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for name, change := range changes {
			for _, size := range []int{10_000, 200_000} {
				for _, length := range []int{0, size} {
					t.Run(fmt.Sprint(name, " ", size, " ", length), func(t *testing.T) {
						before := noise(size)
						test(t, p, before, change(before), int64(length))
					})
				}
			}
		}
	})
}

func assertOnly(t *testing.T, want string, bodies []string) {
	t.Helper()
	require.NotEmpty(t, bodies)
	for _, got := range bodies {
		assert.True(t, got == want, "a request of %d other bytes", len(got)) //nolint:testifylint // too long to print
	}
}

func TestFileThatChangesIsNotSentAgain(t *testing.T) {
	eachChange(t, func(t *testing.T, p protocol, before, after string, length int64) {
		f := openFile(t, before, 0)
		o, bodies := wholeBodies(t, p, reply(503))
		policy := retry.Policy{BackoffFor: func(retry.Failure) retry.Backoff {
			require.NoError(t, os.WriteFile(f.Name(), []byte(after), 0o600))
			return nil
		}}
		req := upload(t.Context(), "POST", o.URL, f)
		req.ContentLength = length
		req.Header.Set(keyHeader, "k")

		err := call(o.client(retryhttp.Transport{Policy: policy, MaxBuffer: -1}), req)

		assert.ErrorContains(t, err, "other bytes")
		assert.ErrorIs(t, err, retry.ErrUncertain)
		assertOnly(t, before, bodies())
		f.assertClosedOnce(t)
	})
}

func TestGetBodyThatGivesOtherBytesFails(t *testing.T) {
	for name, c := range map[string]struct {
		first  http.HandlerFunc
		reader func(string) io.Reader
	}{
		"in memory":   {reply(503), func(s string) io.Reader { return bytes.NewBufferString(s) }},
		"after a 307": {redirectTo(307, "/moved"), func(s string) io.Reader { return io.MultiReader(strings.NewReader(s)) }},
	} {
		t.Run(name, func(t *testing.T) {
			eachChange(t, func(t *testing.T, p protocol, before, after string, length int64) {
				o, bodies := wholeBodies(t, p, c.first)
				req := upload(t.Context(), "PUT", o.URL, io.NopCloser(c.reader(before)))
				req.ContentLength = length
				req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(c.reader(after)), nil }

				assert.Error(t, call(o.client(retryhttp.Transport{}), req))

				assertOnly(t, before, bodies())
			})
		})
	}
}

func TestGetBodyThatGivesNoBodyFails(t *testing.T) {
	for _, body := range []io.ReadCloser{nil, http.NoBody} {
		for _, first := range []http.HandlerFunc{reply(503), redirectTo(307, "/moved")} {
			o := protocol(2).serve(t, first, reply(200))
			req := upload(t.Context(), "PUT", o.URL, io.NopCloser(strings.NewReader(alphabet)))
			req.GetBody = func() (io.ReadCloser, error) { return body, nil }
			assert.ErrorContains(t, call(o.client(retryhttp.Transport{}), req), "other bytes")
			assert.Len(t, o.received(), 1)
		}
	}
}

func TestFileThatChangesBeforeItIsReadIsNotSent(t *testing.T) {
	for name, change := range changes {
		o, f := protocol(1).serve(t, reply(200)), openFile(t, alphabet, 0)
		o.refuse.Store(1)
		policy := retry.Policy{BackoffFor: func(retry.Failure) retry.Backoff {
			require.NoError(t, os.WriteFile(f.Name(), []byte(change(alphabet)), 0o600))
			require.NoError(t, os.Chtimes(f.Name(), time.Time{}, time.Now().Add(time.Second)))
			return nil
		}}
		assert.ErrorContains(t, call(o.client(retryhttp.Transport{Policy: policy}), upload(t.Context(), "PUT", o.URL, f)), "other bytes", name)
		assert.Empty(t, o.received(), name)
	}
}

func TestFileThatIsOnlyTouchedIsSentAgain(t *testing.T) {
	f := openFile(t, alphabet, 0)
	o := protocol(1).serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.NoError(t, os.Chtimes(f.Name(), time.Time{}, time.Now().Add(time.Hour)))
		reply(503)(w, r)
	}, reply(200))
	assert.NoError(t, call(o.client(retryhttp.Transport{}), upload(t.Context(), "PUT", o.URL, f)))
}

func TestComparingABodyObeysTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		req := request(t.Context(), "PUT", bubbleURL, alphabet)
		req.GetBody = func() (io.ReadCloser, error) {
			blocked, _ := io.Pipe()
			return blocked, nil
		}
		base := roundTripFunc(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusServiceUnavailable}, nil
		})
		err := call(&http.Client{Transport: &retryhttp.Transport{Base: base, Policy: retry.Policy{Timeout: time.Minute}}}, req)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}
