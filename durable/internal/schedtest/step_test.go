package schedtest_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

// newStepper returns a rig with operations in lanes and sequences. Some of their sends and hooks fail once.
func newStepper(t *testing.T, b storetest.Backend, hooked bool) (*rig, []item) {
	t.Helper()
	lost, throttled, hook := failOnce("", errLost), failOnce("", tooMany(2)), failOnce("lost", errors.New("the hook failed"))
	a := action{
		Lane: byPrefix, LaneLimit: 1, Idempotent: true, Policy: retry.Policy{Backoff: retry.Constant(time.Minute)},
		Send: func(ctx context.Context, op operation) (outbox.Receipt, error) {
			switch byPrefix(op) {
			case "lost":
				return lost(ctx, op)
			case "throttled":
				return throttled(ctx, op)
			}
			return outbox.Receipt{}, nil
		},
	}
	if hooked {
		a.OnSettle = func(ctx context.Context, _ outbox.Tx, op operation, _ outbox.Record) error {
			_, err := hook(ctx, op)
			return err
		}
	}
	r := newRig(t, b, outbox.Config{}, a)
	items := slices.Concat(
		backlog("acme", "well", 3), backlog("acme", "", 2), backlog("acme", "lost", 2), backlog("other", "lost", 1), backlog("other", "throttled", 2),
		inSequence("s", backlog("acme", "well-s", 3)), inSequence("s", backlog("acme", "lost-s", 2)), inSequence("t", backlog("other", "well-t", 2)),
	)
	items[0].NotBefore = r.clock.Now().Add(5 * time.Minute)
	for _, it := range items {
		r.add(it)
	}
	return r, items
}

// stepAll steps items until none has a next step. It takes the last first, so that many must wait.
func (r *rig) stepAll(items []item) {
	r.t.Helper()
	open := slices.Clone(items)
	slices.Reverse(open)
	for round := 0; len(open) > 0; round++ {
		require.Less(r.t, round, 30, "these never end: %+v", open)
		open = slices.DeleteFunc(open, func(it item) bool { return r.step(it).Next == "" })
		r.checkTickets()
		r.clock.Advance(time.Minute)
	}
}

func TestAnApplicationThatOnlyStepsLeavesNoTickets(t *testing.T) {
	t.Parallel()
	for name, hooked := range map[string]bool{"plain": false, "hooked": true} {
		t.Run(name, func(t *testing.T) {
			storetest.Both(t, func(t *testing.T, b storetest.Backend) {
				r, items := newStepper(t, b, hooked)
				r.stepAll(items)
				assert.Equal(t, len(items), count(t, b.DB, "retry_outbox_status WHERE state = 'succeeded'"))
				assert.Zero(t, count(t, b.DB, "retry_outbox_ticket"))
			})
		})
	}
}

func TestPruneRemovesTheTicketsOfOperationsThatWereCancelled(t *testing.T) {
	t.Parallel()
	for name, hooked := range map[string]bool{"plain": false, "hooked": true} {
		t.Run(name, func(t *testing.T) {
			storetest.Both(t, func(t *testing.T, b storetest.Backend) {
				r, items := newStepper(t, b, hooked)
				unwanted := slices.Concat(backlog("gone", "a", 2), inSequence("u", backlog("gone", "b", 2)), backlog("paused", "c", 1))
				r.add(unwanted...)
				r.pause(outbox.Accounts("paused"))
				for _, it := range append(unwanted, items[0], items[3]) {
					_, err := r.Cancel(t.Context(), changeTo(r.get(it)))
					require.NoError(t, err)
				}
				fresh := item{Account: "other", Key: "fresh", Sequence: "t", Supersede: true}
				r.add(fresh)
				r.stepAll(append(items, fresh))

				pruned, err := r.Prune(t.Context(), time.Second, nil)
				require.NoError(t, err)
				assert.Equal(t, len(items)+len(unwanted)+1, pruned)
				assert.Zero(t, count(t, b.DB, "retry_outbox_ticket"))
			})
		})
	}
}

func TestPruneKeepsTheTicketsOfStepsThatWait(t *testing.T) {
	t.Parallel()
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r, items := newStepper(t, b, true)
		for _, it := range items[:9] {
			r.step(it)
		}
		r.clock.Advance(time.Minute)
		pruned, err := r.Prune(t.Context(), time.Second, nil)
		require.NoError(t, err)
		assert.Positive(t, pruned)
		r.checkTickets()
	})
}
