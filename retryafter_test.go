package retry_test

import (
	"context"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

var noon = time.Date(2026, time.March, 4, 12, 0, 0, 0, time.UTC)

func header(pairs ...string) http.Header {
	h := http.Header{}
	for pair := range slices.Chunk(pairs, 2) {
		h.Add(pair[0], pair[1])
	}
	return h
}

func hinted(code int, retryAfter string) error {
	return &retry.StatusError{Code: code, Header: header("Retry-After", retryAfter)}
}

const forever = time.Duration(math.MaxInt64)

var hintSpellings = map[string]time.Duration{
	"0": 0, "7": 7 * time.Second, "007": 7 * time.Second, " 7\t": 7 * time.Second, `"7"`: 7 * time.Second,
	"0.503": 503 * ms, ".5": 500 * ms, "2.": 2 * time.Second, "3600": time.Hour,
	"30s": 30 * time.Second, "1m0s": time.Minute, "250ms": 250 * ms,
	"5, 10": 10 * time.Second, "10,5": 10 * time.Second,

	"Wed, 04 Mar 2026 12:00:09 GMT":     9 * time.Second,
	"Wednesday, 04-Mar-26 12:00:09 GMT": 9 * time.Second,
	"Wed Mar  4 12:00:09 2026":          9 * time.Second,
	"Wed, 4 Mar 2026 12:00:09 UTC":      9 * time.Second,
	"wed, 04 mar 2026 13:00:09 +0100":   9 * time.Second,
	"Wed, 04-Mar-2026 12:00:09 GMT":     9 * time.Second,
	"2026-03-04T12:00:09Z":              9 * time.Second,
	"Wed, 04 Mar 2026 11:00:00 GMT":     0,
	"Sunday, 06-Nov-94 08:49:37 GMT":    0,
	"Tuesday, 04-Mar-70 12:00:00 GMT":   noon.AddDate(44, 0, 0).Sub(noon),

	"Wed, 04 Mar 2026 12:00:09 GMT, Wed, 04 Mar 2026 12:00:03 GMT": 9 * time.Second,

	strconv.FormatInt(noon.Unix()+42, 10):        42 * time.Second,
	strconv.FormatInt(noon.Unix()+42, 10) + ".5": 42500 * ms,
	strconv.FormatInt(noon.Unix()-42, 10):        0,

	"9223372037": forever, strings.Repeat("9", 400): forever, "99999999999h": forever,
	"Fri, 31 Dec 9999 23:59:59 GMT": forever,
}

var junkHints = []string{
	"", " ", ",", ".", "-1", "-1s", "-0.5", "nan", "NaN", "inf", "soon", "1e3", "0x10", "1.2.3", "1_000", "5 5", "٣",
	"Wed, 04 Mar 2026 12:00:09 PST", "Wed, 32 Mar 2026 12:00:09 GMT", "\x00", strings.Repeat("1", 1<<20),
}

func TestParse(t *testing.T) {
	for value, want := range hintSpellings {
		got, ok := retry.RetryAfter{Max: time.Second}.Parse(header("Retry-After", value), noon)
		assert.True(t, ok, "%q", value)
		assert.Equal(t, want, got, "%q", value)
	}
	for _, value := range junkHints {
		got, ok := retry.RetryAfter{}.Parse(header("Retry-After", value), noon)
		assert.False(t, ok, "%.40q", value)
		assert.Zero(t, got, "%.40q", value)
	}
	_, ok := retry.RetryAfter{}.Parse(nil, noon)
	assert.False(t, ok)
}

func TestParseAcrossHeaders(t *testing.T) {
	const skewed = "Wed, 04 Mar 2026 13:00:00 GMT"
	cases := []struct {
		header http.Header
		want   time.Duration
	}{
		{header("retry-after-ms", "250", "Retry-After", "1"), 250 * ms},
		{header("retry-after-ms", "0.5"), ms / 2},
		{header("retry-after-ms", "2000000000"), 2e9 * ms},
		{header("retry-after-ms", "soon", "Retry-After", "1"), time.Second},
		{header("x-ms-retry-after-ms", "40", "Retry-After", "1"), 40 * ms},
		{header("x-amz-retry-after", "1500"), 1500 * ms},
		{header("Retry-After", "1", "Retry-After", "junk", "Retry-After", "9", "Retry-After", "3"), 9 * time.Second},
		{header("Retry-After", "Wed, 04 Mar 2026 13:00:02 GMT", "Date", skewed), 2 * time.Second},
		{header("Retry-After", strconv.FormatInt(noon.Unix()+3602, 10), "Date", skewed), 2 * time.Second},
		{header("Retry-After", "Wed, 04 Mar 2026 12:00:02 GMT", "Date", "today"), 2 * time.Second},
	}
	for _, c := range cases {
		got, ok := retry.RetryAfter{}.Parse(c.header, noon)
		assert.True(t, ok, "%v", c.header)
		assert.Equal(t, c.want, got, "%v", c.header)
	}
}

func TestParseDoesBoundedWork(t *testing.T) {
	allocs := func(repeats int) float64 {
		h := http.Header{"Retry-After": slices.Repeat([]string{"a:b:c,1:2:3"}, repeats), "Date": {strings.Repeat(":", repeats)}}
		return testing.AllocsPerRun(1, func() { retry.RetryAfter{}.Parse(h, noon) })
	}
	assert.InEpsilon(t, allocs(1000), allocs(1_000_000), 0.1)
}

func FuzzParse(f *testing.F) {
	for value := range hintSpellings {
		f.Add(value, "Wed, 04 Mar 2026 13:00:00 GMT")
	}
	for _, value := range junkHints[:len(junkHints)-1] {
		f.Add(value, value)
	}
	f.Fuzz(func(t *testing.T, value, date string) {
		hint, ok := retry.RetryAfter{}.Parse(header("Retry-After", value, "Date", date), noon)
		require.GreaterOrEqual(t, hint, time.Duration(0))
		require.True(t, ok || hint == 0)

		if seconds, err := strconv.ParseUint(value, 10, 29); err == nil && len(value) < 100 {
			require.Equal(t, time.Duration(seconds)*time.Second, hint)
		}
		if len(value) < 100 {
			repeated, _ := retry.RetryAfter{}.Parse(header("Retry-After", value, "Retry-After", "3", "Date", date), noon)
			require.Equal(t, max(hint, 3*time.Second), repeated)
		}
	})
}

func TestHintIsAFloorWithASpreadAboveIt(t *testing.T) {
	p, clock := fake(1001)
	p.Rand = rand.New(rand.NewPCG(1, 2)).Float64
	require.Error(t, p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(hinted(429, "10")).Run)))

	var perSecond [5]int
	for _, wait := range clock.Sleeps() {
		require.GreaterOrEqual(t, wait, 10*time.Second)
		require.Less(t, wait, 15*time.Second)
		perSecond[wait/time.Second-10]++
	}
	assert.Less(t, slices.Max(perSecond[:]), 250)
}

