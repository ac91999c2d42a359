package retry_test

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

func TestMessages(t *testing.T) {
	failing := func(err error) runFunc { return retrytest.NewScript(err).Run }
	secretURL := &url.Error{Op: "Get", URL: "https://ann:pw@api.example/tokens/t0p?sig=s3cret", Err: errBoom}
	cases := []struct {
		policy retry.Policy
		op     retry.Op
		want   string
	}{
		{
			retry.Policy{Name: "profile"}, retry.Idempotent(failing(status(503))),
			"retry: profile: gave up after 3 attempts: 503 Service Unavailable; try again later",
		},
		{
			retry.Policy{}, retry.Idempotent(failing(errBoom)),
			"retry: not retryable after 1 attempt: boom; no classifier knows this error: to retry it, mark it with retry.Transient or set Policy.Classifier",
		},
		{
			retry.Policy{}, retry.Idempotent(failing(&retry.StatusError{Code: 400, Err: errors.New("no\nsuch\x1b[2J field")})),
			"retry: not retryable after 1 attempt: 400 Bad Request: no; such [2J field; fix the cause before trying again",
		},
		{
			retry.Policy{}, retry.AtMostOnce(failing(status(401))),
			"retry: not retryable after 1 attempt: 401 Unauthorized; check the credentials",
		},
		{
			retry.Policy{}, retry.AtMostOnce(failing(errLost)),
			"retry: not repeated after 1 attempt, because it has no idempotency key: reply lost; outcome uncertain: find out whether it happened before repeating it",
		},
		{
			retry.Policy{}, keyed("k", failing(errLost)),
			"retry: gave up after 3 attempts: reply lost; outcome uncertain: repeat it only with the same key",
		},
		{
			retry.Policy{}, retry.Op{Run: failing(nil)},
			"retry: not run: the op has no idempotency key and declares nothing; use retry.Keyed with a key, or retry.Idempotent, or retry.AtMostOnce",
		},
		{
			retry.Policy{Timeout: -time.Second}, retry.Idempotent(failing(nil)),
			"retry: invalid argument: Policy.Timeout is -1s; it must not be negative",
		},
		{
			retry.Policy{Budget: 1}, retry.Idempotent(failing(errLost)),
			"retry: budget spent after 1 attempt: reply lost; try again later, or raise the budget",
		},
		{
			retry.Policy{}, retry.Idempotent(failing(hinted(429, "3600"))),
			"retry: the server asked for too long a wait after 1 attempt: 429 Too Many Requests; the server asked to wait until 2025-01-01T01:00:00Z",
		},
		{
			retry.Policy{Timeout: ms, Backoff: retry.Constant(time.Second)}, retry.Idempotent(failing(errLost)),
			"retry: the next wait would pass the deadline after 1 attempt: reply lost; try again later, or allow more time",
		},
		{
			retry.Policy{Name: "page"}, retry.Idempotent(layers(failing(errLost), 3, 3)),
			"retry: page: gave up after 3 attempts: reply lost; try again later",
		},
		{
			retry.Policy{MaxAttempts: 4}, retry.Idempotent(layers(failing(errLost), 2)),
			"retry: gave up after 2 attempts (4 with the nested ones): reply lost; try again later",
		},
		{
			retry.Policy{}, retry.Idempotent(func(ctx context.Context) error { return wrap(layers(failing(errLost), 3)(ctx)) }),
			"retry: while calling: gave up after 3 attempts: reply lost; try again later",
		},
		{
			retry.Policy{}, keyed("k", calling(instant(1), keyed("other", failing(status(500))))),
			"retry: not retryable after 1 attempt: 500 Internal Server Error; outcome uncertain: find out whether it happened before repeating it",
		},
		{
			retry.Policy{}, retry.Idempotent(failing(status(500))),
			"retry: not retryable after 1 attempt: 500 Internal Server Error; to retry this status, set Policy.Classifier to retry.RetryStatuses(500)",
		},
		{
			retry.Policy{}, reconciled(retry.AtMostOnce(failing(status(500))), new(int), retry.EffectUnknown, errBoom),
			"retry: not retryable after 1 attempt: 500 Internal Server Error; Reconcile failed: boom; outcome uncertain: find out whether it happened before repeating it",
		},
		{
			retry.Policy{}, retry.Idempotent(failing(retry.Permanent(errors.Join(wrap(secretURL), errBoom)))),
			`retry: not retryable after 1 attempt: while calling: Get "https://api.example": boom; boom; fix the cause before trying again`,
		},
	}
	for _, c := range cases {
		c.policy.Clock = retrytest.NewClock()
		assert.EqualError(t, c.policy.Do(t.Context(), c.op), c.want)
	}

	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(errors.New("shutting down"))
	assert.EqualError(t, layers(failing(nil), 1)(ctx), "retry: context canceled (shutting down) before the first attempt")
	assert.EqualError(t, &retry.Error{}, "retry: failed before the first attempt")
}

