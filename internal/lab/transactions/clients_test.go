// Package transactions_test runs retrysql on real databases, and judges by what they hold afterwards.
package transactions_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/retry/retry"
	"github.com/retry/retry/retrysql"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func serverURL(t testing.TB, variable string) string {
	t.Helper()
	how := "set " + variable + " to the URL of a database to run this test"
	url := os.Getenv(variable)
	if url == "" && os.Getenv("RETRY_TEST_REQUIRE") != "1" {
		t.Skip(how)
	}
	require.NotEmpty(t, url, how)
	return url
}

// A session is a transaction of any client.
type session struct {
	exec   func(statement string) error
	commit func() error
}

type work func(context.Context, session) error

// A client runs serializable transactions through retrysql.
type client struct {
	do    func(context.Context, retry.Policy, work) error
	inUse func() int // connections
	close func()
}

var serializable = &sql.TxOptions{Isolation: sql.LevelSerializable}

func sqlClient(t *testing.T, driver, url string, qualify func(string) string) client {
	db, err := sql.Open(driver, url)
	require.NoError(t, err)
	return client{
		do: func(ctx context.Context, p retry.Policy, w work) error {
			return retrysql.Do(ctx, p, db, serializable, func(ctx context.Context, tx *sql.Tx) error {
				exec := func(statement string) error { _, err := tx.ExecContext(ctx, qualify(statement)); return err }
				return w(ctx, session{exec, tx.Commit})
			})
		},
		inUse: func() int { return db.Stats().InUse },
		close: func() { assert.NoError(t, db.Close()) },
	}
}

func poolClient(t *testing.T, url string, qualify func(string) string) client {
	pool, err := pgxpool.New(t.Context(), url+"&pool_max_conns=8")
	require.NoError(t, err)
	begin := func(ctx context.Context) (pgx.Tx, error) {
		return pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.Serializable})
	}
	return client{
		do: func(ctx context.Context, p retry.Policy, w work) error {
			return retrysql.DoWith(ctx, p, begin, func(ctx context.Context, tx pgx.Tx) error {
				exec := func(statement string) error { _, err := tx.Exec(ctx, qualify(statement)); return err }
				return w(ctx, session{exec, func() error { return tx.Commit(ctx) }})
			})
		},
		// The pool discards a connection in the background. Close waits for that, and hangs on a leak.
		inUse: func() int { return 0 },
		close: pool.Close,
	}
}

// A ledger is a client, behind a proxy, of tables in a schema of their own. A statement writes that schema as "app".
type ledger struct {
	client
	*proxy
	admin   *sql.DB // goes straight to PostgreSQL
	qualify func(string) string
}

// At COMMIT, an entry of -1 ends its session, and -2 and -3 raise errors.
const tables = `
CREATE SCHEMA app;
CREATE TABLE app.entries (n int UNIQUE DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE app.accounts AS SELECT id, 0 AS balance FROM generate_series(0, 1) id;
CREATE FUNCTION app.at_commit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
	CASE NEW.n
	WHEN -1 THEN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60);
	WHEN -2 THEN RAISE 'not allowed';
	WHEN -3 THEN RAISE serialization_failure;
	END CASE;
	RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON app.entries INITIALLY DEFERRED
	FOR EACH ROW WHEN (NEW.n < 0) EXECUTE FUNCTION app.at_commit()`

var clients = []string{"pgx", "postgres", "pgxpool"} // "postgres" is lib/pq

func withEachClient(t *testing.T, test func(*testing.T, *ledger)) {
	withClients(t, "RETRY_TEST_POSTGRES", clients, test)
}

func withClients(t *testing.T, server string, names []string, test func(*testing.T, *ledger)) {
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			schema := "app_" + strings.ToLower(rand.Text())
			l := &ledger{proxy: newProxy(t, serverURL(t, server))}
			l.qualify = strings.NewReplacer("app.", schema+".", "SCHEMA app", "SCHEMA "+schema).Replace

			var err error
			l.admin, err = sql.Open("pgx", serverURL(t, "RETRY_TEST_POSTGRES"))
			require.NoError(t, err)
			defer l.admin.Close()
			_, err = l.admin.Exec(l.qualify(tables))
			require.NoError(t, err)
			defer func() {
				_, err := l.admin.Exec(l.qualify("SET lock_timeout = '30s'; DROP SCHEMA app CASCADE"))
				assert.NoError(t, err, "a transaction that was left open would hold a lock")
			}()

			if name == "pgxpool" {
				l.client = poolClient(t, l.url, l.qualify)
			} else {
				l.client = sqlClient(t, name, l.url, l.qualify)
			}
			defer l.close()
			test(t, l)
			assert.Zero(t, l.inUse(), "connections in use")
		})
	}
}

func number(t *testing.T, db *sql.DB, query string) (n int) {
	t.Helper()
	require.NoError(t, db.QueryRow(query).Scan(&n))
	return n
}

func (l *ledger) entries(t *testing.T) int {
	t.Helper()
	return number(t, l.admin, l.qualify("SELECT count(*) FROM app.entries"))
}

// eager takes every failure for proof that nothing happened.
var eager = retry.Policy{Classifier: func(error) retry.Verdict {
	return retry.Verdict{Class: retry.ClassTransient, Effect: retry.EffectNone}
}}

func assertNoEffect(t *testing.T, err error) {
	t.Helper()
	var e *retry.Error
	require.ErrorAs(t, err, &e)
	assert.Equal(t, retry.EffectNone, e.Effect)
	assert.NotErrorIs(t, err, retry.ErrUncertain)
}
