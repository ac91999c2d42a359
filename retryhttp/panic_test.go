package retryhttp_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// A minefield has callbacks, of which the one that is called as the nth panics, and bodies that must all be closed.
type minefield struct {
	left atomic.Int64

	mu     sync.Mutex
	bodies []*tracked
}

func (m *minefield) step() {
	if m.left.Add(-1) == 0 {
		panic("a callback failed")
	}
}

func (m *minefield) body(r io.Reader) io.ReadCloser {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.bodies = append(m.bodies, &tracked{Reader: r})
	return m.bodies[len(m.bodies)-1]
}

// base answers with a 503, a 200 that is cut off, another 503 and a whole 200.
func (m *minefield) base() http.RoundTripper {
	var sends atomic.Int64
	return roundTripFunc(func(r *http.Request) (*http.Response, error) {
		m.step()
		if r.Body != nil {
			_ = r.Body.Close()
		}
		n, text := sends.Add(1), io.Reader(strings.NewReader(alphabet))
		if n == 2 {
			text = io.MultiReader(strings.NewReader("abc"), iotest.ErrReader(io.ErrUnexpectedEOF))
		}
		return &http.Response{StatusCode: []int{200, 503}[n%2], ContentLength: 26, Header: http.Header{"Etag": {`"1"`}}, Body: m.body(text)}, nil
	})
}

func (m *minefield) transport(hedger *retry.Hedger) http.RoundTripper {
	policy := retry.Policy{
		Classifier: func(error) retry.Verdict { m.step(); return retry.Verdict{} },
		BackoffFor: func(retry.Failure) retry.Backoff { m.step(); return nil },
		Rand:       func() float64 { m.step(); return 0 },
		Observe:    func(context.Context, retry.Event) { m.step() },
	}
	return &retryhttp.Transport{
		Base: m.base(), Hedger: hedger, AddKey: true,
		PolicyFor:        func(*http.Request) retry.Policy { m.step(); return policy },
		Idempotent:       func(*http.Request) bool { m.step(); return false },
		Prepare:          func(*http.Request) error { m.step(); return nil },
		ClassifyResponse: func(*http.Response) retry.Verdict { m.step(); return retry.Verdict{} },
		Throttle:         func(string) *retry.Throttle { m.step(); return nil },
		Breaker:          func(string) *retry.Breaker { m.step(); return nil },
	}
}

func TestPanicInAnyCallbackClosesTheBodies(t *testing.T) {
	for name, build := range map[string]func(*minefield) http.RoundTripper{
		"Transport": func(m *minefield) http.RoundTripper { return m.transport(nil) },
		"hedged":    func(m *minefield) http.RoundTripper { return m.transport(new(retry.Hedger)) },
		"Guard": func(m *minefield) http.RoundTripper {
			return &retryhttp.Guard{Base: m.base(), Idempotent: func(*http.Request) bool { m.step(); return false }}
		},
	} {
		for _, method := range []string{"GET", "POST"} {
			for nth, panicked := int64(1), true; panicked; nth++ {
				synctest.Test(t, func(t *testing.T) {
					m := new(minefield)
					m.left.Store(nth)
					req := request(t.Context(), method, bubbleURL, "")
					if method == "POST" {
						req.Body = m.body(strings.NewReader("x"))
						req.GetBody = func() (io.ReadCloser, error) { m.step(); return m.body(strings.NewReader("x")), nil }
					}

					func() {
						defer func() { panicked = recover() != nil }()
						if resp, err := build(m).RoundTrip(req); err == nil {
							defer resp.Body.Close()
							_, _ = io.ReadAll(resp.Body)
						}
					}()

					synctest.Wait()
					assert.Equal(t, m.left.Load() <= 0, panicked, "the panic reaches the caller")
					for i, body := range m.bodies {
						assert.NotZero(t, body.closes.Load(), fmt.Sprint(name, " ", method, ": callback ", nth, ", body ", i))
					}
				})
			}
		}
	}
}
