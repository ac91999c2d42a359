package schedtest_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

// These tests leave a transaction of the application's open. On SQLite that
// holds the only write lock, so they run on PostgreSQL alone.

// A standoff is an outbox with two workers, and an open transaction.
type standoff struct {
	*rig
	gate    // holds the sends of "held-…"
	tx      *sql.Tx
	commits bool
	hooked  bool
	hooks   keyLog
}

func eachStandoff(t *testing.T, test func(*testing.T, *standoff)) {
	t.Helper()
	t.Parallel()
	for _, hooked := range []bool{false, true} {
		for _, commits := range []bool{false, true} {
			t.Run(fmt.Sprintf("hooked=%t/commits=%t", hooked, commits), func(t *testing.T) {
				s := &standoff{gate: newGate(t), commits: commits, hooked: hooked}
				held, lost := s.holding("held"), failOnce("lost", errLost)
				a := action{
					KeyRetention: time.Hour, Policy: retry.Policy{Backoff: retry.Constant(time.Minute)},
					Send: func(ctx context.Context, op operation) (outbox.Receipt, error) {
						if byPrefix(op) == "held" {
							return held(ctx, op)
						}
						return lost(ctx, op)
					},
				}
				if hooked {
					a.OnSettle = func(_ context.Context, _ outbox.Tx, op operation, _ outbox.Record) error {
						s.hooks.add(op.Key)
						return nil
					}
				}
				s.rig = newRig(t, storetest.Postgres(t), outbox.Config{Workers: 2, PollInterval: 10 * time.Millisecond}, a)
				var err error
				s.tx, err = s.DB.BeginTx(t.Context(), nil) // it ends before Run is stopped
				require.NoError(t, err)
				test(t, s)
			})
		}
	}
}

func (s *standoff) report(t *testing.T, account string, key retry.Key) {
	t.Helper()
	_, err := s.queue.Report(t.Context(), s.tx, outbox.Accounts(account), outbox.ID(account, "publish", key), outbox.Receipt{})
	require.NoError(t, err)
}

// assertEnd checks that items end in a state, after so many sends and one call of the hook.
func (s *standoff) assertEnd(t *testing.T, state outbox.State, sends int, items ...item) {
	t.Helper()
	for _, it := range items {
		assert.Equal(t, state, s.wait(it).State, it.Key)
		assert.Equal(t, sends, s.sent.times(it.Key), "sends of %s", it.Key)
		if s.hooked {
			assert.Equal(t, 1, s.hooks.times(it.Key), "hooks of %s", it.Key)
		}
	}
}

// assertOthersGoOn checks that work flows in the same account and in another, and then ends the transaction.
func (s *standoff) assertOthersGoOn(t *testing.T) {
	t.Helper()
	others := slices.Concat(backlog("acme", "same", 5), backlog("other", "other", 5), inSequence("free", backlog("acme", "ordered", 3)))
	s.add(others...)
	s.assertEnd(t, outbox.Succeeded, 1, others...)
	s.checkTickets()
	if s.commits {
		require.NoError(t, s.tx.Commit())
	} else {
		require.NoError(t, s.tx.Rollback())
	}
	s.clock.Advance(time.Second) // a line that was locked may rest until the next poll
}

func TestAnOpenReportOnRunningOperationsStopsOnlyThose(t *testing.T) {
	eachStandoff(t, func(t *testing.T, s *standoff) {
		s.run()
		held := backlog("acme", "held", 10) // more than the workers, and than the pool's connections
		for _, it := range held {
			s.add(it)
			receive(t, s.entered)
			s.report(t, it.Account, it.Key)
			s.pass()
		}
		s.assertOthersGoOn(t)
		s.assertEnd(t, outbox.Succeeded, 1, held...)
	})
}

func TestAnOpenReportAtTheHeadOfALineStopsOnlyThoseOperations(t *testing.T) {
	eachStandoff(t, func(t *testing.T, s *standoff) {
		lost := backlog("acme", "lost", 11)
		s.add(lost...)
		for _, it := range lost {
			s.step(it)
		}
		reported, last := lost[:10], lost[10]
		for _, it := range reported {
			s.report(t, it.Account, it.Key)
		}
		s.clock.Advance(time.Minute)
		s.run()
		s.assertEnd(t, outbox.Succeeded, 2, last)
		s.assertOthersGoOn(t)
		if s.commits {
			s.assertEnd(t, outbox.Succeeded, 1, reported...)
		} else {
			s.assertEnd(t, outbox.Succeeded, 2, reported...)
		}
	})
}

