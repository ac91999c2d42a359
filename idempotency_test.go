package retry_test

import (
	"context"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

func TestRefusedOpsNeverRun(t *testing.T) {
	script := retrytest.NewScript()
	run := script.Run
	withKey := func(ctx context.Context, _ retry.Key) error { return run(ctx) }
	cases := []struct {
		op     retry.Op
		reason error
		says   string
	}{
		{retry.Op{Run: run}, retry.ErrKeyRequired, "retry.Keyed"},
		{retry.Keyed("", withKey), retry.ErrKeyRequired, "retry.Keyed"},
		{retry.Keyed(retry.Key("").Step("charge"), withKey), retry.ErrKeyRequired, "retry.Keyed"},
		{retry.Op{Run: run, Idempotent: true, Key: "k"}, retry.ErrInvalid, "more than one"},
		{retry.Op{Run: run, Idempotent: true, AtMostOnce: true}, retry.ErrInvalid, "more than one"},
		{retry.Op{Run: run, Key: "k", KeyRetention: -1}, retry.ErrInvalid, "KeyRetention"},
		{retry.Op{}, retry.ErrInvalid, "Op.Run"},
		{retry.Idempotent(nil), retry.ErrInvalid, "Op.Run"},
		{retry.Keyed("k", nil), retry.ErrInvalid, "Op.Run"},
		{retry.Keyed("order 42", withKey), retry.ErrInvalid, `" " at byte 5`},
		{retry.Keyed("k\r\nX-Admin:1", withKey), retry.ErrInvalid, `"\r" at byte 1`},
		{retry.Keyed("né", withKey), retry.ErrInvalid, "visible ASCII"},
		{retry.Keyed(retry.Key(strings.Repeat("k", 256)), withKey), retry.ErrInvalid, "limit is 255"},
	}
	for _, c := range cases {
		e := asError(t, retry.Policy{}.Do(t.Context(), c.op))
		assert.Equal(t, c.reason, e.Reason)
		assert.ErrorContains(t, e, c.says)
		assert.Equal(t, retry.EffectNone, e.Effect)
		assert.NotErrorIs(t, e, retry.ErrUncertain)
	}

	_, err := retry.Get[int](t.Context(), retry.Policy{}, nil)
	assert.ErrorIs(t, err, retry.ErrInvalid)
	_, err = retry.Send[int](t.Context(), retry.Policy{}, "k", nil)
	assert.ErrorIs(t, err, retry.ErrInvalid)
	assert.ErrorIs(t, retry.Policy{}.Do(nil, retry.Idempotent(run)), retry.ErrInvalid) //nolint:staticcheck // the mistake under test
	assert.Zero(t, script.Calls())
}

func TestInvalidPoliciesNameTheField(t *testing.T) {
	cases := map[string][]retry.Policy{
		"MaxAttempts":    {{MaxAttempts: -2}},
		"Budget":         {{Budget: -1}},
		"Policy.Timeout": {{Timeout: -1}},
		"AttemptTimeout": {{AttemptTimeout: -1}},
		"ResetAfter":     {{ResetAfter: -1}},
		"RetryAfter.Max": {{RetryAfter: retry.RetryAfter{Max: -1}}},
		"Backoff.Base":   {{Backoff: retry.FullJitter{Base: -1}}, {Backoff: &retry.Exponential{Base: -1}}},
		"Backoff.Cap":    {{Backoff: retry.EqualJitter{Cap: -1}}},
		"Backoff":        {{Backoff: retry.Constant(-1)}, {Backoff: retry.BackoffFunc(nil)}, {Backoff: (*retry.FullJitter)(nil)}},
		"Clock":          {{Clock: (*retrytest.Clock)(nil)}},
		"Throttle":       {{Throttle: retry.NewThrottle(-1, 0)}, {Throttle: retry.NewThrottle(1, math.NaN())}},
	}
	script := retrytest.NewScript()
	for field, policies := range cases {
		for _, p := range policies {
			for _, err := range []error{p.Validate(), p.Do(t.Context(), retry.Idempotent(script.Run))} {
				assert.ErrorIs(t, err, retry.ErrInvalid)
				assert.ErrorContains(t, err, field)
			}
		}
	}
	assert.Zero(t, script.Calls())
	assert.NoError(t, retry.Policy{}.Validate())
	assert.NoError(t, retry.Policy{MaxAttempts: retry.Unlimited}.Validate())
}

func TestKeys(t *testing.T) {
	key := retry.NewKey()
	assert.Regexp(t, `^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`, string(key))
	assert.NotEqual(t, key, retry.NewKey())
	assert.Equal(t, retry.Key("order-7:charge"), retry.Key("order-7").Step("charge"))
	assert.NoError(t, retry.Key("!~"+strings.Repeat("k", 253)).Validate())
	assert.ErrorIs(t, retry.Key("").Validate(), retry.ErrKeyRequired)
}

func TestWhatEachKindRepeatsAndReports(t *testing.T) {
	withKey := func(run runFunc) retry.Op { return keyed("k", run) }
	applied := retry.Mark(errBoom, retry.Verdict{Class: retry.ClassTransient, Effect: retry.EffectApplied})
	cases := []struct {
		name      string
		op        func(runFunc) retry.Op
		steps     []error
		calls     int
		reason    error
		effect    retry.Effect
		uncertain bool
	}{
		{"once, lost", retry.AtMostOnce, []error{errLost}, 1, retry.ErrUncertain, retry.EffectUnknown, true},
		{"once, a dial error", retry.AtMostOnce, []error{dial(context.DeadlineExceeded)}, 1, retry.ErrUncertain, retry.EffectUnknown, true},
		{"once, never sent", retry.AtMostOnce, []error{errDown, status(429)}, 3, retry.ErrExhausted, retry.EffectNone, false},
		{"once, never sent, then lost", retry.AtMostOnce, []error{errDown, errLost}, 2, retry.ErrUncertain, retry.EffectUnknown, true},
		{"once, rejected", retry.AtMostOnce, []error{status(400)}, 1, retry.ErrNotRetryable, retry.EffectNone, false},
		{"once, unknown", retry.AtMostOnce, []error{errBoom}, 1, retry.ErrNotRetryable, retry.EffectUnknown, true},
		{"once, applied", retry.AtMostOnce, []error{applied}, 1, retry.ErrUncertain, retry.EffectApplied, true},
		{"unkeyed, lost", keyless, []error{errDown, errLost}, 2, retry.ErrUncertain, retry.EffectUnknown, true},
		{"keyed, lost", withKey, []error{errLost}, 3, retry.ErrExhausted, retry.EffectUnknown, true},
		{"keyed, never sent", withKey, []error{errDown}, 3, retry.ErrExhausted, retry.EffectNone, false},
		{"keyed, lost, then 401", withKey, []error{errLost, status(401)}, 2, retry.ErrNotRetryable, retry.EffectUnknown, true},
		{"keyed, lost, then 429", withKey, []error{errLost, status(429), errDown}, 3, retry.ErrExhausted, retry.EffectUnknown, true},
		{"keyed, applied, then lost", withKey, []error{applied, errLost}, 3, retry.ErrExhausted, retry.EffectApplied, true},
		{"idempotent, lost", retry.Idempotent, []error{errLost, errDown}, 3, retry.ErrExhausted, retry.EffectUnknown, false},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			script := retrytest.NewScript(c.steps...)
			e := asError(t, do(t.Context(), instant(0), c.op(script.Run)))
			assert.Equal(t, c.calls, script.Calls())
			assert.Equal(t, c.reason, e.Reason)
			assert.Equal(t, c.effect, e.Effect)
			assertUncertain(t, c.uncertain, e)
		})
	}
}

