package retry_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

// A queue that stores State and calls Decide behaves as Do does.
func TestDecideAgreesWithDo(t *testing.T) {
	scripts := [][]error{
		{errLost}, {errDown}, {errDown, errLost, status(401)}, {hinted(429, "2")}, {hinted(503, "30")},
		{hinted(429, "90")}, {errLost, status(409), errBoom},
	}
	for _, steps := range scripts {
		for _, op := range []retry.Op{{Idempotent: true}, {AtMostOnce: true}, {Key: "k"}, {Key: "k", KeyRetention: time.Second}} {
			p, clock := fake(6)
			p.Timeout = 100 * time.Second
			now, stored, waits := clock.Now(), []byte("{}"), []time.Duration(nil)

			var d retry.Decision
			for script := retrytest.NewScript(steps...); d.Reason == nil; now = now.Add(d.Wait) {
				var state retry.State
				require.NoError(t, json.Unmarshal(stored, &state))
				err := script.Run(t.Context())
				if d = p.Decide(op, state, retry.Failure{Verdict: p.Classify(op, err), End: now}, 0.5); d.Reason == nil {
					waits = append(waits, d.Wait)
				}
				stored, err = json.Marshal(d.State)
				require.NoError(t, err)
			}

			op.Run = retrytest.NewScript(steps...).Run
			e := asError(t, p.Do(t.Context(), op))
			assert.Equal(t, e.Reason, d.Reason)
			assert.Equal(t, e.Attempts, d.State.Attempts)
			assert.Equal(t, e.Effect, d.State.Effect)
			assert.Equal(t, e.RetryAt, d.RetryAt)
			assert.Equal(t, clock.Sleeps(), waits)
		}
	}
}

func TestDecide(t *testing.T) {
	op := retry.Op{Idempotent: true}
	p := retry.Policy{
		Clock: struct{ retry.Clock }{}, // any use of it panics
		Rand:  func() float64 { panic("not pure") },
	}

	assert.Equal(t,
		retry.Decision{Wait: 25 * ms, State: retry.State{Attempts: 1, Count: 2, Retries: 1, Effect: retry.EffectNone}},
		p.Decide(op, retry.State{}, retry.Failure{Verdict: notSent, Cost: 2, End: noon}, 0.25))

	d := p.Decide(op, retry.State{}, retry.Failure{Verdict: notSent, Unsafe: errBoom}, 0)
	assert.Equal(t, retry.ErrUncertain, d.Reason)
	assert.Equal(t, retry.EffectUnknown, d.State.Effect)

	d = p.Decide(op, retry.State{Deadline: noon}, retry.Failure{Verdict: transient, End: noon}, 0)
	assert.Equal(t, context.DeadlineExceeded, d.Reason)

	assert.ErrorIs(t, p.Decide(retry.Op{}, retry.State{}, retry.Failure{Verdict: notSent}, 0).Reason, retry.ErrKeyRequired)
	assert.ErrorIs(t, retry.Policy{Budget: -1}.Decide(op, retry.State{}, retry.Failure{Verdict: notSent}, 0).Reason, retry.ErrInvalid)
}
