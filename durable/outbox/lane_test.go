package outbox_test

import (
	"context"
	"fmt"
	"slices"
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

// byPrefix puts the key "a-1" in lane "a".
func byPrefix(op operation) string {
	lane, _, _ := strings.Cut(string(op.Key), "-")
	return lane
}

// backlog returns n items with the keys prefix-0, prefix-1 and so on.
func backlog(account, prefix string, n int) []item {
	items := make([]item, n)
	for i := range items {
		items[i] = item{Account: account, Key: retry.Key(fmt.Sprint(prefix, "-", i))}
	}
	return items
}

func pauseOf(scope outbox.Scope, lane string) outbox.Pause {
	return outbox.Pause{Action: "publish", Accounts: scope, Lane: lane, By: "on-call", Why: "maintenance"}
}

func TestTurns(t *testing.T) {
	cases := map[string]struct {
		lane  func(operation) string
		items []item
		want  string
	}{
		"by account": {nil, slices.Concat(backlog("a", "a", 5), backlog("b", "b", 2), backlog("c", "c", 1)), "[a-0 b-0 c-0 a-1 b-1 a-2 a-3 a-4]"},
		"by lane":    {byPrefix, slices.Concat(backlog("z", "a", 4), backlog("z", "b", 2)), "[a-0 b-0 a-1 b-1 a-2 a-3]"},
		"by account within a lane": {
			byPrefix, slices.Concat(backlog("x", "a-x", 2), backlog("y", "a-y", 2), backlog("z", "b", 3)), "[a-x-0 a-y-0 b-0 a-x-1 a-y-1 b-1 b-2]",
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			storetest.Both(t, func(t *testing.T, b storetest.Backend) {
				s := newSender()
				r := newRig(t, b, outbox.Config{Workers: 1}, action{Lane: c.lane, Send: s.send})
				r.add(c.items...)
				r.run()
				r.awaitSucceeded(len(c.items))
				assert.Equal(t, c.want, fmt.Sprint(s.keys()))
			})
		})
	}
}

func TestLongPagesOfAccountsLeaveNoneOut(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, outbox.Config{Workers: 300}, action{})
		items := backlog("m", "k", 200)
		for i := range 400 {
			items = append(items, item{Account: fmt.Sprint(string(rune('a'+i%26)), i), Key: "k"})
		}
		require.NoError(t, r.Pause(t.Context(), pauseOf(outbox.Accounts("a0"), "")))
		r.add(items...)
		r.run()
		r.awaitSucceeded(599)
		assert.Equal(t, 1, r.count("retry_outbox_status WHERE account = 'a0' AND revision = 1"))
	})
}

func TestALaneThatHangsTakesOnlyItsLimitFromAllProcesses(t *testing.T) {
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		var inFlight, over atomic.Int32
		release := make(chan struct{})
		a := action{Lane: byPrefix, LaneLimit: 3, Send: func(_ context.Context, op operation) (outbox.Receipt, error) {
			if byPrefix(op) == "hangs" {
				if inFlight.Add(1) > 3 {
					over.Add(1)
				}
				<-release
				inFlight.Add(-1)
			}
			return done, nil
		}}
		cfg := fakeTime()
		cfg.Workers = 4
		r := newRig(t, b, cfg, a)
		r.add(slices.Concat(backlog("acme", "hangs", 20), backlog("other", "hangs", 20), backlog("acme", "well", 30))...)
		r.run()
		newRig(t, b, cfg, a).run()
		newRig(t, b, cfg, a).run()
		r.awaitSucceeded(30)
		eventually(t, "a full lane", func() bool { return inFlight.Load() == 3 })
		r.assertWaits(r.try("hangs-19"), outbox.WaitLaneFull)
		seen, err := r.console().Inspect(t.Context(), outbox.AllAccounts(), r.get("hangs-19").ID)
		require.NoError(t, err)
		r.assertWaits(seen, outbox.WaitLaneFull)
		close(release)
		r.awaitSucceeded(70)
		assert.Zero(t, over.Load())
	})
}