func assertUncertain(t *testing.T, want bool, err error) {
	t.Helper()
	if want {
		assert.ErrorIs(t, err, retry.ErrUncertain)
	} else {
		assert.NotErrorIs(t, err, retry.ErrUncertain)
	}
}

func TestUncertaintySurvivesEveryWayOfStopping(t *testing.T) {
	for reason, p := range map[error]retry.Policy{
		retry.ErrBudget:          {Budget: 1},
		retry.ErrSuppressed:      {Throttle: retry.NewThrottle(0, 0)},
		retry.ErrHintTooLong:     {RetryAfter: retry.RetryAfter{Max: ms}},
		context.DeadlineExceeded: {Timeout: ms},
	} {
		p.Clock = retrytest.NewClock()
		err := p.Do(t.Context(), keyed("k", retrytest.NewScript(hinted(503, "1")).Run))
		assert.Equal(t, reason, asError(t, err).Reason)
		assert.ErrorIs(t, err, retry.ErrUncertain)
	}
}

func TestKeyRetention(t *testing.T) {
	p, _ := fake(retry.Unlimited)
	p.Backoff = retry.Constant(4 * time.Minute)
	op := func(script *retrytest.Script) retry.Op {
		return retry.Op{Key: "k", KeyRetention: 10 * time.Minute, Run: script.Run}
	}

	script := retrytest.NewScript(errDown, errLost)
	err := p.Do(t.Context(), op(script))
	assert.Equal(t, 3, script.Calls(), "at 0, 4 and 8 minutes")
	assert.Equal(t, retry.ErrUncertain, asError(t, err).Reason)
	assert.ErrorContains(t, err, "forgotten the key")

	script = retrytest.NewScript(errDown, errDown, errDown, errDown, nil)
	assert.NoError(t, p.Do(t.Context(), op(script)), "with no effect, there is nothing to remember")

	script = retrytest.NewScript(errLost)
	err = p.Do(t.Context(), keyed("k", calling(retry.Policy{MaxAttempts: 1}, op(script))))
	assert.Equal(t, 3, script.Calls(), "it binds an enclosing keyed op too")
	assert.Equal(t, retry.ErrUncertain, asError(t, err).Reason)
}

