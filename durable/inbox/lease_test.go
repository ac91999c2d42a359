package inbox_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/storetest"
)

var leased inbox.HTTPConfig

func TestAHandlerThatDiesIsNotRunAgainUntilSomebodySaysSo(t *testing.T) {
	deaths := map[retry.Key]func(){
		"panic": func() { panic("boom") }, "abort": func() { panic(http.ErrAbortHandler) }, "exit": runtime.Goexit,
	}
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{})
		healthy := r.serve(leased, r.create)
		for key, die := range deaths {
			dying := r.serve(leased, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated); die() })
			assert.Zero(t, dying.post(string(key)).status)
			r.clock.Advance(1000 * time.Hour)
			assert.Equal(t, "500 outcome_unknown", healthy.post(string(key)).problem())
			assert.Equal(t, "422 key_reused", healthy.send(t.Context(), "POST /other", "", "Idempotency-Key", string(key)).problem())

			r.resolve(key, retry.EffectNone, inbox.Response{})
			assert.Equal(t, http.StatusCreated, healthy.post(string(key)).status)
			assert.Equal(t, []string{"handler uncertain", "operator released"}, r.story(key))
		}
		assert.Equal(t, len(deaths), r.count("effects"))
		assert.Contains(t, r.log.String(), "a key is uncertain")
	})
}

func TestAHandlerThatGivesUpInSilenceHasNotSucceeded(t *testing.T) {
	r := newRig(t, storetest.SQLite(t), inbox.Config{Timeout: time.Second})
	s := r.serve(leased, func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() })
	var got reply
	eventually(t, "a run", func() bool { got = s.post("k"); return r.runs.Load() > 0 }) // a slow machine may time out before it
	assert.Equal(t, "503 no_answer", got.problem())

	record := r.record("k")
	require.Equal(t, inbox.Uncertain, record.State)
	assert.Equal(t, "the handler gave no answer: context deadline exceeded", record.History[0].Why)
}

// stall starts a request whose handler will answer with status, and lets its lease lapse.
func (r *rig) stall(key, status string) (finish func() reply) {
	g := newGate()
	s := listen(r.t, r.wrap(r.another(), leased, func(w http.ResponseWriter, req *http.Request) { g.pass(); r.obey(w, req) }))
	finish = hold(r.t, g, func() reply { return s.post(key, "Answer", status) })
	require.Equal(r.t, inbox.Running, r.record(retry.Key(key)).State)
	r.clock.Advance(r.cfg.Lease)
	require.Equal(r.t, inbox.Uncertain, r.record(retry.Key(key)).State)
	return finish
}

func TestWhatAStalledHandlersAnswerDoes(t *testing.T) {
	nobody := func(*rig, *server) {}
	released := func(r *rig, _ *server) { r.resolve("k", retry.EffectNone, inbox.Response{}) }
	applied := func(r *rig, _ *server) { r.resolve("k", retry.EffectApplied, inbox.Response{Status: 204}) }
	rerun := func(line, status string) func(*rig, *server) {
		return func(r *rig, s *server) {
			released(r, s)
			s.send(r.t.Context(), line, `{"item":7}`, "Idempotency-Key", "k", "Answer", status)
		}
	}
	cases := []struct {
		name      string
		meanwhile func(*rig, *server)
		answer    string
		next      int // the status of a repeat; 201 means that it ran
		last      string
	}{
		{"success settles it", nobody, "202", 202, "handler completed"},
		{"a refusal frees the key", nobody, "429", 201, "handler released"},
		{"a failure leaves it", nobody, "502", 500, "handler uncertain"},
		{"success overrules a release", released, "202", 202, "handler completed late"},
		{"so does a failure", released, "502", 500, "handler uncertain late"},
		{"a refusal agrees with it", released, "429", 201, "operator released"},
		{"the operator's response stays", applied, "202", 204, "handler completed late"},
		{"a refusal does not free it", applied, "429", 204, "operator completed"},
		{"a newer response stays", rerun("POST /orders", "200"), "202", 200, "handler completed late"},
		{"success forbids a third run", rerun("POST /orders", "429"), "202", 202, "handler completed late"},
		{"a failure forbids a third run", rerun("POST /orders", "429"), "502", 500, "handler uncertain late"},
		{"a refusal clears no newer failure", rerun("POST /orders", "502"), "429", 500, "handler uncertain"},
		{"another request's refusal does not hide it", rerun("POST /other", "429"), "202", 422, "handler completed late"},
		{"another request gets no stale response", rerun("POST /other", "502"), "202", 422, "handler completed late"},
	}
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				r := newRig(t, b, inbox.Config{})
				r.exec("DELETE FROM retry_inbox")
				s, finish := r.serve(leased, r.obey), r.stall("k", c.answer)
				assert.Equal(t, "500 outcome_unknown", s.post("k").problem())
				c.meanwhile(r, s)
				finish()

				story := r.story("k")
				assert.Equal(t, "lease uncertain", story[0])
				assert.Equal(t, c.last, story[len(story)-1])
				assert.Equal(t, c.next, s.post("k").status)
				if c.next == 422 {
					assert.Equal(t, inbox.Uncertain, r.record("k").State)
				}
			})
		}
	})
}

