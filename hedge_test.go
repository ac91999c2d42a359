package retry_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

// A leg is how one attempt of a Hedge goes.
type leg struct {
	takes time.Duration
	err   error
}

// legs returns Hedge's function, whose value is the attempt's number. The last leg repeats.
func legs(started *atomic.Int64, all ...leg) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) {
		started.Add(1)
		attempt, _ := retry.AttemptFrom(ctx)
		l := all[min(attempt.Number, len(all))-1]
		select {
		case <-time.After(l.takes):
			return attempt.Number, l.err
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// eager hedges after a second, as often as it is asked to.
func eager() *retry.Hedger { return &retry.Hedger{Delay: time.Second, Extra: 100} }

func TestHedge(t *testing.T) {
	s, slow := time.Second, leg{takes: time.Minute}
	for name, c := range map[string]struct {
		policy          retry.Policy
		legs            []leg
		winner, started int
		took            time.Duration
		reason          error
	}{
		"fast":                      {retry.Policy{}, []leg{{takes: ms}}, 1, 1, ms, nil},
		"the hedge wins":            {retry.Policy{}, []leg{slow, {takes: ms}}, 2, 2, s + ms, nil},
		"the first still wins":      {retry.Policy{}, []leg{{takes: 1500 * ms}, slow}, 1, 2, 1500 * ms, nil},
		"MaxAttempts bounds them":   {retry.Policy{}, []leg{slow}, 1, 3, time.Minute, nil},
		"and so does a budget":      {retry.Policy{Budget: 2}, []leg{slow}, 1, 2, time.Minute, nil},
		"and NoRetries":             {retry.Policy{NoRetries: true}, []leg{slow}, 1, 1, time.Minute, nil},
		"a failed hedge is no end":  {retry.Policy{}, []leg{slow, {ms, errLost}, {takes: ms}}, 3, 3, 2*s + ms, nil},
		"but a hint stops more":     {retry.Policy{}, []leg{slow, {ms, hinted(429, "1")}}, 1, 2, time.Minute, nil},
		"a fast failure is retried": {retry.Policy{Backoff: retry.Constant(5 * s)}, []leg{{ms, errLost}, slow, {takes: ms}}, 3, 3, 6*s + 2*ms, nil},
		"all fail":                  {retry.Policy{}, []leg{{10 * s, errLost}}, 0, 3, 12 * s, retry.ErrExhausted},
		"any that fails can end it": {retry.Policy{MaxAttempts: 9}, []leg{{10 * s, errLost}, {ms, status(404)}}, 0, 2, 10 * s, retry.ErrNotRetryable},
		"Timeout":                   {retry.Policy{Timeout: 5 * s}, []leg{slow}, 0, 3, 5 * s, context.DeadlineExceeded},
		"an earlier hint is kept": {
			retry.Policy{Rand: func() float64 { return 0 }}, []leg{{3 * s, errLost}, {s / 2, hinted(429, "10")}, {}}, 3, 3, 11*s + s/2, nil,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			var started atomic.Int64
			began := time.Now()

			winner, err := retry.Hedge(t.Context(), c.policy, eager(), legs(&started, c.legs...))

			assert.ErrorIs(t, err, c.reason, name)
			assert.Equal(t, c.winner, winner, name)
			assert.EqualValues(t, c.started, started.Load(), name)
			assert.Equal(t, c.took, time.Since(began), name)
			if err != nil {
				assert.Equal(t, c.started, asError(t, err).Attempts, name)
				assert.Len(t, asError(t, err).History, c.started, name)
			}
		})
	}
}

func TestLosersAreCancelledNotAwaitedAndNoFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, seen := kinds(retry.Policy{Breaker: &retry.Breaker{Failures: 1}, Throttle: retry.NewThrottle(0, 0)})
		cancelled, finish := make(chan struct{}), make(chan struct{})

		_, err := retry.Hedge(t.Context(), p, eager(), func(ctx context.Context) (int, error) {
			if attempt, _ := retry.AttemptFrom(ctx); attempt.Number == 1 {
				<-ctx.Done()
				close(cancelled)
				<-finish
				return 0, errLost
			}
			return 0, nil
		})

		require.NoError(t, err)
		<-cancelled
		close(finish)
		synctest.Wait()
		assert.Equal(t, []string{"attempt", "hedge", "attempt", "success"}, *seen)
		assert.NoError(t, p.Do(t.Context(), retry.Idempotent(succeed)))
	})
}

