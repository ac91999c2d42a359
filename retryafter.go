package retry

import (
	"math"
	"net/http"
	"strings"
	"time"
)

// RetryAfter reads and bounds the waits that servers ask for.
//
// A hint is a floor: it is never cut short, and never resets the backoff. Up to
// half as much again is added at random, so that clients given one hint do not
// come back as one wave.
type RetryAfter struct {
	// Max is the longest hint to wait for. A longer one ends the call at once
	// with ErrHintTooLong. Zero is one minute.
	Max time.Duration
}

func (r RetryAfter) longest() time.Duration {
	if r.Max == 0 {
		return time.Minute
	}
	return r.Max
}

// spreadAbove returns hint plus a random spread. Near the deadline the spread
// takes at most half of the room, which leaves the rest for the attempt.
func spreadAbove(hint, left time.Duration, random float64) time.Duration {
	if hint <= 0 || hint >= left {
		return hint
	}
	return hint + scale(min(hint, left-hint)/2, random)
}

// hintHeaders are in order of precedence: the more precise come first.
var hintHeaders = [...]struct {
	name string
	unit time.Duration
}{
	{"Retry-After-Ms", time.Millisecond},
	{"X-Ms-Retry-After-Ms", time.Millisecond},
	{"X-Amz-Retry-After", time.Millisecond},
	{"Retry-After", time.Second},
}

const (
	maxHintBytes = 2048 // of one header, over all its values; the rest is not read
	maxDateBytes = 64

	// A number of seconds this large, over 31 years, is a Unix timestamp.
	minTimestamp = 1e9 * time.Second
)

// Parse returns the wait that a response's headers ask for, and whether they
// ask for one. It is not capped by Max.
//
// It reads the first of Retry-After-Ms, X-Ms-Retry-After-Ms, X-Amz-Retry-After
// (all in milliseconds) and Retry-After that holds a hint: a number, which may
// have a fraction; a Go duration such as "1m30s"; a date; or a Unix timestamp.
// Dates and timestamps are measured from the response's Date header if it has
// one, which cancels clock skew, and from now if not. Those in the past are
// zero. Of repeated values the longest wins, huge ones saturate, and anything
// else is no hint.
func (r RetryAfter) Parse(h http.Header, now time.Time) (time.Duration, bool) {
	for _, header := range hintHeaders {
		values := h[header.name]
		if len(values) == 0 {
			continue
		}
		if sent, ok := parseDate(h.Get("Date"), now); ok {
			now = sent
		}
		if hint, ok := longestHint(values, header.unit, now); ok {
			return hint, true
		}
	}
	return 0, false
}

func longestHint(values []string, unit time.Duration, now time.Time) (longest time.Duration, found bool) {
	room := maxHintBytes
	for _, value := range values[:min(len(values), maxHintBytes)] {
		if len(value) > room {
			continue
		}
		room -= len(value)
		// Proxies join repeated headers with commas. Splitting also parts a date
		// from its weekday, which is then junk.
		for part := range strings.SplitSeq(value, ",") {
			if hint, ok := parseHint(strings.Trim(part, " \t\""), unit, now); ok {
				longest, found = max(longest, hint), true
			}
		}
	}
	return longest, found
}

func parseHint(s string, unit time.Duration, now time.Time) (time.Duration, bool) {
	if s == "" || s[0] == '-' {
		return 0, false
	}
	if strings.Trim(s, "0123456789.") == "" {
		return parseNumber(s, unit, now)
	}
	if d, err := time.ParseDuration(s); err == nil {
		return d, true
	}
	if at, ok := parseDate(s, now); ok {
		return max(at.Sub(now), 0), true
	}
	if i := strings.IndexFunc(s, func(r rune) bool { return r < '0' || r > '9' }); i > 0 {
		if _, err := time.ParseDuration("1" + s[i:]); err == nil {
			return math.MaxInt64, true // a duration, but for its size
		}
	}
	return 0, false
}

// parseNumber reads s, which has only digits and points, with no rounding error.
func parseNumber(s string, unit time.Duration, now time.Time) (time.Duration, bool) {
	if s == "." || strings.Count(s, ".") > 1 {
		return 0, false
	}
	suffix := "s"
	if unit == time.Millisecond {
		suffix = "ms"
	}
	d, err := time.ParseDuration(s + suffix)
	switch {
	case err != nil:
		return math.MaxInt64, true
	case unit == time.Second && d >= minTimestamp:
		return max(time.Unix(0, int64(d)).Sub(now), 0), true
	}
	return d, true
}

// dateLayouts are the three HTTP dates, less the weekday, and their common
// misspellings. Zones other than GMT and UTC must be numeric: Go would read
// "PST" as GMT.
var dateLayouts = [...]string{
	"2 Jan 2006 15:04:05 GMT",
	rfc850,
	time.ANSIC,
	"2 Jan 2006 15:04:05 UTC",
	"2 Jan 2006 15:04:05 -0700",
	"2-Jan-2006 15:04:05 GMT",
	time.RFC3339,
}

const rfc850 = "2-Jan-06 15:04:05 GMT"

func parseDate(s string, now time.Time) (time.Time, bool) {
	if len(s) > maxDateBytes || strings.Count(s, ":") < 2 {
		return time.Time{}, false
	}
	s = strings.TrimSpace(s[strings.IndexByte(s, ',')+1:])
	for _, layout := range dateLayouts {
		t, err := time.Parse(layout, s)
		if err != nil {
			continue
		}
		// A two-digit year is in the past only if it would be over 50 years ahead.
		if layout == rfc850 && t.Year()+100 <= now.Year()+50 {
			t = t.AddDate(100, 0, 0)
		}
		return t, true
	}
	return time.Time{}, false
}
