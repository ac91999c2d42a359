package inbox_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

// wire sits in front of a middleware, notes its answers, and can lose the first.
type wire struct {
	next     http.Handler
	loseOnce bool

	mu       sync.Mutex
	statuses []int
}

func (x *wire) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer := httptest.NewRecorder()
	x.next.ServeHTTP(answer, r)
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.statuses = append(x.statuses, answer.Code); x.loseOnce && len(x.statuses) == 1 {
		panic(http.ErrAbortHandler)
	}
	for name, values := range answer.Header() {
		w.Header()[name] = values
	}
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

func (x *wire) seen() []int {
	x.mu.Lock()
	defer x.mu.Unlock()
	return append([]int(nil), x.statuses...)
}

func order(ctx context.Context, s *server, transport retryhttp.Transport, key string) (location string, _ error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.URL+"/orders", strings.NewReader(`{"item":7}`))
	if err != nil {
		return "", err
	}
	if key != "" {
		req.Header.Set("Idempotency-Key", key)
	}
	transport.Base = s.Client().Transport
	resp, err := (&http.Client{Transport: &transport}).Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	return resp.Header.Get("Location"), retryhttp.Check(resp)
}

func TestRetryHTTPWaitsOutA409(t *testing.T) {
	eachMode(t, inbox.Config{}, func(t *testing.T, r *rig, mode inbox.HTTPConfig) {
		g := newGate()
		x := &wire{next: r.wrap(r.Inbox, mode, func(w http.ResponseWriter, req *http.Request) { g.pass(); r.create(w, req) })}
		s := listen(t, x)
		finish := hold(t, g, func() reply { return s.post("k") })

		clock := retrytest.NewClock()
		began := clock.Now()
		policy := retry.Policy{Clock: clock, Observe: func(_ context.Context, e retry.Event) {
			if e.Kind == retry.EventRetry {
				finish()
			}
		}}
		location, err := order(t.Context(), s, retryhttp.Transport{Policy: policy}, `"k"`)
		require.NoError(t, err)
		assert.Equal(t, "/orders/1", location)
		assert.Equal(t, []int{409, 201, 201}, x.seen())
		assert.GreaterOrEqual(t, clock.Now().Sub(began), time.Second)
		assert.Equal(t, 1, r.count("effects"))
	})
}

// sender is an outbox whose one operation is an order at s.
type sender struct {
	*outbox.Outbox
	t     *testing.T
	queue *outbox.Queue[int]
	clock *retrytest.Clock
	id    retry.Key
}

func newSender(r *rig, s *server, name string) *sender {
	t, clock := r.t, retrytest.NewClock()
	box, err := outbox.New(r.Store, outbox.Config{Clock: clock, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	queue, err := outbox.Register(box, outbox.Action[int]{
		Name: name, KeyRetention: 24 * time.Hour,
		Send: func(ctx context.Context, _ outbox.Operation[int]) (outbox.Receipt, error) {
			location, err := order(ctx, s, retryhttp.Transport{AddKey: true, QuoteKey: true, Policy: retry.Policy{Clock: clock}}, "")
			return outbox.Receipt{Reference: location}, err
		},
	})
	require.NoError(t, err)
	tx, err := r.DB.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	record, err := queue.Enqueue(t.Context(), tx, "acme", "k", 7)
	require.NoError(t, cmp.Or(err, tx.Commit()))
	return &sender{box, t, queue, clock, record.ID}
}

func (s *sender) drive() outbox.Record {
	for {
		record, err := s.queue.Step(s.t.Context(), "acme", "k")
		require.NoError(s.t, err)
		if record.Next == "" {
			return record
		}
		s.clock.Advance(max(record.NextAt.Sub(s.clock.Now()), 0))
	}
}

func TestWhatAnOutboxMakesOfEachAnswer(t *testing.T) {
	cases := []struct {
		name  string
		mode  inbox.HTTPConfig
		first int // the handler's first answer; then it creates
		lose  bool
		seen  []int
		state outbox.State
	}{
		{"a lost reply is replayed", leased, 201, true, []int{201, 201}, outbox.Succeeded},
		{"throttled", leased, 429, false, []int{429, 201}, outbox.Succeeded},
		{"rolled back", transactional, 503, false, []int{503, 201}, outbox.Succeeded},
		{"an unknown outcome", leased, 503, false, []int{503, 500}, outbox.Uncertain},
		{"a refusal", transactional, 400, false, []int{400}, outbox.Failed},
		{"denied", transactional, 403, false, []int{403}, outbox.Blocked},
		{"a stored 409 is not retried", transactional, 409, true, []int{409, 409}, outbox.Uncertain},
		{"the key was used for something else", leased, 0, false, []int{422}, outbox.Failed},
	}
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				r := newRig(t, b, inbox.Config{})
				x := &wire{loseOnce: c.lose, next: r.wrap(r.Inbox, c.mode, func(w http.ResponseWriter, req *http.Request) {
					if r.runs.Load() == 1 && c.first != 201 {
						req.Header.Set("Answer", fmt.Sprint(c.first))
					}
					r.obey(w, req)
				})}
				from, effects := newSender(r, listen(t, x), c.name), r.count("effects")
				if c.first == 0 {
					r.serve(c.mode, func(http.ResponseWriter, *http.Request) {}).send(t.Context(), "POST /other", "", "Idempotency-Key", string(from.id))
				}

				got := from.drive()
				assert.Equal(t, c.state, got.State)
				assert.Equal(t, c.seen, x.seen())
				if c.state == outbox.Succeeded {
					effects++
					assert.Equal(t, "/orders/1", got.Receipt.Reference)
				}
				assert.Equal(t, effects, r.count("effects"))
			})
		}
	})
}

func TestAnOutboxResumesOnceTheReceiverKnows(t *testing.T) {
	r := newRig(t, storetest.SQLite(t), inbox.Config{})
	from := newSender(r, r.serve(leased, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }), "order")
	stuck := from.drive()
	require.Equal(t, outbox.Uncertain, stuck.State)

	r.resolve(from.id, retry.EffectApplied, inbox.Response{Header: http.Header{"Location": {"/orders/9"}}})
	_, err := from.Resume(t.Context(), outbox.Change{Account: "acme", ID: stuck.ID, Revision: stuck.Revision, By: "on-call", Why: "the receiver has found it"})
	require.NoError(t, err)
	assert.Equal(t, "/orders/9", from.drive().Receipt.Reference)
	assert.EqualValues(t, 1, r.runs.Load())
}
