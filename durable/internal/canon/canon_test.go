package canon_test

import (
	"crypto/sha256"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/durable/internal/canon"
)

// If an upgrade of the JSON library fails this, it would block every stored operation.
func TestTheRoundedFormNeverChanges(t *testing.T) {
	for text, form := range map[string]string{
		"{\r\n\t\"b\" : [ true, null ], \"a\" : { \"d\":1, \"c\":2 } }\n": `{"a":{"c":2,"d":1},"b":[true,null]}`,

		`{"\ufb33":1,"\ud83d\ude00":2}`:               "{\"\U0001f600\":2,\"\ufb33\":1}", // sorted as UTF-16
		`"\u00e9\u003c\/\u2028\u000a\u001F"`:          "\"é</\u2028\\n\\u001f\"",
		`[1.50,15e-1,1.0,-0,1E30,2e-3,1e-7]`:          `[1.5,1.5,1,0,1e+30,0.002,1e-7]`,
		`[9007199254740993,-12345678901234567890123]`: `[9007199254740993,-12345678901234567890123]`,
	} {
		got, err := canon.RoundedDigest([]byte(text))
		require.NoError(t, err)
		want := sha256.Sum256([]byte(form))
		assert.Equal(t, want[:], got, text)
	}
}

func TestTheCanonicalFormNeverChanges(t *testing.T) {
	for text, form := range map[string]string{
		`{ "b" : [ true, null ], "a" : { "d":"\u003c1.0", "c":2 } }`: `{"a":{"c":2,"d":"<1.0"},"b":[true,null]}`,

		`[1.50,15e-1,1.0,-0,0.0e9,1E+30,-2e-3,100,1e2]`: `[15e-1,15e-1,1,0,0,1e30,-2e-3,1e2,1e2]`,
		`[9007199254740993,0.1000000000000000001]`:      `[9007199254740993,1000000000000000001e-19]`,
		`1e99999999999`: `1e99999999999`,
	} {
		got, err := canon.Digest([]byte(text))
		require.NoError(t, err)
		want := sha256.Sum256([]byte("exact:" + form))
		assert.Equal(t, want[:], got, text)
	}
}

func TestOnlyADigestOfAnEarlierSchemaRounds(t *testing.T) {
	amount, near := []byte(`{"a":1}`), []byte(`{"a":1.000000000000000001}`)
	exact, err := canon.Digest(amount)
	require.NoError(t, err)
	rounded, err := canon.RoundedDigest(near)
	require.NoError(t, err)
	assert.True(t, canon.Matches(exact, amount))
	assert.False(t, canon.Matches(exact, near))
	assert.True(t, canon.Matches(rounded, near))
	assert.False(t, canon.Matches(rounded, []byte(`{"a":2}`)))
}

func TestAmbiguousTextHasNoDigest(t *testing.T) {
	for _, text := range []string{``, `{"a":1,"a":2}`, `"\ud800"`, "\"\xff\"", `{} {}`} {
		_, err := canon.Digest([]byte(text))
		assert.Error(t, err, text)
	}
}

func TestTheLimitsOnNewPayloads(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat(`{"a":[`, depth/2) + strings.Repeat("]}", depth/2) }
	for text, says := range map[string]string{
		nested(100): "", nested(102): "more than 100 deep", nested(9998): "more than 100 deep",
		`[0, -0.0, 0e999, 1e308, 5e-324, "1e400"]`: "", strings.Repeat("9", 400): "",
		`1e400`: "float64", `{"n": [-2E500]}`: "float64", `[1e-400]`: "float64",

		// These are not JSON, and are compared byte for byte.
		``: "", `[1e400`: "", `1e400 1`: "", nested(102) + "]": "", strings.Repeat("[", 20000): "",
	} {
		if err := canon.CheckLimits([]byte(text)); says == "" {
			assert.NoError(t, err, "%.40s", text)
		} else {
			assert.ErrorContains(t, err, says, "%.40s", text)
		}
	}
}