func TestALapsedLeaseIsRecoveredInALaneThatIsFullAndPaused(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		g, cfg := newGate(), fakeTime()
		cfg.Lease = time.Hour
		a := action{Lane: byPrefix, LaneLimit: 1, Send: newSender(g.reply).send}
		r := newRig(t, b, cfg, a)
		r.enqueue("a-0")
		stepped := make(chan error)
		go func() { _, err := r.queue.Step(t.Context(), "acme", "a-0"); stepped <- err }()
		receive(t, g.entered)
		require.NoError(t, r.Pause(t.Context(), pauseOf(outbox.AllAccounts(), "")))
		r.clock.Advance(2 * time.Hour)
		newRig(t, b, cfg, a).run()
		assert.Equal(t, outbox.Uncertain, r.wait("a-0").State)
		g.replies <- errLost
		require.NoError(t, receive(t, stepped))
	})
}

func TestAHintHoldsTheLaneForABoundedTime(t *testing.T) {
	for hint, held := range map[string]time.Duration{"90": 90 * time.Second, "36000": time.Hour} {
		storetest.Both(t, func(t *testing.T, b storetest.Backend) {
			cfg := fakeTime()
			r := newRig(t, b, cfg, action{Lane: byPrefix, Send: newSender(tooMany(hint)).send})
			r.enqueue("a-0", "a-1", "b-0")
			r.try("a-0")
			other := newRig(t, b, cfg, action{Lane: byPrefix})
			other.run()
			other.wait("b-0")
			record := other.try("a-1")
			r.assertWaits(record, outbox.WaitLaneHeld)
			assert.Equal(t, held, record.NextAt.Sub(r.clock.Now()))
			r.clock.Advance(held)
			assert.Equal(t, outbox.Succeeded, other.wait("a-1").State)
		})
	}
}

func TestAHintOutlastsTheOperationThatGotIt(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, fakeTime(), action{Lane: byPrefix, Send: newSender(tooMany("600")).send})
		r.enqueue("a-0", "a-1")
		_, err := r.Cancel(t.Context(), changeTo(r.try("a-0")))
		require.NoError(t, err)
		prune := func() int {
			r.clock.Advance(5 * time.Minute)
			n, err := r.Prune(t.Context(), time.Minute, nil)
			require.NoError(t, err)
			return n
		}
		assert.Equal(t, 1, prune())
		r.assertWaits(r.try("a-1"), outbox.WaitLaneHeld)
		prune()
		prune()
		assert.Equal(t, 1, r.count("retry_outbox_pause"), "while an operation may take it off its deadline")
		_, err = r.Cancel(t.Context(), changeTo(r.get("a-1")))
		require.NoError(t, err)
		prune()
		assert.Zero(t, r.count("retry_outbox_pause")+r.count("retry_outbox_lane")+r.count("retry_outbox_ticket"))
	})
}

func TestAPauseStopsWhatItNames(t *testing.T) {
	cases := map[string]struct {
		pause outbox.Pause
		sent  []retry.Key
	}{
		"the action":        {pauseOf(outbox.AllAccounts(), ""), nil},
		"an account":        {pauseOf(outbox.Accounts("acme", "nobody"), ""), []retry.Key{"a-other", "-other"}},
		"a lane":            {pauseOf(outbox.AllAccounts(), "a"), []retry.Key{"b-acme", "-acme", "-other"}},
		"an account's part": {pauseOf(outbox.Accounts("acme"), "a"), []retry.Key{"a-other", "b-acme", "-acme", "-other"}},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			storetest.Both(t, func(t *testing.T, b storetest.Backend) {
				s := newSender()
				r := newRig(t, b, fakeTime(), action{Lane: byPrefix, Send: s.send})
				r.enqueue("a-acme", "b-acme", "-acme")
				r.enqueueFor("other", "a-other", "-other")
				for range 2 {
					require.NoError(t, r.console().Pause(t.Context(), c.pause))
				}
				r.run()
				r.awaitSucceeded(len(c.sent))
				r.assertWaits(r.try("a-acme"), outbox.WaitPause)
				assert.ElementsMatch(t, c.sent, s.keys())

				require.NoError(t, r.console().Unpause(t.Context(), c.pause))
				r.awaitSucceeded(5)
			})
		})
	}
}

