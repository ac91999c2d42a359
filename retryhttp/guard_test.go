package retryhttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

// sdk is a client library of the worst kind: it repeats whatever fails, and
// returns its last failure in a form that no classifier knows.
func sdk(client *http.Client, attempts int, method, url string, header ...string) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		for range attempts {
			if err = call(client, request(ctx, method, url, "payload", header...)); err == nil {
				return nil
			}
		}
		return fmt.Errorf("sdk: %v", err) //nolint:errorlint // flattened on purpose
	}
}

func TestGuardNeverRetries(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t, reply(503), drop)
		client := o.guarded(retryhttp.Guard{AddKey: true})

		body, err := fetch(client, request(t.Context(), "GET", o.URL, ""))
		assert.Equal(t, "Service Unavailable", body)
		assert.Equal(t, 503, statusOf(t, err))

		err = call(client, request(t.Context(), "POST", o.URL, "x"))
		assert.Equal(t, retry.Verdict{Class: retry.ClassTransient}, retry.Classify(err))
		assert.Equal(t, []string{"", ""}, o.keys(), "nor makes up a key")

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		assert.ErrorIs(t, call(client, request(ctx, "GET", o.URL, "")), context.Canceled)
	})
}

func TestGuardedLoopDoesNotMultiply(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t)
		for _, failure := range []http.HandlerFunc{reply(503), reply(429), drop, truncate} {
			for _, c := range []struct{ outer, inner, budget, want int }{{3, 3, 0, 3}, {3, 4, 0, 4}, {10, 3, 0, 10}, {3, 1, 0, 3}, {3, 3, 2, 2}} {
				o.play(failure)
				policy := retry.Policy{MaxAttempts: c.outer, Budget: c.budget, Backoff: retry.Constant(0)}
				require.Error(t, policy.Do(t.Context(), retry.Idempotent(sdk(o.guarded(retryhttp.Guard{}), c.inner, "POST", o.URL))))
				assert.Len(t, o.received(), c.want, c)
			}
		}
	})
}

func TestGuardCountsParallelFailuresOnce(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		const width = 5
		var together sync.WaitGroup
		o := p.serve(t, func(w http.ResponseWriter, _ *http.Request) {
			together.Done()
			together.Wait()
			w.WriteHeader(http.StatusServiceUnavailable)
		})
		require.Error(t, instant.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
			var wg sync.WaitGroup
			together.Add(width)
			for range width {
				wg.Go(func() { assert.Error(t, sdk(o.guarded(retryhttp.Guard{}), 1, "GET", o.URL)(ctx)) })
			}
			wg.Wait()
			return errors.New("some failed")
		})))
		assert.Len(t, o.received(), 3*width)
	})
}

func TestGuardDoesNotStarveALongAttempt(t *testing.T) {
	o, clock := protocol(1).serve(t), retrytest.NewClock()
	poll := sdk(o.guarded(retryhttp.Guard{}), 1, "GET", o.URL)
	require.NoError(t, retry.Policy{MaxAttempts: 2, Clock: clock}.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		if attempt, _ := retry.AttemptFrom(ctx); attempt.Number == 1 {
			return retry.Transient(io.EOF)
		}
		o.play(reply(404), reply(404), reply(200), reply(503), reply(200))
		for range 5 {
			_ = poll(ctx)
		}
		assert.Len(t, o.received(), 4, "only what looks like a retry is refused")
		clock.Advance(2 * time.Minute)
		return poll(ctx)
	})))
}

