// Package storetest gives tests an empty store of each kind.
package storetest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/durable/internal/sqldb"
	"github.com/retry/retry/durable/postgres"
	"github.com/retry/retry/durable/sqlite"
)

// Backend is a migrated store that lasts until its test ends.
type Backend struct {
	Store  sqldb.Store
	DB     *sql.DB       // on the same database, for the application's side
	Pool   *pgxpool.Pool // the store's, if it is on a pgx pool
	Source string        // the path or URL, for Open in another process
}

// SQL returns the store's own SQL layer.
func (b Backend) SQL() *sqldb.DB { return sqldb.Of(b.Store) }

// Each runs test on SQLite, on PostgreSQL through database/sql, and on
// PostgreSQL through a pgx pool.
func Each(t *testing.T, test func(*testing.T, Backend)) {
	t.Helper()
	Both(t, test)
	t.Run("pgxpool", func(t *testing.T) { test(t, PgxPool(t)) })
}

// Both is Each without the pgx pool, for slow tests.
func Both(t *testing.T, test func(*testing.T, Backend)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, Postgres(t)) })
}

// SQLite returns a store in a new file.
func SQLite(t testing.TB) Backend {
	t.Helper()
	return Open(t, filepath.Join(t.TempDir(), "test.db"))
}

// Postgres returns a store on a *sql.DB, in a new schema.
func Postgres(t testing.TB) Backend {
	t.Helper()
	return Open(t, PostgresURL(t))
}

// PgxPool returns a store on a pgx pool, in a new schema.
func PgxPool(t testing.TB) Backend {
	t.Helper()
	b := Postgres(t)
	var err error
	b.Pool, err = pgxpool.New(t.Context(), b.Source)
	require.NoError(t, err)
	t.Cleanup(b.Pool.Close)
	b.Store, err = postgres.OpenExisting(t.Context(), b.Pool)
	require.NoError(t, err)
	return b
}

// Open opens and migrates the store at a SQLite path or a PostgreSQL URL.
func Open(t testing.TB, source string) Backend {
	t.Helper()
	if !strings.Contains(source, "://") {
		store, err := sqlite.Open(t.Context(), source)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, store.Close()) })
		return Backend{Store: store, DB: store.DB(), Source: source}
	}
	db := Connect(t, source)
	store, err := postgres.Open(t.Context(), db)
	require.NoError(t, err)
	return Backend{Store: store, DB: db, Source: source}
}

// Connect returns a pool on a PostgreSQL URL.
func Connect(t testing.TB, source string) *sql.DB {
	t.Helper()
	db, err := sql.Open("pgx", source)
	require.NoError(t, err)
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	t.Cleanup(func() { _ = db.Close() }) // a test may have cut its connections
	return db
}

// PostgresURL returns the URL of a new, empty schema, which is dropped when the
// test ends. With no server it skips the test, or fails it if RETRY_TEST_REQUIRE is 1.
func PostgresURL(t testing.TB) string {
	t.Helper()
	server := os.Getenv("RETRY_TEST_POSTGRES")
	if server == "" {
		const how = "set RETRY_TEST_POSTGRES to the URL of a PostgreSQL database to run this test, or run .ci/run"
		if os.Getenv("RETRY_TEST_REQUIRE") == "1" {
			t.Fatal(how)
		}
		t.Skip(how)
	}
	u, err := url.Parse(server)
	require.NoError(t, err)

	admin, schema := Connect(t, server), "test_"+strings.ToLower(rand.Text())
	_, err = admin.ExecContext(t.Context(), "CREATE SCHEMA "+schema)
	require.NoError(t, err)
	t.Cleanup(func() {
		_, err := admin.ExecContext(context.Background(), "DROP SCHEMA "+schema+" CASCADE")
		require.NoError(t, err)
	})
	query := u.Query()
	query.Set("search_path", schema)
	u.RawQuery = query.Encode()
	return u.String()
}
