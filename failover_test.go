package retry_test

import (
	"context"
	"crypto/x509"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

// receivers records the order in which the ops of a Failover are tried.
type receivers struct{ order strings.Builder }

// named returns an op's function that takes these steps.
func (r *receivers) named(name string, steps ...error) runFunc {
	script := retrytest.NewScript(steps...)
	return func(ctx context.Context) error {
		r.order.WriteString(name)
		return script.Run(ctx)
	}
}

func TestFailoverOrderAndWaits(t *testing.T) {
	s := time.Second
	for name, c := range map[string]struct {
		attempts int
		a, b, c  []error
		order    string
		waits    []time.Duration // other than zero
		reason   error
	}{
		"the first succeeds":        {0, nil, nil, nil, "a", nil, nil},
		"MaxAttempts rises":         {1, []error{errLost}, []error{errLost}, nil, "abc", nil, nil},
		"then round, with backoff":  {5, []error{errLost}, []error{errLost}, []error{errLost}, "abcab", []time.Duration{s, 2 * s}, retry.ErrExhausted},
		"a hint binds only its op":  {6, []error{hinted(429, "3600")}, []error{errLost}, []error{errLost}, "abcbcb", []time.Duration{s, 2 * s, 4 * s}, retry.ErrExhausted},
		"the earliest hint is kept": {4, []error{hinted(429, "50")}, []error{hinted(429, "8"), nil}, []error{hinted(429, "30")}, "abcb", []time.Duration{10 * s}, nil},
		"useless ops are dropped":   {5, []error{status(401)}, []error{errLost}, []error{status(500)}, "abcbb", []time.Duration{s, 2 * s}, retry.ErrExhausted},
		"all are dropped":           {9, []error{errBoom}, []error{x509.UnknownAuthorityError{}}, []error{status(402)}, "abc", nil, retry.ErrNotRetryable},
		"a 404 ends the call":       {9, []error{errLost}, []error{status(404)}, nil, "ab", nil, retry.ErrNotRetryable},
		"so does Permanent":         {9, []error{retry.Permanent(errBoom)}, nil, nil, "a", nil, retry.ErrNotRetryable},
		"and Rejected":              {9, []error{retry.Rejected(errBoom)}, nil, nil, "a", nil, retry.ErrNotRetryable},
	} {
		for _, nested := range []bool{false, true} {
			var r receivers
			p, clock := fake(c.attempts)
			p.Backoff = retry.Exponential{Base: s}
			op := func(name string, steps []error) retry.Op {
				if nested {
					return retry.Idempotent(layers(r.named(name, steps...), 1))
				}
				return retry.Idempotent(r.named(name, steps...))
			}

			err := p.Do(t.Context(), retry.Failover(op("a", c.a), retry.Failover(op("b", c.b), op("c", c.c))))

			assert.ErrorIs(t, err, c.reason, name)
			assert.Equal(t, c.order, r.order.String(), name)
			var waits []time.Duration
			for _, d := range clock.Sleeps() {
				if d > 0 {
					waits = append(waits, d)
				}
			}
			assert.Equal(t, c.waits, waits, name)
		}
	}
}

func TestNestedCallsMakeOneAttemptWhileAnOpIsUntried(t *testing.T) {
	var r receivers
	p, seen := kinds(instant(0))
	err := p.Do(t.Context(), retry.Failover(
		retry.Idempotent(layers(r.named("a", errLost), 5)), retry.Idempotent(layers(r.named("b", errLost), 5))))
	assert.ErrorIs(t, err, retry.ErrExhausted)
	assert.Equal(t, "abbbb", r.order.String(), "the largest limit, in all")
	assert.Equal(t, []string{"attempt", "retry", "failover", "attempt", "give up"}, *seen)
}

func TestFailoverLeavesAnOpOnlyWhenThatIsSafe(t *testing.T) {
	withKey := func(run runFunc) retry.Op { return keyed("k", run) }
	inside := func(inner func(runFunc) retry.Op) func(runFunc) retry.Op {
		return func(run runFunc) retry.Op { return retry.Idempotent(layers(calling(instant(1), inner(run)), 1)) }
	}
	for name, c := range map[string]struct {
		declare   func(runFunc) retry.Op
		steps     []error
		order     string
		uncertain bool
	}{
		"keyed, not sent":             {withKey, []error{errDown}, "ab", false},
		"keyed, lost":                 {withKey, []error{errLost, errDown}, "aaa", true},
		"keyed, lost, then 401":       {withKey, []error{errLost, status(401)}, "aa", true},
		"once, throttled":             {retry.AtMostOnce, []error{status(429)}, "ab", false},
		"once, lost":                  {retry.AtMostOnce, []error{errLost}, "a", true},
		"idempotent over keyless":     {inside(keyless), []error{errLost}, "ab", false},
		"idempotent over keyed":       {inside(withKey), []error{errLost}, "aaa", true},
		"idempotent over at-most-one": {inside(retry.AtMostOnce), []error{errLost}, "a", true},
	} {
		var r receivers
		err := instant(3).Do(t.Context(), retry.Failover(c.declare(r.named("a", c.steps...)), retry.AtMostOnce(r.named("b"))))
		assert.Equal(t, c.order, r.order.String(), name)
		assert.Equal(t, c.uncertain, errors.Is(err, retry.ErrUncertain), name)
	}

	var r receivers
	first := reconciled(retry.AtMostOnce(r.named("a", errLost)), new(int), retry.EffectNone, nil)
	require.NoError(t, instant(3).Do(t.Context(), retry.Failover(first, retry.AtMostOnce(r.named("b")))))
	assert.Equal(t, "ab", r.order.String(), "Reconcile is proof")

	e := asError(t, instant(2).Do(t.Context(), retry.Failover(retry.Idempotent(r.named("", errLost)), retry.AtMostOnce(r.named("", errDown)))))
	assert.Equal(t, retry.EffectUnknown, e.Effect, "the effect is over all ops")
	assert.NotErrorIs(t, e, retry.ErrUncertain)
}

func TestWhatStopsAFailover(t *testing.T) {
	committing := func(ctx context.Context) error { return errors.Join(retry.Commit(ctx), errLost) }
	progressing := func(ctx context.Context) error { retry.Checkpoint(ctx); return status(401) }
	failing := retrytest.NewScript(errDown).Run
	for name, c := range map[string]struct {
		policy retry.Policy
		first  retry.Op
		reason error
	}{
		"a budget":         {retry.Policy{Budget: 1}, retry.Idempotent(failing), retry.ErrBudget},
		"NoRetries":        {retry.Policy{NoRetries: true}, retry.Idempotent(failing), retry.ErrSuppressed},
		"nested NoRetries": {retry.Policy{}, retry.Idempotent(calling(retry.Policy{NoRetries: true}, retry.Idempotent(failing))), retry.ErrSuppressed},
		"Commit":           {retry.Policy{}, retry.Idempotent(committing), retry.ErrNotRetryable},
		"a checkpoint":     {retry.Policy{}, keyed("k", progressing), retry.ErrNotRetryable},
	} {
		second := retrytest.NewScript()
		assert.Equal(t, c.reason, asError(t, c.policy.Do(t.Context(), retry.Failover(c.first, retry.Idempotent(second.Run)))).Reason, name)
		assert.Zero(t, second.Calls(), name)
	}
}

func TestOpenBreakerAndEmptyThrottleBindOnlyTheirOp(t *testing.T) {
	broken, _ := breaking()
	reached(t, broken, 3, errLost)
	p := instant(3)
	p.Throttle = retry.NewThrottle(0, 0)
	var r receivers
	down := retry.Idempotent(calling(broken, retry.Idempotent(r.named("a"))))

	require.NoError(t, p.Do(t.Context(), retry.Failover(down, retry.Idempotent(r.named("b")))))
	assert.Equal(t, "b", r.order.String())
	assert.Equal(t, retry.ErrOpen, asError(t, instant(9).Do(t.Context(), retry.Failover(down, down))).Reason)
}

func TestEnclosingCallSeesTheWritesOfEveryOp(t *testing.T) {
	var r receivers
	post := calling(instant(1), keyless(r.named("a", errLost)))
	both := calling(instant(2), retry.Failover(retry.Idempotent(post), retry.Idempotent(r.named("b", errDown))))
	assert.ErrorIs(t, instant(9).Do(t.Context(), retry.AtMostOnce(then(both, errDown))), retry.ErrUncertain)
	assert.Equal(t, "ab", r.order.String())

	err := layers(func(ctx context.Context) error {
		assert.Panics(t, func() {
			_ = instant(2).Do(ctx, retry.Failover(retry.AtMostOnce(r.named("", errDown)), retry.AtMostOnce(func(context.Context) error { panic("oops") })))
		})
		return errDown
	}, 3)(t.Context())
	assert.Equal(t, retry.ErrUncertain, asError(t, err).Reason)
}

func TestInvalidFailoverRunsNothing(t *testing.T) {
	script := retrytest.NewScript()
	good := retry.Idempotent(script.Run)
	edited := retry.Failover(good)
	edited.Key = "k"
	for _, op := range []retry.Op{retry.Failover(), edited, retry.Failover(good, edited), retry.Failover(good, retry.Idempotent(nil))} {
		assert.ErrorIs(t, retry.Policy{}.Do(t.Context(), op), retry.ErrInvalid)
	}
	assert.ErrorIs(t, retry.Policy{}.Do(t.Context(), retry.Failover(good, retry.Op{Run: script.Run})), retry.ErrKeyRequired)
	assert.Zero(t, script.Calls())
}

func TestKeyedFailoverStopsTheOpsAroundIt(t *testing.T) {
	for _, second := range []error{nil, errLost} {
		var r receivers
		pay := calling(instant(2), retry.Failover(keyed("k:pay", r.named("a", errDown, nil)), keyed("k:pay", r.named("b", second))))
		err := instant(5).Do(t.Context(), keyed("k", then(pay, errLost)))
		assert.ErrorIs(t, err, retry.ErrUncertain)
		assert.ErrorContains(t, err, "a receiver that does not know the key")
		assert.Equal(t, "ab", r.order.String(), "a has recovered, and would do it again")
	}
}

func TestFailoverKeepsWhatAnEarlierOpSaid(t *testing.T) {
	var r receivers
	write := retry.Idempotent(calling(instant(1), keyless(r.named("", errLost, errDown))))
	assert.ErrorIs(t, instant(2).Do(t.Context(), retry.Failover(write, write)), retry.ErrUncertain)

	p, clock := fake(3)
	err := p.Do(t.Context(), retry.Failover(retry.Idempotent(r.named("", hinted(429, "3600"))), retry.Idempotent(r.named("", status(401)))))
	assert.Equal(t, clock.Now().Add(time.Hour), asError(t, err).RetryAt)
}

func TestEnclosingCallNeverRefusesAnUntriedOp(t *testing.T) {
	var r receivers
	all := retry.Failover(retry.Idempotent(r.named("a", errDown)), retry.Idempotent(r.named("b", errDown)), retry.Idempotent(r.named("c")))
	first := retrytest.NewScript(errLost, nil)
	require.NoError(t, layers(func(ctx context.Context) error {
		if err := first.Run(ctx); err != nil {
			return err
		}
		return instant(3).Do(ctx, all)
	}, 3)(t.Context()))
}

func TestNestedCallGivesWayOnlyIfTheFailoverCanMoveOn(t *testing.T) {
	write := func(key retry.Key) func(runFunc) runFunc {
		return func(send runFunc) runFunc { return calling(instant(3), keyed(key, send)) }
	}
	read := func(send runFunc) runFunc { return layers(send, 3) }
	after := func(first runFunc, inner func(runFunc) runFunc) func(runFunc) runFunc {
		return func(send runFunc) runFunc {
			return func(ctx context.Context) error { return errors.Join(first(ctx), inner(send)(ctx)) }
		}
	}
	checkpoint := func(ctx context.Context) error { retry.Checkpoint(ctx); return nil }
	withKey := func(run runFunc) retry.Op { return keyed("k", run) }
	for name, c := range map[string]struct {
		declare func(runFunc) retry.Op
		nested  func(runFunc) runFunc
		failure error
		order   string
	}{
		"a read":                          {retry.Idempotent, read, errLost, "ab"},
		"a write that was not sent":       {withKey, write("k"), errDown, "ab"},
		"the same, further down":          {retry.AtMostOnce, func(send runFunc) runFunc { return write("k")(write("k")(send)) }, errDown, "ab"},
		"a read in an at-most-once op":    {retry.AtMostOnce, read, status(503), "aa"},
		"a refused read, after who knows": {withKey, read, status(429), "aa"},
		"a keyed write in doubt":          {retry.Idempotent, write("made-up"), errLost, "aa"},
		"a read after a keyed write":      {retry.Idempotent, after(write("made-up")(succeed), read), errDown, "aa"},
		"a read after Commit":             {retry.Idempotent, after(retry.Commit, read), errLost, "aa"},
		"a write after a checkpoint":      {withKey, after(checkpoint, write("k")), errDown, "aa"},
	} {
		var r receivers
		runs, nested := 0, c.nested(r.named("a", c.failure, nil))
		first := c.declare(func(ctx context.Context) error { runs++; return nested(ctx) })
		require.NoError(t, instant(2).Do(t.Context(), retry.Failover(first, c.declare(r.named("b")))), name)
		assert.Equal(t, c.order, r.order.String(), name)
		assert.Equal(t, 1, runs, name)
	}
}

func TestWriteInFlightKeepsANestedCallFromGivingWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r receivers
		both := func(ctx context.Context) error {
			var wg sync.WaitGroup
			defer wg.Wait()
			wg.Go(func() {
				assert.NoError(t, instant(1).Do(ctx, keyed("other", func(context.Context) error { time.Sleep(time.Second); return nil })))
			})
			synctest.Wait()
			return instant(3).Do(ctx, keyed("k", r.named("a", errDown, nil)))
		}
		require.NoError(t, instant(2).Do(t.Context(), retry.Failover(retry.AtMostOnce(both), retry.AtMostOnce(r.named("b")))))
		assert.Equal(t, "aa", r.order.String())
	})
}

