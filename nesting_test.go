package retry_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

// layers wraps run in an idempotent call for each limit, the first outermost.
func layers(run runFunc, limits ...int) runFunc {
	if len(limits) == 0 {
		return run
	}
	return calling(instant(limits[0]), retry.Idempotent(layers(run, limits[1:]...)))
}

// then runs first, ignores its result, and fails with err.
func then(first runFunc, err error) runFunc {
	return func(ctx context.Context) error {
		_ = first(ctx)
		return err
	}
}

// fanOut runs n copies of run side by side.
func fanOut(n int, run runFunc) runFunc {
	return func(ctx context.Context) error {
		errs := make([]error, n)
		var wg sync.WaitGroup
		for i := range n {
			wg.Go(func() { errs[i] = run(ctx) })
		}
		wg.Wait()
		return errors.Join(errs...)
	}
}

func TestLayersTakeTheLargestLimitNotTheProduct(t *testing.T) {
	for want, chains := range map[int][][]int{
		3:  {{3, 3, 3}, {1, 3}, {3, 1}, {2, 3, 2}},
		5:  {{3, 5}, {5, 3, 4}, {5, 1, 1}},
		10: {{10, 3}, {3, 10, 4}, {10, 3, 3, 3}},
	} {
		for _, limits := range chains {
			script := retrytest.NewScript(errLost)
			err := layers(script.Run, limits...)(t.Context())
			assert.Equal(t, want, script.Calls(), limits)
			assert.Equal(t, retry.ErrExhausted, asError(t, err).Reason)
			assert.ErrorIs(t, err, errLost)
		}
	}
}

func TestUnlimitedLayerGivesEachAttemptFullRetries(t *testing.T) {
	script := retrytest.NewScript(errLost, errLost, errLost, errLost, errLost, errLost, nil)
	require.NoError(t, layers(script.Run, retry.Unlimited, 3)(t.Context()))
	assert.Equal(t, 3, script.Attempts()[5].Number)
}

func TestParallelFailuresCountOnce(t *testing.T) {
	script := retrytest.NewScript(errLost)
	require.Error(t, layers(fanOut(10, layers(script.Run, 2)), 6)(t.Context()))
	assert.Equal(t, 10*6, script.Calls())
}

func TestFallbackGetsItsOwnRetries(t *testing.T) {
	primary, fallback := retrytest.NewScript(errLost), retrytest.NewScript(errLost, errLost, nil)
	require.NoError(t, layers(func(ctx context.Context) error {
		require.Error(t, layers(primary.Run, 3)(ctx))
		return layers(fallback.Run, 3)(ctx)
	}, 3)(t.Context()))
	assert.Equal(t, 3, primary.Calls())
}

func TestHealthyPagesAreNeverStarved(t *testing.T) {
	outer := retrytest.NewScript(errLost, nil)
	require.NoError(t, layers(func(ctx context.Context) error {
		for range 1000 {
			require.NoError(t, layers(retrytest.NewScript(errLost, nil).Run, 3)(ctx))
		}
		return outer.Run(ctx)
	}, 3)(t.Context()))
	assert.Equal(t, 2, outer.Calls(), "calls that recovered cost their parent nothing")
}

func TestFirstAttemptIsNeverRefused(t *testing.T) {
	inner := retrytest.NewScript(errLost)
	require.Error(t, layers(func(ctx context.Context) error {
		if attempt, _ := retry.AttemptFrom(ctx); attempt.Number < 3 {
			return errLost
		}
		return fanOut(4, layers(inner.Run, 3))(ctx)
	}, 3)(t.Context()))
	assert.Equal(t, 4, inner.Calls())
}

func TestReturnedCallNoLongerAffectsLeftoverGoroutines(t *testing.T) {
	var leftover context.Context
	p, clock := fake(3)
	p.Budget = 3
	require.Error(t, p.Do(t.Context(), keyed("k", func(ctx context.Context) error {
		leftover = ctx
		return errLost
	})))

	script := retrytest.NewScript(errLost)
	require.Error(t, layers(script.Run, 3)(leftover))

	assert.Equal(t, 3, script.Calls(), "neither its count nor its budget binds")
	assert.Empty(t, script.Attempts()[0].Key)
	assert.Len(t, clock.Sleeps(), 2)
}

