package known_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/known"
)

func TestOnlyListedStatusesMeanRefused(t *testing.T) {
	refusals := []int{400, 401, 402, 403, 404, 405, 406, 407, 410, 411, 412, 413, 414, 415, 416, 417, 418, 421, 422, 426, 428, 429, 431, 451}
	for code := range 600 {
		assert.Equal(t, slices.Contains(refusals, code), classify(status(code)).Effect == retry.EffectNone, code)
	}
}

func TestServerSaysThatTheOutcomeIsUncertain(t *testing.T) {
	for value, want := range map[string]known.Doubt{
		"": known.NoDoubt, "false": known.NoDoubt, "true": known.InDoubt, " TRUE": known.InDoubt,
		"final": known.FinalDoubt, "Final ": known.FinalDoubt, "true, final": known.FinalDoubt, "true,true": known.InDoubt,
	} {
		assert.Equal(t, want, known.DoubtIn(header("Outcome-Uncertain", value)), value)
		assert.Equal(t, want == known.NoDoubt, classify(status(429, "Outcome-Uncertain", value)).Effect == retry.EffectNone, value)
	}
	assert.Equal(t, known.FinalDoubt, known.DoubtIn(header("Outcome-Uncertain", "true", "Outcome-Uncertain", "final")))
}

func TestSafeMethodsAreThoseOfIANA(t *testing.T) {
	for _, method := range []string{"", "GET", "HEAD", "OPTIONS", "TRACE", "QUERY", "PROPFIND", "REPORT", "SEARCH", "PRI"} {
		assert.True(t, known.IsSafeMethod(method), method)
	}
	for _, method := range []string{"POST", "PUT", "DELETE", "PATCH", "CONNECT", "PROPPATCH", "LOCK", "get"} {
		assert.False(t, known.IsSafeMethod(method), method)
	}
}
