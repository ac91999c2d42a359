package inbox_test

import (
	"math"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/storetest"
)

func TestResolveRecordsWhoWhenAndWhy(t *testing.T) {
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{})
		s, began := r.serve(leased, r.obey), r.clock.Now().UTC()
		s.post("k", "Answer", "502")
		r.clock.Advance(time.Minute)

		response := inbox.Response{Status: 201, Header: http.Header{"Location": {"/orders/9"}}, Body: []byte("by hand")}
		got := r.resolve("k", retry.EffectApplied, response)
		assert.Equal(t, inbox.Record{
			Account: "acme", Key: "k", Action: "POST /orders", State: inbox.Completed,
			CreatedAt: began, UpdatedAt: began.Add(time.Minute), Revision: 3, Response: response,
			History: []inbox.Entry{
				{At: began, Source: inbox.SourceHandler, State: inbox.Uncertain, Why: "the handler answered 502"},
				{At: began.Add(time.Minute), Source: inbox.SourceOperator, State: inbox.Completed, By: "on-call", Why: "checked the ledger"},
			},
		}, got)
		assert.Equal(t, got, r.record("k"))
		assert.Equal(t, "by hand", s.post("k").body)
		assert.EqualValues(t, 1, r.runs.Load())
	})
}

func TestResolveRefuses(t *testing.T) {
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		r, g := newRig(t, b, inbox.Config{MaxResponse: 100}), newGate()
		s := r.serve(leased, r.obey)
		try := func(c inbox.Change) error {
			_, err := r.Resolve(t.Context(), c, retry.EffectNone, inbox.Response{})
			return err
		}

		s.post("k", "Answer", "502")
		seen := changeOf(r.record("k"))
		require.NoError(t, try(seen))
		s.post("k", "Answer", "502")
		assert.ErrorIs(t, try(seen), inbox.ErrChanged, "it is uncertain again, about another run")

		s.post("completed")
		s.post("released", "Answer", "429")
		slow := r.serve(leased, func(http.ResponseWriter, *http.Request) { g.pass() })
		hold(t, g, func() reply { return slow.post("running") })
		for _, key := range []retry.Key{"completed", "released", "running"} {
			assert.ErrorIs(t, try(changeOf(r.record(key))), inbox.ErrNotAllowed)
		}

		before := r.record("k")
		for want, spoilers := range map[error][]func(*inbox.Change){
			inbox.ErrNotFound: {func(c *inbox.Change) { c.Account = "globex" }, func(c *inbox.Change) { c.Key = "K" }},
			retry.ErrInvalid: {
				func(c *inbox.Change) { c.Account = "" }, func(c *inbox.Change) { c.Revision = 0 },
				func(c *inbox.Change) { c.By = "" }, func(c *inbox.Change) { c.Why = strings.Repeat("x", 4097) },
			},
		} {
			for _, spoil := range spoilers {
				c := changeOf(before)
				spoil(&c)
				assert.ErrorIs(t, try(c), want)
			}
		}
		for effect, responses := range map[retry.Effect][]inbox.Response{
			retry.EffectUnknown: {{}},
			retry.EffectNone:    {{Status: 200}, {Body: []byte("x")}},
			retry.EffectApplied: {{Status: 100}, {Status: 400}, {Body: make([]byte, 101)}},
		} {
			for _, response := range responses {
				_, err := r.Resolve(t.Context(), changeOf(before), effect, response)
				assert.ErrorIs(t, err, retry.ErrInvalid)
			}
		}
		assert.Equal(t, before, r.record("k"))

		_, err := r.Inspect(t.Context(), "globex", "k")
		assert.ErrorIs(t, err, inbox.ErrNotFound)
		_, err = r.Inspect(t.Context(), "ac\x00me", "k")
		assert.ErrorIs(t, err, retry.ErrInvalid)
	})
}

func TestListPutsStuckKeysFirstAndPages(t *testing.T) {
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		r, g := newRig(t, b, inbox.Config{}), newGate()
		s := r.serve(leased, r.obey)
		s.post("c1")
		s.post("u1", "Answer", "500")
		r.clock.Advance(time.Second)
		r.stall("u2", "200")
		for _, account := range []string{"acme", "globex"} { // all at one instant
			s.post("c2", "Account", account)
			s.post("c3", "Account", account)
			s.post("u3", "Account", account, "Answer", "500")
		}
		s.post("free", "Answer", "429")
		slow := r.serve(leased, func(http.ResponseWriter, *http.Request) { g.pass() })
		hold(t, g, func() reply { return slow.post("busy") })

		list := func(f inbox.Filter) string {
			f.AllAccounts = f.Account == "" && f.Accounts == nil
			var names []string
			for {
				page, err := r.List(t.Context(), f)
				require.NoError(t, err)
				require.NotEmpty(t, page.Records)
				for _, record := range page.Records {
					assert.Empty(t, record.Response.Body)
					assert.Equal(t, record.State == inbox.Uncertain, len(record.History) == 1)
					names = append(names, record.Account[:1]+"/"+string(record.Key))
				}
				if f.After = page.Next; f.After == "" {
					return strings.Join(names, " ")
				}
				require.Len(t, page.Records, f.Limit)
			}
		}
		for _, limit := range []int{0, 1, 2, 3, 11} {
			assert.Equal(t, "a/u1 a/u2 a/u3 g/u3 a/busy a/free g/c3 g/c2 a/c3 a/c2 a/c1", list(inbox.Filter{Limit: limit}))
			assert.Equal(t, "g/u3 g/c3 g/c2", list(inbox.Filter{Limit: limit, Account: "globex"}))
			assert.Equal(t, "g/u3 g/c3 g/c2", list(inbox.Filter{Limit: limit, Accounts: []string{"initech", "globex"}}))
			assert.Equal(t, "a/u1 a/u2 a/u3 g/u3 a/free", list(inbox.Filter{Limit: limit, States: []inbox.State{inbox.Released, inbox.Uncertain}}))
		}
		r.clock.Advance(time.Hour)
		fill(t, b, 1200, r.clock.Now())
		assert.Equal(t, "g/u3 g/c3 g/c2", list(inbox.Filter{Accounts: []string{"globex"}}), "behind many keys of others")

		for _, f := range []inbox.Filter{
			{Accounts: []string{}}, {Accounts: []string{"acme"}, AllAccounts: true}, {Accounts: []string{"acme"}, Account: "acme"},
			{}, {Account: "acme", AllAccounts: true}, {Account: "\x00"},
			{Account: "acme", Limit: -1}, {Account: "acme", Limit: 1001}, {Account: "acme", States: []inbox.State{"open"}},
			{Account: "acme", After: "?"}, {Account: "acme", After: "e30"},
		} {
			_, err := r.List(t.Context(), f)
			assert.ErrorIs(t, err, retry.ErrInvalid, "%+v", f)
		}
	})
}

