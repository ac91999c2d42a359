package main

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/retry/retry/durable/outbox"
)

func TestMain(m *testing.M) {
	if runErrand(context.Background()) {
		return
	}
	*hanging, *timeout, idleTime = 2, 250*time.Millisecond, 20*time.Millisecond
	*operations, *stored, *workers, *rounds, *poll = 20, 60, 16, 1, 5*time.Millisecond
	goleak.VerifyTestMain(m)
}

func onEachStore(t *testing.T, test func(t *testing.T, store string)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, "sqlite") })
	t.Run("postgres", func(t *testing.T) {
		if os.Getenv("RETRY_TEST_POSTGRES") == "" {
			require.Empty(t, os.Getenv("RETRY_TEST_REQUIRE"), "RETRY_TEST_POSTGRES is not set")
			t.Skip("RETRY_TEST_POSTGRES is not set")
		}
		test(t, "postgres")
	})
}

func TestEachMeasurePrintsItsFigures(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		lines := map[string]int{"drain": 11, "enqueue": 12, "delay": 4, "waiting": 2, "hanging": 4, "backlog": 3, "list": 6, "migrate": 2}
		if store == "postgres" {
			lines["drain"], lines["waiting"] = 14, 6
		}
		for name, measure := range measures {
			var out strings.Builder
			measure(bench{store, &out}, t.Context())
			assert.Equal(t, lines[name], strings.Count(out.String(), "\n"), name)
			assert.NotRegexp(t, "NaN|Inf", out.String(), name)
		}
	})
}

func TestADrainEndsOnlyWhenEveryResultIsStored(t *testing.T) {
	ctx := t.Context()
	for side, condition := range map[string]string{
		ours:        "count(*) = 50 FROM retry_outbox_status WHERE state = 'succeeded'",
		plainRiver:  "count(*) = 50 FROM river_job WHERE state = 'completed' AND unique_key IS NULL",
		uniqueRiver: "count(DISTINCT unique_key) = 50 FROM river_job WHERE state = 'completed'",
	} {
		db := openDatabase(ctx, "sqlite")
		drain(ctx, openerOf(side, *workers)(ctx, db), 50)
		assert.True(t, db.holds(ctx, condition), side)
		db.close()
	}
}

func TestTheRelaysDelaysOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		began := time.Now()
		copyLate(&out, iotest.OneByteReader(strings.NewReader("pipelined")), time.Second)
		assert.Equal(t, "pipelined", out.String())
		assert.Equal(t, time.Second, time.Since(began))
	})
}

func TestPostgresIsDelayedAndItsReadsAreCountedAtOnce(t *testing.T) {
	if os.Getenv("RETRY_TEST_POSTGRES") == "" {
		t.Skip("RETRY_TEST_POSTGRES is not set")
	}
	ctx := t.Context()
	defer bench{"postgres", io.Discard}.addLatency(ctx, time.Millisecond)()
	assert.GreaterOrEqual(t, roundTrips(ctx).median(), 1000.0)

	db := openDatabase(ctx, "postgres")
	defer db.close()
	db.exec(ctx, "CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 7)")
	before := db.rowsRead(ctx)
	db.exec(ctx, "SELECT * FROM t")
	assert.InDelta(t, 7, db.rowsRead(ctx)-before, 0)
}

func TestACrowdWaitsForTwoReasons(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		ctx := t.Context()
		c := openCrowded(ctx, openDatabase(ctx, store), 60)
		defer c.close()
		drain(ctx, c.contender, 20)

		page, err := c.outbox.List(ctx, outbox.AllAccounts(), outbox.Filter{States: []outbox.State{outbox.Pending}, Limit: 100})
		require.NoError(t, err)
		waits := map[outbox.Wait]int{}
		for _, r := range page.Records {
			waits[r.WaitsFor]++
		}
		assert.Equal(t, map[outbox.Wait]int{outbox.WaitPause: 30, outbox.WaitNotBefore: 30}, waits)
	})
}
