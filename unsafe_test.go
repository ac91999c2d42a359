package retry_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/retrytest"
)

// Each of these makes one write, which gets a 504.
var writers = map[string]func(write runFunc) runFunc{
	"at most once": func(write runFunc) runFunc { return calling(instant(1), retry.AtMostOnce(write)) },
	"its own key":  func(write runFunc) runFunc { return calling(instant(1), keyed("k:step", write)) },
	"another key":  func(write runFunc) runFunc { return calling(instant(1), keyed("other", write)) },
	"keyless": func(write runFunc) runFunc {
		return func(ctx context.Context) error { return adapter.Do(ctx, instant(1), adapter.Request{}, write) }
	},
	"at most once, in an idempotent op": func(write runFunc) runFunc {
		return calling(instant(1), retry.Idempotent(calling(instant(1), retry.AtMostOnce(write))))
	},
	"another key, in an idempotent op": func(write runFunc) runFunc {
		return calling(instant(1), retry.Idempotent(calling(instant(1), keyed("other", write))))
	},
	"its own key, in a failover": func(write runFunc) runFunc {
		return calling(retry.Policy{NoRetries: true}, retry.Failover(keyed("k", write), keyed("k", write)))
	},
}

func TestAnErrorStopsTheOpsThatTheContextWouldHave(t *testing.T) {
	wrappers := map[string]func(error) error{
		"as it is": func(err error) error { return err },
		"wrapped":  func(err error) error { return retry.Transient(fmt.Errorf("charge: %w", err)) },
		"joined":   func(err error) error { return errors.Join(errLost, err) },
	}
	stopped := 0
	for name, writer := range writers {
		for _, op := range []retry.Op{{Idempotent: true}, {Key: "k"}} {
			for how, wrap := range wrappers {
				writes := func(passOn bool) (int, error) {
					script, outer := retrytest.NewScript(status(504)), t.Context()
					op.Run = func(ctx context.Context) error {
						if !passOn {
							ctx = outer
						}
						return wrap(writer(script.Run)(ctx))
					}
					err := instant(3).Do(outer, op)
					return script.Calls(), err
				}
				want, _ := writes(true)
				got, err := writes(false)
				assert.Equal(t, want, got, "%s, %s, key %q", name, how, op.Key)
				assert.ErrorIs(t, err, retry.ErrUncertain)

				policy := instant(3)
				err = wrap(writer(retrytest.NewScript(status(504)).Run)(t.Context()))
				next := policy.Decide(op, retry.State{}, retry.Failure{Err: err, Verdict: policy.Classify(op, err), End: time.Now()}, 0)
				assert.Equal(t, want == 1, errors.Is(next.Reason, retry.ErrUncertain), "Decide: %s, %s, key %q", name, how, op.Key)
				if want == 1 {
					stopped++
				}
			}
		}
	}
	assert.Equal(t, 8*len(wrappers), stopped, "three stop any op, and two more a keyed one")
}

func TestAnUncertainErrorThatSaysNoMoreStopsAnyOp(t *testing.T) {
	final := &retry.StatusError{Code: 503, Header: http.Header{"Outcome-Uncertain": {"final"}}}
	for _, failure := range []error{fmt.Errorf("sms: %w", retry.ErrUncertain), &retry.Error{Reason: retry.ErrUncertain, Err: errLost}, final} {
		script := retrytest.NewScript(retry.Transient(failure))
		assert.ErrorIs(t, instant(3).Do(t.Context(), retry.Idempotent(script.Run)), retry.ErrUncertain)
		assert.Equal(t, 1, script.Calls(), failure)
	}

	script := retrytest.NewScript(retry.Transient(&retry.Error{Reason: retry.ErrExhausted, Err: errLost}), nil)
	assert.NoError(t, instant(3).Do(t.Context(), retry.Idempotent(script.Run)))
}

func TestAnErrorFromANewWorkflowStopsOnlyTheOpsInIt(t *testing.T) {
	token := retrytest.NewScript(status(504), nil)
	require.NoError(t, instant(3).Do(t.Context(), keyed("k", func(ctx context.Context) error {
		return writers["keyless"](token.Run)(retry.NewWorkflow(ctx))
	})))

	sms := retrytest.NewScript(status(504))
	assert.ErrorIs(t, instant(1).Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		apart := retry.NewWorkflow(ctx)
		return instant(3).Do(apart, keyed("k", func(context.Context) error { return writers["at most once"](sms.Run)(apart) }))
	})), retry.ErrUncertain)
	assert.Equal(t, 1, sms.Calls())
}

func TestReconcileSettlesWhatAnErrorTold(t *testing.T) {
	script, outer := retrytest.NewScript(status(504), nil), t.Context()
	op := keyed("k", func(context.Context) error { return writers["at most once"](script.Run)(outer) })
	op.Reconcile = func(context.Context) (retry.Effect, error) { return retry.EffectNone, nil }
	assert.NoError(t, instant(3).Do(outer, op))

	err := writers["at most once"](retrytest.NewScript(status(504)).Run)(outer)
	settled := retry.Failure{Err: err, Verdict: retry.Verdict{Class: retry.ClassTransient, Effect: retry.EffectNone}}
	assert.NoError(t, instant(3).Decide(op, retry.State{}, settled, 0).Reason)
}

func TestAnIdempotentOpDoesNotRepeatAKeyThatHasLapsed(t *testing.T) {
	for wait, writes := range map[time.Duration]int{time.Minute: 2, time.Hour: 1} {
		policy, _ := fake(2)
		policy.Backoff = retry.Constant(wait)
		charge := retrytest.NewScript()
		err := policy.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
			if err := instant(1).Do(ctx, retry.Op{Key: "k", KeyRetention: 10 * time.Minute, Run: charge.Run}); err != nil {
				return err
			}
			return errLost
		}))
		assert.Equal(t, writes, charge.Calls())
		assert.Equal(t, writes == 1, errors.Is(err, retry.ErrUncertain))
	}
}
