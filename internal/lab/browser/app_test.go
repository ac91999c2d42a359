package browser_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/console"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/durable/sqlite"
	"github.com/retry/retry/retrytest"
)

type article struct {
	Article  int      `json:"article"`
	Revision int      `json:"revision"`
	Title    string   `json:"title"`
	Channels []string `json:"channels"`
}

var (
	errThrottled = retry.After(retry.Rejected(errors.New("429 Too Many Requests")), 30*time.Second)
	errLost      = retry.Transient(&url.Error{Op: "Post", URL: "https://cms.example/posts", Err: errors.New("read: connection reset by peer")})
	errDenied    = retry.Mark(errors.New("401 Unauthorized: the token has expired"), retry.Verdict{Class: retry.ClassDenied, Effect: retry.EffectNone})
	errInvalid   = retry.Mark(errors.New("422 Unprocessable Entity: the title is too long"), retry.Verdict{Class: retry.ClassPermanent, Effect: retry.EffectNone})
)

// app has an outbox whose time began six hours ago, and a console under a prefix.
type app struct {
	t     *testing.T
	store *sqlite.Store
	clock *retrytest.Clock
	queue *outbox.Queue[article]
	url   string

	reply error // to the next send
	sends int
}

func newApp(t *testing.T) *app {
	t.Helper()
	a := &app{t: t, clock: retrytest.NewClock()}
	a.ago(6 * time.Hour)
	var err error
	a.store, err = sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "app.db"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, a.store.Close()) })
	quiet := slog.New(slog.DiscardHandler)
	box, err := outbox.New(a.store, outbox.Config{Clock: a.clock, Logger: quiet})
	require.NoError(t, err)
	a.queue, err = outbox.Register(box, outbox.Action[article]{
		Name: "publish", Version: 2,
		Send: func(context.Context, outbox.Operation[article]) (outbox.Receipt, error) {
			a.sends++
			a.clock.Advance(340 * time.Millisecond)
			return outbox.Receipt{Reference: "post-7731"}, a.reply
		},
	})
	require.NoError(t, err)

	operators, err := outbox.New(a.store, outbox.Config{Logger: quiet}) // in real time, and with no action
	require.NoError(t, err)
	pages, err := console.New(operators, func(*http.Request) (console.Operator, error) {
		return console.Operator{Name: "on-call", Accounts: outbox.Accounts("acme", "globex")}, nil
	}, console.Config{Title: "Outbox in production", Logger: quiet})
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.Handle("/admin/outbox/", http.StripPrefix("/admin/outbox", pages))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	a.url = server.URL + "/admin/outbox/"
	return a
}

func (a *app) ago(d time.Duration) { a.clock.Advance(time.Now().Add(-d).Sub(a.clock.Now())) }

// add enqueues an operation, and makes one attempt for each reply.
func (a *app) add(account string, key retry.Key, title string, replies ...error) outbox.Record {
	a.t.Helper()
	tx, err := a.store.DB().BeginTx(a.t.Context(), nil)
	require.NoError(a.t, err)
	r, err := a.queue.Enqueue(a.t.Context(), tx, account, key, article{84, 12, title, []string{"web", "newsletter"}})
	require.NoError(a.t, errors.Join(err, tx.Commit()))
	for _, a.reply = range replies {
		r = a.step(r)
	}
	return r
}

// step takes r's next step, if it has one.
func (a *app) step(r outbox.Record) outbox.Record {
	a.t.Helper()
	a.clock.Advance(r.NextAt.Sub(a.clock.Now()))
	r, err := a.queue.Step(a.t.Context(), r.Account, r.Key)
	require.NoError(a.t, err)
	return r
}