func TestALoserThatOutlivesItsHedgeIsStillItself(t *testing.T) {
	for name, around := range map[string]func(context.Context, func(context.Context) error) error{
		"alone": func(ctx context.Context, run func(context.Context) error) error { return run(ctx) },
		"nested": func(ctx context.Context, run func(context.Context) error) error {
			return retry.Policy{}.Do(ctx, retry.Idempotent(run))
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			var started atomic.Int64
			err := around(t.Context(), func(ctx context.Context) error {
				_, err := retry.Hedge(ctx, retry.Policy{}, eager(), func(ctx context.Context) (int, error) {
					number := int(started.Add(1))
					if number == 3 {
						return 0, nil
					}
					time.Sleep(time.Minute)
					for _, ctx := range []context.Context{ctx, retry.WithBudget(ctx, retry.NewBudget(1))} {
						attempt, _ := retry.AttemptFrom(ctx)
						assert.Equal(t, number, attempt.Number, name)
						assert.Error(t, retry.Commit(ctx), name)
					}
					detached := context.WithoutCancel(ctx)
					assert.Error(t, retry.Policy{}.Do(detached, retry.Idempotent(retry.Commit)), name)
					assert.ErrorIs(t, retry.Policy{}.Do(detached, retry.AtMostOnce(succeed)), retry.ErrInvalid, name)
					return 0, ctx.Err()
				})
				time.Sleep(time.Hour)
				return err
			})
			assert.NoError(t, err, name)
			assert.EqualValues(t, 3, started.Load(), name)
		})
	}
}

func TestALateLosersCallDoesNotStopTheEnclosingRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		err := retry.Policy{MaxAttempts: 3}.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
			_, err := retry.Hedge(ctx, retry.Policy{}, eager(), func(ctx context.Context) (int, error) {
				if attempt, _ := retry.AttemptFrom(ctx); attempt.Number > 1 {
					return 0, nil
				}
				time.Sleep(time.Minute)
				return 0, retry.Policy{}.Do(ctx, retry.Idempotent(succeed))
			})
			require.NoError(t, err)
			err = retry.Policy{MaxAttempts: 1}.Do(ctx, retry.Idempotent(func(context.Context) error { return errLost }))
			time.Sleep(time.Hour)
			return errors.New(err.Error()) // as an SDK that hides the cause
		}))
		assert.ErrorIs(t, err, retry.ErrExhausted)
		assert.Equal(t, 3, asError(t, err).Attempts)
	})
}

func TestALateLosersCallDoesNotHideAFailureFromTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := retry.Policy{MaxAttempts: 1, Breaker: &retry.Breaker{Failures: 1}}
		err := p.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
			_, err := retry.Hedge(ctx, retry.Policy{}, eager(), func(ctx context.Context) (int, error) {
				if attempt, _ := retry.AttemptFrom(ctx); attempt.Number > 1 {
					return 0, nil
				}
				time.Sleep(time.Minute)
				return 0, p.Do(ctx, retry.Idempotent(succeed))
			})
			require.NoError(t, err)
			time.Sleep(time.Hour)
			return errLost
		}))
		require.ErrorIs(t, err, errLost)
		assert.ErrorIs(t, p.Do(t.Context(), retry.Idempotent(succeed)), retry.ErrOpen)
	})
}

func TestAGoroutineThatAHedgeLeftBehindIsNotNestedInIt(t *testing.T) {
	detached, err := retry.Hedge(t.Context(), retry.Policy{}, new(retry.Hedger), func(ctx context.Context) (context.Context, error) {
		return context.WithoutCancel(ctx), nil
	})
	require.NoError(t, err)
	assert.NoError(t, retry.Policy{}.Do(detached, retry.AtMostOnce(succeed)))
}

func TestHedgeFollowsAFakeClock(t *testing.T) {
	clock := retrytest.NewManualClock()
	go func() {
		assert.NoError(t, clock.AwaitSleepers(t.Context(), 1))
		clock.Advance(time.Second)
	}()
	run := func(ctx context.Context) (int, error) {
		attempt, _ := retry.AttemptFrom(ctx)
		if attempt.Number == 1 {
			<-ctx.Done()
		}
		return attempt.Number, ctx.Err()
	}
	for _, p := range []retry.Policy{{Clock: clock}, {Clock: retrytest.NewClock(), MaxAttempts: 2}} {
		winner, err := retry.Hedge(t.Context(), p, eager(), run)
		require.NoError(t, err)
		assert.Equal(t, 2, winner)
	}
}

func TestZeroHedgerCutsTheTailWithinItsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const calls = 4000
		var hedger retry.Hedger
		var requests atomic.Int64
		random := rand.New(rand.NewPCG(1, 2))
		phase := func(latency func() time.Duration) (took []time.Duration) {
			requests.Store(0)
			for range calls {
				began := time.Now()
				_, err := retry.Hedge(t.Context(), retry.Policy{}, &hedger, legs(&requests, leg{takes: latency()}, leg{takes: latency()}, leg{takes: latency()}))
				require.NoError(t, err)
				took = append(took, time.Since(began))
			}
			assert.LessOrEqual(t, requests.Load(), int64(calls*1.05))
			return slices.Sorted(slices.Values(took))
		}

		took := phase(func() time.Duration {
			if random.IntN(100) == 0 {
				return time.Second
			}
			return 5*ms + time.Duration(random.Int64N(int64(10*ms)))
		})
		assert.Less(t, took[calls*999/1000], 50*ms)

		slower := time.Second
		phase(func() time.Duration { slower += slower / 2000; return slower })
		assert.Greater(t, requests.Load(), int64(calls*1.04), "every call is slower than the last, so all want a hedge")
	})
}

func TestHedgesAndNestedRetriesShareOneLimit(t *testing.T) {
	for _, takes := range []time.Duration{ms, 700 * ms, 1500 * ms, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			var requests atomic.Int64
			_, err := retry.Hedge(t.Context(), instant(4), eager(), func(ctx context.Context) (int, error) {
				return retry.Get(ctx, instant(4), legs(&requests, leg{takes, errLost}))
			})
			assert.ErrorIs(t, err, retry.ErrExhausted)
			assert.EqualValues(t, 4, requests.Load(), takes)
		})
	}
}

func TestWriteInsideAHedge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var writes atomic.Int64
		write := func(context.Context) error { writes.Add(1); time.Sleep(time.Minute); return nil }
		hedged := func(op retry.Op) error {
			_, err := retry.Hedge(t.Context(), retry.Policy{}, eager(), func(ctx context.Context) (int, error) {
				return 0, layers(calling(instant(1), op), 1)(ctx)
			})
			return err
		}

		require.NoError(t, hedged(keyed("k", write)))
		assert.EqualValues(t, 1, writes.Load(), "it stops further hedges")
		assert.ErrorIs(t, hedged(retry.AtMostOnce(write)), retry.ErrInvalid)
		assert.ErrorIs(t, hedged(retry.Failover(retry.Idempotent(write), retry.AtMostOnce(write))), retry.ErrInvalid)
		assert.EqualValues(t, 1, writes.Load())
	})
}

func TestOnlyOneHedgeCommits(t *testing.T) {
	for _, result := range []error{nil, errLost} {
		synctest.Test(t, func(t *testing.T) {
			var outputs atomic.Int64
			winner, err := retry.Hedge(t.Context(), retry.Policy{MaxAttempts: 9}, eager(), func(ctx context.Context) (int, error) {
				attempt, _ := retry.AttemptFrom(ctx)
				switch attempt.Number {
				case 1: // it ignores its cancellation, and would succeed first
					time.Sleep(3 * time.Second)
					return 1, nil
				case 2:
					time.Sleep(2 * time.Second)
				}
				if err := retry.Commit(ctx); err != nil {
					return 0, err
				}
				outputs.Add(1)
				time.Sleep(time.Minute)
				return attempt.Number, result
			})
			assert.EqualValues(t, 1, outputs.Load())
			if assert.ErrorIs(t, err, result); err == nil {
				assert.Equal(t, 3, winner)
			} else {
				assert.Equal(t, 3, asError(t, err).Attempts)
			}
		})
	}
}

func TestPanicInAHedgeReachesTheCaller(t *testing.T) {
	assert.PanicsWithValue(t, "oops", func() {
		_, _ = retry.Hedge(t.Context(), retry.Policy{}, eager(), func(context.Context) (int, error) { panic("oops") })
	})

	returned := make(chan bool)
	go func() {
		defer close(returned)
		_, _ = retry.Hedge(t.Context(), retry.Policy{}, eager(), func(context.Context) (int, error) { runtime.Goexit(); return 0, nil })
		returned <- true
	}()
	assert.False(t, <-returned, "and so does Goexit, as from t.FailNow")
}

func TestLatePanicInAHedgeIsNotSwallowed(t *testing.T) {
	if os.Getenv("RETRY_TEST_LATE_PANIC") != "" {
		_, err := retry.Hedge(t.Context(), retry.Policy{Clock: retrytest.NewClock()}, eager(), func(ctx context.Context) (int, error) {
			if attempt, _ := retry.AttemptFrom(ctx); attempt.Number == 1 {
				<-ctx.Done()
				panic("the loser's panic")
			}
			return 0, nil
		})
		require.NoError(t, err)
		select {} // until the panic ends the process
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
	child.Env = append(os.Environ(), "RETRY_TEST_LATE_PANIC=1")
	output, err := child.CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(output), "panic: the loser's panic")
}