func TestFailoverInsideAFailoverTriesAllItsOps(t *testing.T) {
	var r receivers
	region := func(first, second runFunc) retry.Op {
		return retry.Idempotent(calling(instant(0), retry.Failover(retry.Idempotent(first), retry.Idempotent(second))))
	}
	require.NoError(t, instant(0).Do(t.Context(), retry.Failover(region(r.named("a", errLost), r.named("b")), region(r.named("c", errLost), r.named("d", errLost)))))
	require.NoError(t, instant(0).Do(t.Context(), retry.Failover(region(r.named("a", errLost), r.named("b", errLost)), region(r.named("c", errLost), r.named("d")))))
	assert.Equal(t, "ab"+"abcd", r.order.String())
}

func TestFailoverWaitsOnTheCurveForEachReceiversFailure(t *testing.T) {
	var r receivers
	p, clock := fake(4)
	p.Backoff = retry.Constant(time.Second)
	p.BackoffFor = func(f retry.Failure) retry.Backoff {
		if f.Verdict.Class == retry.ClassThrottled {
			return retry.Constant(time.Minute)
		}
		return nil
	}
	require.Error(t, p.Do(t.Context(), retry.Failover(retry.Idempotent(r.named("a", status(429))), retry.Idempotent(r.named("b", errLost)))))
	assert.Equal(t, []time.Duration{0, time.Minute, time.Second}, clock.Sleeps())
}

