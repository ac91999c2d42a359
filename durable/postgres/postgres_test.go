package postgres_test

import (
	"context"
	"database/sql"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/store"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/durable/postgres"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestManyMayMigrateAtOnce(t *testing.T) {
	db := storetest.Connect(t, storetest.PostgresURL(t))
	var openers sync.WaitGroup
	for range 8 {
		openers.Go(func() {
			_, err := postgres.Open(t.Context(), db)
			assert.NoError(t, err)
		})
	}
	openers.Wait()
}

func TestOpenExistingMigratesNothing(t *testing.T) {
	ctx, db := t.Context(), storetest.Connect(t, storetest.PostgresURL(t))
	_, err := postgres.OpenExisting(ctx, db)
	assert.ErrorContains(t, err, "no retry tables")

	for _, script := range postgres.Migrations() {
		_, err = db.ExecContext(ctx, script)
		require.NoError(t, err)
	}
	_, err = postgres.OpenExisting(ctx, db)
	assert.NoError(t, err)
}

func TestAFailedMigrationLeavesNothing(t *testing.T) {
	ctx, db := t.Context(), storetest.Connect(t, storetest.PostgresURL(t))
	_, err := db.ExecContext(ctx, "CREATE TABLE retry_outbox_history (taken int)")
	require.NoError(t, err)
	_, err = postgres.Open(ctx, db)
	assert.ErrorContains(t, err, "migrate to schema version 1")

	var tables int
	require.NoError(t, db.QueryRowContext(ctx, "SELECT count(*) FROM pg_tables WHERE schemaname = current_schema()").Scan(&tables))
	assert.Equal(t, 1, tables)
}

func TestANewerSchemaIsRefused(t *testing.T) {
	b := storetest.PgxPool(t)
	_, err := b.Pool.Exec(t.Context(), "INSERT INTO retry_schema VALUES (99)")
	require.NoError(t, err)
	_, err = postgres.Open(t.Context(), b.Pool)
	assert.ErrorContains(t, err, "version 99, newer")
	_, err = postgres.OpenExisting(t.Context(), b.DB)
	assert.ErrorContains(t, err, "version 99, newer")
}

func TestAMigrationThatWaitsForALongTransactionLetsOthersPass(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	db := storetest.Connect(t, storetest.PostgresURL(t))
	_, err := db.ExecContext(ctx, postgres.Migrations()[0])
	require.NoError(t, err)
	_, err = postgres.OpenExisting(ctx, db)
	require.ErrorContains(t, err, "is version 1 and this release needs 3")

	const write = "DELETE FROM retry_outbox_status"
	long, err := db.BeginTx(ctx, nil)
	require.NoError(t, err)
	_, err = long.ExecContext(ctx, write)
	require.NoError(t, err)
	migrated := make(chan error)
	go func() { _, err := postgres.Open(ctx, db); migrated <- err }()
	eventually(t, db, "SELECT count(*) > 0 FROM pg_locks WHERE NOT granted AND relation = 'retry_outbox_status'::regclass")

	_, err = db.ExecContext(ctx, write)
	assert.NoError(t, err)
	require.NoError(t, long.Commit())
	assert.NoError(t, <-migrated)
}

func TestANilPoolIsRefused(t *testing.T) {
	_, err := postgres.Open(t.Context(), (*sql.DB)(nil))
	assert.ErrorIs(t, err, retry.ErrInvalid)
}

func TestAWorkersSettingsEndWithItsTransaction(t *testing.T) {
	b := storetest.Postgres(t)
	b.DB.SetMaxOpenConns(1)
	const show = "SHOW enable_seqscan"
	var inside, after string
	require.NoError(t, store.Of(b.Store).Work(t.Context(), time.Minute, func(tx store.Session) error {
		return tx.Native().(*sql.Tx).QueryRowContext(t.Context(), show).Scan(&inside)
	}))
	require.NoError(t, b.DB.QueryRowContext(t.Context(), show).Scan(&after))
	assert.Equal(t, []string{"off", "on"}, []string{inside, after})
}

func TestAFrozenWorkerLosesItsLocks(t *testing.T) {
	b := storetest.Postgres(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	const lock = "UPDATE retry_schema SET version = version"
	assert.Error(t, store.Of(b.Store).Transact(ctx, func(tx store.Session) error {
		_, err := tx.Native().(*sql.Tx).ExecContext(ctx, lock)
		require.NoError(t, err)
		require.NoError(t, tx.LimitIdle(ctx, 50*time.Millisecond))
		_, err = b.DB.ExecContext(ctx, lock) // another worker, while this one says nothing
		assert.NoError(t, err)
		return nil
	}))
}

func TestAPgxPoolCarriesOutAnOperationInEachQueryMode(t *testing.T) {
	for _, mode := range []string{"cache_statement", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			pool := pgxPool(t, storetest.With(t, storetest.PostgresURL(t), "default_query_exec_mode", mode))
			store, err := postgres.Open(t.Context(), pool)
			require.NoError(t, err)
			e := newEcho(t, store, outbox.Config{})

			const payload = `it's "é" \ {1,2}`
			_, err = e.Enqueue(t.Context(), pool, "acme", "k", payload)
			require.ErrorContains(t, err, "want an open *sql.Tx or pgx.Tx")
			require.NoError(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error {
				_, err := e.Enqueue(t.Context(), tx, "acme", "k", payload)
				return err
			}))
			e.run()
			e.wait("k")
			page, err := e.box.List(t.Context(), outbox.Accounts("acme"), outbox.Filter{})
			require.NoError(t, err)
			require.Len(t, page.Records, 1)
			assert.Equal(t, payload, page.Records[0].Receipt.Reference)
		})
	}
}