func TestGuardStopsAnSDKFromRepeatingAWrite(t *testing.T) {
	withKey := func(run func(context.Context) error) retry.Op { return keyed("k", run) }
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t)
		for _, client := range []*http.Client{o.guarded(retryhttp.Guard{}), o.client(retryhttp.Transport{})} {
			for _, op := range []func(func(context.Context) error) retry.Op{retry.AtMostOnce, withKey} {
				for _, failure := range []http.HandlerFunc{drop, truncate, reply(503), reply(500)} {
					o.play(reply(429), failure, reply(200))
					assert.ErrorIs(t, instant.Do(t.Context(), op(sdk(client, 5, "POST", o.URL))), retry.ErrUncertain)
					assert.Len(t, o.received(), 2)
				}
			}
		}

		o.play(drop, reply(200))
		madeUp := sdk(o.guarded(retryhttp.Guard{}), 3, "POST", o.URL, keyHeader, "the-sdks-own")
		assert.ErrorIs(t, instant.Do(t.Context(), retry.AtMostOnce(madeUp)), retry.ErrUncertain)
		assert.Len(t, o.received(), 1, "at most once means that, key or no key")

		o.play(drop, reply(200))
		vouching := o.guarded(retryhttp.Guard{Idempotent: func(*http.Request) bool { return true }})
		assert.NoError(t, instant.Do(t.Context(), withKey(sdk(vouching, 1, "POST", o.URL))), "a key in the body")
	})
}

func TestGuardRefusesOnlyTheWriteInDoubt(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t, reply(200), reply(200), reply(502), reply(200))
		client := o.guarded(retryhttp.Guard{})
		require.NoError(t, instant.Do(t.Context(), retry.AtMostOnce(func(ctx context.Context) error {
			send := func(method, path string) error { return call(client, request(ctx, method, o.URL+path, "x")) }
			require.NoError(t, errors.Join(send("POST", "/a"), send("POST", "/a")))
			require.Error(t, send("POST", "/a"))

			err := send("POST", "/a")
			assert.ErrorIs(t, err, retry.ErrUncertain)
			assert.Equal(t, 502, statusOf(t, err), "the refusal holds the last real failure")
			stopper, _ := errors.AsType[interface {
				error
				RetryableError() bool
			}](err)
			assert.False(t, stopper.RetryableError())

			return errors.Join(send("POST", "/b"), send("PATCH", "/a"), send("GET", "/a"))
		})))
		assert.Len(t, o.received(), 6)
	})
}

func TestReconcileLiftsTheRefusal(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t, drop, reply(200))
		op := retry.AtMostOnce(sdk(o.guarded(retryhttp.Guard{}), 3, "POST", o.URL))
		op.Reconcile = func(context.Context) (retry.Effect, error) { return retry.EffectNone, nil }
		require.NoError(t, instant.Do(t.Context(), op))
		assert.Len(t, o.received(), 2)
	})
}

func TestGuardClassifiesForTheSDK(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t)
		for _, status := range []int{400, 401, 429, 501, 503} {
			o.play(reply(status))
			err := retry.Policy{MaxAttempts: 1}.Do(t.Context(), retry.AtMostOnce(sdk(o.guarded(retryhttp.Guard{}), 1, "POST", o.URL)))
			assert.Equal(t, retry.ClassifyStatus(status), retry.Classify(err), status)
		}

		o.play(reply(429, "Retry-After", "4"), reply(200))
		clock := retrytest.NewClock()
		policy := retry.Policy{Clock: clock, Rand: func() float64 { return 0 }}
		require.NoError(t, policy.Do(t.Context(), retry.AtMostOnce(sdk(o.guarded(retryhttp.Guard{}), 1, "POST", o.URL))))
		assert.Equal(t, []time.Duration{4 * time.Second}, clock.Sleeps())
	})
}

func TestGuardKeepsABudgetWithNoOp(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t, reply(503))
		ctx, client := retry.WithBudget(t.Context(), retry.NewBudget(2)), o.guarded(retryhttp.Guard{})
		require.Error(t, sdk(client, 5, "GET", o.URL)(ctx))
		err := call(client, request(ctx, "GET", o.URL, ""))
		assert.ErrorIs(t, err, retry.ErrBudget)
		assert.Equal(t, 503, statusOf(t, err))
		assert.Len(t, o.received(), 2)
	})
}