func TestLeftoverGoroutineStillAnswersToRunningCalls(t *testing.T) {
	write := retrytest.NewScript()
	err := layers(func(ctx context.Context) error {
		var leftover context.Context
		require.NoError(t, layers(func(ctx context.Context) error { leftover = ctx; return nil }, 1)(ctx))
		return then(calling(instant(1), retry.AtMostOnce(write.Run)), errLost)(leftover)
	}, 3)(t.Context())
	assert.ErrorIs(t, err, retry.ErrUncertain)
	assert.Equal(t, 1, write.Calls())
}

func TestNewWorkflow(t *testing.T) {
	ctx, cancel := context.WithCancel(retry.WithBudget(t.Context(), retry.NewBudget(2)))
	defer cancel()
	script := retrytest.NewScript(errLost)
	require.Error(t, instant(2).Do(ctx, keyed("k", func(ctx context.Context) error {
		return layers(script.Run, 3)(retry.NewWorkflow(ctx))
	})))
	assert.Equal(t, 6, script.Calls())
	assert.Empty(t, script.Attempts()[0].Key)

	fresh := retry.NewWorkflow(ctx)
	cancel()
	assert.ErrorIs(t, fresh.Err(), context.Canceled)
}

func TestNewWorkflowKeepsTheClock(t *testing.T) {
	p, clock := fake(1)
	require.NoError(t, p.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		return retry.Policy{}.Do(retry.NewWorkflow(ctx), retry.Idempotent(retrytest.NewScript(errLost, nil).Run))
	})))
	assert.Len(t, clock.Sleeps(), 1)
}

func TestNestedCallInheritsClockKeyAndValues(t *testing.T) {
	type tenant struct{}
	p, clock := fake(1)
	script := retrytest.NewScript(errLost, nil)
	inner := calling(retry.Policy{Backoff: retry.Constant(time.Hour)}, retry.Idempotent(func(ctx context.Context) error {
		assert.Equal(t, "acme", ctx.Value(tenant{}))
		return script.Run(ctx)
	}))
	require.NoError(t, p.Do(context.WithValue(t.Context(), tenant{}, "acme"), keyed("k", inner)))
	assert.Equal(t, []time.Duration{time.Hour}, clock.Sleeps())
	assert.Equal(t, retry.Key("k"), script.Attempts()[0].Key)
}