func TestFewLanesGoOnAmongManyThatArePaused(t *testing.T) {
	for _, lane := range []func(operation) string{nil, func(op operation) string { return op.Account }} {
		storetest.Both(t, func(t *testing.T, b storetest.Backend) {
			r := newRig(t, b, outbox.Config{Workers: 4}, action{Lane: lane})
			var names []string
			items := backlog("m-well", "k", 40)
			for i := range 200 {
				names = append(names, fmt.Sprint(string(rune('a'+i%26)), i))
				items = append(items, item{Account: names[i], Key: "k"})
			}
			pause := pauseOf(outbox.Accounts(names...), "")
			require.NoError(t, r.Pause(t.Context(), pause))
			r.add(items...)
			r.run()
			r.awaitSucceeded(40)
			r.add(backlog("b-new", "k", 5)...)
			r.awaitSucceeded(45)
			require.NoError(t, r.Unpause(t.Context(), pause))
			r.awaitSucceeded(245)
		})
	}
}

func TestAPauseStopsTheDeadlineButNotTheKey(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, fakeTime(), action{KeyRetention: 5 * time.Hour, Policy: retry.Policy{Timeout: time.Hour}, Send: newSender(errNotSent, errLost, done).send})
		r.enqueue("unsent", "lost")
		deadline := r.try("unsent").Deadline
		r.try("lost")
		wide, narrow := pauseOf(outbox.AllAccounts(), ""), pauseOf(outbox.Accounts("acme"), "")
		for _, change := range []func() error{
			func() error { return r.Pause(t.Context(), wide) },
			func() error { return r.Pause(t.Context(), narrow) },
			func() error { return r.Unpause(t.Context(), wide) },
		} {
			require.NoError(t, change())
			r.clock.Advance(2 * time.Hour)
		}
		assert.Equal(t, 6*time.Hour, r.try("unsent").Deadline.Sub(deadline), "pauses that overlap count once")
		for scope, want := range map[string]int{"acme": 1, "other": 0} {
			list, err := r.Pauses(t.Context(), outbox.Accounts(scope))
			require.NoError(t, err)
			assert.Len(t, list, want)
		}
		require.NoError(t, r.Unpause(t.Context(), narrow))
		r.run()
		assert.Equal(t, outbox.Succeeded, r.wait("unsent").State)
		assert.Equal(t, 6*time.Hour, r.get("unsent").Deadline.Sub(deadline))
		assert.Equal(t, outbox.ReasonKeyExpired, r.wait("lost").Reason)
	})
}

func TestBadPausesAndLanesAreRefused(t *testing.T) {
	r := newRig(t, storetest.SQLite(t), fakeTime(), action{})
	names := make([]string, 10_001)
	for i := range names {
		names[i] = fmt.Sprint(i)
	}
	for want, p := range map[string]outbox.Pause{
		"names no account":   pauseOf(outbox.Scope{}, ""),
		"the limit is 10000": pauseOf(outbox.Accounts(names...), ""),
		"Pause.Lane":         pauseOf(outbox.AllAccounts(), "\xff"),
		"Pause.Action":       {Accounts: outbox.AllAccounts(), By: "me", Why: "so"},
		"Pause.Why":          {Accounts: outbox.AllAccounts(), Action: "a", By: "me"},
	} {
		require.ErrorContains(t, r.Pause(t.Context(), p), want)
		require.ErrorIs(t, r.Unpause(t.Context(), p), retry.ErrInvalid)
	}
	for _, a := range []action{{LaneLimit: 2}, {LaneLimit: -1, Lane: byPrefix}} {
		a.Name, a.Send = "other", newSender().send
		_, err := outbox.Register(r.Outbox, a)
		require.ErrorContains(t, err, "LaneLimit")
	}
}
