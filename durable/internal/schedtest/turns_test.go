package schedtest_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

// oneWorker makes the order of the sends that of the turns.
var oneWorker = outbox.Config{Workers: 1}

func TestANewAccountHasTheNextTurnBesideABusyOneAndManyPaused(t *testing.T) {
	t.Parallel()
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		g := newGate(t)
		r := newRig(t, b, oneWorker, action{Send: g.holding("busy-9")})
		paused, accounts := crowd("paused", crowdSize(b))
		r.pause(accounts)
		r.add(paused...)
		r.settle()
		r.add(backlog("busy", "busy", 80)...)
		r.run()

		receive(t, g.entered)
		before := r.sent.len()
		r.add(item{Account: "new", Key: "new"})
		g.pass()
		r.awaitSends(before + 2)
		assert.Contains(t, r.sent.list()[before:before+2], retry.Key("new"))
	})
}

func TestARetryTakesTurnsWithItsAccountsFirstSends(t *testing.T) {
	t.Parallel()
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		var r *rig
		send := failOnce("again", errLost)
		r = newRig(t, b, oneWorker, action{
			KeyRetention: time.Hour, Policy: retry.Policy{Backoff: retry.Constant(time.Minute), AttemptTimeout: 2 * time.Minute},
			Send: func(ctx context.Context, op operation) (outbox.Receipt, error) {
				r.clock.Advance(time.Minute) // so the backlog outlasts the key
				return send(ctx, op)
			},
		})
		again := item{Account: "acme", Key: "again"}
		r.add(again)
		r.step(again)
		r.add(backlog("acme", "first", 200)...)
		r.clock.Advance(time.Minute)
		r.run()
		assert.Equal(t, outbox.Succeeded, r.wait(again).State)
		assert.Contains(t, r.sent.list()[1:3], again.Key)
	})
}

func TestASendTakesTurnsWithItsAccountsHooks(t *testing.T) {
	t.Parallel()
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		var r *rig
		r = newRig(t, b, oneWorker, action{OnSettle: func(context.Context, outbox.Tx, operation, outbox.Record) error {
			r.sent.add("hook")
			return nil
		}})
		r.add(inSequence("s", backlog("acme", "old", 200))...)
		r.add(item{Account: "acme", Key: "later", Sequence: "s", Supersede: true, NotBefore: r.clock.Now().Add(time.Hour)})
		due := item{Account: "acme", Key: "due", NotBefore: r.clock.Now().Add(time.Second)}
		r.add(due)
		r.clock.Advance(time.Second)
		r.run()
		r.wait(due)
		assert.LessOrEqual(t, slices.Index(r.sent.list(), due.Key), 1, "hooks that went first")
		r.awaitSends(10) // and the hooks go on
	})
}
