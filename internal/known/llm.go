package known

import (
	"encoding/json"
	"net/http"
	"strings"
)

// generatedError is an error of OpenAI's or Anthropic's SDK, or of another that
// comes from their generator. All of them retry the same statuses.
type generatedError interface{ RawJSON() string }

func llmFailure(l link, r Reply) Failure {
	if outOfCredit(l) {
		return r.quotaUsedUp()
	}

	e, generated := l.err.(generatedError)
	switch status := l.reply.Status; {
	case strings.HasPrefix(l.text, "received error while streaming: "):
		return streamFailure(l.text)
	case !generated:
	case status == http.StatusOK:
		return streamFailure(e.RawJSON())
	case (status == http.StatusConflict || status/100 == 5) && r.Remark() == "":
		return r.failure(Passing)
	}
	return Failure{}
}

// outOfCredit reports whether l is a refusal for the account's balance or spending limit.
// It has the status of a bad request, or of a rate limit.
func outOfCredit(l link) bool {
	if l.reply.Status != http.StatusBadRequest && l.reply.Status != http.StatusTooManyRequests {
		return false
	}
	var body struct { // Anthropic's, whose 400 has no code of its own
		Error struct {
			Message string `json:"message"`
			Details struct {
				Code string `json:"error_code"`
			} `json:"details"`
		} `json:"error"`
	}
	if e, ok := l.err.(generatedError); ok {
		_ = json.Unmarshal([]byte(e.RawJSON()), &body) // what does not fit stays empty
	}
	for _, code := range [...]string{l.field("Code").string(), l.field("Type").string(), body.Error.Details.Code} {
		switch code {
		case "insufficient_quota", "billing_hard_limit_reached", "billing_not_active", "credit_balance_exhausted", "enforced_spend_limit_reached",
			"organization_spend_limit_exceeded", "organization_usage_limit_exceeded", "project_spend_limit_exceeded":
			return true
		}
	}
	// Only the start counts, since the rest may quote the request.
	message := body.Error.Message
	return strings.HasPrefix(message, "Your credit balance is too low") || strings.HasPrefix(message, "You have reached your specified")
}

// streamFailure reads the JSON of an error that came inside a 200 stream.
func streamFailure(event string) Failure {
	has := func(name string) bool { return strings.Contains(event, `"`+name+`"`) }
	switch {
	case has("overloaded_error"), has("rate_limit_error"), has("rate_limit_exceeded"):
		return Failure{Kind: Overloaded}
	case has("api_error"), has("server_error"), has("timeout_error"):
		return passing
	}
	return Failure{}
}
