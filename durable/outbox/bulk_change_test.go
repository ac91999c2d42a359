package outbox_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

func TestThePartsOfAChangeMeetEachOperationOnce(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		s := newSender(status(401))
		r := newRig(t, b, outbox.Config{}, action{Send: s.send})
		r.add(backlog("acme", "k", 260)...)
		r.run()
		r.awaitBlocked(260)
		order := r.counted(bulk(outbox.StepResume, outbox.Blocked), 260)
		r.enqueue("late")
		r.awaitBlocked(261)

		order.StopAfter = time.Nanosecond
		first, err := r.ChangeAll(t.Context(), order, nil)
		require.NoError(t, err)
		assert.EqualValues(t, 250, first.Changed)
		r.awaitBlocked(261) // all that were resumed match again

		order.From = first.Next
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		none, err := r.ChangeAll(ended, order, nil)
		assert.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, outbox.Tally{Next: first.Next}, none)

		second, err := r.ChangeAll(t.Context(), order, nil)
		require.NoError(t, err)
		assert.Equal(t, became(outbox.Pending, 10), second)
		r.awaitBlocked(261)
		assert.Equal(t, 2*260+1, s.calls())

		for _, order.From = range []string{"halfway", "0-260", ".0~0", first.Next[1:], first.Next[:8] + first.Next[9:], first.Next[:len(first.Next)/2]} {
			_, err = r.ChangeAll(t.Context(), order, nil)
			assert.ErrorIs(t, err, retry.ErrInvalid, order.From)
		}
	})
}

func TestAChangeTakesNothingThatEnteredItsFilterAfterTheCount(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, fakeTime(), action{Send: newSender(status(401)).send}) // no time passes, so none can tell them apart
		r.enqueue("resumed", "counted")
		blocked := r.step("resumed")
		cancel, nothing := r.counted(bulk(outbox.StepCancel, outbox.Pending), 1), r.counted(bulk(outbox.StepCancel, outbox.Accepted), 0)
		_, err := r.Resume(t.Context(), changeTo(blocked))
		require.NoError(t, err)
		r.enqueue("late")

		nothing.Filter.States = cancel.Filter.States
		assert.Zero(t, r.changeAll(nothing))
		assert.Equal(t, became(outbox.Cancelled, 1), r.changeAll(cancel))
		assert.Equal(t, outbox.Cancelled, r.get("counted").State)
	})
}

func TestAChangeDoesNotTakeAnEnqueueThatCommittedAfterTheCount(t *testing.T) {
	r := newRig(t, storetest.Postgres(t), outbox.Config{}, action{})
	var order outbox.Bulk
	inTx(t, r.Backend, func(tx outbox.Tx) {
		_, err := r.queue.Enqueue(t.Context(), tx, "acme", "slow", article{})
		require.NoError(t, err)
		r.enqueue("counted")
		order = r.counted(bulk(outbox.StepCancel, outbox.Pending), 1)
	})
	assert.EqualValues(t, 1, r.changeAll(order).Changed)
	assert.Equal(t, outbox.Pending, r.get("slow").State)
}

func TestAChangeAccountsForEachOperationThatWasCounted(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, fakeTime(), action{Idempotent: true, Send: newSender(outbox.Receipt{}, errLost, status(401)).send})
		r.enqueue("pruned", "tried", "back", "untouched")
		order := r.counted(bulk(outbox.StepCancel, outbox.Pending), 4)
		r.step("pruned")
		r.clock.Advance(time.Hour)
		_, err := r.Prune(t.Context(), time.Minute, nil)
		require.NoError(t, err)
		r.enqueue("pruned")
		require.Equal(t, outbox.Pending, r.step("tried").State)
		_, err = r.Resume(t.Context(), changeTo(r.step("back")))
		require.NoError(t, err)

		assert.Equal(t, outbox.Tally{
			Changed: 2, Became: map[outbox.State]int64{outbox.Cancelled: 1, outbox.Uncertain: 1},
			Refused: 2, Reasons: map[string]int64{"it is no longer stored": 1, "it changed after it was counted": 1},
		}, r.changeAll(order))
		assert.Zero(t, r.changeAll(order).Changed)
	})
}

func TestACountThatWasCutShortChangesNothing(t *testing.T) {
	r := newRig(t, storetest.SQLite(t), outbox.Config{}, action{})
	r.enqueue("counted")
	order := r.counted(bulk(outbox.StepCancel, outbox.Pending), 1)
	r.enqueue("late")
	for len(order.From) > 1 {
		order.From = order.From[:len(order.From)-1]
		_, err := r.ChangeAll(t.Context(), order, nil)
		require.ErrorIs(t, err, retry.ErrInvalid, order.From)
	}
	assert.Equal(t, 2, r.inState(order.Accounts, outbox.Pending))
}

func TestACountThatRunsOutOfTimeGoesOnInParts(t *testing.T) {
	r := newRig(t, storetest.SQLite(t), outbox.Config{}, action{})
	r.add(backlog("acme", "k", 260)...)
	order := bulk(outbox.StepCancel, outbox.Pending)
	order.StopAfter = time.Nanosecond
	first, err := r.Matching(t.Context(), order)
	require.NoError(t, err)
	assert.EqualValues(t, 250, first.Count)

	order.From = first.Rest
	second, err := r.Matching(t.Context(), order)
	require.NoError(t, err)
	assert.EqualValues(t, 10, second.Count)
	assert.Empty(t, second.Rest)

	order.From = second.From
	assert.Equal(t, became(outbox.Cancelled, 10), r.changeAll(order))
}

func TestACountGrantsNoAccount(t *testing.T) {
	r := newRig(t, storetest.SQLite(t), outbox.Config{}, action{})
	r.enqueue("k")
	order := r.counted(bulk(outbox.StepCancel, outbox.Pending), 1)
	order.Accounts = outbox.Accounts("other")
	assert.Equal(t, outbox.Tally{Refused: 1, Reasons: map[string]int64{"it is no longer stored": 1}}, r.changeAll(order))
}

func TestAReplayIsNotCountedOnceItsSuccessorHasStarted(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, fakeTime(), action{Replayable: true, Send: newSender(status(422), status(401)).send})
		r.add(inSequence("failed", "next")...)
		r.drive("failed")
		order := bulk(outbox.StepReplay, outbox.Failed)
		r.counted(order, 1)
		r.step("next")
		m, err := r.Matching(t.Context(), order)
		require.NoError(t, err)
		assert.Zero(t, m.Count)
		assert.Equal(t, map[string]int64{"cannot replay it: a later operation of its sequence has started": 1}, m.LeftOut)
	})
}