func TestHintNeverResetsOrShortensTheBackoff(t *testing.T) {
	for _, hint := range []string{"0", "Mon, 01 Jan 2001 00:00:00 GMT", "0.001", "junk"} {
		p, clock := fake(4)
		require.Error(t, p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(hinted(429, hint)).Run)))
		assert.Equal(t, []time.Duration{50 * ms, 100 * ms, 200 * ms}, clock.Sleeps(), hint)
	}

	p, clock := fake(4)
	require.Error(t, p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(errLost, hinted(503, "4"), errLost).Run)))
	assert.Equal(t, []time.Duration{50 * ms, 5 * time.Second, 200 * ms}, clock.Sleeps())
}

func TestHintDateFollowsThePolicysClock(t *testing.T) {
	p, clock := fake(2)
	date := clock.Now().Add(8 * time.Second).Format(http.TimeFormat)
	require.NoError(t, p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(hinted(503, date), nil).Run)))
	assert.Equal(t, []time.Duration{10 * time.Second}, clock.Sleeps())
}

func TestSpreadIsTrimmedToTheDeadline(t *testing.T) {
	p, clock := fake(2)
	p.Timeout, p.Rand = 11*time.Second, func() float64 { return 0.999 }
	require.NoError(t, p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(hinted(429, "10"), nil).Run)))
	assert.InDelta(t, 10.5, clock.Sleeps()[0].Seconds(), 0.01)
}

func TestHintThatCannotBeWaitedFor(t *testing.T) {
	cases := []struct {
		hint         string
		timeout, max time.Duration
		reason       error
		retryIn      time.Duration
	}{
		{"3600", 2 * time.Second, 0, context.DeadlineExceeded, time.Hour},
		{"5", 2 * time.Second, 0, context.DeadlineExceeded, 5 * time.Second},
		{"61", 0, 0, retry.ErrHintTooLong, 61 * time.Second},
		{"2", 0, time.Second, retry.ErrHintTooLong, 2 * time.Second},
		{"9223372037", 0, 0, retry.ErrHintTooLong, forever},
	}
	for _, c := range cases {
		p, clock := fake(0)
		p.Timeout, p.RetryAfter.Max = c.timeout, c.max
		failure := hinted(429, c.hint)

		e := asError(t, p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(failure).Run)))

		assert.Equal(t, c.reason, e.Reason, c.hint)
		assert.Equal(t, failure, e.Err)
		assert.Equal(t, clock.Now().Add(c.retryIn), e.RetryAt)
		assert.Empty(t, clock.Sleeps())
	}

	p, _ := fake(0)
	assert.NoError(t, p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(hinted(429, "60"), nil).Run)), "Max itself is waited for")
}
