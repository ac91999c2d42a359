package schedtest_test

import (
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

// crowdSize is how many accounts wait. SQLite is slow under the race detector.
func crowdSize(b storetest.Backend) int {
	if b.IsPostgres() {
		return 3000
	}
	return 300
}

// waits are the ways to leave one operation waiting in each of n accounts.
var waits = map[string]func(r *rig, n int){
	"paused before they came": func(r *rig, n int) {
		items, accounts := crowd("waits", n)
		r.pause(accounts)
		r.add(items...)
	},
	"paused after they came": func(r *rig, n int) {
		items, accounts := crowd("waits", n)
		r.add(items...)
		r.pause(accounts)
	},
	"delayed": func(r *rig, n int) {
		items, _ := crowd("waits", n)
		for i := range items {
			items[i].NotBefore = r.clock.Now().Add(time.Hour)
		}
		r.add(items...)
	},
}

// rarePolls keeps a count of rows from depending on how long the work takes.
const rarePolls = 10 * time.Second

// drain runs until there have been n more sends.
func (r *rig) drain(n int) {
	r.t.Helper()
	n += r.sent.len()
	defer r.run()()
	r.awaitSends(n)
}

// The parts share a database, and so run one at a time.
func TestRowsRead(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	t.Run("beside accounts that wait", l.testWaitingAccounts)
	t.Run("by the calls for one operation", l.testOneOperation)
	t.Run("by a hint beside the holds of other lanes", l.testHint)
	t.Run("beside ended pauses", l.testEndedPauses)
	t.Run("by Supersede in a held sequence", l.testSupersede)
	t.Run("beside a long transaction", l.testLongTransaction)
}

// claimCost returns the rows read to send ten operations, and to send them again.
func claimCost(m meter, r *rig) int {
	m.t.Helper()
	items := backlog("m-well", fmt.Sprint("again", r.sent.len()), 10)
	r.add(items...)
	m.vacuum()
	defer m.keepSnapshot()() // so that the count does not depend on when the server drops dead entries
	return m.rowsRead(func() {
		r.drain(len(items))
		r.clock.Advance(time.Minute)
		r.drain(len(items))
	}).total()
}

// assertClaimCost compares claimCost with what it is alone. A claimer that gets ahead of its workers looks
// again, which adds a little by chance. So there are three tries, and a margin below one row for each pause.
func assertClaimCost(m meter, r *rig, alone int) {
	m.t.Helper()
	const margin = 400
	rows := claimCost(m, r)
	for try := 1; try < 3 && rows > alone+margin; try++ {
		rows = claimCost(m, r)
	}
	assert.LessOrEqual(m.t, rows, alone+margin, "rows read; alone it is %d", alone)
}

func newCostRig(m meter) *rig {
	a := action{Policy: retry.Policy{Backoff: retry.Constant(time.Minute)}, Send: failOnce("again", errNotSent)}
	return newRig(m.t, m.Backend, outbox.Config{Workers: 1, PollInterval: rarePolls}, a)
}

// costAlone is claimCost with nothing else in the store.
func (l lab) costAlone(t *testing.T) (rows int) {
	t.Helper()
	t.Run("alone", func(t *testing.T) {
		m := l.newMeter(t)
		r := newCostRig(m)
		r.settle()
		rows = claimCost(m, r)
		require.Positive(t, rows)
	})
	return rows
}

func (l lab) testWaitingAccounts(t *testing.T) {
	alone := l.costAlone(t)
	for name, leaveWaiting := range waits {
		t.Run(name, func(t *testing.T) {
			m := l.newMeter(t)
			r := newCostRig(m)
			leaveWaiting(r, crowdSize(m.Backend))
			r.settle()
			m.vacuum()

			idler := newRig(t, m.Backend, outbox.Config{Clock: r.clock}, action{})
			var idled time.Duration
			idle := m.rowsRead(func() {
				began, stop := time.Now(), idler.run()
				time.Sleep(time.Second)
				stop()
				idled = time.Since(began)
			})
			assert.Less(t, float64(idle.total())/idled.Seconds(), 100.0, "rows read in an idle second")
			assert.Zero(t, idler.sent.len())
			assertClaimCost(m, r, alone)
			r.checkTickets()
		})
	}
}

func (l lab) testOneOperation(t *testing.T) {
	m := l.newMeter(t)
	r := newRig(t, m.Backend, outbox.Config{}, action{Lane: byPrefix})
	others, _ := crowd("k", crowdSize(m.Backend))
	r.add(others...)
	items := inSequence("s", backlog("acme", "k", 2))
	r.add(items...)
	m.vacuum()
	rows := m.rowsRead(func() {
		r.add(items...)
		_, err := r.queue.Step(t.Context(), "acme", items[0].Key)
		require.NoError(t, err)
		next := r.get(items[1])
		_, err = r.Cancel(t.Context(), outbox.Change{Account: "acme", ID: next.ID, Revision: next.Revision, By: "on-call", Why: "a test"})
		require.NoError(t, err)
	})
	assert.Less(t, rows.total(), 300, "%v", rows)
}

func (l lab) testHint(t *testing.T) {
	m := l.newMeter(t)
	r := newRig(t, m.Backend, outbox.Config{}, action{Lane: byPrefix, Send: failOnce("a", tooMany(1))})
	_, err := m.DB.ExecContext(t.Context(), `INSERT INTO retry_outbox_pause (action, account, lane, started_by, why, started_at, ended_at)
		SELECT 'publish', '', 'lane' || n, '', '', 1, 2 FROM generate_series(1, 20000) AS n`)
	require.NoError(t, err)
	it := item{Account: "acme", Key: "a-0"}
	r.add(it)
	assert.Less(t, m.rowsRead(func() { r.step(it) }).total(), 300)
}

func (l lab) testEndedPauses(t *testing.T) {
	alone := l.costAlone(t)
	m := l.newMeter(t)
	r := newCostRig(m)
	_, others := crowd("", 400)
	r.pause(others)
	r.unpause(others)
	for range 50 {
		for _, scope := range []outbox.Scope{outbox.AllAccounts(), outbox.Accounts("m-well")} {
			r.pause(scope)
			r.clock.Advance(time.Second)
			r.unpause(scope)
		}
	}
	r.settle()
	assertClaimCost(m, r, alone)
}

// If one Supersede costs nothing for those that wait or were superseded before, many cost in proportion.
func (l lab) testSupersede(t *testing.T) {
	const behind = 2500
	m := l.newMeter(t)
	r := newRig(t, m.Backend, outbox.Config{}, action{})
	other := r.register(action{Name: "other", Send: failOnce("head", errLost)})
	r.addTo(other, item{Account: "acme", Key: "head", Sequence: "s"})
	head, err := other.Step(t.Context(), "acme", "head")
	require.NoError(t, err)
	require.Equal(t, outbox.Uncertain, head.State)
	r.addTo(other, inSequence("s", backlog("acme", "other", behind))...)
	r.add(inSequence("s", backlog("acme", "old", behind))...)
	r.add(item{Account: "acme", Key: "first", Sequence: "s", Supersede: true})
	m.vacuum()

	fresh := inSequence("s", backlog("acme", "fresh", 10))
	rows := m.rowsRead(func() {
		for _, it := range fresh {
			it.Supersede = true
			r.add(it)
		}
	})
	assert.Less(t, rows.total(), 100*len(fresh))
	assert.Equal(t, outbox.Cancelled, r.get(fresh[8]).State)
}

func (l lab) testLongTransaction(t *testing.T) {
	cases := map[string]struct {
		n     int
		lane  func(operation) string
		items func(n int) []item
	}{
		"one account":   {125, nil, func(n int) []item { return backlog("acme", "k", n) }},
		"many accounts": {125, nil, func(n int) []item { items, _ := crowd("k", n); return items }},
		"one lane":      {125, byPrefix, func(n int) []item { return backlog("acme", "k", n) }},
		"one sequence":  {25, nil, func(n int) []item { return inSequence("s", backlog("acme", "k", n)) }},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			cost := func(n int) reading {
				m := l.newMeter(t)
				r := newRig(t, m.Backend, outbox.Config{Workers: 8, PollInterval: rarePolls}, action{Lane: c.lane})
				r.add(c.items(n)...)
				defer m.keepSnapshot()()
				return m.rowsRead(func() { r.drain(n) })
			}
			// As Run slows down to its poll interval it reads its queues from the start, a few dozen times at most.
			looks := reading{"retry_outbox_ticket_next": 100, "retry_outbox_leased": 100}
			small, large := cost(c.n), cost(16*c.n)
			for source, rows := range large {
				assert.LessOrEqual(t, rows/(16*c.n), 2*small[source]/c.n+max(looks[source], 10), "rows of %s for each operation, with 16 times as many", source)
			}
		})
	}
}

func TestAnIdleRunTakesNoWriteLockOnSQLite(t *testing.T) {
	t.Parallel()
	for name, leaveWaiting := range waits {
		t.Run(name, func(t *testing.T) {
			b := storetest.SQLite(t)
			r := newRig(t, b, outbox.Config{PollInterval: time.Millisecond}, action{})
			leaveWaiting(r, crowdSize(b))
			r.settle()

			// This writer does not wait for the lock, and holds it briefly, so it would meet Run there.
			writer, err := sql.Open("sqlite", b.Source)
			require.NoError(t, err)
			defer writer.Close()
			r.run()
			for range 300 {
				time.Sleep(time.Millisecond)
				_, err := writer.ExecContext(t.Context(), "BEGIN IMMEDIATE; ROLLBACK")
				require.NoError(t, err)
			}
			assert.Equal(t, 1, r.sent.len())
		})
	}
}
