package sdk_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v85"

	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/durable/sqlite"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

// A copy of the database, taken while Stripe has the request, is what a worker that dies then leaves behind.
func TestAWorkerThatDiesUnderStripesOwnKeyChargesOnce(t *testing.T) {
	for _, setsKey := range []bool{false, true} {
		dir, clock := t.TempDir(), retrytest.NewManualClock()
		open := func(name string) *sqlite.Store {
			store, err := sqlite.Open(t.Context(), filepath.Join(dir, name))
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, store.Close()) })
			return store
		}
		first := open("first.db")
		keys := make(chan string, 10)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if keys <- r.Header.Get("Idempotency-Key"); len(keys) == 1 {
				_, err := first.DB().ExecContext(r.Context(), "VACUUM INTO ?", filepath.Join(dir, "crashed.db"))
				assert.NoError(t, err)
			}
			fmt.Fprint(w, `{"id": "pi_1"}`)
		}))
		t.Cleanup(server.Close)
		client := stripe.NewClient("sk_test_dummy", stripe.WithBackends(stripe.NewBackendsWithConfig(&stripe.BackendConfig{
			URL: &server.URL, HTTPClient: &http.Client{Transport: &retryhttp.Guard{Base: server.Client().Transport}}, LeveledLogger: quietStripe,
		})))
		worker := func(store *sqlite.Store) *outbox.Queue[int64] {
			box, err := outbox.New(store, outbox.Config{Clock: clock, Logger: slog.New(slog.DiscardHandler)})
			require.NoError(t, err)
			charges, err := outbox.Register(box, outbox.Action[int64]{
				Name: "charge", KeyRetention: 24 * time.Hour,
				Send: func(ctx context.Context, op outbox.Operation[int64]) (outbox.Receipt, error) {
					params := &stripe.PaymentIntentCreateParams{Amount: &op.Payload}
					if setsKey {
						params.SetIdempotencyKey(string(op.ID))
					}
					_, err := client.V1PaymentIntents.Create(ctx, params)
					return outbox.Receipt{}, err
				},
			})
			require.NoError(t, err)
			return charges
		}

		charges := worker(first)
		tx, err := first.DB().BeginTx(t.Context(), nil)
		require.NoError(t, err)
		_, err = charges.Enqueue(t.Context(), tx, "acme", "order-42", 4999)
		require.NoError(t, err)
		require.NoError(t, tx.Commit())
		_, err = charges.Step(t.Context(), "acme", "order-42")
		require.NoError(t, err)

		var after outbox.Record
		charges = worker(open("crashed.db"))
		for range 2 { // the lease lapses, and then any backoff ends
			clock.Advance(time.Hour)
			after, err = charges.Step(t.Context(), "acme", "order-42")
			require.NoError(t, err)
		}
		if setsKey {
			require.Len(t, keys, 2)
			assert.Equal(t, []any{outbox.Succeeded, string(after.ID), string(after.ID)}, []any{after.State, <-keys, <-keys})
		} else {
			assert.Len(t, keys, 1)
			assert.Equal(t, outbox.Uncertain, after.State)
		}
	}
}