func TestKeyForgottenDuringAWaitThatOverran(t *testing.T) {
	clock, script := retrytest.NewManualClock(), retrytest.NewScript(errLost)
	go func() {
		assert.NoError(t, clock.AwaitSleepers(t.Context(), 1))
		clock.Advance(time.Hour) // as if the process had been suspended
	}()
	p := retry.Policy{Clock: clock, Backoff: retry.Constant(time.Second)}
	err := p.Do(t.Context(), retry.Op{Key: "k", KeyRetention: time.Minute, Run: script.Run})
	assert.Equal(t, retry.ErrUncertain, asError(t, err).Reason)
	assert.Equal(t, 1, script.Calls())
}

// reconciled returns op with a Reconcile that gives this answer, and counts the questions.
func reconciled(op retry.Op, asked *int, effect retry.Effect, err error) retry.Op {
	op.Reconcile = func(context.Context) (retry.Effect, error) {
		*asked++
		return effect, err
	}
	return op
}

func TestReconcile(t *testing.T) {
	withKey := func(run runFunc) retry.Op { return keyed("k", run) }
	applied := retry.Mark(errBoom, retry.Verdict{Class: retry.ClassTransient, Effect: retry.EffectApplied})
	cases := []struct {
		name         string
		op           func(runFunc) retry.Op
		steps        []error
		answer       retry.Effect
		answerErr    error
		calls, asked int
		reason       error
		uncertain    bool
	}{
		{"applied succeeds", retry.AtMostOnce, []error{errLost}, retry.EffectApplied, nil, 1, 1, nil, false},
		{"none permits a repeat", retry.AtMostOnce, []error{errLost, nil}, retry.EffectNone, nil, 2, 1, nil, false},
		{"none ends certain", retry.AtMostOnce, []error{errLost}, retry.EffectNone, nil, 3, 3, retry.ErrExhausted, false},
		{"none does not make it useful", retry.AtMostOnce, []error{status(500)}, retry.EffectNone, nil, 1, 1, retry.ErrNotRetryable, false},
		{"none cannot undo applied", retry.AtMostOnce, []error{applied}, retry.EffectNone, nil, 1, 1, retry.ErrUncertain, true},
		{"unknown permits nothing", retry.AtMostOnce, []error{errLost}, retry.EffectUnknown, nil, 1, 1, retry.ErrUncertain, true},
		{"a failure permits nothing", retry.AtMostOnce, []error{errLost}, retry.EffectNone, errBoom, 1, 1, retry.ErrUncertain, true},
		{"not asked without doubt", retry.AtMostOnce, []error{errDown}, retry.EffectApplied, nil, 3, 0, retry.ErrExhausted, false},
		{"keyed asks only at the end", withKey, []error{errLost}, retry.EffectApplied, nil, 3, 1, nil, false},
		{"keyed asks about an earlier attempt", withKey, []error{errLost, status(401)}, retry.EffectNone, nil, 2, 1, retry.ErrNotRetryable, false},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			script, asked := retrytest.NewScript(c.steps...), 0
			err := instant(0).Do(t.Context(), reconciled(c.op(script.Run), &asked, c.answer, c.answerErr))
			assert.Equal(t, c.calls, script.Calls())
			assert.Equal(t, c.asked, asked)
			assert.ErrorIs(t, err, c.reason)
			assertUncertain(t, c.uncertain, err)
		})
	}
}

