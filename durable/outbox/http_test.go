package outbox_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/retryhttp"
)

func newClient(t *testing.T, addKey bool) *http.Client {
	base := new(http.Transport)
	t.Cleanup(base.CloseIdleConnections)
	return &http.Client{Transport: &retryhttp.Transport{Base: base, AddKey: addKey, Policy: quick}}
}

func call(ctx context.Context, client *http.Client, method, url string) error {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader("revision 12"))
	if err != nil {
		return retry.Rejected(err)
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return retryhttp.CheckWrite(resp)
}

func TestWhatTheReceiverGetsThroughRetryHTTP(t *testing.T) {
	answer := func(code int, header ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				return
			}
			if header != nil {
				w.Header().Set(header[0], header[1])
			}
			w.WriteHeader(code)
		}
	}
	drop := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	cases := []struct {
		name     string
		policy   retry.Policy
		addKey   bool
		reads    int // before the write
		handler  http.HandlerFunc
		state    outbox.State
		requests int
	}{
		{"layers do not multiply", retry.Policy{MaxAttempts: 7}, true, 0, answer(503), outbox.Uncertain, 7},
		{"throttled to the end", retry.Policy{MaxAttempts: 5}, true, 0, answer(429), outbox.Failed, 5},
		{"exhausted below, rescheduled", retry.Policy{MaxAttempts: 4}, true, 0, answer(503, "Retries-Exhausted", "true"), outbox.Uncertain, 4},
		{"replies lost", retry.Policy{MaxAttempts: 4}, true, 0, drop, outbox.Uncertain, 4},
		{"the key was forgotten", retry.Policy{MaxAttempts: 7}, false, 0, drop, outbox.Uncertain, 1},
		{"Budget is the total", retry.Policy{MaxAttempts: 50, Budget: 8}, true, 1, answer(429), outbox.Failed, 8},
		{"with it, reads are not failures", retry.Policy{MaxAttempts: 2, Budget: 50}, true, 9, answer(201), outbox.Succeeded, 10},
	}
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				var requests atomic.Int32
				var id atomic.Value
				server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if requests.Add(1); c.addKey && r.Method == http.MethodPost {
						assert.EqualValues(t, id.Load(), r.Header.Get("Idempotency-Key"))
					}
					c.handler(w, r)
				}))
				defer server.Close()
				client := newClient(t, c.addKey)
				r := newRig(t, b, fakeTime(), action{
					Name: c.name, KeyRetention: 24 * time.Hour, Policy: c.policy,
					Send: func(ctx context.Context, _ operation) (outbox.Receipt, error) {
						for range c.reads {
							if err := call(ctx, client, http.MethodGet, server.URL); err != nil {
								return outbox.Receipt{}, err
							}
						}
						return done, call(ctx, client, http.MethodPost, server.URL+"/hook/s3cret?token=s3cret")
					},
				})
				id.Store(r.enqueue("k").ID)

				got := r.drive("k")
				assert.Equal(t, c.state, got.State, "%+v", got.History)
				assert.EqualValues(t, c.requests, requests.Load())
				assert.Equal(t, c.requests, got.Attempts)
				assert.Zero(t, r.count("retry_outbox_history WHERE entries LIKE '%s3cret%'"))
			})
		}
	})
}

func TestASignInPageIsNoDelivery(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/sign-in", http.StatusMovedPermanently)
		case "/found":
			http.Redirect(w, r, "/sign-in", http.StatusFound)
		}
	}))
	defer server.Close()
	following, stopping := newClient(t, true), newClient(t, true)
	stopping.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		for name, client := range map[string]*http.Client{"followed": following, "not followed": stopping} {
			for _, path := range []string{"/moved", "/found"} {
				r := newRig(t, b, fakeTime(), action{
					Name: name + path, KeyRetention: 24 * time.Hour,
					Send: func(ctx context.Context, _ operation) (outbox.Receipt, error) {
						return done, call(ctx, client, http.MethodPost, server.URL+path)
					},
				})
				r.enqueue("k")
				assert.Equal(t, outbox.Uncertain, r.drive("k").State, name+path)
			}
		}
	})
}

func TestNothingIsSentAgainAfterAFinalDoubt(t *testing.T) {
	base := new(http.Transport)
	defer base.CloseIdleConnections()
	clients := map[string]*http.Client{
		"transport": newClient(t, true), "guard": {Transport: &retryhttp.Guard{Base: base, AddKey: true}}, "plain": {Transport: base},
	}
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		for client, through := range clients {
			for declared, a := range map[string]action{"keyed": {KeyRetention: time.Hour}, "idempotent": {Idempotent: true}, "once": {}} {
				for _, code := range []int{401, 429, 503} {
					var requests atomic.Int32
					server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
						requests.Add(1)
						w.Header().Set("Outcome-Uncertain", "final")
						w.WriteHeader(code)
					}))
					a.Name = fmt.Sprint(client, " ", declared, " ", code)
					a.Send = func(ctx context.Context, _ operation) (outbox.Receipt, error) {
						return done, call(ctx, through, http.MethodPost, server.URL)
					}
					r := newRig(t, b, fakeTime(), a)
					r.enqueue("k")
					got := r.drive("k")
					if got.State == outbox.Blocked {
						_, err := r.Resume(t.Context(), changeTo(got))
						require.NoError(t, err)
						got = r.drive("k")
					}
					server.Close()
					assert.Equal(t, outbox.Uncertain, got.State, a.Name)
					assert.EqualValues(t, 1, requests.Load(), a.Name)
				}
			}
		}
	})
}

func TestAWriteInAWorkflowOfItsOwnDoesNotStopSend(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 1 {
			w.WriteHeader(http.StatusGatewayTimeout)
		}
	}))
	defer server.Close()
	tokens := newClient(t, false)
	r := newRig(t, storetest.SQLite(t), fakeTime(), action{KeyRetention: time.Hour, Send: func(ctx context.Context, _ operation) (outbox.Receipt, error) {
		return done, call(retry.NewWorkflow(ctx), tokens, http.MethodPost, server.URL)
	}})
	r.enqueue("k")
	assert.Equal(t, []string{"send:unknown", "send:completed"}, outcomes(r.drive("k")))
}