func TestUnlimitedCallDoesNotWaitForABreakerWhileAnOpIsUntried(t *testing.T) {
	broken, clock := breaking()
	reached(t, broken, 3, errLost)
	broken.MaxAttempts = retry.Unlimited
	var r receivers
	require.NoError(t, instant(0).Do(t.Context(), retry.Failover(retry.Idempotent(calling(broken, retry.Idempotent(r.named("a")))), retry.Idempotent(r.named("b")))))
	assert.Equal(t, "b", r.order.String())
	assert.Empty(t, clock.Sleeps())
}

func TestFailoverThatIsRefusedItsNextOpEndsAsTheOpThatFailed(t *testing.T) {
	budget := retry.NewBudget(2)
	ctx := retry.WithBudget(t.Context(), budget)
	var r receivers
	p := instant(3)
	p.Observe = func(_ context.Context, e retry.Event) {
		assert.NotEqual(t, retry.EventFailover, e.Kind)
		if e.Kind == retry.EventRetry { // another call takes the last of the budget
			require.NoError(t, layers(succeed, 1)(ctx))
		}
	}
	first := reconciled(retry.Idempotent(r.named("a", errLost)), new(int), retry.EffectApplied, nil)
	require.NoError(t, p.Do(ctx, retry.Failover(first, keyed("k", r.named("b")))))
	assert.Equal(t, "a", r.order.String())
}