func TestWhoVouchesForAWrite(t *testing.T) {
	withKey := func(key retry.Key) func(runFunc) retry.Op {
		return func(run runFunc) retry.Op { return keyed(key, run) }
	}
	type kinds = []func(runFunc) retry.Op
	cases := []struct {
		name    string
		chain   kinds // the first is outermost, and the last is the write
		repeats bool
		says    string
	}{
		{"idempotent over at-most-once", kinds{retry.Idempotent, retry.AtMostOnce}, false, "at-most-once"},
		{"keyed over at-most-once", kinds{withKey("k"), retry.AtMostOnce}, false, "at-most-once"},
		{"at-most-once, far down", kinds{retry.Idempotent, retry.Idempotent, withKey("k"), retry.AtMostOnce}, false, "at-most-once"},
		{"idempotent over keyless", kinds{retry.Idempotent, keyless}, true, ""},
		{"idempotent over any key", kinds{retry.Idempotent, withKey("other")}, true, ""},
		{"keyed over its key", kinds{withKey("k"), withKey("k")}, true, ""},
		{"keyed over a step", kinds{withKey("k"), withKey(retry.Key("k").Step("a").Step("b"))}, true, ""},
		{"keyed over a look-alike", kinds{withKey("k"), withKey("k2")}, false, "does not come from this op"},
		{"a step over its whole", kinds{withKey("k:a"), withKey("k")}, false, "does not come from this op"},
		{"keyed over keyless", kinds{withKey("k"), keyless}, false, "no idempotency key"},
		{"keyless, beneath a step", kinds{withKey("k"), withKey("k:a"), keyless}, false, "no idempotency key"},
		{"keyless, vouched for on the way", kinds{withKey("k"), retry.Idempotent, keyless}, true, ""},
		{"at-most-once over keyed", kinds{retry.AtMostOnce, withKey("k")}, false, "uncertain"},
		{"at-most-once over a vouched write", kinds{retry.AtMostOnce, retry.Idempotent, keyless}, false, "uncertain"},
	}
	for _, c := range cases {
		for _, result := range []error{nil, errLost, errDown} {
			t.Run(fmt.Sprint(c.name, ", ", result), func(t *testing.T) {
				write := retrytest.NewScript(result)
				run := write.Run
				for i := len(c.chain) - 1; i > 0; i-- {
					run = calling(instant(1), c.chain[i](run))
				}

				// The op's own last word is that nothing happened.
				e := asError(t, instant(3).Do(t.Context(), c.chain[0](then(run, errDown))))

				switch {
				case errors.Is(result, errDown):
					assert.Equal(t, 3, write.Calls())
					assert.Equal(t, retry.EffectNone, e.Effect)
				case c.repeats:
					assert.Equal(t, 3, write.Calls())
					assert.Equal(t, retry.EffectUnknown, e.Effect)
				default:
					assert.Equal(t, 1, write.Calls())
					assert.Equal(t, retry.ErrUncertain, e.Reason)
					assert.Equal(t, retry.EffectUnknown, e.Effect)
					assert.ErrorContains(t, e, c.says)
				}
			})
		}
	}
}

func TestReadBeneathAWriteIsNoEffect(t *testing.T) {
	read := retrytest.NewScript()
	e := asError(t, instant(3).Do(t.Context(), retry.AtMostOnce(then(layers(read.Run, 1), errDown))))
	assert.Equal(t, 3, read.Calls())
	assert.Equal(t, retry.EffectNone, e.Effect)
}

func TestWriteStillInFlightStopsARepeat(t *testing.T) {
	var wg sync.WaitGroup
	started, finish := make(chan struct{}), make(chan struct{})
	write := calling(instant(1), retry.AtMostOnce(func(context.Context) error {
		started <- struct{}{}
		<-finish
		return nil
	}))

	err := layers(func(ctx context.Context) error {
		wg.Go(func() { assert.NoError(t, layers(write, 1)(ctx)) })
		<-started
		return errLost
	}, 3)(t.Context())
	close(finish)
	wg.Wait()

	assert.Equal(t, retry.ErrUncertain, asError(t, err).Reason)
	assert.Equal(t, 1, asError(t, err).Attempts)
}

func TestRecoveredPanicInAWriteStopsARepeat(t *testing.T) {
	err := layers(func(ctx context.Context) error {
		assert.Panics(t, func() { _ = instant(1).Do(ctx, retry.AtMostOnce(func(context.Context) error { panic("oops") })) })
		return errDown
	}, 3)(t.Context())
	assert.Equal(t, retry.ErrUncertain, asError(t, err).Reason)
}

func TestReconcileSettlesTheDoubtsBeneathIt(t *testing.T) {
	asked, write := 0, retrytest.NewScript(errLost)
	op := reconciled(retry.AtMostOnce(calling(instant(1), keyless(write.Run))), &asked, retry.EffectNone, nil)
	err := layers(calling(instant(2), op), 4)(t.Context())
	assert.Equal(t, 4, write.Calls(), "for the enclosing call too")
	assert.NotErrorIs(t, err, retry.ErrUncertain)
	assert.ErrorIs(t, err, errLost)
	assert.ErrorAs(t, instant(1).Do(t.Context(), reconciled(
		retry.AtMostOnce(calling(instant(1), keyless(retrytest.NewScript(status(503)).Run))), &asked, retry.EffectNone, nil,
	)), new(*retry.StatusError))

	write = retrytest.NewScript()
	op = reconciled(keyed("k", then(calling(instant(1), retry.AtMostOnce(write.Run)), errLost)), &asked, retry.EffectNone, nil)
	assert.ErrorIs(t, instant(3).Do(t.Context(), op), retry.ErrUncertain)
	assert.Equal(t, 1, write.Calls(), "but cannot undo a write that succeeded")
}