func TestErrorReportsTimeouts(t *testing.T) {
	p, _ := fake(2)
	p.AttemptTimeout = time.Second
	assert.True(t, os.IsTimeout(p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(retrytest.Hang).Run))))
	assert.False(t, os.IsTimeout(p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(errLost).Run))))
}

func TestHintOutlivesEveryLimit(t *testing.T) {
	for _, p := range []retry.Policy{{MaxAttempts: 1}, {Budget: 1}, {Throttle: retry.NewThrottle(0, 0)}} {
		p.Clock = retrytest.NewClock()
		err := p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(retry.After(errBoom, 30*time.Second)).Run))
		assert.Equal(t, p.Clock.Now().Add(30*time.Second), asError(t, err).RetryAt, err)
	}
}

func TestDeeplyNestedErrorIsCheapToReadAndMatch(t *testing.T) {
	const depth = 16
	err := layers(retrytest.NewScript(status(404)).Run, make([]int, depth)...)(t.Context())
	assert.Less(t, testing.AllocsPerRun(1, func() { _ = errors.Is(err, retry.ErrUncertain) }), float64(2*depth))
	assert.Less(t, testing.AllocsPerRun(1, func() { _ = err.Error() }), float64(50*depth*depth))
}

func TestMarkedEffectSurvivesAnAttemptTimeout(t *testing.T) {
	p, clock := fake(2)
	p.AttemptTimeout = time.Second
	err := p.Do(t.Context(), retry.AtMostOnce(func(context.Context) error {
		clock.Advance(time.Second)
		return retry.Mark(errBoom, retry.Verdict{Effect: retry.EffectNone}) // it was rolled back
	}))
	assert.Equal(t, 2, asError(t, err).Attempts)
	assert.NotErrorIs(t, err, retry.ErrUncertain)
}

func TestMessageHasOneClauseForWhyItStoppedAndNoEmptyOnes(t *testing.T) {
	post := calling(instant(3), keyless(retrytest.NewScript(errLost).Run))
	assert.EqualError(t, layers(post, 3)(t.Context()),
		"retry: gave up after 3 attempts: reply lost; outcome uncertain: find out whether it happened before repeating it")

	untidy := retry.Transient(errors.Join(errors.New("first;\n\n"), errors.New(""), errors.New("second\n"))) //nolint:revive // untidy on purpose
	assert.EqualError(t, layers(retrytest.NewScript(untidy).Run, 2, 1)(t.Context()), "retry: gave up after 2 attempts: first; second; try again later")
}

func TestLookupThatFindsNothingIsNotAdvisedToRetry(t *testing.T) {
	for _, miss := range []error{sql.ErrNoRows, fs.ErrNotExist, errors.New("memcache: cache miss"), errors.New("redis: nil"), errors.New("key not found")} {
		err := layers(retrytest.NewScript(wrap(miss)).Run, 3)(t.Context())
		assert.EqualError(t, err, "retry: not retryable after 1 attempt: while calling: "+miss.Error())
	}
}
