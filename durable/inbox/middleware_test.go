package inbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/storetest"
)

func TestARepeatGetsTheFirstResponse(t *testing.T) {
	eachMode(t, inbox.Config{}, func(t *testing.T, r *rig, mode inbox.HTTPConfig) {
		inner := r.wrap(r.Inbox, mode, func(w http.ResponseWriter, req *http.Request) {
			body, err := io.ReadAll(req.Body)
			assert.NoError(t, err)
			assert.JSONEq(t, `{"item":7}`, string(body))
			assert.Equal(t, retry.Key("k"), inbox.KeyFrom(req.Context()))
			_, isPgx := inbox.TxFrom[pgx.Tx](req.Context())
			_, isStd := inbox.TxFrom[*sql.Tx](req.Context())
			assert.Equal(t, mode.Transactional && r.Pool != nil, isPgx)
			assert.Equal(t, mode.Transactional && r.Pool == nil, isStd)

			http.SetCookie(w, &http.Cookie{Name: "session", Value: "s3cret"})
			w.Header()["set-cookie"] = []string{"other=s3cret"}
			w.Header()["Link"] = []string{"<a>; rel=b&c", "caf\xe9"}
			w.Header().Set("Trailer", "Checksum")
			w.WriteHeader(http.StatusEarlyHints)
			r.create(w, req)
			w.Header().Set("Checksum", "42")
			_, _ = w.Write([]byte{0, 0xff})
			assert.ErrorIs(t, http.NewResponseController(w).Flush(), http.ErrNotSupported)
			assert.NoError(t, http.NewResponseController(w).SetWriteDeadline(time.Time{}))
		})
		s := listen(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Request-Id", req.Header.Get("Request-Id"))
			inner.ServeHTTP(w, req)
		}))

		first, second := s.post("k", "Request-Id", "1"), s.post("k", "Request-Id", "2")
		for i, got := range []reply{first, second} {
			assert.Equal(t, http.StatusCreated, got.status)
			assert.Equal(t, "run 1\x00\xff", got.body)
			assert.Equal(t, "/orders/1", got.header.Get("Location"))
			assert.Equal(t, []string{"<a>; rel=b&c", "caf\xe9"}, got.header["Link"])
			assert.Equal(t, fmt.Sprint(i+1), got.header.Get("Request-Id"))
			assert.Equal(t, i == 1, got.replayed())
		}
		assert.Equal(t, "42", first.trailer.Get("Checksum"))
		assert.Len(t, first.header["Set-Cookie"], 2)
		assert.Empty(t, second.header["Set-Cookie"])
		assert.Zero(t, r.count("retry_inbox WHERE header LIKE '%s3cret%'"))
		assert.Equal(t, 1, r.count("effects"))
		assert.Equal(t, "POST /orders", r.record("k").Action)
		assert.Empty(t, r.story("k"))
		assert.Empty(t, r.log.String())
	})
}

func TestTwoAccountsWithOneKeyAreTwoOperations(t *testing.T) {
	eachMode(t, inbox.Config{}, func(t *testing.T, r *rig, mode inbox.HTTPConfig) {
		s := r.serve(mode, r.create)
		for range 2 {
			assert.Equal(t, "run 1", s.post("k").body)
			assert.Equal(t, "run 2", s.post("k", "Account", "Acme").body)
			assert.Equal(t, "run 3", s.post("ek", "Account", "acm").body)
		}
		assert.Equal(t, 3, r.count("effects"))
	})
}

func TestOneKeyOnTwoRoutesIs422(t *testing.T) {
	eachMode(t, inbox.Config{}, func(t *testing.T, r *rig, mode inbox.HTTPConfig) {
		mux := http.NewServeMux()
		for _, prefix := range []string{"/orders", "/refunds"} { // both handlers see the path "/new"
			mux.Handle(prefix+"/", http.StripPrefix(prefix, r.wrap(r.Inbox, mode, r.create)))
		}
		s := listen(t, mux)
		send := func(line string) reply { return s.send(t.Context(), line, "", "Idempotency-Key", "k") }

		assert.Equal(t, http.StatusCreated, send("POST /orders/new").status)
		assert.Equal(t, "422 key_reused", send("POST /refunds/new").problem())
		assert.True(t, send("POST /orders/new").replayed())
		assert.Equal(t, 1, r.count("effects"))
	})
}

func TestADuplicateOfARunningRequestIs409(t *testing.T) {
	eachMode(t, inbox.Config{}, func(t *testing.T, r *rig, mode inbox.HTTPConfig) {
		g := newGate()
		handler := func(w http.ResponseWriter, req *http.Request) { r.create(w, req); g.pass() }
		s := r.serve(mode, handler)
		servers := []*server{s}
		if !mode.Transactional || r.IsPostgres() { // on SQLite it would wait for the write lock
			servers = append(servers, listen(t, r.wrap(r.another(), mode, handler)))
		}
		finish := hold(t, g, func() reply { return s.post("k") })

		for _, s := range servers {
			got := s.post("k")
			assert.Equal(t, "409 key_in_use", got.problem())
			assert.Equal(t, "1", got.header.Get("Retry-After"))
		}
		assert.Equal(t, http.StatusCreated, finish().status)
		for _, s := range servers {
			assert.True(t, s.post("k").replayed())
		}
		assert.EqualValues(t, 1, r.runs.Load())
	})
}

