package adapter_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// A send takes so long, whether or not it is cancelled, and then ends with err.
type timedSend struct {
	takes time.Duration
	err   error
}

func TestHedgeReturnsOneReplyAndDiscardsTheRest(t *testing.T) {
	answered := &adapter.SendError{Err: errLost}
	for name, c := range map[string]struct {
		kind      adapter.Kind
		sends     []timedSend
		reply     int
		err       error
		discarded []int
	}{
		"the hedge wins":      {adapter.Read, []timedSend{{time.Minute, nil}, {0, nil}}, 2, nil, []int{1}},
		"the hedge fails":     {adapter.Read, []timedSend{{time.Minute, nil}, {0, answered}}, 1, nil, []int{2}},
		"the first ends last": {adapter.Read, []timedSend{{time.Minute, answered}, {0, errLost}}, 1, retry.ErrExhausted, []int{2}},
		"a retry follows":     {adapter.Read, []timedSend{{time.Minute, errLost}, {0, answered}, {0, nil}}, 3, nil, []int{2, 1}},
		"a write":             {adapter.Idempotent, nil, 0, retry.ErrInvalid, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			var (
				mu        sync.Mutex
				discarded []int
			)
			p, h := retry.Policy{MaxAttempts: len(c.sends)}, &retry.Hedger{Delay: time.Second, Extra: 1}
			reply, err := adapter.Hedge(t.Context(), p, h, adapter.Request{Kind: c.kind}, func(ctx context.Context) (int, error) {
				attempt, _ := retry.AttemptFrom(ctx)
				time.Sleep(c.sends[attempt.Number-1].takes)
				return attempt.Number, c.sends[attempt.Number-1].err
			}, func(reply int) {
				mu.Lock()
				defer mu.Unlock()
				discarded = append(discarded, reply)
			})
			time.Sleep(time.Hour)

			assert.ErrorIs(t, err, c.err, name)
			assert.Equal(t, c.reply, reply, name)
			mu.Lock()
			defer mu.Unlock()
			assert.Equal(t, c.discarded, discarded, name)
		})
	}
}

func TestHedgeDiscardsItsRepliesOnAPanic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var discarded []int
		h := &retry.Hedger{Delay: time.Second, Extra: 1}
		assert.PanicsWithValue(t, "bug", func() {
			_, _ = adapter.Hedge(t.Context(), instant, h, adapter.Request{Kind: adapter.Read}, func(ctx context.Context) (int, error) {
				if attempt, _ := retry.AttemptFrom(ctx); attempt.Number > 1 {
					return attempt.Number, errLost
				}
				time.Sleep(time.Minute)
				panic("bug")
			}, func(reply int) { discarded = append(discarded, reply) })
		})
		assert.Equal(t, []int{2}, discarded)
	})
}

func TestPerTargetIsBounded(t *testing.T) {
	const limit = 4096
	of, first := adapter.PerTarget[int](nil), map[string]*int{}
	for i := range limit {
		first[strconv.Itoa(i)] = of(strconv.Itoa(i))
	}
	displaced := func() (n int) {
		for target, value := range first {
			if of(target) != value {
				n++
			}
		}
		return n
	}
	assert.Zero(t, displaced())
	added := of("one more")
	assert.Same(t, added, of("one more"))
	assert.Positive(t, displaced())
}
