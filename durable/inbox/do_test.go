package inbox_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/storetest"
)

type receipt struct {
	ID  int64
	Run int32
}

func callOf(key retry.Key) inbox.Call {
	return inbox.Call{Account: "acme", Key: key, Action: "order", Payload: []byte(`{"item":7,"count":1}`)}
}

// place is work for Do that succeeds.
func (r *rig) place(ctx context.Context, tx any) (receipt, error) {
	return receipt{ID: 9007199254740993, Run: r.runs.Add(1)}, storetest.ExecIn(ctx, tx, addEffect)
}

func (r *rig) do(call inbox.Call) (receipt, bool, error) {
	return inbox.Do(r.t.Context(), r.Inbox, call, r.place)
}

func TestDoRunsEachAccountAndKeyOnce(t *testing.T) {
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{})
		respaced, otherAccount, otherAction, otherPayload := callOf("k"), callOf("k"), callOf("k"), callOf("k")
		respaced.Payload = []byte(`{ "count": 1, "item": 7 }`)
		otherAccount.Account, otherAction.Action, otherPayload.Payload = "globex", "refund", nil

		for _, c := range []struct {
			call     inbox.Call
			run      int32
			replayed bool
		}{{callOf("k"), 1, false}, {callOf("k"), 1, true}, {respaced, 1, true}, {otherAccount, 2, false}, {callOf("k2"), 3, false}} {
			got, replayed, err := r.do(c.call)
			require.NoError(t, err)
			assert.Equal(t, receipt{9007199254740993, c.run}, got)
			assert.Equal(t, c.replayed, replayed)
		}
		for _, call := range []inbox.Call{otherAction, otherPayload} {
			_, _, err := r.do(call)
			assert.ErrorIs(t, err, retry.ErrKeyConflict)
			assert.Equal(t, retry.Verdict{Class: retry.ClassPermanent, Effect: retry.EffectNone}, retry.Classify(err))
		}
		assert.Equal(t, "422 key_reused", r.serve(leased, r.create).post("k").problem())
		assert.Equal(t, 3, r.count("effects"))
	})
}

func TestDoGivesThePoolsKindOfTransaction(t *testing.T) {
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{})
		_, _, right := inbox.Do(t.Context(), r.Inbox, callOf("a"), func(ctx context.Context, tx *sql.Tx) (receipt, error) { return r.place(ctx, tx) })
		_, _, wrong := inbox.Do(t.Context(), r.Inbox, callOf("b"), func(ctx context.Context, tx pgx.Tx) (receipt, error) { return r.place(ctx, tx) })
		if b.Pool != nil {
			right, wrong = wrong, right
		}
		assert.NoError(t, right)
		assert.ErrorIs(t, wrong, retry.ErrInvalid)
		assert.ErrorContains(t, wrong, "*sql.Tx")
		assert.Equal(t, 1, r.count("effects"))
		assert.Equal(t, 1, r.count("retry_inbox"))
	})
}

// invoice writes a total that it has no field for.
type invoice struct {
	Lines    []int
	Discount int `json:"-"`
}

func (i invoice) MarshalJSON() ([]byte, error) {
	total := -i.Discount
	for _, line := range i.Lines {
		total += line
	}
	return json.Marshal(map[string]any{"Lines": i.Lines, "Total": total})
}

func TestAResultMayWriteAFieldThatItWorksOutAgain(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{})
		do := func(key retry.Key, result invoice) (invoice, bool, error) {
			return inbox.Do(t.Context(), r.Inbox, callOf(key), func(context.Context, any) (invoice, error) { return result, nil })
		}
		first := invoice{Lines: []int{20, 22}}
		for _, repeat := range []bool{false, true} {
			got, replayed, err := do("k", first)
			require.NoError(t, err)
			assert.Equal(t, []any{first, repeat}, []any{got, replayed})
		}

		_, _, err := do("discounted", invoice{Lines: []int{42}, Discount: 2})
		assert.ErrorIs(t, err, retry.ErrInvalid, "a repeat would get another total")
	})
}

func TestAFailedCallLeavesNothing(t *testing.T) {
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		after := func(end func() (fmt.Stringer, error)) error {
			got, _, err := inbox.Do(ctx, r.Inbox, callOf("k"), func(ctx context.Context, tx any) (fmt.Stringer, error) {
				assert.NoError(t, storetest.ExecIn(ctx, tx, addEffect))
				return end()
			})
			assert.Nil(t, got)
			return err
		}
		outOfStock := errors.New("out of stock")
		assert.Same(t, outOfStock, after(func() (fmt.Stringer, error) { return retry.EffectNone, outOfStock }))
		assert.ErrorContains(t, after(func() (fmt.Stringer, error) { panic("boom") }), "panic: boom")
		assert.ErrorIs(t, after(func() (fmt.Stringer, error) { return retry.EffectNone, nil }), retry.ErrInvalid, "an interface does not decode")
		assert.Error(t, after(func() (fmt.Stringer, error) { cancel(); return nil, nil }))

		eventually(t, "the rollback", func() bool { _, replayed, err := r.do(callOf("k")); return err == nil && !replayed })
		assert.Equal(t, 1, r.count("effects"))
	})
}

