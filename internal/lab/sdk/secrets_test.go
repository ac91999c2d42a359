package sdk_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v85"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// A Stripe error's text is all of it as JSON, with the payment that it is about.
func TestAStripeErrorIsQuotedWithoutItsSecrets(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusPaymentRequired)
		fmt.Fprint(w, `{"error": {"type": "card_error", "code": "card_declined", "message": "Your card was declined.",
			"payment_intent": {"id": "pi_1", "client_secret": "pi_1_secret_s3cret", "receipt_email": "ann@example.com",
				"next_action": {"redirect_to_url": {"url": "https://hooks.example/3d/s3cret?a=b&c=s3cret"}}}}}`)
	}))
	defer server.Close()
	client := stripe.NewClient("sk_test_dummy", stripe.WithBackends(stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		URL: &server.URL, HTTPClient: server.Client(), LeveledLogger: quietStripe,
	})))
	var usual, debug strings.Builder
	policy := retry.Policy{Observe: func(ctx context.Context, e retry.Event) {
		retry.Log(slog.New(slog.NewJSONHandler(&usual, nil)))(ctx, e)
		retry.Log(slog.New(slog.NewJSONHandler(&debug, &slog.HandlerOptions{Level: slog.LevelDebug})))(ctx, e)
	}}

	var own error
	err := policy.Do(t.Context(), retry.AtMostOnce(func(ctx context.Context) error {
		_, own = client.V1PaymentIntents.Create(ctx, &stripe.PaymentIntentCreateParams{})
		return own
	}))

	require.ErrorContains(t, own, "pi_1_secret_s3cret")
	for _, text := range []string{err.Error(), debug.String(), adapter.Describe(own), adapter.Describe(fmt.Errorf("charge: %q", own.Error()))} {
		assert.NotContains(t, text, "s3cret")
		assert.Contains(t, text, "Your card was declined.")
		assert.Contains(t, text, "receipt_email", "what follows a secret is kept")
	}
	assert.Contains(t, usual.String(), `"status":402,"error":"*stripe.Error"`)
	assert.NotContains(t, usual.String(), "ann@example.com")
}
