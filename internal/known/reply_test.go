package known_test

import (
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
)

const s = time.Second

func TestStatusesAndHeaders(t *testing.T) {
	verdicts{
		"a bare 500":              {status(500), permanent},
		"500 with a hint":         {status(500, "Retry-After", "2"), after(transient, 2*s)},
		"501 with a hint of zero": {status(501, "Retry-After", "0"), transient},
		"500 with junk":           {status(500, "Retry-After", "soon"), permanent},
		"413":                     {status(413), noEffect(permanent)},
		"413 with a hint":         {status(413, "Retry-After", "2"), after(transient, 2*s)},
		"404 with a hint":         {status(404, "Retry-After", "2"), after(noEffect(permanent), 2*s)},
		"403 with a hint":         {status(403, "Retry-After", "2"), after(noEffect(throttled), 2*s)},
		"525, a CDN's bad TLS":    {status(525), permanent},
		"advised to":              {status(500, "X-Should-Retry", " True"), transient},
		"advised to, throttled":   {status(429, "X-Should-Retry", "true"), noEffect(throttled)},
		"advised not to":          {status(503, "Stripe-Should-Retry", "false"), permanent},
		"advised not to, denied":  {status(401, "X-Should-Retry", "false"), noEffect(denied)},
		"a gRPC reply had begun":  {status(429, "Grpc-Metadata-Content-Type", "application/grpc"), throttled},
		"the same, with a 404":    {status(404, "Grpc-Metadata-Content-Type", "application/grpc"), permanent},
		"Connect":                 {status(429, "Accept-Encoding", "gzip", "Content-Type", "application/json"), throttled},
		"a gRPC refusal":          {status(429, "Grpc-Trailer-Content-Type", "application/grpc"), noEffect(throttled)},
	}.check(t)
}

func TestResetHeaders(t *testing.T) {
	at := now.Add(30 * s)
	seconds, millis := strconv.FormatInt(at.Unix(), 10), strconv.FormatInt(at.UnixMilli(), 10)

	for name, c := range map[string]struct {
		headers []string
		want    time.Duration
	}{
		"epoch seconds":       {[]string{"X-RateLimit-Remaining", "0", "X-RateLimit-Reset", seconds}, 30 * s},
		"epoch milliseconds":  {[]string{"X-RateLimit-Remaining", "0", "X-RateLimit-Reset", millis}, 30 * s},
		"the same, as a hint": {[]string{"Retry-After", millis}, 30 * s},
		"by the server's clock": {[]string{
			"X-RateLimit-Remaining", "0", "X-RateLimit-Reset", seconds, "Date", at.Add(-5 * s).UTC().Format(time.RFC1123),
		}, 5 * s},
		"another hyphen":    {[]string{"X-Rate-Limit-Remaining", "0.0", "X-Rate-Limit-Reset", "30"}, 30 * s},
		"with a window":     {[]string{"RateLimit-Remaining", "0;w=60", "RateLimit-Reset", " 30 "}, 30 * s},
		"reset-after":       {[]string{"X-RateLimit-Remaining", "0", "X-RateLimit-Reset-After", "1.5"}, 1500 * time.Millisecond},
		"milliseconds":      {[]string{"X-Rate-Limit-Time-Reset-Ms", "1500"}, 1500 * time.Millisecond},
		"a reset by itself": {[]string{"x-ratelimit-reset-tokens", "6s"}, 6 * s},
		"two by themselves": {[]string{"x-ratelimit-reset-tokens", "6s", "x-ratelimit-reset-requests", "7h"}, 6 * s},
		"one of two is spent": {[]string{
			"x-ratelimit-remaining-requests", "59", "x-ratelimit-reset-requests", "6m0s",
			"x-ratelimit-remaining-tokens", "0", "x-ratelimit-reset-tokens", "6s",
		}, 6 * s},
		"both are spent": {[]string{
			"anthropic-ratelimit-requests-remaining", "0", "anthropic-ratelimit-requests-reset", now.Add(s).Format(time.RFC3339),
			"anthropic-ratelimit-tokens-remaining", "0", "anthropic-ratelimit-tokens-reset", at.Format(time.RFC3339),
		}, 30 * s},
		"quotas in a list":       {[]string{"X-RateLimit-Remaining", "0, 1000", "X-RateLimit-Reset", "1, 1419704"}, s},
		"repeated by a proxy":    {[]string{"X-RateLimit-Remaining", "0", "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", "30"}, 30 * s},
		"the draft":              {[]string{"RateLimit", `"default";r=0;t=30`}, 30 * s},
		"the draft, two":         {[]string{"RateLimit", `"minute"; t=30; r=0, "day";r=900;t=7200`}, 30 * s},
		"an older draft":         {[]string{"RateLimit", "limit=100, remaining=0, reset=30"}, 30 * s},
		"Retry-After wins":       {[]string{"Retry-After", "2", "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", "30"}, 2 * s},
		"huge":                   {[]string{"X-RateLimit-Remaining", "0", "X-RateLimit-Reset", strings.Repeat("9", 30)}, math.MaxInt64},
		"a time in a -Ms header": {[]string{"X-RateLimit-Remaining", "0", "X-RateLimit-Reset-Ms", millis}, 30 * s},
		"GitLab's, not spent":    {[]string{"RateLimit-Remaining", "10", "RateLimit-ResetTime", at.UTC().Format(time.RFC1123)}, 0},
		"not spent":              {[]string{"X-RateLimit-Remaining", "10", "X-RateLimit-Reset", seconds}, 0},
		"not spent, the draft":   {[]string{"RateLimit", `"default";r=5;t=30`}, 0},
		"no limit":               {[]string{"x-ratelimit-remaining-tokens", "-1", "x-ratelimit-reset-tokens", "30"}, 0},
		"junk":                   {[]string{"X-RateLimit-Remaining", "0", "X-RateLimit-Reset", "soon", "RateLimit", ";;=,"}, 0},
		"another reset":          {[]string{"X-Password-Reset", "30"}, 0},
	} {
		verdicts{name: {status(429, c.headers...), after(noEffect(throttled), c.want)}}.check(t)
	}

	verdicts{
		"403, spent":          {status(403, "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", seconds), after(noEffect(throttled), 30*s)},
		"403, spent, no time": {status(403, "X-RateLimit-Remaining", "0"), noEffect(throttled)},
		"403, a reset alone":  {status(403, "X-RateLimit-Reset", seconds), noEffect(denied)},
		"503, spent":          {status(503, "RateLimit", `"a";r=0;t=30`), after(transient, 30*s)},
		"503, a reset alone":  {status(503, "X-RateLimit-Reset", seconds), transient},
		"404, spent":          {status(404, "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", seconds), noEffect(permanent)},
	}.check(t)
}

func FuzzResetHeaders(f *testing.F) {
	f.Add("0, 1", "1, 1419704", `"default";r=0;t=30`)
	f.Add("0", "1772625630000", "limit=1, remaining=0, reset=-1")
	f.Fuzz(func(t *testing.T, remaining, reset, structured string) {
		v := classify(status(429, "X-RateLimit-Remaining", remaining, "X-RateLimit-Reset", reset, "RateLimit", structured))
		require.Equal(t, retry.ClassThrottled, v.Class)
		require.GreaterOrEqual(t, v.After, time.Duration(0))
	})
}
