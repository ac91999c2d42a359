package postgres_test

import (
	"context"
	"database/sql"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/sqldb"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/durable/postgres"
)

func TestANamedSchemaIsNeverMistakenForAnotherOnTheSearchPath(t *testing.T) {
	server, billing, shared := storetest.Server(t, "RETRY_TEST_POSTGRES"), storetest.Schema(t), storetest.Schema(t)
	storetest.Open(t, storetest.With(t, server, "search_path", shared))
	db := storetest.Connect(t, storetest.With(t, server, "search_path", billing+","+shared))

	found, err := postgres.OpenSchema(t.Context(), db, shared)
	require.NoError(t, err)
	_, err = postgres.OpenExistingSchema(t.Context(), db, billing)
	require.ErrorContains(t, err, "no retry tables")
	named, err := postgres.OpenSchema(t.Context(), db, billing)
	require.NoError(t, err)

	newEcho(t, found, outbox.Config{}).commit(db, "theirs") // though billing now has tables, and comes first
	newEcho(t, named, outbox.Config{}).commit(db, "ours")
	assert.Equal(t, 1, count(t, db, shared+".retry_outbox WHERE key = 'theirs'"))
	assert.Equal(t, 1, count(t, db, billing+".retry_outbox WHERE key = 'ours'"))
}

func TestOpenTakesNoTablesFromFurtherDownTheSearchPath(t *testing.T) {
	server, billing, shared := storetest.Server(t, "RETRY_TEST_POSTGRES"), storetest.Schema(t), storetest.Schema(t)
	connect := func(path string) *sql.DB {
		return storetest.Connect(t, storetest.With(t, server, "search_path", path))
	}
	storetest.Open(t, storetest.With(t, server, "search_path", shared))

	for _, path := range []string{billing + "," + shared, "absent," + shared, `"` + strings.ToUpper(shared) + `",` + shared, "absent," + billing} {
		for _, open := range []func(context.Context, *sql.DB) (*postgres.Store, error){postgres.Open[*sql.DB], postgres.OpenExisting[*sql.DB]} {
			_, err := open(t.Context(), connect(path))
			assert.ErrorContains(t, err, "OpenSchema", path)
		}
	}
	for _, path := range []string{shared + "," + billing, `"$user",` + strings.ToUpper(shared), `"\$user",` + shared, `pg_catalog,"` + shared + `",pg_temp`} {
		_, err := postgres.OpenExisting(t.Context(), connect(path))
		assert.NoError(t, err, path)
	}
	assert.Zero(t, count(t, connect(billing), "pg_tables WHERE schemaname = current_schema()"))
}

func TestAnOperationReachesItsStoreFromATransactionWithAnotherSearchPath(t *testing.T) {
	ours, other := storetest.Postgres(t), storetest.Postgres(t)
	e := newEcho(t, ours.Store, outbox.Config{})
	e.commit(other.DB, "k")
	e.run()
	e.wait("k")
	assert.Zero(t, count(t, other.DB, "retry_outbox"))
}

func TestOpenSchemaCreatesASchemaOfAnyName(t *testing.T) {
	db := storetest.Connect(t, storetest.PostgresURL(t))
	schema := `Billing "EU", 'é'.` + storetest.Schema(t)
	store, err := postgres.OpenSchema(t.Context(), db, schema)
	require.NoError(t, err)
	t.Cleanup(func() {
		_, err := db.ExecContext(context.Background(), "DROP SCHEMA "+pgx.Identifier{schema}.Sanitize()+" CASCADE")
		assert.NoError(t, err)
	})

	e := newEcho(t, store, outbox.Config{})
	in, err := inbox.New(store, inbox.Config{})
	require.NoError(t, err)
	_, _, err = inbox.Do(t.Context(), in, inbox.Call{Account: "acme", Key: "k", Action: "order"}, func(ctx context.Context, tx outbox.Tx) (outbox.Record, error) {
		return e.Enqueue(ctx, tx, "acme", "k", "")
	})
	require.NoError(t, err)
	e.run()
	e.wait("k")
	assert.Zero(t, count(t, db, "pg_tables WHERE schemaname = current_schema()"))
}

func TestSchemasThatAreRefused(t *testing.T) {
	source := storetest.PostgresURL(t)
	for _, schema := range []string{"", "a\x00", strings.Repeat("a", 64)} {
		_, err := postgres.OpenSchema(t.Context(), storetest.Connect(t, source), schema)
		assert.ErrorIs(t, err, retry.ErrInvalid)
	}
	_, err := postgres.Open(t.Context(), storetest.Connect(t, storetest.With(t, source, "search_path", "absent")))
	assert.ErrorContains(t, err, "names no schema")
}

func TestAMigrationOutlastsTheTimeoutsOfItsSession(t *testing.T) {
	const timeout = 300 * time.Millisecond
	source := storetest.PostgresURL(t)
	_, err := storetest.Connect(t, source).ExecContext(t.Context(), postgres.Migrations()[0]+`
		CREATE FUNCTION slow() RETURNS boolean LANGUAGE sql AS 'SELECT pg_sleep(0.4) IS NOT NULL';
		ALTER TABLE retry_schema ADD CHECK (version = 1 OR slow()) NOT VALID`)
	require.NoError(t, err)
	settings := []string{"statement_timeout", "idle_in_transaction_session_timeout"}
	for _, name := range settings {
		source = storetest.With(t, source, name, timeout.String())
	}
	db := storetest.Connect(t, source)
	db.SetMaxOpenConns(1)

	var once sync.Once
	_, err = postgres.Open(sqldb.WithProgress(t.Context(), func(string) { once.Do(func() { time.Sleep(timeout * 4 / 3) }) }), db)
	require.NoError(t, err)
	for _, name := range settings {
		var value string
		require.NoError(t, db.QueryRowContext(t.Context(), "SHOW "+name).Scan(&value))
		assert.Equal(t, timeout.String(), value, "the session keeps its own")
	}
}

func TestEveryTableCanBeChangedUnderAPublication(t *testing.T) {
	_, source := newDatabase(t, "template0")
	b := storetest.Open(t, source)
	_, err := b.DB.ExecContext(t.Context(), "CREATE PUBLICATION everything FOR ALL TABLES")
	require.NoError(t, err)
	_, err = b.DB.ExecContext(t.Context(), `DO $$ DECLARE name text; BEGIN
		FOR name IN SELECT tablename FROM pg_tables WHERE tablename LIKE 'retry%' LOOP EXECUTE format('DELETE FROM %I', name); END LOOP;
	END $$`)
	assert.NoError(t, err)
}