func TestUntriedOpGetsItsAttemptWhenReconcileFreesTheFirst(t *testing.T) {
	var r receivers
	first := reconciled(keyed("k", r.named("a", errLost)), new(int), retry.EffectNone, nil)
	require.NoError(t, instant(2).Do(t.Context(), retry.Failover(first, keyed("k", r.named("b")))))
	assert.Equal(t, "aab", r.order.String())
}

func TestFailoverThatItsBreakerStopsSaysWhenThatLetsAProbeThrough(t *testing.T) {
	p, clock := fake(9)
	p.Breaker = &retry.Breaker{Failures: 2, Pause: time.Minute}
	busy := retry.Idempotent(retrytest.NewScript(hinted(429, "1")).Run)
	e := asError(t, p.Do(t.Context(), retry.Failover(busy, busy)))
	assert.Equal(t, retry.ErrOpen, e.Reason)
	assert.Equal(t, clock.Now().Add(time.Minute), e.RetryAt)
}

func TestKeysLifeOutlastsReconcileAndAnotherOp(t *testing.T) {
	p, clock := fake(6)
	p.Backoff = retry.Constant(6 * time.Second)
	p.BackoffFor = func(f retry.Failure) retry.Backoff {
		if f.Attempt == 1 && len(clock.Sleeps()) == 0 && f.Verdict.Effect != retry.EffectNone {
			return retry.Constant(time.Minute) // past the key's life, so Reconcile is asked
		}
		return nil
	}
	var r receivers
	first := keyed("k", r.named("a", errLost, errLost))
	first.KeyRetention = 10 * time.Second
	first.Reconcile = func(context.Context) (retry.Effect, error) {
		if r.order.String() == "a" {
			return retry.EffectNone, nil
		}
		return retry.EffectUnknown, nil
	}
	err := p.Do(t.Context(), retry.Failover(first, keyed("k", r.named("b", retry.NotSent(errBoom)))))
	require.ErrorIs(t, err, retry.ErrUncertain)
	assert.Equal(t, "aba", r.order.String(), "the receiver noted the key at 0s, and has forgotten it at 12s")
}