func TestAnOpenSupersedeStopsOnlyItsSequences(t *testing.T) {
	eachStandoff(t, func(t *testing.T, s *standoff) {
		// In one sequence the first operation is being sent. In the others it is due.
		running := item{Account: "acme", Key: "held-0", Sequence: "s0"}
		s.add(running)
		stepped := s.inBackground(running)
		receive(t, s.entered)
		old, fresh := backlog("acme", "old", 6), backlog("acme", "fresh", 6)
		for i := range old {
			old[i].Sequence = fmt.Sprint("s", i)
			fresh[i].Sequence, fresh[i].Supersede = old[i].Sequence, true
		}
		s.add(old...)
		_, err := s.queue.EnqueueMany(t.Context(), s.tx, fresh...)
		require.NoError(t, err)

		s.run()
		s.pass()
		require.NoError(t, receive(t, stepped))
		s.assertEnd(t, outbox.Succeeded, 1, running)
		s.assertOthersGoOn(t)
		if s.commits {
			s.assertEnd(t, outbox.Cancelled, 0, old...)
			s.assertEnd(t, outbox.Succeeded, 1, fresh...)
		} else {
			s.assertEnd(t, outbox.Succeeded, 1, old...)
		}
	})
}

// awaitLookup returns once it has been sent, and its lookup has reached the gate.
func (s *standoff) awaitLookup(t *testing.T, q *queue, it item) {
	t.Helper()
	eventually(t, "a lookup to be scheduled", func() bool {
		record, err := q.Get(t.Context(), it.Account, it.Key)
		require.NoError(t, err)
		return record.Next == outbox.StepLookup
	})
	s.clock.Advance(2 * time.Minute) // past any backoff
	receive(t, s.entered)
}

func TestAnOpenSupersedeBehindRunningLookupsStopsOnlyItsSequences(t *testing.T) {
	eachStandoff(t, func(t *testing.T, s *standoff) {
		checked := s.register(action{
			Name: "checked", Policy: retry.Policy{AttemptTimeout: time.Hour}, Send: failOnce("lost", errLost),
			Lookup: func(_ context.Context, op operation) (retry.Effect, outbox.Receipt, error) {
				s.hold(op)
				return retry.EffectApplied, outbox.Receipt{}, nil
			},
		})
		s.run()
		lost := backlog("acme", "lost", 4)
		for _, it := range lost {
			it.Sequence = string(it.Key)
			s.addTo(checked, it)
			s.awaitLookup(t, checked, it)
			_, err := checked.EnqueueMany(t.Context(), s.tx, item{Account: it.Account, Key: "after-" + it.Key, Sequence: it.Sequence, Supersede: true})
			require.NoError(t, err)
			s.pass()
		}
		s.assertOthersGoOn(t)
		eventually(t, "the sequences to end", func() bool { return count(t, s.DB, "retry_outbox_status WHERE state <> 'succeeded'") == 0 })
		for _, it := range lost {
			assert.Equal(t, 1, s.sent.times(it.Key))
		}
	})
}

func TestBatchesOfTheSameKeysInOppositeOrdersBothSucceed(t *testing.T) {
	t.Parallel()
	name := rand.Text()
	r := newRig(t, storetest.Open(t, storetest.With(t, storetest.PostgresURL(t), "application_name", name)), outbox.Config{}, action{})
	forward := backlog("acme", "k", 21)
	backward := slices.Clone(forward)
	slices.Reverse(backward)

	// A third transaction has the middle key, so that both batches are under way at once.
	middle := r.begin()
	_, err := r.queue.EnqueueMany(t.Context(), middle, forward[10])
	require.NoError(t, err)
	ended := make(chan error, 2)
	for _, items := range [][]item{forward, backward} {
		tx := r.begin()
		go func() {
			_, err := r.queue.EnqueueMany(t.Context(), tx, items...)
			if err == nil {
				err = tx.Commit()
			}
			ended <- err
		}()
	}
	eventually(t, "both batches to wait", func() bool {
		return count(t, r.DB, "pg_stat_activity WHERE application_name = $1 AND wait_event_type = 'Lock'", name) == 2
	})
	require.NoError(t, middle.Rollback())
	require.NoError(t, receive(t, ended))
	require.NoError(t, receive(t, ended))

	r.run()
	for _, it := range forward {
		r.wait(it)
	}
	assert.Equal(t, len(forward), r.sent.len())
}
