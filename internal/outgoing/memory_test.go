package outgoing_test

import (
	"context"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/outgoing"
	"github.com/retry/retry/retrytest"
)

const remembered = 1 << 16 // of each thing, by one op

func succeed(context.Context) error { return nil }

func content(text string) func() string { return func() string { return text } }

func heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestMemoryOfUncertainWritesIsBoundedAndStaysSafe(t *testing.T) {
	sends := make([]int, remembered+10_000)
	require.ErrorIs(t, once.Do(t.Context(), keyed(func(ctx context.Context) error {
		write := func(i int) error {
			return outgoing.Do(ctx, once, outgoing.Request{Target: strconv.Itoa(i)}, func(context.Context) error {
				sends[i]++
				return errLost
			})
		}
		empty, full := heap(), int64(0)
		for i := range sends {
			if _ = write(i); i == remembered {
				full = heap()
			}
		}
		assert.Less(t, full-empty, int64(300*remembered))
		assert.Less(t, heap()-full, int64(200_000))
		assert.ErrorContains(t, write(remembered), "more uncertain writes than it can remember")
		assert.ErrorIs(t, write(remembered-1), retry.ErrUncertain)
		return write(0)
	})), errLost)

	for i, n := range sends {
		if n != 1 && i <= remembered || n != 0 && i > remembered {
			require.Failf(t, "wrong number of sends", "write %d was sent %d times", i, n)
		}
	}
}

func TestSettledWritesLeaveTheMemory(t *testing.T) {
	require.NoError(t, once.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		for i := range remembered/2 + 1 { // each takes two entries
			r := outgoing.Request{Kind: outgoing.Keyed, Key: retry.Key(strconv.Itoa(i)), Target: strconv.Itoa(i), Digest: content("x"), Condition: "v1"}
			if err := sending(2, r, retrytest.NewScript(errLost, nil).Run)(ctx); err != nil {
				return err
			}
		}
		return outgoing.Do(ctx, once, outgoing.Request{Kind: outgoing.Keyed, Key: "new", Digest: content("x")}, succeed)
	})))
}

func TestSpentBodyIsRefusedHoweverManyCameBefore(t *testing.T) {
	for _, uploads := range []int{2049, remembered + 2} {
		var empty, refused int
		err := instant.Do(t.Context(), retry.Idempotent(func(ctx context.Context) (last error) {
			attempt, _ := retry.AttemptFrom(ctx)
			size := int64(100 * (2 - attempt.Number))
			for i := range uploads {
				last = outgoing.Do(ctx, once, outgoing.Request{Kind: outgoing.Idempotent, Method: "PUT", Target: strconv.Itoa(i), Size: size}, func(context.Context) error {
					if size == 0 {
						empty++
					} else if i == uploads-1 {
						return errLost
					}
					return nil
				})
				if size == 0 && last != nil {
					refused++
				}
			}
			assert.NoError(t, outgoing.Do(ctx, once, outgoing.Request{Kind: outgoing.Idempotent, Method: "DELETE", Target: strconv.Itoa(attempt.Number)}, succeed))
			return last
		}))
		assert.ErrorContains(t, err, "rewind or reopen it")
		assert.Zero(t, empty)
		assert.Equal(t, uploads, refused)
	}
}

func TestKeyConflictIsFoundHoweverManyKeysCameBefore(t *testing.T) {
	err := once.Do(t.Context(), keyed(func(ctx context.Context) error {
		pay := func(step int, payment string) error {
			return outgoing.Do(ctx, once, outgoing.Request{Kind: outgoing.Keyed, Key: retry.Key("k").Step(strconv.Itoa(step)), Digest: content(payment)}, succeed)
		}
		for step := range remembered + 1 {
			if err := pay(step, "one"); err != nil {
				return err
			}
		}
		return pay(remembered, "another")
	}))
	assert.ErrorIs(t, err, retry.ErrKeyConflict)
}

func TestALoopAboveIsRememberedAmongManyOtherCalls(t *testing.T) {
	others := func(ctx context.Context) {
		for i := range 3000 {
			assert.NoError(t, outgoing.Do(ctx, once, outgoing.Request{Target: strconv.Itoa(i), Guarded: true, Call: strconv.Itoa(i)}, succeed))
		}
	}

	accepted := retrytest.NewScript()
	err := once.Do(t.Context(), keyed(func(ctx context.Context) error {
		write := sending(1, outgoing.Request{Guarded: true, Call: "first"}, accepted.Run)
		require.NoError(t, write(ctx))
		others(ctx)
		return write(ctx)
	}))
	assert.ErrorIs(t, err, retry.ErrUncertain)
	assert.Equal(t, 1, accepted.Calls(), "a success that the loop disowns")

	exhausted := retrytest.NewScript(&outgoing.SendError{Err: errLost, Signals: outgoing.Signals{Exhausted: true}})
	assert.Error(t, once.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		read := sending(1, outgoing.Request{Kind: outgoing.Read, Guarded: true}, exhausted.Run)
		require.Error(t, read(ctx))
		others(ctx)
		return read(ctx)
	})))
	assert.Equal(t, 1, exhausted.Calls(), "a server that has used up its retries")
}

func TestRunsThatAreOverAreDroppedButStayCharged(t *testing.T) {
	clock, script := retrytest.NewClock(), retrytest.NewScript(errLost)
	err := retry.Policy{Clock: clock}.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		failure := sending(3, outgoing.Request{Kind: outgoing.Read, Guarded: true}, script.Run)(ctx)
		var early int64
		for i := range 20_000 {
			_ = outgoing.Do(ctx, once, outgoing.Request{Kind: outgoing.Read, Target: strconv.Itoa(i), Guarded: true, Call: "call"}, succeed)
			if clock.Advance(time.Second); i == 4096 {
				early = heap()
			}
		}
		assert.Less(t, heap()-early, int64(400_000))
		return failure
	}))
	assert.ErrorIs(t, err, retry.ErrExhausted)
	assert.Equal(t, 3, script.Calls())
}
