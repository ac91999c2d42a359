package outbox_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

func TestNoSecretIsLoggedOrStored(t *testing.T) {
	const customer = "Ann Smith" // which no mask could know
	failures := map[string]error{
		"stripe": errors.New(`{"message":"` + customer + `","payment_intent":{"client_secret":"pi_3Mtw_secret_SESAME"},"status":402}`),
		"url":    fmt.Errorf("%s: %v", customer, &url.Error{Op: "Post", URL: "https://ann:SESAME@hooks.test/T0/SESAME?sig=SESAME", Err: io.EOF}), //nolint:errorlint // as applications do
	}
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		for name, failure := range failures {
			panics := func(context.Context) any { panic(failure) }
			cfg, hook := fakeTime(), newSender(failure, panics, done)
			log := logTo(&cfg)
			r := newRig(t, b, cfg, action{
				Name: name, Send: newSender(fmt.Errorf("%s: %w", failure.Error(), status(502)), panics, done).send,
				OnSettle: func(ctx context.Context, _ outbox.Tx, op operation, _ outbox.Record) error {
					_, err := hook.send(ctx, op)
					return err
				},
			})
			for _, key := range []retry.Key{"fails", "panics", "hooked"} {
				r.enqueue(key)
				stored, err := json.Marshal(r.drive(key))
				require.NoError(t, err)
				assert.Contains(t, string(stored), customer)
				assert.NotContains(t, string(stored), "SESAME")
				assert.Positive(t, log.Count(string(r.get(key).ID)))
			}
			assert.Contains(t, log.String(), "state=uncertain reason=unsafe failure.class=transient failure.status=502")
			assert.NotContains(t, log.String(), "SESAME")
			assert.NotContains(t, log.String(), customer)
		}
	})
}
