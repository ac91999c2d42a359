package operate_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/durable/internal/operate"
)

func TestAges(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"30d": 30 * day, " 30\u00a0Days\r\n": 30 * day, "720h0m0s": 30 * day, "2 weeks, 1 day": 15 * day, "1d12h": 36 * time.Hour,
		"1.5d": 36 * time.Hour, "1h30m": 90 * time.Minute, "90min": 90 * time.Minute, "6mo": 186 * day,
		"010d": 10 * day, "5m30s": 330 * time.Second, "1y": 366 * day,
	} {
		age, err := operate.ParseAge(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, age, text)
	}
	for message, texts := range map[string][]string{
		"is not an age":     {"", "30", "d", "-30d", "30d12", "1,5d", "1,000d", "1.000d", "1 000 d", "1e3d", "30 dais", "2025-01-01"},
		"minutes or months": {"6m", "6M", "1y6m", "1m15d", "1y 6m 12h", "6m12h", "1y6m30s"},
		"out of range":      {"0d", "300y", strings.Repeat("9", 400) + "d"},
	} {
		for _, text := range texts {
			_, err := operate.ParseAge(text)
			assert.ErrorContains(t, err, message, text)
		}
	}
}
