package adapter_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/outgoing"
	"github.com/retry/retry/retrytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	errLost = retry.Transient(errors.New("reply lost"))
	errDown = retry.NotSent(errors.New("not connected"))

	instant = retry.Policy{Backoff: retry.Constant(0)}
	once    = retry.Policy{MaxAttempts: 1}
)

type runFunc = func(context.Context) error

// sending returns an op's function that makes the request so many times, or until it succeeds.
func sending(times int, r adapter.Request, send runFunc) runFunc {
	return func(ctx context.Context) (err error) {
		for range times {
			if err = adapter.Do(ctx, once, r, send); err == nil {
				break
			}
		}
		return err
	}
}

func keyed(run runFunc) retry.Op { return retry.Op{Key: "k", Run: run} }

func callError(t *testing.T, err error) *retry.Error {
	t.Helper()
	e, _ := errors.AsType[*retry.Error](err)
	require.NotNil(t, e, "%v", err)
	return e
}

func TestWhichOpRefusesToRepeatWhichRequest(t *testing.T) {
	around := func(outer, inner func(runFunc) retry.Op) func(runFunc) retry.Op {
		return func(run runFunc) retry.Op { // the loop is between them, so each send has an inner op of its own
			return outer(func(ctx context.Context) error {
				_ = once.Do(ctx, inner(run))
				return once.Do(ctx, inner(run))
			})
		}
	}
	for name, c := range map[string]struct {
		op      func(runFunc) retry.Op
		request adapter.Request
		sends   int
	}{
		"keyless, in at-most-once":     {retry.AtMostOnce, adapter.Request{}, 1},
		"keyless, in keyed":            {keyed, adapter.Request{}, 1},
		"keyless, in idempotent":       {retry.Idempotent, adapter.Request{}, 2},
		"keyless, further down":        {around(keyed, keyed), adapter.Request{}, 1},
		"keyless, declared on the way": {around(keyed, retry.Idempotent), adapter.Request{}, 4},
		"idempotent":                   {retry.AtMostOnce, adapter.Request{Kind: adapter.Idempotent}, 2},
		"keyed":                        {retry.AtMostOnce, adapter.Request{Kind: adapter.Keyed, Key: "k"}, 2},
		"keyed by a loop above":        {retry.AtMostOnce, adapter.Request{Kind: adapter.Keyed, Key: "k", Guarded: true}, 1},
		"at most once":                 {keyed, adapter.Request{Kind: adapter.AtMostOnce}, 1},
	} {
		script := retrytest.NewScript(errLost)
		assert.ErrorIs(t, once.Do(t.Context(), c.op(sending(2, c.request, script.Run))), errLost, name)
		assert.Equal(t, c.sends, script.Calls(), name)
	}
}

func TestReconcileLiftsARefusalForEveryOpAround(t *testing.T) {
	script := retrytest.NewScript(errLost, nil)
	write := sending(1, adapter.Request{}, script.Run)
	require.NoError(t, once.Do(t.Context(), keyed(func(ctx context.Context) error {
		inner := retry.AtMostOnce(write)
		inner.Reconcile = func(context.Context) (retry.Effect, error) { return retry.EffectNone, nil }
		require.Error(t, once.Do(ctx, inner))
		return write(ctx)
	})))
}

func TestOpsKeyGoesWithOneRequest(t *testing.T) {
	require.NoError(t, once.Do(t.Context(), keyed(func(ctx context.Context) error {
		send := func(key retry.Key, content string) error {
			r := adapter.Request{Kind: adapter.Keyed, Key: key, Digest: func() string { return content }}
			return adapter.Do(ctx, once, r, retrytest.NewScript().Run)
		}
		assert.True(t, adapter.Owns(ctx, "k:step"))
		require.NoError(t, errors.Join(send("k", "a"), send("k", "a"), send("k:step", "b"), send("other", "c"), send("other", "d")))
		assert.ErrorIs(t, send("k", "b"), retry.ErrKeyConflict)
		return nil
	})))
}