func TestSimultaneousCallsHaveOneEffect(t *testing.T) {
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{})
		policy := retry.Policy{MaxAttempts: retry.Unlimited, Timeout: patience, Backoff: retry.Constant(patience / 10_000)}
		var all sync.WaitGroup
		for i := range 40 {
			in := r.another()
			all.Go(func() {
				assert.NoError(t, policy.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
					_, _, err := inbox.Do(ctx, in, callOf(retry.Key(fmt.Sprint(i%4))), r.place)
					return err
				})))
			})
		}
		all.Wait()
		assert.EqualValues(t, 4, r.runs.Load())
		assert.Equal(t, 4, r.count("effects"))
	})
}

func TestADuplicateOfARunningCallIsToldToRetry(t *testing.T) {
	r, g := newRig(t, storetest.SQLite(t), inbox.Config{}), newGate()
	finish := hold(t, g, func() error {
		_, _, err := inbox.Do(t.Context(), r.Inbox, callOf("k"), func(context.Context, *sql.Tx) (receipt, error) { g.pass(); return receipt{}, nil })
		return err
	})
	_, _, err := r.do(callOf("k"))
	assert.ErrorIs(t, err, inbox.ErrRunning)
	assert.Equal(t, retry.Verdict{Class: retry.ClassTransient}, retry.Classify(err))
	assert.NoError(t, finish())
}

func TestAResultThatCannotBeReplayedIsNotRunAgain(t *testing.T) {
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{MaxResponse: 10})
		for key, text := range map[retry.Key]string{"oversized": "123456789", "of-another-type": "12345678"} {
			got, _, err := inbox.Do(t.Context(), r.Inbox, callOf(key), func(context.Context, any) (string, error) { return text, nil })
			require.NoError(t, err)
			assert.Equal(t, text, got)
			assert.Equal(t, key == "oversized", r.record(key).BodyOmitted)

			_, _, err = r.do(callOf(key))
			assert.ErrorIs(t, err, inbox.ErrNoResult)
			assert.Equal(t, retry.Verdict{Class: retry.ClassPermanent, Effect: retry.EffectApplied}, retry.Classify(err))
		}
		assert.Zero(t, r.runs.Load())
	})
}

func TestACallThatCommitsByItselfNeedsAnOperator(t *testing.T) {
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{})
		_, _, err := inbox.Do(t.Context(), r.Inbox, callOf("k"), func(ctx context.Context, tx any) (int, error) { return 0, commit(ctx, tx) })
		assert.ErrorContains(t, err, "store the outcome")
		_, _, err = r.do(callOf("k"))
		assert.ErrorIs(t, err, retry.ErrUncertain)

		r.resolve("k", retry.EffectApplied, inbox.Response{Body: []byte(`{"ID":5}`)})
		got, _, err := r.do(callOf("k"))
		require.NoError(t, err)
		assert.Equal(t, receipt{ID: 5}, got)
	})
}

func TestABadCallIsRefused(t *testing.T) {
	r := newRig(t, storetest.SQLite(t), inbox.Config{MaxRequest: 20})
	for cause, spoil := range map[string]func(*inbox.Call){
		"the account":  func(c *inbox.Call) { c.Account = " " },
		"Call.Action":  func(c *inbox.Call) { c.Action = "\xff" },
		"no spaces":    func(c *inbox.Call) { c.Key = "a b" },
		"key required": func(c *inbox.Call) { c.Key = "" },
		"MaxRequest":   func(c *inbox.Call) { c.Payload = append(c.Payload, ' ') },
	} {
		call := callOf("k")
		spoil(&call)
		_, _, err := r.do(call)
		assert.ErrorContains(t, err, cause)
		assert.Equal(t, retry.EffectNone, retry.Classify(err).Effect)
	}
	_, _, err := inbox.Do[any, int](t.Context(), r.Inbox, callOf("k"), nil)
	assert.ErrorIs(t, err, retry.ErrInvalid)
	assert.Zero(t, r.runs.Load())
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // for what sync.Pool holds
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// Memory that is flat over a thousand keys is flat over a million, and takes less time to show.
func TestDistinctKeysGrowNothingInMemory(t *testing.T) {
	const keys, keyLength = 1000, 255
	r := newRig(t, storetest.SQLite(t), inbox.Config{})
	r.DB.SetMaxOpenConns(1)
	r.exec("PRAGMA synchronous = OFF")
	s := r.serve(leased, r.obey)
	use := func(from, to int) {
		for i := from; i < to; i += 2 {
			_, _, err := r.do(callOf(retry.Key(fmt.Sprintf("%0*d", keyLength, i))))
			require.NoError(t, err)
			require.Equal(t, 204, s.post(fmt.Sprintf("%0*d", keyLength, i+1), "Answer", "204").status)
		}
	}
	use(0, 50)
	before := liveHeap()
	use(50, 50+keys)
	assert.Less(t, liveHeap()-before, keys*keyLength/4)
	assert.Equal(t, 50+keys, r.count("retry_inbox"))
}
