package postgres_test

import (
	"context"
	"database/sql"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/sqldb"
	"github.com/retry/retry/durable/internal/storetest"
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

func TestANilPoolIsRefused(t *testing.T) {
	_, err := postgres.Open(t.Context(), (*sql.DB)(nil))
	assert.ErrorIs(t, err, retry.ErrInvalid)
}

func TestAWorkersSettingsEndWithItsTransaction(t *testing.T) {
	b := storetest.Postgres(t)
	b.DB.SetMaxOpenConns(1)
	setting := func(c sqldb.Conn) (value string) {
		require.NoError(t, c.Get(t.Context(), []any{&value}, "SHOW enable_seqscan"))
		return value
	}
	require.NoError(t, b.SQL().Transact(t.Context(), func(tx sqldb.Conn) error {
		_, err := tx.BeginWork(t.Context(), time.Minute)
		assert.Equal(t, "off", setting(tx))
		return err
	}))
	assert.Equal(t, "on", setting(b.SQL().Conn))
}

func TestAFrozenWorkerLosesItsLocks(t *testing.T) {
	b := storetest.Postgres(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	const lock = "UPDATE retry_schema SET version = version"
	assert.Error(t, b.SQL().Transact(ctx, func(tx sqldb.Conn) error {
		_, err := tx.Exec(ctx, lock)
		require.NoError(t, err)
		require.NoError(t, tx.LimitIdle(ctx, 50*time.Millisecond))
		_, err = b.DB.ExecContext(ctx, lock) // another worker, while this one says nothing
		assert.NoError(t, err)
		return nil
	}))
}
