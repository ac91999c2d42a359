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

	_, generated := l.err.(generatedError)
	if status := l.reply.Status; generated && (status == http.StatusConflict || status/100 == 5) && r.Remark() == "" {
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
	if isCreditCode(l.field("Code").string()) || isCreditCode(l.field("Type").string()) || isCreditCode(body.Error.Details.Code) {
		return true
	}
	// Only the start counts, since the rest may quote the request.
	message := body.Error.Message
	return strings.HasPrefix(message, "Your credit balance is too low") || strings.HasPrefix(message, "You have reached your specified")
}

func isCreditCode(code string) bool {
	switch code {
	case "insufficient_quota", "billing_hard_limit_reached", "billing_not_active", "credit_balance_exhausted", "enforced_spend_limit_reached",
		"organization_spend_limit_exceeded", "organization_usage_limit_exceeded", "project_spend_limit_exceeded":
		return true
	}
	return false
}