func TestSimultaneousReplaysDoNotConflict(t *testing.T) {
	eachMode(t, inbox.Config{}, func(t *testing.T, r *rig, mode inbox.HTTPConfig) {
		s := r.serve(mode, r.create)
		s.post("k")
		var all sync.WaitGroup
		for range 20 {
			all.Go(func() { assert.Equal(t, "run 1", s.post("k").body) })
		}
		all.Wait()
	})
}

func TestARunningKeyHoldsUpNoOtherSchema(t *testing.T) {
	mode, g := inbox.HTTPConfig{Transactional: true}, newGate()
	one, other := newRig(t, storetest.Postgres(t), inbox.Config{}), newRig(t, storetest.Postgres(t), inbox.Config{})
	s := one.serve(mode, func(http.ResponseWriter, *http.Request) { g.pass() })
	hold(t, g, func() reply { return s.post("k") })
	assert.Equal(t, http.StatusCreated, other.serve(mode, other.create).post("k").status)
	assert.Equal(t, http.StatusOK, s.post("another-key").status)
}

func TestWhatEachStatusDoesToTheKey(t *testing.T) {
	eachMode(t, inbox.Config{}, func(t *testing.T, r *rig, mode inbox.HTTPConfig) {
		s := r.serve(mode, r.obey)
		twice := func(status int) reply {
			key := fmt.Sprint(status)
			require.Equal(t, status, s.post(key, "Answer", key).status)
			return s.post(key)
		}
		for _, status := range []int{200, 202, 204, 304, 400, 402, 404, 408, 409, 422} {
			got := twice(status)
			assert.True(t, got.status == status && got.replayed(), "%d gave %+v", status, got)
		}
		for _, status := range []int{401, 403, 407, 429} {
			got := twice(status)
			assert.True(t, got.status == http.StatusCreated && !got.replayed(), "%d gave %+v", status, got)
		}
		for _, status := range []int{500, 502, 503, 504} {
			if got := twice(status); mode.Transactional {
				assert.Equal(t, http.StatusCreated, got.status)
			} else {
				assert.Equal(t, "500 outcome_unknown", got.problem())
			}
		}

		s.post("freed", "Answer", "429")
		assert.Equal(t, http.StatusCreated, s.send(t.Context(), "PUT /other", "", "Idempotency-Key", "freed").status, "a free key binds no request")
		assert.Equal(t, "PUT /other", r.record("freed").Action)
	})
}

func TestNothingHappenedFreesTheKey(t *testing.T) {
	eachMode(t, inbox.Config{}, func(t *testing.T, r *rig, mode inbox.HTTPConfig) {
		s := r.serve(mode, func(w http.ResponseWriter, req *http.Request) {
			if req.Header.Get("Answer") != "" {
				inbox.NothingHappened(req.Context())
			}
			r.obey(w, req)
		})
		for _, status := range []int{503, 400, 200} {
			assert.Equal(t, status, s.post("k", "Answer", fmt.Sprint(status)).status)
		}
		assert.Equal(t, "run 4", s.post("k").body)
		assert.Equal(t, "run 4", s.post("k").body)
	})
	inbox.NothingHappened(t.Context())
	assert.Empty(t, inbox.KeyFrom(t.Context()))
}

func TestAnOversizedResponseReachesItsCallerAndIsNotRunAgain(t *testing.T) {
	const limit = 1000
	eachMode(t, inbox.Config{MaxResponse: limit}, func(t *testing.T, r *rig, mode inbox.HTTPConfig) {
		const header = len("Location/orders/1Content-Typetext/csv")
		for i, c := range []struct {
			body, padding     int
			omitted, location bool
		}{
			{body: limit - header, location: true},
			{body: limit - header + 1, omitted: true, location: true},
			{body: 3 << 20, omitted: true, location: true},
			{body: 1, padding: limit, omitted: true},
		} {
			body := strings.Repeat("x", c.body)
			s := r.serve(mode, func(w http.ResponseWriter, req *http.Request) {
				r.affect(req)
				w.Header().Set("Location", "/orders/1")
				w.Header().Set("Content-Type", "text/csv")
				w.Header().Set("Content-Length", fmt.Sprint(len(body)))
				if c.padding > 0 {
					w.Header().Set("Padding", strings.Repeat("x", c.padding))
				}
				w.WriteHeader(http.StatusCreated)
				_, _ = io.WriteString(w, body)
			})
			first, second := s.post(fmt.Sprint(i)), s.post(fmt.Sprint(i))
			assert.Len(t, first.body, c.body)
			assert.True(t, second.replayed())
			assert.Equal(t, c.omitted, second.header.Get("Idempotent-Body-Omitted") == "true")
			assert.Equal(t, c.omitted, second.problem() == "500 response_unavailable")
			assert.Equal(t, !c.omitted, second.status == http.StatusCreated && second.body == body)
			assert.Equal(t, c.location, second.header.Get("Location") != "")
			assert.Equal(t, i+1, r.count("effects"))
		}
		assert.Zero(t, r.count(fmt.Sprint("retry_inbox WHERE length(body) > ", limit)))
	})
}

