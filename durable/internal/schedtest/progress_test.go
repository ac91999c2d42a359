package schedtest_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/durable/postgres"
)

// noPolls leaves a test's progress to the claimer's own knowledge.
const noPolls = time.Hour

func TestASlowAccountKeepsItsTurnWhileHealthyOnesFillEveryWorker(t *testing.T) {
	t.Parallel()
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		const workers, accounts = 8, 20
		g := newGate(t)
		r := newRig(t, b, outbox.Config{Workers: workers}, action{Send: g.holding("k")})
		first, second := item{Account: "slow", Key: "k-first"}, item{Account: "slow", Key: "k-second"}
		r.add(first)
		r.run()
		receive(t, g.entered)
		r.clock.Advance(10 * time.Second)
		g.pass()
		r.wait(first)

		for i := range accounts {
			r.add(backlog(fmt.Sprint("well", i), "k", 10)...)
		}
		for range workers {
			receive(t, g.entered)
		}
		r.add(second)
		for range 2 * accounts { // one worker is free at a time
			if g.pass(); receive(t, g.entered).Key == second.Key {
				return
			}
		}
		assert.Fail(t, "the others had two turns each")
	})
}

func TestStepsThatNeedNoWorkerDoNotStallTheirLine(t *testing.T) {
	t.Parallel()
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, outbox.Config{PollInterval: noPolls}, action{})
		late, well := backlog("acme", "late", 200), item{Account: "acme", Key: "well"}
		for i := range late {
			late[i].Workflow = outbox.Workflow{Name: "w", Deadline: r.clock.Now().Add(time.Minute)}
		}
		r.add(append(late, well)...)
		r.clock.Advance(time.Hour)
		r.run()
		r.wait(well)
		assert.Equal(t, 1, r.sent.len())
	})
}

func TestALineThatIsKeptFromTheReserveIsLeftAloneAndHidesNoOther(t *testing.T) {
	t.Parallel()
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, outbox.Config{Workers: 8, PollInterval: noPolls}, action{Send: newGate(t).holding("hangs")})
		r.add(backlog("acme", "hangs", 20)...)
		r.run()
		r.awaitSends(6)
		const sends = 3
		for i := range sends {
			well := item{Account: fmt.Sprint("well", i), Key: "well"}
			r.add(well)
			r.wait(well)
		}
		// An enqueue makes the claimer look some twenty times. Only its claim and its result write tickets.
		assert.Equal(t, 1, count(t, b.DB, "retry_outbox_ticket WHERE turn < $1", 10*sends))
	})
}

func TestAProcessKeepsRoomInALaneForAVersionThatItDoesNotRun(t *testing.T) {
	t.Parallel()
	for _, comes := range []bool{true, false} {
		storetest.Both(t, func(t *testing.T, b storetest.Backend) {
			g := newGate(t)
			a := action{Version: 1, Lane: byPrefix, LaneLimit: 2, Send: g.holding("a")}
			old := newRig(t, b, outbox.Config{}, a)
			waiting := func(n int) {
				eventually(t, "lines to wait", func() bool { return count(t, b.DB, "retry_outbox_ticket WHERE lane_full = 1") == n })
			}
			old.add(backlog("acme", "a-first", 2)...)
			old.run()
			old.awaitSends(2)
			a.Version = 2
			fresh := newRig(t, b, outbox.Config{Clock: old.clock}, a)
			fresh.add(item{Account: "acme", Key: "a-new"})
			stop := fresh.run()
			waiting(1)
			stop()
			old.add(backlog("acme", "a-later", 5)...)
			waiting(2)

			for sends := 3; sends <= 4; sends++ { // the first call to end frees the room that is kept
				if g.pass(); sends == 3 {
					g.pass()
				}
				old.awaitSends(sends)
			}
			assert.Equal(t, 1, count(t, b.DB, "retry_outbox_status WHERE state = 'sending'"))
			if comes {
				fresh.run()
				fresh.awaitSends(1)
			} else {
				old.clock.Advance(time.Second)
				old.awaitSends(5)
			}
			old.checkTickets()
			for range 10 { // or the runs would wait for their calls
				g.pass()
			}
		})
	}
}

func TestAHookThatIsStuckInAStatementHoldsOneConnection(t *testing.T) {
	t.Parallel()
	b := storetest.Postgres(t)
	blocker, err := storetest.Connect(t, b.Source).BeginTx(t.Context(), nil)
	require.NoError(t, err)
	_, err = blocker.ExecContext(t.Context(), "LOCK TABLE retry_inbox")
	require.NoError(t, err)
	b.DB.SetMaxOpenConns(4)
	var hooks atomic.Int32
	r := newRig(t, b, outbox.Config{}, action{
		Policy: retry.Policy{AttemptTimeout: 100 * time.Millisecond},
		OnSettle: func(ctx context.Context, tx outbox.Tx, _ operation, _ outbox.Record) error {
			context.AfterFunc(ctx, func() { hooks.Add(1) })
			return storetest.ExecIn(context.WithoutCancel(ctx), tx, "DELETE FROM retry_inbox")
		},
	})
	other := r.register(action{Name: "other"})
	r.add(backlog("acme", "k", 2)...)
	r.run()
	defer blocker.Rollback() //nolint:errcheck // it has only locked
	eventually(t, "both hooks to time out", func() bool { return hooks.Load() == 2 })
	for i, it := range backlog("well", "k", 10) {
		r.addTo(other, it)
		r.awaitSends(3 + i)
	}
}

// slowConn reads a megabyte in a second.
type slowConn struct{ net.Conn }

func (c slowConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p[:min(len(p), 32<<10)])
	time.Sleep(time.Duration(n) * time.Microsecond)
	return n, err
}

func TestAClaimThatTakesLongToReadIsNotTakenForFrozen(t *testing.T) {
	t.Parallel()
	b := storetest.Postgres(t)
	cfg, err := pgxpool.ParseConfig(b.Source)
	require.NoError(t, err)
	cfg.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return slowConn{conn}, err
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), cfg)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	b.Store, err = postgres.OpenExisting(t.Context(), pool)
	require.NoError(t, err)

	var sent atomic.Int32
	r := newRig(t, b, outbox.Config{}, action{})
	large, err := outbox.Register(r.Outbox, outbox.Action[string]{Name: "large", Send: func(context.Context, outbox.Operation[string]) (outbox.Receipt, error) {
		sent.Add(1)
		return outbox.Receipt{}, nil
	}})
	require.NoError(t, err)
	tx := r.begin()
	for _, it := range backlog("acme", "k", 4) {
		_, err := large.Enqueue(t.Context(), tx, it.Account, it.Key, strings.Repeat("x", 900_000))
		require.NoError(t, err)
	}
	require.NoError(t, tx.Commit())
	r.run()
	eventually(t, "every send", func() bool { return sent.Load() == 4 })
}