func TestLoopAboveCountsAsOneCall(t *testing.T) {
	read := adapter.Request{Kind: adapter.Read, Guarded: true, Digest: func() string { return "x" }}
	for _, c := range []struct{ op, loop, sends int }{{3, 3, 3}, {3, 5, 5}, {10, 3, 10}} {
		script, p := retrytest.NewScript(errLost), instant
		p.MaxAttempts = c.op
		assert.ErrorIs(t, p.Do(t.Context(), retry.Idempotent(sending(c.loop, read, script.Run))), retry.ErrExhausted)
		assert.Equal(t, c.sends, script.Calls(), c)
	}

	script := retrytest.NewScript(&adapter.SendError{Err: errLost, Signals: adapter.Signals{Exhausted: true}})
	assert.ErrorContains(t, instant.Do(t.Context(), retry.Idempotent(sending(3, read, script.Run))), "used up its own retries")
	assert.Equal(t, 1, script.Calls())

	script = retrytest.NewScript(errLost, errDown)
	err := sending(5, adapter.Request{Guarded: true}, script.Run)(retry.WithBudget(t.Context(), retry.NewBudget(2)))
	assert.EqualError(t, err, "retry: not sent: the budget is spent; last failure: not connected; "+
		"outcome uncertain: find out whether it happened before repeating it")
}

func TestBrokeChargesTheOpAndForbidsARepeat(t *testing.T) {
	for _, kind := range []adapter.Kind{adapter.Read, adapter.Keyless} {
		script, r := retrytest.NewScript(errDown, errDown, nil), adapter.Request{Kind: kind, Guarded: true}
		err := instant.Do(t.Context(), keyed(func(ctx context.Context) error {
			require.NoError(t, adapter.Do(ctx, instant, r, script.Run))
			e := adapter.Broke(ctx, instant, r, adapter.Ending{
				Reason: retry.ErrNotRetryable, Why: "cut off", Attempts: 3, Last: retry.Failure{Err: &adapter.SendError{Err: errLost}},
			})
			if kind == adapter.Read {
				assert.EqualError(t, e, "retry: cut off: reply lost; try again later")
				return errors.New("a form that no classifier knows")
			}
			return adapter.Do(ctx, once, r, script.Run)
		}))
		assert.Equal(t, 3, script.Calls())
		assert.Equal(t, retry.ClassTransient, retry.Classify(err).Class)
	}
}

func TestQueueGoesOnFromItsEarlierAttempts(t *testing.T) {
	script := retrytest.NewScript(errDown)
	err := adapter.Do(t.Context(), once, adapter.Request{Earlier: 4, Previous: errLost}, script.Run)
	assert.Equal(t, []retry.Attempt{{Number: 5, Previous: errLost}}, script.Attempts())
	assert.Equal(t, 5, callError(t, err).Attempts)
}

func TestSignalsOfAnIncomingRequest(t *testing.T) {
	for name, c := range map[string]struct {
		kind                  adapter.Kind
		result                error
		exhausted             bool
		uncertain, ifThrottle bool
	}{
		"a failed read":      {adapter.Read, errLost, true, false, false},
		"an idempotent one":  {adapter.Idempotent, nil, false, false, false},
		"a write":            {adapter.Keyless, nil, false, false, true},
		"a write not sent":   {adapter.Keyless, errDown, true, false, false},
		"an uncertain write": {adapter.Keyless, errLost, false, true, true},
		"told so":            {adapter.Idempotent, &adapter.SendError{Err: retry.Rejected(errDown), Signals: adapter.Signals{Uncertain: true}}, false, true, true},
	} {
		ctx, incoming := adapter.Serve(t.Context())
		ctx, inner := adapter.Serve(ctx)
		_ = adapter.Do(ctx, instant, adapter.Request{Kind: c.kind}, retrytest.NewScript(c.result).Run)
		inner.End()

		assert.Equal(t, adapter.Signals{Exhausted: c.exhausted, Uncertain: c.uncertain}, incoming.Signals(false), name)
		assert.Equal(t, c.ifThrottle, inner.Signals(true).Uncertain, name)
		incoming.End()
		assert.False(t, outgoing.ScopeOf(ctx).Nested())
	}
}

func TestDescribe(t *testing.T) {
	leaky := retry.Transient(&url.Error{Op: "Post", URL: "https://ann:pw@api.example/s3cret", Err: errors.New("one\n\ntwo;\n")}) //nolint:revive // untidy on purpose
	err := instant.Do(t.Context(), retry.Idempotent(retrytest.NewScript(leaky).Run))
	assert.Equal(t, `sending: Post "https://api.example": one; two`, adapter.Describe(fmt.Errorf("sending: %w", err)))
	assert.Empty(t, adapter.Describe(nil))
}