func TestReconcileDoesNotLengthenAKeysLife(t *testing.T) {
	for seed := range uint64(200) {
		clock := retrytest.NewClock()
		var noted time.Time // when the receiver first saw the key, with or without an effect
		asked, remembered, effects := false, false, 0
		op := retry.Op{Key: "k", KeyRetention: 3 * time.Second}
		op.Run = func(context.Context) error {
			if clock.Now().Sub(noted) >= op.KeyRetention {
				noted, remembered = clock.Now(), false
			}
			if asked && !remembered {
				remembered = true
				effects++
			}
			return errLost
		}
		op.Reconcile = func(context.Context) (retry.Effect, error) {
			if asked = true; effects > 0 {
				return retry.EffectApplied, nil
			}
			return retry.EffectNone, nil
		}
		p := retry.Policy{MaxAttempts: 30, Clock: clock, Rand: rand.New(rand.NewPCG(seed, 0)).Float64}
		require.NoError(t, p.Do(t.Context(), op), seed)
		require.Equal(t, 1, effects, seed)
	}
}

func TestReconcileRunsOutsideTheBudgetTheKeyAndTheTimeout(t *testing.T) {
	p, clock := fake(0)
	p.Timeout = time.Second
	budget, lookup := retry.NewBudget(1), retrytest.NewScript(errLost, nil)
	op := keyed("k", retrytest.NewScript(retrytest.Hang).Run)
	op.Reconcile = func(ctx context.Context) (retry.Effect, error) {
		_, inside := retry.AttemptFrom(ctx)
		assert.False(t, inside)
		return retry.EffectApplied, retry.Policy{}.Do(ctx, retry.Idempotent(lookup.Run))
	}

	require.NoError(t, p.Do(retry.WithBudget(t.Context(), budget), op))

	assert.Equal(t, 1, budget.Used())
	assert.Empty(t, lookup.Attempts()[0].Key)
	assert.Len(t, clock.Sleeps(), 1, "it keeps the clock")
}

func TestReconcileDoesNotRunOnceTheCallerHasGone(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	asked := 0
	op := retry.AtMostOnce(func(context.Context) error {
		cancel()
		return errLost
	})
	assert.ErrorIs(t, instant(0).Do(ctx, reconciled(op, &asked, retry.EffectApplied, nil)), retry.ErrUncertain)
	assert.Zero(t, asked)
}
