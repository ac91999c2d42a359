package transactions_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"modernc.org/sqlite"

	"github.com/retry/retry"
	"github.com/retry/retry/retrysql"
	"github.com/retry/retry/retrytest"
)

// A file is a SQLite database in rollback-journal mode, where a reader makes COMMIT busy.
type file struct {
	client
	db *sql.DB // another pool than the client's
}

func openFile(t *testing.T) file {
	source := "file:" + filepath.Join(t.TempDir(), "ledger.db") + "?_pragma=foreign_keys(1)&_pragma=synchronous(0)"
	db, err := sql.Open("sqlite", source)
	require.NoError(t, err)
	f := file{sqlClient(t, "sqlite", source, strings.NewReplacer("app.", "").Replace), db}
	t.Cleanup(func() {
		assert.Zero(t, f.inUse()+db.Stats().InUse, "connections in use")
		_, err := db.Exec("DROP TABLE notes")
		assert.NoError(t, err, "a transaction that was left open would hold a lock")
		f.close()
		assert.NoError(t, db.Close())
	})
	_, err = db.Exec(`CREATE TABLE entries (n int UNIQUE);
		CREATE TABLE notes (n int REFERENCES entries (n) DEFERRABLE INITIALLY DEFERRED)`)
	require.NoError(t, err)
	return f
}

func (f file) entries(t *testing.T) int { return number(t, f.db, "SELECT count(*) FROM entries") }

// readUntilRetry holds a read lock until a call with the policy that it returns decides to retry.
func (f file) readUntilRetry(t *testing.T) retry.Policy {
	reader, err := f.db.Begin()
	require.NoError(t, err)
	require.NoError(t, reader.QueryRow("SELECT count(*) FROM entries").Scan(new(int)))
	return retry.Policy{Observe: func(_ context.Context, e retry.Event) {
		if e.Kind == retry.EventRetry {
			assert.ErrorContains(t, e.Err, "commit: database is locked")
			assert.NoError(t, reader.Rollback())
		}
	}}
}

func TestSQLiteWritersCollide(t *testing.T) {
	const writers = 8
	f := openFile(t)
	assert.GreaterOrEqual(t, collide(t, f.client, writers, appendCount), 2*writers-1)
	assert.Equal(t, writers, f.entries(t))
}

func TestSQLiteBusyAtCommit(t *testing.T) {
	f, runs := openFile(t), 0
	require.NoError(t, f.do(t.Context(), f.readUntilRetry(t), script(&runs, nil)))
	assert.Equal(t, 2, runs)
	assert.Equal(t, 1, f.entries(t))
}

// A plainTx is made of statements, so no driver rolls it back after a failed COMMIT.
type plainTx struct{ *sql.Conn }

func (tx plainTx) send(ctx context.Context, statement string) error {
	_, err := tx.ExecContext(ctx, statement)
	return err
}

func (tx plainTx) Commit(ctx context.Context) error   { return tx.send(ctx, "COMMIT") }
func (tx plainTx) Rollback(ctx context.Context) error { return tx.send(ctx, "ROLLBACK") }

func TestSQLiteBusyAtCommitLeavesNothingOpen(t *testing.T) {
	f := openFile(t)
	conn, err := f.db.Conn(t.Context())
	require.NoError(t, err)
	defer conn.Close()
	begin := func(ctx context.Context) (plainTx, error) { return plainTx{conn}, plainTx{conn}.send(ctx, "BEGIN") }
	require.NoError(t, retrysql.DoWith(t.Context(), f.readUntilRetry(t), begin, func(ctx context.Context, tx plainTx) error {
		return tx.send(ctx, "INSERT INTO entries VALUES (NULL)")
	}))
	assert.Equal(t, 1, f.entries(t))
}

func TestSQLiteRefusalIsCertain(t *testing.T) {
	for _, text := range []string{"INSERT INTO entries VALUES (1)", "INSERT INTO notes VALUES (7)"} { // the second fails at COMMIT
		f, runs := openFile(t), 0
		assertNoEffect(t, f.do(t.Context(), retry.Policy{}, script(&runs, statement(text))))
		assert.Equal(t, 1, runs)
		assert.Zero(t, f.entries(t))
	}
}

func TestSQLiteRollsBackByItself(t *testing.T) {
	const rollBack = "INSERT OR ROLLBACK INTO entries VALUES (1)"
	goOn := func(result error) work {
		return func(_ context.Context, s session) error {
			require.Error(t, s.exec(rollBack))
			require.NoError(t, s.exec("INSERT INTO entries VALUES (NULL)")) // which commits by itself
			return result
		}
	}
	for name, c := range map[string]struct {
		first   work
		entries int
	}{
		"run returns the error":    {statement(rollBack), 0}, // and looks the same as the next
		"run goes on and fails":    {goOn(assert.AnError), 1},
		"run goes on and succeeds": {goOn(nil), 1},
	} {
		t.Run(name, func(t *testing.T) {
			f, runs := openFile(t), 0
			assert.ErrorIs(t, f.do(t.Context(), eager, script(&runs, c.first)), retry.ErrUncertain)
			assert.Equal(t, 1, runs)
			assert.Equal(t, c.entries, f.entries(t))
		})
	}
}

// onTick is called by the SQL function tick().
var onTick func()

func init() {
	sqlite.MustRegisterScalarFunction("tick", 0, func(*sqlite.FunctionContext, []driver.Value) (driver.Value, error) {
		onTick()
		return nil, nil
	})
}

func TestSQLiteInterruptedWriteRunsAgain(t *testing.T) {
	f, runs, clock := openFile(t), 0, retrytest.NewClock()
	onTick = func() { clock.Advance(time.Second) }
	endless := statement("WITH RECURSIVE r(n) AS (SELECT tick() UNION ALL SELECT n FROM r) INSERT INTO entries SELECT n FROM r")
	require.NoError(t, f.do(t.Context(), retry.Policy{Clock: clock, AttemptTimeout: time.Second}, script(&runs, endless)))
	assert.Equal(t, 2, runs)
	assert.Equal(t, 1, f.entries(t))
}

// This is why a read-only transaction is treated like any other.
func TestSQLiteDoesNotEnforceReadOnly(t *testing.T) {
	f := openFile(t)
	err := eager.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		require.NoError(t, retrysql.Do(ctx, eager, f.db, &sql.TxOptions{ReadOnly: true}, func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, "INSERT INTO entries VALUES (NULL)")
			return err
		}))
		return assert.AnError
	}))
	assert.ErrorIs(t, err, retry.ErrUncertain)
	assert.Equal(t, 1, f.entries(t))
}
