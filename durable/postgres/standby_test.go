package postgres_test

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/store"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/durable/postgres"
)

// pooled is how many connections the pools of these tests have open.
const pooled = 16

// eachFullPool runs test with a function that opens a store on a full pool of each kind.
func eachFullPool(t *testing.T, test func(t *testing.T, open func(source string) *postgres.Store)) {
	t.Helper()
	run := func(kind string, open func(*testing.T, string) (*postgres.Store, error)) {
		t.Run(kind, func(t *testing.T) {
			test(t, func(source string) *postgres.Store {
				s, err := open(t, source)
				require.NoError(t, err)
				fill(t, s)
				return s
			})
		})
	}
	run("sql.DB", func(t *testing.T, source string) (*postgres.Store, error) {
		db := storetest.Connect(t, source)
		db.SetMaxOpenConns(pooled)
		db.SetMaxIdleConns(pooled)
		return postgres.Open(t.Context(), db)
	})
	run("pgxpool", func(t *testing.T, source string) (*postgres.Store, error) {
		return postgres.Open(t.Context(), pgxPool(t, storetest.With(t, source, "pool_max_conns", strconv.Itoa(pooled))))
	})
}

// fill uses all of a pool's connections at once.
func fill(t *testing.T, s *postgres.Store) {
	var begun, ended sync.WaitGroup
	begun.Add(pooled)
	for range pooled {
		ended.Go(func() {
			arrive := sync.OnceFunc(begun.Done)
			defer arrive()
			assert.NoError(t, store.Of(s).Read(t.Context(), func(store.Session) error { arrive(); begun.Wait(); return nil }))
		})
	}
	ended.Wait()
}

func write(t *testing.T, s *postgres.Store) error {
	return store.Of(s).Transact(t.Context(), func(tx store.Session) error {
		return storetest.ExecIn(t.Context(), tx.Native(), "UPDATE retry_schema SET version = version")
	})
}

func probe(t *testing.T, s *postgres.Store) error {
	return store.Of(s).Probe(t.Context())
}

func TestOneRefusedWriteTakesAWholePoolOffAStandby(t *testing.T) {
	eachFullPool(t, func(t *testing.T, open func(string) *postgres.Store) {
		name := newRelay(t, storetest.Postgres(t).Source, "")
		s := open(name.url)
		name.astray.Store(false)
		assert.ErrorContains(t, write(t, s), "25006")
		assert.NoError(t, write(t, s))
		fill(t, s)
		assert.EqualValues(t, 2*pooled, name.made.Load(), "each was replaced")
	})
}

func TestEveryConnectionThatRefusesAWriteIsClosed(t *testing.T) {
	check := func(t *testing.T, open func(string) *postgres.Store) {
		name := newRelay(t, storetest.Postgres(t).Source, "")
		s := open(name.url)
		for range 3 { // in less time than there is between two resets of the pool
			assert.ErrorContains(t, write(t, s), "25006")
		}
		name.astray.Store(false)
		assert.NoError(t, write(t, s))
	}
	eachFullPool(t, check)
	t.Run("sql.DB on a pgxpool", func(t *testing.T) {
		check(t, func(source string) *postgres.Store {
			db := stdlib.OpenDBFromPool(pgxPool(t, storetest.With(t, source, "pool_max_conns", "1")))
			t.Cleanup(func() { assert.NoError(t, db.Close()) })
			s, err := postgres.Open(t.Context(), db)
			require.NoError(t, err)
			return s
		})
	})
}

func TestRunSendsOnceTheNameLeadsToThePrimaryAgain(t *testing.T) {
	eachFullPool(t, func(t *testing.T, open func(string) *postgres.Store) {
		primary := storetest.Postgres(t)
		application := newEcho(t, primary.Store, outbox.Config{})
		application.commit(primary.DB, "k")

		var log storetest.Log
		name := newRelay(t, primary.Source, "")
		newEcho(t, open(name.url), outbox.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}).run()
		require.Eventually(t, func() bool { return log.Count("level=ERROR") > 1 }, patience, 5*time.Millisecond)
		name.astray.Store(false)
		application.wait("k")
	})
}

func TestAProbeTakesAnIdleRunOffAStandbyThatHasStoppedFollowing(t *testing.T) {
	database, source := newDatabase(t, "template0")
	require.NoError(t, storetest.Open(t, source).DB.Close())
	frozen, _ := newDatabase(t, database)
	eachFullPool(t, func(t *testing.T, open func(string) *postgres.Store) {
		name := newRelay(t, source, frozen)
		s := open(name.url)
		name.astray.Store(false)
		primary := storetest.Open(t, source)
		application, worker := newEcho(t, primary.Store, outbox.Config{}), newEcho(t, s, outbox.Config{})
		key := retry.Key(t.Name())
		application.commit(primary.DB, key)
		_, err := worker.Get(t.Context(), "acme", key)
		require.ErrorIs(t, err, outbox.ErrNotFound, "a reader gets no sign")

		worker.run()
		application.wait(key)
	})
}

func TestAStoreThatOnlyReadsStaysOnAStandby(t *testing.T) {
	eachFullPool(t, func(t *testing.T, open func(string) *postgres.Store) {
		primary := storetest.Postgres(t)
		newEcho(t, primary.Store, outbox.Config{}).commit(primary.DB, "k")
		name := newRelay(t, primary.Source, "")
		s := open(name.url)
		_, err := newEcho(t, s, outbox.Config{}).Get(t.Context(), "acme", "k")
		assert.NoError(t, err)
		fill(t, s)
		assert.EqualValues(t, pooled, name.made.Load())
	})
}

func TestAnotherServersRefusalClosesNoConnection(t *testing.T) {
	eachFullPool(t, func(t *testing.T, open func(string) *postgres.Store) {
		name := newRelay(t, storetest.Postgres(t).Source, "")
		name.astray.Store(false)
		s := open(name.url)
		refusal := &pgconn.PgError{Code: "25006"}
		assert.ErrorIs(t, store.Of(s).Transact(t.Context(), func(store.Session) error { return refusal }), refusal)
		assert.NoError(t, probe(t, s))
		fill(t, s)
		assert.EqualValues(t, pooled, name.made.Load())
	})
}

func TestATransactionFreesItsConnectionWhenItsContextEnds(t *testing.T) {
	b := storetest.Postgres(t)
	b.DB.SetMaxOpenConns(1)
	waiting, stop := context.WithTimeout(t.Context(), patience)
	defer stop()
	ctx, cancel := context.WithCancel(t.Context())
	assert.Error(t, store.Of(b.Store).Transact(ctx, func(store.Session) error {
		cancel()
		assert.NoError(t, b.DB.PingContext(waiting), "though this function has not returned")
		return nil
	}))
}
