package inbox_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/storetest"
)

// private is text that no masker could know for a secret.
const private = "Ada Lovelace's diagnosis"

func TestReconcilesTextIsNeitherLoggedNorStored(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{})
		for key, fail := range map[string]func() error{
			"plain":  func() error { return errors.New(private) },
			"status": func() error { return fmt.Errorf("%s: %w", private, &retry.StatusError{Code: 503}) },
			"panic":  func() error { panic(private) },
		} {
			s := r.serve(inbox.HTTPConfig{Reconcile: func(*http.Request, inbox.Record) (retry.Effect, inbox.Response, error) {
				return retry.EffectNone, inbox.Response{}, fail()
			}}, r.obey)
			s.post(key, "Answer", "502")
			assert.Equal(t, "500 outcome_unknown", s.post(key).problem(), key)
			assert.NotContains(t, fmt.Sprint(r.record(retry.Key(key))), "Lovelace")
		}
		assert.NotContains(t, r.log.String(), "Lovelace")
		assert.Contains(t, r.log.String(), "status=503")
		assert.Contains(t, r.log.String(), "callbacks_test.go", "where it panicked")
	})
}

func TestAPanicChangesOnlyItsOwnStep(t *testing.T) {
	eachMode(t, inbox.Config{}, func(t *testing.T, r *rig, mode inbox.HTTPConfig) {
		mode.Observe = func(context.Context, string) { panic(private) }
		s := r.serve(mode, r.create)
		assert.Equal(t, []string{"run 1", "run 1"}, []string{s.post("k").body, s.post("k").body})

		mode.Account = func(*http.Request) (string, error) { panic(private) }
		assert.Equal(t, "500 no_account", r.serve(mode, r.create).post("k").problem())

		assert.NotPanics(t, func() {
			_, _, err := inbox.Do(t.Context(), r.Inbox, callOf("call"), func(context.Context, any) (int, error) { panic(private) })
			assert.ErrorContains(t, err, "panic")
			assert.NoError(t, r.Measure(t.Context(), func(string, int64, time.Duration) { panic(private) }))

			r.clock.Advance(2 * time.Hour)
			pruned, err := r.Prune(t.Context(), time.Hour, func(int) { panic(private) })
			assert.NoError(t, err)
			assert.Equal(t, 1, pruned)
		})
		for _, name := range []string{"Observe", "Account", "Do", "Measure", "Prune"} {
			assert.Regexp(t, `panicked" function=\S*`+name, r.log.String())
		}
		assert.NotContains(t, r.log.String(), "Lovelace")
	})
}

type panickingWriter struct{}

func (panickingWriter) Write([]byte) (int, error) { panic("the disk is full") }

func TestAPanicInTheLoggerStopsNothing(t *testing.T) {
	r := newRig(t, storetest.SQLite(t), inbox.Config{})
	in, err := inbox.New(r.Store, inbox.Config{Logger: slog.New(slog.NewTextHandler(panickingWriter{}, nil))})
	require.NoError(t, err)
	assert.Equal(t, http.StatusBadGateway, listen(t, r.wrap(in, leased, r.obey)).post("k", "Answer", "502").status)
	assert.Equal(t, inbox.Uncertain, r.record("k").State)
}
