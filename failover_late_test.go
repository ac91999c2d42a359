package retry_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/retrytest"
)

// These tests have an op that fails with no effect, and leaves behind a goroutine that writes a second later.

func leavingBehind(t *testing.T, write retry.Op) runFunc {
	return func(ctx context.Context) error {
		go func() {
			time.Sleep(time.Second)
			assert.NoError(t, instant(1).Do(ctx, write))
		}()
		return errDown
	}
}

func refusingAfter(d time.Duration) runFunc {
	return func(context.Context) error {
		time.Sleep(d)
		return errDown
	}
}

func TestLateWriteAtAReceiverThatWasLeftStopsAFailover(t *testing.T) {
	kinds := map[string]func(runFunc) retry.Op{
		"keyed":        func(run runFunc) retry.Op { return keyed("k", run) },
		"at most once": retry.AtMostOnce,
		"reconciled": func(run runFunc) retry.Op {
			return reconciled(retry.AtMostOnce(run), new(int), retry.EffectNone, nil)
		},
	}
	for kind, op := range kinds {
		for name, c := range map[string]struct {
			attempts int
			others   func(*receivers) []retry.Op
		}{
			"before it is tried again": {3, func(*receivers) []retry.Op { return []retry.Op{op(refusingAfter(0))} }},
			"before a third is tried":  {3, func(r *receivers) []retry.Op { return []retry.Op{op(refusingAfter(time.Minute)), op(r.named("c"))} }},
			"before the call ends":     {2, func(*receivers) []retry.Op { return []retry.Op{op(refusingAfter(time.Minute))} }},
		} {
			t.Run(kind+", "+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					var r receivers
					first := op(leavingBehind(t, op(r.named("a"))))
					p := retry.Policy{MaxAttempts: c.attempts, Backoff: retry.Constant(time.Minute)}
					err := p.Do(t.Context(), retry.Failover(append([]retry.Op{first}, c.others(&r)...)...))
					time.Sleep(time.Hour)
					assert.Equal(t, "a", r.order.String())
					require.ErrorIs(t, err, retry.ErrUncertain)
					assert.Equal(t, retry.EffectUnknown, asError(t, err).Effect)
					assert.NotContains(t, err.Error(), "forgotten")
				})
			})
		}
	}
}

func TestLateWriteAtADroppedReceiverStopsTheRetriesOfAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := retrytest.NewScript(nil), retrytest.NewScript(errDown, nil)
		late := leavingBehind(t, keyed("k", a.Run))
		first := keyed("k", func(ctx context.Context) error {
			return retry.Mark(late(ctx), retry.Verdict{Class: retry.ClassDenied, Effect: retry.EffectNone})
		})
		p := retry.Policy{Backoff: retry.Constant(time.Minute)}
		err := p.Do(t.Context(), retry.Failover(first, keyed("k", b.Run)))
		require.ErrorIs(t, err, retry.ErrUncertain)
		assert.Equal(t, 1, a.Calls())
		assert.Equal(t, 1, b.Calls(), "its second would have written")
	})
}

func TestLateWriteThatIsSafeToRepeatIsStillAnEffect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		put := retry.Idempotent(func(ctx context.Context) error {
			return adapter.Do(ctx, instant(1), adapter.Request{Kind: adapter.Idempotent}, func(context.Context) error { return nil })
		})
		op := retry.Failover(retry.Idempotent(leavingBehind(t, put)), retry.Idempotent(refusingAfter(time.Minute)))
		err := instant(2).Do(t.Context(), op)
		assert.Equal(t, retry.EffectUnknown, asError(t, err).Effect)
		assert.NotErrorIs(t, err, retry.ErrUncertain)
	})
}

func TestAttemptThatALateWriteStopsCostsNoBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r receivers
		budget := retry.NewBudget(10)
		p := retry.Policy{Backoff: retry.Constant(time.Minute)}
		op := retry.Failover(keyed("k", refusingAfter(0)), keyed("k", leavingBehind(t, keyed("k", r.named("b")))))
		err := p.Do(retry.WithBudget(t.Context(), budget), op)
		require.ErrorIs(t, err, retry.ErrUncertain)
		assert.NotContains(t, err.Error(), "forgotten")
		assert.Equal(t, 2, budget.Used())
	})
}