func TestInvalidHedgeRunsNothing(t *testing.T) {
	var started atomic.Int64
	for _, h := range []*retry.Hedger{nil, {Delay: -1}, {Extra: -1}, {Extra: math.NaN()}} {
		_, err := retry.Hedge(t.Context(), retry.Policy{}, h, legs(&started, leg{}))
		assert.ErrorIs(t, err, retry.ErrInvalid)
		assert.ErrorContains(t, err, "Hedger")
	}
	_, err := retry.Hedge[int](t.Context(), retry.Policy{}, eager(), nil)
	assert.ErrorIs(t, err, retry.ErrInvalid)
	assert.Zero(t, started.Load())
}

func TestHedgesInsideHedgesShareOneLimit(t *testing.T) {
	for _, inner := range []time.Duration{300 * ms, time.Second, 1500 * ms} {
		synctest.Test(t, func(t *testing.T) {
			var requests atomic.Int64
			_, err := retry.Hedge(t.Context(), instant(3), eager(), func(ctx context.Context) (int, error) {
				return retry.Hedge(ctx, instant(3), &retry.Hedger{Delay: inner, Extra: 100}, legs(&requests, leg{time.Minute, errLost}))
			})
			assert.ErrorIs(t, err, retry.ErrExhausted)
			assert.EqualValues(t, 3, requests.Load(), inner)
		})
	}
}

func TestFailoverWithAKeyedWriteIsRefusedInsideAHedge(t *testing.T) {
	write := retrytest.NewScript()
	nested := retry.Idempotent(calling(instant(1), keyed("k", write.Run)))
	for _, op := range []retry.Op{
		retry.Failover(keyed("k", write.Run), keyed("k", write.Run)),
		retry.Failover(retry.Idempotent(write.Run), keyed("k", write.Run)),
		retry.Failover(nested, nested),
	} {
		_, err := retry.Hedge(t.Context(), retry.Policy{}, eager(), func(ctx context.Context) (int, error) {
			return 0, layers(calling(instant(2), op), 1)(ctx)
		})
		assert.ErrorIs(t, err, retry.ErrInvalid)
		assert.ErrorContains(t, err, "two receivers")
	}
	assert.Zero(t, write.Calls())
}

func TestFinalAnswerToTheOriginalAttemptEndsTheRace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int64
		began := time.Now()
		_, err := retry.Hedge(t.Context(), retry.Policy{Timeout: time.Hour}, eager(), legs(&started, leg{1500 * ms, status(404)}, leg{takes: 2 * time.Hour}))
		assert.Equal(t, retry.ErrNotRetryable, asError(t, err).Reason)
		assert.ErrorContains(t, err, "404")
		assert.Equal(t, 2, asError(t, err).Attempts)
		assert.Equal(t, retry.EffectUnknown, asError(t, err).Effect, "the hedge was still running")
		assert.Equal(t, 1500*ms, time.Since(began))
	})
}

func TestWriteThatStartsAfterItsCallHasReturnedIsToldToTheOpAround(t *testing.T) {
	for name, leave := range map[string]func(ctx context.Context, late runFunc){
		"a hedge's loser": func(ctx context.Context, late runFunc) {
			_, _ = retry.Hedge(ctx, retry.Policy{}, eager(), func(ctx context.Context) (int, error) {
				if attempt, _ := retry.AttemptFrom(ctx); attempt.Number == 1 {
					return 0, late(context.WithoutCancel(ctx))
				}
				return 0, nil
			})
		},
		"a call on a goroutine": func(ctx context.Context, late runFunc) {
			_ = layers(func(ctx context.Context) error {
				go layers(late, 1)(ctx) //nolint:errcheck // nobody waits for it
				time.Sleep(time.Second)
				return nil
			}, 1)(ctx)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			write := retrytest.NewScript()
			err := instant(3).Do(t.Context(), retry.AtMostOnce(func(ctx context.Context) error {
				leave(ctx, func(ctx context.Context) error {
					time.Sleep(time.Minute)
					return instant(1).Do(ctx, keyed(retry.NewKey(), write.Run))
				})
				time.Sleep(time.Hour)
				return errDown
			}))
			assert.ErrorIs(t, err, retry.ErrUncertain, name)
			assert.Equal(t, 1, write.Calls(), name)
		})
	}
}