func TestNestedErrorIsClassifiedByItsLastFailureAndWholeEffect(t *testing.T) {
	fail := func(p retry.Policy, steps ...error) error {
		return wrap(p.Do(t.Context(), keyed("k", retrytest.NewScript(steps...).Run)))
	}
	lenient := instant(1)
	lenient.Classifier = retry.RetryAll

	assert.Equal(t, retry.Verdict{Class: retry.ClassThrottled}, retry.Classify(fail(instant(2), errLost, status(429))))
	assert.Equal(t, transient, retry.Classify(fail(instant(2), errLost, errDown)))
	assert.Equal(t, notSent, retry.Classify(fail(instant(2), errDown)))
	assert.Equal(t, transient, retry.Classify(fail(lenient, errBoom)), "as its own classifier saw it")
	assert.Equal(t, permanent, retry.Classify(retry.Permanent(fail(instant(2), errDown))))
	assert.Equal(t, rejected, retry.RetryAll(retry.Policy{}.Do(t.Context(), retry.Op{})), "a refusal would only be repeated")
}

func TestEvidenceTravelsUp(t *testing.T) {
	errSDK := errors.New("the SDK's own type")
	nested := func(op func(runFunc) retry.Op, result error) runFunc {
		return calling(instant(1), op(retrytest.NewScript(result).Run))
	}
	cases := []struct {
		name     string
		op       retry.Op
		attempts int
		effect   retry.Effect
	}{
		{"transient", retry.Idempotent(then(nested(retry.Idempotent, status(503)), errSDK)), 3, retry.EffectUnknown},
		{"rejected", retry.Idempotent(then(nested(retry.Idempotent, status(400)), errSDK)), 1, retry.EffectNone},
		{"a throttled write", retry.AtMostOnce(then(nested(keyless, status(429)), errSDK)), 3, retry.EffectNone},
		{"a throttled read proves nothing", retry.AtMostOnce(then(nested(retry.Idempotent, status(429)), errSDK)), 1, retry.EffectUnknown},
		{"a known error stands", retry.Idempotent(then(nested(retry.Idempotent, status(503)), status(500))), 1, retry.EffectUnknown},
		{"a partly known join stands", retry.Idempotent(then(nested(retry.Idempotent, errLost), errors.Join(errLost, errSDK))), 1, retry.EffectUnknown},
		{"only the last call counts", retry.Idempotent(func(ctx context.Context) error {
			_ = nested(retry.Idempotent, status(503))(ctx)
			return then(nested(retry.Idempotent, nil), errSDK)(ctx)
		}), 1, retry.EffectUnknown},
	}
	for _, c := range cases {
		e := asError(t, instant(3).Do(t.Context(), c.op))
		assert.Equal(t, c.attempts, e.Attempts, c.name)
		assert.Equal(t, c.effect, e.Effect, c.name)
	}

	for _, own := range []error{errSDK, errLost} {
		p, clock := fake(2)
		require.Error(t, p.Do(t.Context(), retry.Idempotent(then(nested(retry.Idempotent, hinted(429, "4")), own))))
		assert.Equal(t, []time.Duration{5 * time.Second}, clock.Sleeps(), "the hint applies either way")
	}

	p := instant(3)
	p.Classifier = retry.RetryStatuses(500)
	assert.Equal(t, 3, asError(t, p.Do(t.Context(), retry.Idempotent(then(nested(retry.Idempotent, status(500)), errSDK)))).Attempts)
}