func TestALateFailureOutlastsANewerRunThatDoesNothing(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r, g := newRig(t, b, inbox.Config{}), newGate()
		s := r.serve(leased, func(w http.ResponseWriter, req *http.Request) { g.pass(); r.obey(w, req) })
		older := r.stall("k", "502")
		r.resolve("k", retry.EffectNone, inbox.Response{})
		newer := hold(t, g, func() reply { return s.post("k", "Answer", "429") })
		older()
		newer()
		assert.Equal(t, "500 outcome_unknown", s.post("k").problem())

		r.resolve("k", retry.EffectNone, inbox.Response{})
		s.post("k", "Answer", "429")
		assert.Equal(t, http.StatusCreated, s.post("k").status)
	})
}

func TestNoHookIsAskedAboutAHandlerThatIsRunningHere(t *testing.T) {
	r, g := newRig(t, storetest.SQLite(t), inbox.Config{}), newGate()
	s := r.serve(inbox.HTTPConfig{Reconcile: func(*http.Request, inbox.Record) (retry.Effect, inbox.Response, error) {
		return retry.EffectNone, inbox.Response{}, nil
	}}, func(w http.ResponseWriter, req *http.Request) { g.pass(); r.create(w, req) })
	finish := hold(t, g, func() reply { return s.post("k") })
	r.clock.Advance(r.cfg.Lease)

	assert.Equal(t, "409 key_in_use", s.post("k").problem())
	finish()
	assert.Equal(t, []string{"lease uncertain", "handler completed"}, r.story("k"))
}

func TestALeaseIsRenewedUntilItsKeyIsResolved(t *testing.T) {
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		r, g := newRig(t, b, inbox.Config{Lease: 40 * time.Millisecond}), newGate()
		s := r.serve(leased, func(w http.ResponseWriter, req *http.Request) {
			g.pass()
			<-req.Context().Done()
			http.Error(w, context.Cause(req.Context()).Error(), http.StatusBadGateway)
		})
		finish := hold(t, g, func() reply { return s.post("k") })
		before := r.record("k")

		r.clock.Advance(time.Hour)
		eventually(t, "a renewal", func() bool { return r.record("k").LeaseUntil.After(r.clock.Now()) })
		assert.Equal(t, "409 key_in_use", s.post("k").problem())
		assert.Equal(t, before.Revision, r.record("k").Revision)

		eventually(t, "a gap between renewals", func() bool {
			r.clock.Advance(time.Hour)
			_, err := r.Resolve(t.Context(), changeOf(before), retry.EffectApplied, inbox.Response{})
			return err == nil
		})
		assert.Contains(t, finish().body, "the key was resolved")
		assert.Contains(t, r.log.String(), "after its key had been resolved")
	})
}

func TestAnOutcomeWaitsOutABriefOutage(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r, g := newRig(t, b, inbox.Config{}), newGate()
		s := r.serve(leased, func(http.ResponseWriter, *http.Request) { g.pass() })
		finish := hold(t, g, func() reply { return s.post("k") })
		r.exec("ALTER TABLE retry_inbox RENAME TO away")

		var request sync.WaitGroup
		request.Go(func() { assert.Equal(t, http.StatusOK, finish().status) })
		eventually(t, "the outage to be met", func() bool { return r.log.Count("cannot store an outcome") > 0 })
		r.exec("ALTER TABLE away RENAME TO retry_inbox")
		request.Wait()
		eventually(t, "a replay", func() bool { return s.post("k").replayed() })
		assert.EqualValues(t, 1, r.runs.Load())
	})
}