func TestHedgeDiscardsEveryReplyButOne(t *testing.T) {
	for _, failure := range []error{nil, errLost} {
		synctest.Test(t, func(t *testing.T) {
			var discarded atomic.Int64
			hedger := &retry.Hedger{Delay: time.Second, Extra: 10}
			reply, err := adapter.Hedge(t.Context(), instant, hedger, adapter.Request{Kind: adapter.Read}, func(ctx context.Context) (int, error) {
				attempt, _ := retry.AttemptFrom(ctx)
				time.Sleep([]time.Duration{1: time.Minute, 2: 5 * time.Second, 3: time.Hour}[attempt.Number])
				return attempt.Number, failure
			}, func(reply int) { discarded.Add(int64(reply)) })
			time.Sleep(2 * time.Hour)

			assert.ErrorIs(t, err, failure)
			assert.Equal(t, map[error]int{nil: 2, errLost: 3}[failure], reply)
			assert.EqualValues(t, 1+2+3-reply, discarded.Load())

			_, err = adapter.Hedge[int](t.Context(), instant, hedger, adapter.Request{}, nil, nil)
			assert.ErrorIs(t, err, retry.ErrInvalid)
		})
	}
}

func TestWrappedFailureStillCounts(t *testing.T) {
	script := retrytest.NewScript(fmt.Errorf("push: %w", &adapter.SendError{Err: errDown, Signals: adapter.Signals{Uncertain: true}}))
	err := adapter.Do(t.Context(), instant, adapter.Request{}, script.Run)
	assert.ErrorIs(t, err, retry.ErrUncertain)
	assert.ErrorContains(t, err, "push: not connected")
	assert.Equal(t, 1, script.Calls())
}

func TestMissingArgumentsAreRefused(t *testing.T) {
	assert.ErrorIs(t, adapter.Do(t.Context(), instant, adapter.Request{}, nil), retry.ErrInvalid)
	assert.ErrorIs(t, adapter.Do(nil, instant, adapter.Request{}, retrytest.NewScript().Run), retry.ErrInvalid) //nolint:staticcheck // the mistake under test
	_, err := adapter.Hedge(t.Context(), instant, new(retry.Hedger), adapter.Request{}, func(context.Context) (int, error) { return 0, nil }, func(int) {})
	assert.ErrorContains(t, err, "only a read")
}

func TestBudgetFuncHearsOfEachAttemptFirst(t *testing.T) {
	script := retrytest.NewScript(errLost)
	var heard []int
	budget := adapter.NewBudgetFunc(9, func(used int) bool {
		assert.Equal(t, used-1, script.Calls())
		heard = append(heard, used)
		return used < 3
	})
	inner := instant
	inner.MaxAttempts = 5
	err := once.Do(retry.WithBudget(t.Context(), budget), retry.Idempotent(func(ctx context.Context) error {
		return inner.Do(ctx, retry.Idempotent(script.Run))
	}))
	assert.ErrorIs(t, err, retry.ErrBudget)
	assert.Equal(t, []int{1, 2, 3}, heard)
	assert.Equal(t, 2, budget.Used())
}

func TestRefuseTellsTheObserverAndNewErrorDoesNot(t *testing.T) {
	var events []retry.Event
	p := retry.Policy{Name: "pay", Observe: func(_ context.Context, e retry.Event) { events = append(events, e) }}
	r := adapter.Request{Kind: adapter.Keyed, Key: "k"}

	lost := adapter.NewError(p, r, adapter.Ending{Reason: retry.ErrExhausted, Attempts: 2, Last: retry.Failure{Err: errLost}})
	assert.EqualError(t, lost, "retry: pay: gave up after 2 attempts: reply lost; outcome uncertain: repeat it only with the same key")
	assert.ErrorIs(t, lost, retry.ErrUncertain)
	assert.Empty(t, events)

	refused := adapter.Refuse(t.Context(), p, r, adapter.Ending{Reason: retry.ErrInvalid, Why: "not sent: it is too long", Advice: "split it"})
	assert.EqualError(t, refused, "retry: pay: not sent: it is too long; split it")
	assert.NotErrorIs(t, refused, retry.ErrUncertain)
	assert.Equal(t, []retry.Event{{Kind: retry.EventGiveUp, Name: "pay", Key: "k", Err: refused, Reason: retry.ErrInvalid}}, events)
}