func TestOnlySDKCallsThatGaveUpCostTheOp(t *testing.T) {
	const id = "Amz-Sdk-Invocation-Id"
	o := protocol(1).serve(t)
	client := o.guarded(retryhttp.Guard{})
	for name, c := range map[string]struct {
		steps []http.HandlerFunc
		calls []string // the SDK's name for each
		tries int
		runs  int
	}{
		"recovered":              {[]http.HandlerFunc{reply(503), reply(503), reply(503), reply(200)}, []string{""}, 4, 3},
		"expected refusals":      {[]http.HandlerFunc{reply(404)}, []string{"", "", ""}, 1, 3},
		"another call succeeded": {[]http.HandlerFunc{reply(503), reply(503), reply(503), reply(200)}, []string{"a", "b"}, 3, 1},
		"throttled with a 400":   {[]http.HandlerFunc{reply(400)}, []string{"a", "b"}, 3, 1},
	} {
		o.play(c.steps...)
		err := instant.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
			for _, name := range c.calls {
				_ = sdk(client, c.tries, "GET", o.URL, id, name)(ctx)
			}
			return retry.Transient(errors.New("something else failed"))
		}))
		assert.Equal(t, c.runs, callError(t, err).Attempts, name)
	}
}

func TestGuardRefusesToRepeatASuccessThatTheSDKDisowns(t *testing.T) {
	o := protocol(1).serve(t, reply(200))
	send := func(ctx context.Context, id string) error {
		return call(o.guarded(retryhttp.Guard{}), request(ctx, "POST", o.URL, "x", "Amz-Sdk-Invocation-Id", id))
	}
	err := instant.Do(t.Context(), retry.AtMostOnce(func(ctx context.Context) error {
		require.NoError(t, errors.Join(send(ctx, "a"), send(ctx, "b")))
		return send(ctx, "a")
	}))
	assert.ErrorIs(t, err, retry.ErrUncertain)
	assert.Len(t, o.received(), 2)
}

func TestGuardCountsAResendThatSucceededAndThenFailed(t *testing.T) {
	o := protocol(1).serve(t, reply(429), drop, redirectTo(301, "/page"), reply(503))

	err := retry.Policy{MaxAttempts: 5, Backoff: retry.Constant(0)}.Do(t.Context(), retry.Idempotent(func(ctx context.Context) (err error) {
		for range 2 {
			err = call(o.guarded(retryhttp.Guard{}), request(ctx, "GET", o.URL, ""))
		}
		return err
	}))

	assert.ErrorIs(t, err, retry.ErrExhausted)
	assert.Len(t, o.received(), 1+5, "the redirect, and the failures")
}

func TestGuardCountsAnSDKsRetryOfAConflict(t *testing.T) {
	o := protocol(1).serve(t, reply(409), reply(429))

	err := instant.Do(t.Context(), retry.Idempotent(sdk(o.guarded(retryhttp.Guard{}), 2, "DELETE", o.URL)))

	assert.ErrorIs(t, err, retry.ErrExhausted)
	assert.Len(t, o.received(), 3)
}

func TestWrappedRetryIfKeepsAGuardsProof(t *testing.T) {
	always := retry.RetryIf(func(error) bool { return true })
	for want, classifier := range map[int]retry.Classifier{
		2: func(err error) retry.Verdict { return always(err) },
		1: func(error) retry.Verdict { return retry.Verdict{Class: retry.ClassTransient} }, // which says that it may have happened
	} {
		o := protocol(1).serve(t, reply(429), reply(200))
		p := retry.Policy{Backoff: retry.Constant(0), Classifier: classifier}
		err := p.Do(t.Context(), retry.AtMostOnce(sdk(o.guarded(retryhttp.Guard{}), 1, "POST", o.URL)))
		assert.Equal(t, want == 2, err == nil, err)
		assert.Len(t, o.received(), want)
	}
}
