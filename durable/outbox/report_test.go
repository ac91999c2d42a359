package outbox_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

func (r *rig) report(key retry.Key, receipt outbox.Receipt) (record outbox.Record) {
	r.t.Helper()
	id := r.get(key).ID
	inTx(r.t, r.Backend, func(tx outbox.Tx) {
		var err error
		record, err = r.queue.Report(r.t.Context(), tx, outbox.Accounts("acme"), id, receipt)
		require.NoError(r.t, err)
	})
	return record
}

func TestReports(t *testing.T) {
	type receipts = []outbox.Receipt
	cases := map[string]struct {
		sent         any
		reports      receipts
		state        outbox.State
		effect       retry.Effect
		contradicted bool
		lines        int
	}{
		"completed":               {working, receipts{done, done, working}, outbox.Succeeded, retry.EffectApplied, false, 2},
		"declined":                {working, receipts{working, declined, declined, working}, outbox.Failed, retry.EffectNone, false, 2},
		"after uncertain":         {errLost, receipts{done}, outbox.Succeeded, retry.EffectApplied, false, 2},
		"accepted after all":      {errLost, receipts{working}, outbox.Accepted, retry.EffectUnknown, false, 2},
		"accepted before a retry": {errNotSent, receipts{working}, outbox.Accepted, retry.EffectUnknown, false, 2},
		"against a success":       {done, receipts{declined, declined}, outbox.Succeeded, retry.EffectApplied, true, 2},
		"against a failure":       {errRefused, receipts{working, done, done, working}, outbox.Failed, retry.EffectApplied, true, 3},
	}
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		for name, c := range cases {
			s := newSender(c.sent)
			r := newRig(t, b, fakeTime(), action{Name: name, Callback: true, Send: s.send})
			r.enqueue("k")
			r.try("k")
			for _, receipt := range c.reports {
				record := r.report("k", receipt)
				assert.Equal(t, r.get("k"), record, name)
			}
			record := r.try("k")
			assert.Equal(t, []any{c.state, c.effect, c.contradicted, c.lines, 1},
				[]any{record.State, record.Effect, record.Contradicted, len(record.History), s.calls()}, name)
		}
	})
}

func TestAReportMayComeBeforeSendReturns(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		for state, receipt := range map[outbox.State]outbox.Receipt{outbox.Succeeded: done, outbox.Failed: declined} {
			g := newGate()
			r := newRig(t, b, outbox.Config{}, action{Name: string(state), Idempotent: true, Callback: true, Send: newSender(g.reply).send})
			r.run()
			for key, reply := range map[retry.Key]any{"accepted": working, "lost": errLost} {
				r.enqueue(key)
				receive(t, g.entered)
				r.report(key, receipt)
				g.replies <- reply
				record := r.wait(key)
				assert.Equal(t, []any{state, receipt, 1}, []any{record.State, record.Receipt, record.Attempts})
			}
		}
	})
}

func TestCancellingASendKeepsTheReportThatCameMeanwhile(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		for state, receipt := range map[outbox.State]outbox.Receipt{outbox.Succeeded: done, outbox.Failed: declined} {
			g := newGate()
			r := newRig(t, b, outbox.Config{}, action{Name: string(state), Idempotent: true, Send: newSender(g.reply).send})
			r.run()
			r.enqueue("k")
			receive(t, g.entered)
			record, err := r.Cancel(t.Context(), changeTo(r.report("k", receipt)))
			g.replies <- errLost
			require.NoError(t, err)
			assert.Equal(t, state, record.State)
		}
	})
}

func TestACallbackThatNeverComes(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		for state, a := range map[outbox.State]action{outbox.Uncertain: {}, outbox.Succeeded: {Lookup: newSender(done).lookup}} {
			a.Name, a.Callback, a.Send = string(state), true, newSender(working).send
			r := newRig(t, b, fakeTime(), a)
			r.enqueue("k")
			record := r.try("k")
			assert.Equal(t, outbox.WaitReport, record.WaitsFor)
			assert.Equal(t, 24*time.Hour, record.NextAt.Sub(r.clock.Now()))
			assert.Equal(t, state, r.drive("k").State)
		}
	})
}

func TestAReportCountsOnlyOnceItsTransactionCommits(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		var hooks, successes atomic.Int32
		cfg := fakeTime()
		cfg.Observe = func(_ context.Context, e retry.Event) {
			if e.Kind == retry.EventSuccess {
				successes.Add(1)
			}
		}
		r := newRig(t, b, cfg, action{
			Callback: true, Send: newSender(working).send,
			OnSettle: func(context.Context, outbox.Tx, operation, outbox.Record) error { hooks.Add(1); return nil },
		})
		r.enqueue("k")
		before := r.try("k")
		tx, err := b.DB.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		for _, c := range []struct {
			scope   outbox.Scope
			id      retry.Key
			receipt outbox.Receipt
			want    error
		}{
			{outbox.Accounts("other"), before.ID, done, outbox.ErrNotFound},
			{outbox.AllAccounts(), "a\x00", done, outbox.ErrNotFound},
			{outbox.AllAccounts(), "unknown", done, outbox.ErrNotFound},
			{outbox.AllAccounts(), before.ID, outbox.Receipt{Progress: 9}, retry.ErrInvalid},
			{outbox.AllAccounts(), before.ID, outbox.Receipt{Reference: strings.Repeat("x", 4097)}, retry.ErrInvalid},
			{outbox.AllAccounts(), retry.Key(strings.ToUpper(string(before.ID))), done, nil},
		} {
			_, err := r.queue.Report(t.Context(), tx, c.scope, c.id, c.receipt)
			require.ErrorIs(t, err, c.want)
		}
		require.NoError(t, tx.Rollback())
		assert.Equal(t, before, r.get("k"))

		r.report("k", done)
		assert.Zero(t, hooks.Load()+successes.Load())
		stop := r.run()
		assert.True(t, r.wait("k").Settled())
		stop()
		assert.Equal(t, []int32{1, 1}, []int32{hooks.Load(), successes.Load()})
	})
}

func TestAReportReachesOnlyWhatItsActionSent(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		cfg := fakeTime()
		ship := newRig(t, b, cfg, action{Name: "ship", Callback: true, Send: newSender(working).send})
		charge := newRig(t, b, cfg, action{Name: "charge", Send: newSender(errLost).send})
		newer := newRig(t, b, cfg, action{Name: "ship", Version: 2})
		ship.enqueue("sent", "unsent", "cancelled")
		charge.enqueue("sent", "unsent")
		ship.try("sent")
		charge.try("sent")
		_, err := ship.Cancel(t.Context(), changeTo(ship.get("cancelled")))
		require.NoError(t, err)

		for _, c := range []struct {
			of   *rig
			key  retry.Key
			want error
		}{
			{charge, "sent", outbox.ErrNotFound}, {charge, "unsent", outbox.ErrNotFound},
			{ship, "unsent", outbox.ErrNotAllowed}, {ship, "cancelled", outbox.ErrNotAllowed},
		} {
			before := c.of.get(c.key)
			inTx(t, b, func(tx outbox.Tx) {
				for _, receipt := range []outbox.Receipt{working, declined, done} {
					_, err := ship.queue.Report(t.Context(), tx, outbox.Accounts("acme"), before.ID, receipt)
					assert.ErrorIs(t, err, c.want, "%s %s", before.Action, c.key)
				}
			})
			assert.Equal(t, before, c.of.get(c.key))
		}
		assert.Equal(t, outbox.Succeeded, newer.report("sent", done).State, "any version's queue will do")
	})
}
