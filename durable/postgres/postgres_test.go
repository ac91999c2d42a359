package postgres_test

import (
	"context"
	"database/sql"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/sqldb"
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

// PgBouncer in transaction mode may need a pool that prepares no statements.
func TestAPgxPoolCarriesOutAnOperationInEachQueryMode(t *testing.T) {
	for _, mode := range []string{"cache_statement", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			pool, err := pgxpool.New(ctx, storetest.PostgresURL(t)+"&default_query_exec_mode="+mode)
			require.NoError(t, err)
			defer pool.Close()
			store, err := postgres.Open(ctx, pool)
			require.NoError(t, err)
			box, err := outbox.New(store, outbox.Config{})
			require.NoError(t, err)
			queue, err := outbox.Register(box, outbox.Action[string]{Name: "echo", Send: func(_ context.Context, op outbox.Operation[string]) (outbox.Receipt, error) {
				return outbox.Receipt{Reference: op.Payload}, nil
			}})
			require.NoError(t, err)

			const payload = `it's "é" \ {1,2}`
			_, err = queue.Enqueue(ctx, pool, "acme", "k", payload)
			require.ErrorContains(t, err, "want an open *sql.Tx or pgx.Tx")
			require.NoError(t, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
				_, err := queue.Enqueue(ctx, tx, "acme", "k", payload)
				return err
			}))
			stopped := make(chan error)
			go func() { stopped <- box.Run(ctx) }()
			defer func() { cancel(); assert.NoError(t, <-stopped) }()

			_, err = queue.Wait(ctx, "acme", "k")
			require.NoError(t, err)
			page, err := box.List(ctx, outbox.Accounts("acme"), outbox.Filter{})
			require.NoError(t, err)
			require.Len(t, page.Records, 1)
			assert.Equal(t, payload, page.Records[0].Receipt.Reference)
		})
	}
}
