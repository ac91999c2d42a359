package sdk_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

const lowBalance = "Your credit balance is too low to access the Anthropic API."

// anthropicRefusal answers as Anthropic does. Details is a JSON object's members.
func anthropicRefusal(status int, kind, message, details string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"type":"error","error":{"type":%q,"message":%q,"details":{%s}}}`, kind, message, details)
	}
}

func anthropic400(message string) http.HandlerFunc {
	return anthropicRefusal(400, "invalid_request_error", message, "")
}

var spendingCap = anthropicRefusal(429, "rate_limit_error", "You have reached your API usage limits.", `"error_code":"enforced_spend_limit_reached"`)

func TestFailoverLeavesAReceiverThatIsOutOfCreditOrCapacity(t *testing.T) {
	for name, c := range map[string]struct {
		vendor      string
		fault       http.HandlerFunc
		first, next int // requests, when the next receiver fails once
	}{
		"an empty balance":        {"Anthropic", anthropic400(lowBalance), 1, 2},
		"an account's own limit":  {"Anthropic", anthropic400("You have reached your specified API usage limits."), 1, 2},
		"a workspace's limit":     {"Anthropic", anthropic400("You have reached your specified workspace API usage limits."), 1, 2},
		"a spending cap":          {"Anthropic", spendingCap, 1, 2},
		"a billing limit":         {"OpenAI", refusal(400, "billing_hard_limit_reached"), 1, 2},
		"a quota":                 {"DynamoDB", refusal(400, "ServiceQuotaExceededException"), 1, 2},
		"a project's limit":       {"OpenAI", refusal(429, "project_spend_limit_exceeded"), 1, 2},
		"no capacity":             {"DynamoDB", refusal(400, "InsufficientDBInstanceCapacity"), 2, 2}, // it may pass
		"a bad request":           {"Anthropic", anthropic400("max_tokens: too large"), 1, 0},
		"one that quotes a user":  {"Anthropic", anthropic400("model: " + lowBalance), 1, 0},
		"a bad request, from AWS": {"DynamoDB", refusal(400, "ValidationException"), 1, 0},
	} {
		for _, guard := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", guarded ", guard), func(t *testing.T) {
				server := serve(c.fault)
				defer server.Close()
				i := slices.IndexFunc(vendors, func(v vendor) bool { return v.name == c.vendor })
				call := vendors[i].connect(server.URL, setUp{guard: guard})
				next := retrytest.NewScript(&retry.StatusError{Code: 503}, nil)

				p := retry.Policy{MaxAttempts: 5, Clock: retrytest.NewClock()}
				first := retry.Idempotent(func(ctx context.Context) error { return call(ctx, "") })
				err := p.Do(t.Context(), retry.Failover(first, retry.Idempotent(next.Run)))

				requests, _ := server.received()
				assert.Equal(t, c.first, requests)
				require.Equal(t, c.next, next.Calls())
				assert.Equal(t, c.next > 0, err == nil, err)
			})
		}
	}
}