// fill stores n completed keys with one statement. They begin with eight hex
// digits, spread evenly so that new UUIDs fall among them.
func fill(t testing.TB, b storetest.Backend, n int64, at time.Time) {
	t.Helper()
	hex := b.Pick("printf('%08x', i * $2)", "lpad(to_hex(i * $2::bigint), 8, '0')")
	_, err := b.DB.ExecContext(t.Context(), `WITH RECURSIVE counter (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM counter WHERE i < $1)
		INSERT INTO retry_inbox (account, key, action, digest, state, run, lease_until, revision, created_at, updated_at, status, body)
		SELECT 'acme', `+hex+` || '-0000-4000-8000-000000000000', 'POST /orders', $4, 'completed', 'ABCDEFGHIJKLMNOPQRSTUVWXYZ', 0, 1,
			$3, CAST($3 AS bigint) + i, 201, $4 FROM counter`, n, math.MaxUint32/n, at.UnixMicro(), make([]byte, 32))
	require.NoError(t, err)
}

func TestListDoesNotSlowWithStoredKeys(t *testing.T) {
	b := storetest.SQLite(t)
	r := newRig(t, b, inbox.Config{})
	quickest := func(keys int64) time.Duration { // of many, so that a busy machine does not count
		r.exec("DELETE FROM retry_inbox")
		fill(t, b, keys, r.clock.Now())
		best := time.Hour
		for range 20 {
			began := time.Now()
			page, err := r.List(t.Context(), inbox.Filter{AllAccounts: true, Limit: 5})
			best = min(best, time.Since(began))
			require.NoError(t, err)
			require.Len(t, page.Records, 5)
		}
		return best
	}
	few := quickest(10)
	assert.Less(t, quickest(20_000), 15*few)
}

func TestPruneTakesOnlyOldSettledKeys(t *testing.T) {
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{Lease: 100 * time.Hour})
		s, g := r.serve(leased, r.obey), newGate()
		r.stall("lapsed", "200")
		fill(t, b, 1000, r.clock.Now())
		s.post("old")
		s.post("released", "Answer", "429")
		s.post("uncertain", "Answer", "500")
		s.post("resolved-lately", "Answer", "500")
		slow := r.serve(leased, func(http.ResponseWriter, *http.Request) { g.pass() })
		hold(t, g, func() reply { return slow.post("running") })
		r.clock.Advance(time.Hour)
		r.resolve("resolved-lately", retry.EffectApplied, inbox.Response{})
		s.post("new")
		r.clock.Advance(24 * time.Hour)

		var progress []int
		deleted, err := r.Prune(t.Context(), 24*time.Hour, func(n int) { progress = append(progress, n) })
		require.NoError(t, err)
		assert.Equal(t, 1002, deleted)
		assert.Equal(t, []int{500, 1000, 1001, 1002}, progress)
		assert.Equal(t, 5, r.count("retry_inbox"))
		assert.True(t, s.post("new").replayed())
		assert.False(t, s.post("old").replayed(), "a pruned key is new again")

		deleted, err = r.Prune(t.Context(), time.Nanosecond, nil)
		require.NoError(t, err)
		assert.Equal(t, 2, deleted)
		_, err = r.Prune(t.Context(), 0, nil)
		assert.ErrorIs(t, err, retry.ErrInvalid)
	})
}

func TestALongPruneLetsSQLitesWritersIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := storetest.SQLite(t)
		r := newRig(t, b, inbox.Config{})
		fill(t, b, 1001, r.clock.Now())
		r.clock.Advance(48 * time.Hour)
		storetest.AssertPruneRests(t, r.Prune)
	})
}

func TestADamagedRecordIsAnErrorAndNotAFreeKey(t *testing.T) {
	r := newRig(t, storetest.SQLite(t), inbox.Config{})
	s := r.serve(leased, r.create)
	s.post("k")
	r.exec("UPDATE retry_inbox SET history = '['")
	assert.Equal(t, "503 store_unavailable", s.post("k").problem())
	_, err := r.List(t.Context(), inbox.Filter{AllAccounts: true})
	assert.ErrorContains(t, err, `key "k" is damaged`)
}
