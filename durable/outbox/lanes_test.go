package outbox_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

func (r *rig) lanes(scope outbox.Scope, f outbox.LaneFilter) (lanes []outbox.Lane) {
	r.t.Helper()
	for {
		page, err := r.Lanes(r.t.Context(), scope, f)
		require.NoError(r.t, err)
		if lanes, f.After = append(lanes, page.Lanes...), page.Next; page.Next == "" {
			return lanes
		}
		require.Len(r.t, page.Lanes, f.Limit)
	}
}

func TestASharedLaneShowsEachScopeOnlyItsOwn(t *testing.T) {
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		var (
			r       *rig
			running [][]outbox.Lane
		)
		all, acme, other := outbox.AllAccounts(), outbox.Accounts("acme"), outbox.Accounts("other")
		r = newRig(t, b, fakeTime(), action{Lane: byPrefix, Send: newSender(status(401), func(context.Context) any {
			running = [][]outbox.Lane{r.lanes(acme, outbox.LaneFilter{}), r.lanes(other, outbox.LaneFilter{})}
			return tooMany("60")
		}).send})
		r.add(backlog("acme", "shared", 3)...)
		r.clock.Advance(time.Hour)
		r.add(slices.Concat(backlog("other", "shared", 4), backlog("other", "theirs", 1))...)
		r.step("shared-0")
		r.step("shared-1")
		assert.EqualValues(t, 1, running[0][0].Running)
		assert.Zero(t, running[1][0].Running)

		require.NoError(t, r.Pause(t.Context(), pauseOf(other, "shared")))
		require.NoError(t, r.Pause(t.Context(), pauseOf(all, "theirs")))
		held := r.clock.Now().Add(time.Minute).UTC()
		assert.Equal(t, []outbox.Lane{
			{Action: "publish", Name: "shared", Backlog: 2, NeedsPerson: 1, Oldest: time.Hour, HeldUntil: held},
		}, r.lanes(acme, outbox.LaneFilter{}))
		assert.Empty(t, r.lanes(acme, outbox.LaneFilter{Name: "theirs"}))
		assert.Empty(t, r.lanes(outbox.Scope{}, outbox.LaneFilter{}))

		pauses, err := r.Pauses(t.Context(), all)
		require.NoError(t, err)
		seen, err := r.Pauses(t.Context(), acme)
		require.NoError(t, err)
		assert.Empty(t, seen, "the lane is another's")
		seen, err = r.Pauses(t.Context(), other)
		require.NoError(t, err)
		assert.Equal(t, pauses, seen)
		r.clock.Advance(time.Hour)
		assert.Equal(t, []outbox.Lane{
			{Action: "publish", Name: "shared", Backlog: 6, NeedsPerson: 1, Oldest: 2 * time.Hour, Pauses: pauses[1:]},
			{Action: "publish", Name: "theirs", Backlog: 1, Oldest: time.Hour, Pauses: pauses[:1]},
		}, r.lanes(all, outbox.LaneFilter{}))

		order := bulk(outbox.StepCancel, outbox.Pending)
		order.Filter.Lane = "shared"
		tally, err := r.ChangeAll(t.Context(), order, nil)
		require.NoError(t, err)
		assert.Equal(t, became(outbox.Cancelled, 2), tally)
		assert.Equal(t, 5, r.inState(other, outbox.Pending))
	})
}

func TestLanesComeInPages(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, fakeTime(), action{Lane: byPrefix, Send: newSender(done, status(401)).send})
		r.enqueue("done", "B", "~", "a", "c", "d", "e")
		r.drive("done")
		r.drive("c")
		r.beside(action{Name: "refund", Lane: byPrefix}).enqueue("a", "e")
		g := newGate()
		noLanes := r.beside(action{Name: "no-lanes", Send: newSender(g.reply).send})
		noLanes.enqueue("a", "b")
		noLanes.run()
		receive(t, g.entered)
		defer func() { g.replies <- done; g.replies <- done }()

		names := func(f outbox.LaneFilter) (names []string) {
			for _, lane := range r.lanes(outbox.AllAccounts(), f) {
				names = append(names, lane.Name+" "+lane.Action)
			}
			return names
		}
		for limit := range 4 {
			assert.Equal(t, []string{"B publish", "a publish", "a refund", "c publish", "d publish", "e publish", "e refund", "~ publish"},
				names(outbox.LaneFilter{Limit: limit}))
		}
		assert.Equal(t, []string{"a refund", "e refund"}, names(outbox.LaneFilter{Action: "refund", Limit: 1}))

		for _, f := range []outbox.LaneFilter{{Limit: 1001}, {After: "page 2"}, {Name: " "}} {
			_, err := r.Lanes(t.Context(), outbox.AllAccounts(), f)
			require.ErrorIs(t, err, retry.ErrInvalid)
		}
	})
}