func TestAnOutcomeThatFindsThePoolBusyReachesItsCallerAndIsStoredLater(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r, g := newRig(t, b, inbox.Config{Timeout: 2 * time.Second}), newGate()
		b.DB.SetMaxOpenConns(1)
		s := r.serve(leased, func(w http.ResponseWriter, _ *http.Request) { g.pass(); w.WriteHeader(http.StatusCreated) })
		finish := hold(t, g, func() reply { return s.post("k") })
		only, err := b.DB.Conn(t.Context())
		require.NoError(t, err)
		assert.Equal(t, http.StatusCreated, finish().status)
		assert.Contains(t, r.log.String(), "answering before the outcome is stored")

		r.clock.Advance(2 * r.cfg.Lease)
		require.NoError(t, only.Close())
		var repeat reply
		eventually(t, "the outcome to be stored", func() bool { repeat = s.post("k"); return repeat.status != http.StatusConflict })
		assert.Equal(t, []any{http.StatusCreated, true, int32(1)}, []any{repeat.status, repeat.replayed(), r.runs.Load()})
	})
}

func TestReconcile(t *testing.T) {
	found := inbox.Response{Status: 202, Header: http.Header{"location": {"/orders/9"}, "Set-Cookie": {"a=b"}}, Body: []byte("found")}
	cases := []struct {
		key      retry.Key
		effect   retry.Effect
		response inbox.Response
		err      error
		status   int
		asked    int // by two repeats
		last     string
	}{
		{"applied", retry.EffectApplied, found, nil, 202, 1, "reconcile completed"},
		{"none", retry.EffectNone, inbox.Response{}, nil, 201, 1, "reconcile released"},
		{"unknown", retry.EffectUnknown, found, nil, 500, 2, "handler uncertain"},
		{"failed", retry.EffectNone, inbox.Response{}, errors.New("the provider is down"), 500, 2, "handler uncertain"},
		{"applied-as-a-refusal", retry.EffectApplied, inbox.Response{Status: 404}, nil, 500, 2, "handler uncertain"},
	}
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{})
		for _, c := range cases {
			asked := make(chan struct{}, 3)
			s := r.serve(inbox.HTTPConfig{Reconcile: func(req *http.Request, record inbox.Record) (retry.Effect, inbox.Response, error) {
				asked <- struct{}{}
				body, _ := io.ReadAll(req.Body)
				assert.JSONEq(t, `{"item":7}`, string(body))
				assert.Equal(t, c.key, record.Key)
				return c.effect, c.response, c.err
			}}, r.obey)
			s.post(string(c.key), "Answer", "504")
			for range 2 {
				got := s.post(string(c.key))
				assert.Equal(t, c.status, got.status, c.key)
				if c.status == found.Status {
					assert.Equal(t, "found /orders/9 []", got.body+" "+got.header.Get("Location")+" ["+got.header.Get("Set-Cookie")+"]")
				}
			}
			assert.Len(t, asked, c.asked, c.key)
			story := r.story(c.key)
			assert.Equal(t, c.last, story[len(story)-1])
		}
		assert.Equal(t, 1, r.count("effects"))
		assert.Contains(t, r.log.String(), "Reconcile failed")
	})
}

func TestAStaleReconcileFreesNoLaterFailure(t *testing.T) {
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		r, g := newRig(t, b, inbox.Config{}), newGate()
		s := r.serve(inbox.HTTPConfig{Reconcile: func(*http.Request, inbox.Record) (retry.Effect, inbox.Response, error) {
			g.pass()
			return retry.EffectNone, inbox.Response{}, nil
		}}, r.obey)
		s.post("k", "Answer", "504")
		slow := hold(t, g, func() reply { return s.post("k") })
		assert.Equal(t, http.StatusGatewayTimeout, s.post("k", "Answer", "504").status) // this one may have happened

		assert.Equal(t, "500 outcome_unknown", slow().problem())
		assert.EqualValues(t, 2, r.runs.Load())
	})
}

func TestHistoryIsBounded(t *testing.T) {
	r := newRig(t, storetest.SQLite(t), inbox.Config{})
	s := r.serve(inbox.HTTPConfig{Reconcile: func(*http.Request, inbox.Record) (retry.Effect, inbox.Response, error) {
		return retry.EffectNone, inbox.Response{}, nil
	}}, r.obey)
	for range 52 {
		s.post("k", "Answer", "503")
	}
	s.post("k", "Answer", "504")
	history := r.record("k").History
	require.Len(t, history, 100)
	assert.Equal(t, "the handler answered 504", history[99].Why)
}