func TestAHandlerOutlastsItsCaller(t *testing.T) {
	eachMode(t, inbox.Config{}, func(t *testing.T, r *rig, mode inbox.HTTPConfig) {
		ctx, hangUp := context.WithCancel(t.Context())
		gone, ended := make(chan context.Context, 2), make(chan struct{}, 2)
		inner := r.wrap(r.Inbox, mode, func(w http.ResponseWriter, req *http.Request) {
			hangUp()
			<-(<-gone).Done()
			r.create(w, req)
		})
		s := listen(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			gone <- req.Context()
			inner.ServeHTTP(w, req)
			ended <- struct{}{}
		}))
		assert.Zero(t, s.send(ctx, "POST /orders", `{"item":7}`, "Idempotency-Key", "k").status)
		<-ended
		assert.True(t, s.post("k").replayed())
		assert.Equal(t, 1, r.count("effects"))
	})
}

func TestAHandlerKeepsTheEarlierDeadline(t *testing.T) {
	r := newRig(t, storetest.SQLite(t), inbox.Config{Timeout: time.Hour})
	inner := r.wrap(r.Inbox, inbox.HTTPConfig{}, func(w http.ResponseWriter, req *http.Request) {
		deadline, _ := req.Context().Deadline()
		fmt.Fprint(w, time.Until(deadline).Round(10*time.Minute))
	})
	assert.Equal(t, "1h0m0s", listen(t, inner).post("a").body)
	assert.Equal(t, "1h0m0s", listen(t, http.TimeoutHandler(inner, 2*time.Hour, "")).post("b").body)
	assert.Equal(t, "20m0s", listen(t, http.TimeoutHandler(inner, 20*time.Minute, "")).post("c").body)
}

func TestNothingRunsWhileTheDatabaseIsAway(t *testing.T) {
	eachMode(t, inbox.Config{}, func(t *testing.T, r *rig, mode inbox.HTTPConfig) {
		s := r.serve(mode, r.create)
		r.exec("ALTER TABLE retry_inbox RENAME TO away")
		got := s.post("k")
		assert.Equal(t, "503 store_unavailable", got.problem())
		assert.Equal(t, "1", got.header.Get("Retry-After"))
		assert.NotContains(t, got.body, "retry_inbox")
		assert.Contains(t, r.log.String(), "retry_inbox")

		r.exec("ALTER TABLE away RENAME TO retry_inbox")
		assert.Equal(t, "run 1", s.post("k").body)
	})
}

func TestMisuseIsNamed(t *testing.T) {
	eachMode(t, inbox.Config{}, func(t *testing.T, r *rig, mode inbox.HTTPConfig) {
		inner := r.wrap(r.Inbox, mode, r.create)
		got := r.serve(mode, inner.ServeHTTP).post("twice")
		assert.Equal(t, "500 misconfigured", got.problem())
		assert.Contains(t, got.body, "twice")

		got = listen(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			_, _ = io.Copy(io.Discard, req.Body)
			inner.ServeHTTP(w, req)
		})).post("k")
		assert.Equal(t, "500 misconfigured", got.problem())
		assert.Contains(t, got.body, "read the body")

		assert.Equal(t, http.StatusCreated, listen(t, inner).post("k").status)
		assert.Equal(t, 1, r.count("effects"))
	})
}

func TestAnInnerMiddlewareDoesNotFreeTheOutersKey(t *testing.T) {
	eachMode(t, inbox.Config{}, func(t *testing.T, r *rig, mode inbox.HTTPConfig) {
		inner := r.wrap(r.Inbox, mode, r.create)
		s := r.serve(mode, func(w http.ResponseWriter, req *http.Request) {
			r.create(w, req)
			inner.ServeHTTP(httptest.NewRecorder(), req) // as a batch does with its parts
		})
		s.post("k")
		assert.True(t, s.post("k").replayed())
		assert.Equal(t, 1, r.count("effects"))
	})
}

func TestBadConfigurationIsRefused(t *testing.T) {
	b := storetest.SQLite(t)
	for field, cfg := range map[string]inbox.Config{
		"Timeout": {Timeout: 30}, "Lease": {Lease: -time.Second}, "MaxRequest": {MaxRequest: -1}, "MaxResponse": {MaxResponse: -1},
	} {
		_, err := inbox.New(b.Store, cfg)
		assert.ErrorIs(t, err, retry.ErrInvalid)
		assert.ErrorContains(t, err, field)
	}
	_, err := inbox.New(nil, inbox.Config{})
	assert.ErrorIs(t, err, retry.ErrInvalid)
	_, err = newRig(t, b, inbox.Config{}).Middleware(inbox.HTTPConfig{})
	assert.ErrorIs(t, err, retry.ErrInvalid)
}