func TestLateWriteStopsAFailoverThatWaitsForItsBreaker(t *testing.T) {
	for _, cancelAfter := range []time.Duration{time.Hour, 2 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			defer time.AfterFunc(cancelAfter, cancel).Stop()
			var r receivers
			first := keyed("k", leavingBehind(t, keyed("k", r.named("a"))))
			p := retry.Policy{MaxAttempts: retry.Unlimited, Breaker: &retry.Breaker{Failures: 1, Pause: time.Minute}}
			err := p.Do(ctx, retry.Failover(first, keyed("k", r.named("b"))))
			synctest.Wait()
			require.ErrorIs(t, err, retry.ErrUncertain)
			assert.Equal(t, "a", r.order.String())
		})
	}
}

func TestLateWriteOfACallThatHasReturnedStopsTheOpAroundIt(t *testing.T) {
	withKey := func(run runFunc) retry.Op { return keyed("k", run) }
	request := func(kind adapter.Kind) func(runFunc) retry.Op {
		return func(run runFunc) retry.Op {
			return retry.Idempotent(func(ctx context.Context) error { return adapter.Do(ctx, instant(1), adapter.Request{Kind: kind}, run) })
		}
	}
	failover := func(op func(runFunc) retry.Op) func(runFunc) retry.Op {
		return func(run runFunc) retry.Op { return retry.Failover(op(run), op(refusingAfter(0))) }
	}
	// The write's call may begin after the op has returned, or before.
	leavers := map[string]func(*testing.T, retry.Op) runFunc{
		"a new call": leavingBehind,
		"in a running call": func(t *testing.T, write retry.Op) runFunc {
			return func(ctx context.Context) error {
				go func() {
					assert.NoError(t, instant(1).Do(ctx, retry.Idempotent(func(ctx context.Context) error {
						time.Sleep(time.Second)
						return instant(1).Do(ctx, write)
					})))
				}()
				synctest.Wait()
				return errDown
			}
		},
	}
	for name, c := range map[string]struct {
		op, write func(runFunc) retry.Op
		stops     bool
	}{
		"keyed, of a keyed failover":          {failover(withKey), withKey, true},
		"keyless, of a keyed failover":        {failover(withKey), request(adapter.Keyless), true},
		"keyed, of an idempotent failover":    {failover(retry.Idempotent), withKey, true},
		"keyless, of an at-most-once op":      {retry.AtMostOnce, request(adapter.Keyless), true},
		"keyed, of a keyed op":                {withKey, withKey, false},
		"a PUT, of an idempotent failover":    {failover(retry.Idempotent), request(adapter.Idempotent), false},
		"a read, of an at-most-once failover": {failover(retry.AtMostOnce), retry.Idempotent, false},
	} {
		for how, leaving := range leavers {
			t.Run(name+", "+how, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					writes := retrytest.NewScript(nil)
					inner := calling(instant(1), c.op(leaving(t, c.write(writes.Run))))
					err := retry.Policy{MaxAttempts: 4, Backoff: retry.Constant(time.Minute)}.Do(t.Context(), retry.Idempotent(inner))
					time.Sleep(time.Hour)
					require.NotZero(t, writes.Calls())
					assert.Equal(t, c.stops, writes.Calls() == 1, writes.Calls())
					assert.Equal(t, c.stops, errors.Is(err, retry.ErrUncertain), err)
				})
			})
		}
	}
}

func TestWriteUnderASuccessThatWasCheckpointedMayBeRepeated(t *testing.T) {
	puts := retrytest.NewScript(errLost, nil)
	var session context.Context
	require.NoError(t, instant(2).Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		if session == nil {
			session, _ = retry.SendOnce(ctx, instant(1), func(ctx context.Context) (context.Context, error) { return ctx, nil }) //nolint:fatcontext // set once
			retry.Checkpoint(ctx)
		}
		return adapter.Do(session, instant(1), adapter.Request{Kind: adapter.Idempotent}, puts.Run)
	})))
	assert.Equal(t, 2, puts.Calls())
}
