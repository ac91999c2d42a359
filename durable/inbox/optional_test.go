package inbox_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/storetest"
)

func TestWithAnOptionalKeyOnlyTheRequestsThatHaveOneAreRunOnce(t *testing.T) {
	eachMode(t, inbox.Config{MaxRequest: 100}, func(t *testing.T, r *rig, mode inbox.HTTPConfig) {
		mode.KeyOptional = true
		s := r.serve(mode, func(w http.ResponseWriter, req *http.Request) {
			assert.Equal(t, mode.Transactional, txOf(req) != nil)
			r.create(w, req)
		})
		for _, want := range []string{"run 1", "run 2"} {
			assert.Equal(t, want, s.send(t.Context(), "POST /orders", strings.Repeat("x", 200)).body)
		}
		assert.Zero(t, r.count("retry_inbox"))
		assert.Equal(t, []string{"run 3", "run 3"}, []string{s.post("k").body, s.post("k").body})
		assert.Equal(t, "400 key_missing", s.post("").problem(), "its sender meant to give one")
		assert.Equal(t, 3, r.count("effects"))
	})
}

func TestAKeylessRequestsWritesCommitOnlyWithASuccess(t *testing.T) {
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{})
		r.exec("CREATE TABLE lines (name text REFERENCES effects (name) DEFERRABLE INITIALLY DEFERRED)")
		s := r.serve(inbox.HTTPConfig{Transactional: true, KeyOptional: true}, func(w http.ResponseWriter, req *http.Request) {
			if r.affect(req); req.URL.Path == "/spoil" {
				assert.NoError(t, storetest.ExecIn(req.Context(), txOf(req), "INSERT INTO lines VALUES ('unknown')"))
			}
			r.obey(w, req)
		})
		for _, status := range []int{404, 429, 503} {
			assert.Equal(t, status, s.send(t.Context(), "POST /orders", "", "Answer", fmt.Sprint(status)).status)
		}
		spoilt := s.send(t.Context(), "POST /spoil", "", "Answer", "200")
		assert.Equal(t, "500 outcome_unknown", spoilt.problem())
		assert.Equal(t, "false", spoilt.header.Get("X-Should-Retry"), "with no key, a repeat could repeat the effect")
		assert.Zero(t, r.count("effects"))
	})
}

func TestAKeylessRequestGetsNoTransactionWithinAnother(t *testing.T) {
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{})
		mode := inbox.HTTPConfig{Transactional: true, KeyOptional: true, Account: func(*http.Request) (string, error) { return "acme", nil }}
		s := r.serve(mode, r.wrap(r.Inbox, mode, r.create).ServeHTTP)
		assert.Equal(t, "500 misconfigured", s.send(t.Context(), "POST /orders", "").problem())
		assert.Zero(t, r.count("effects"))
	})
}

func TestAKeylessRequestThatGetsNoTransactionIsNotRun(t *testing.T) {
	r := newRig(t, storetest.SQLite(t), inbox.Config{})
	s := r.serve(inbox.HTTPConfig{Transactional: true, KeyOptional: true}, r.create)
	require.NoError(t, r.DB.Close())
	assert.Equal(t, "503 store_unavailable", s.send(t.Context(), "POST /orders", "").problem())
	assert.Zero(t, r.runs.Load())
}

func TestJSONPastTheLimitsTakesNoKey(t *testing.T) {
	deep := strings.Repeat(`{"b":1,"a":`, 9999) + `"` + strings.Repeat("x", 900_000) + `"` + strings.Repeat("}", 9999)
	r := newRig(t, storetest.SQLite(t), inbox.Config{})
	s := r.serve(leased, r.create)
	post := func(body string) reply { return s.send(t.Context(), "POST /orders", body, "Idempotency-Key", "k") }
	for _, body := range []string{deep, `1e400`, "\uFEFF" + `{"n":2e500}`} {
		assert.Equal(t, "400 body_unsupported", post(body).problem())
		call := callOf("k")
		call.Payload = []byte(body)
		_, _, err := r.do(call)
		assert.ErrorIs(t, err, retry.ErrInvalid)
	}
	assert.Zero(t, r.count("retry_inbox"))

	assert.Equal(t, http.StatusCreated, post(`1.7976931348623157e308`).status)
	assert.Equal(t, "422 key_reused", post(`1e400`).problem(), "though they have one digest")
}

func TestObserveAndMeasure(t *testing.T) {
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		var (
			mu      sync.Mutex
			results []string
		)
		r, g := newRig(t, b, inbox.Config{}), newGate()
		s := r.serve(inbox.HTTPConfig{KeyOptional: true, Observe: func(_ context.Context, result string) {
			mu.Lock()
			defer mu.Unlock()
			results = append(results, result)
		}}, r.obey)
		s.send(t.Context(), "GET /orders", "")
		s.send(t.Context(), "POST /orders", "")
		for _, key := range []string{"k", "k", "a b"} {
			s.post(key)
		}
		s.post("lost", "Answer", "502")
		s.post("lost")
		mu.Lock()
		assert.Equal(t, "keyless ran replayed key_malformed ran outcome_unknown", strings.Join(results, " "))
		mu.Unlock()

		r.clock.Advance(time.Hour)
		slow := r.serve(leased, func(http.ResponseWriter, *http.Request) { g.pass() })
		hold(t, g, func() reply { return slow.post("slow") })
		r.clock.Advance(time.Minute)
		var gauges []string
		require.NoError(t, r.Measure(t.Context(), func(state string, n int64, oldest time.Duration) {
			gauges = append(gauges, fmt.Sprint(state, " ", n, " ", oldest))
		}))
		assert.Equal(t, []string{"uncertain 1 1h1m0s", "running 1 1m0s"}, gauges)
	})
}
