package sqlite_test

import (
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/sqlite"
)

func TestOpenReadOnlySeesEveryCommitAndChangesNoFile(t *testing.T) {
	live := storetest.SQLite(t)
	_, err := live.DB.ExecContext(t.Context(), "CREATE TABLE orders (n); "+placeOrder)
	require.NoError(t, err)
	copyOf := func(suffixes ...string) string {
		path := filepath.Join(t.TempDir(), "copy.db")
		for _, suffix := range suffixes {
			content, err := os.ReadFile(live.Source + suffix)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(path+suffix, content, 0o600))
		}
		return path
	}
	paths := map[string]string{"a copy with its log": copyOf("", "-wal"), "what a crash leaves": copyOf("", "-wal", "-shm")}
	paths["a backup"] = filepath.Join(t.TempDir(), "backup.db")
	_, err = live.DB.ExecContext(t.Context(), "VACUUM INTO $1", paths["a backup"])
	require.NoError(t, err)
	require.NoError(t, live.DB.Close())
	paths["a file that was closed"] = live.Source

	for name, path := range paths {
		t.Run(name, func(t *testing.T) {
			before := storetest.Files(t, filepath.Dir(path))
			store, err := sqlite.OpenReadOnly(t.Context(), path)
			require.NoError(t, err)
			assert.Equal(t, 1, shop{Backend: storetest.Backend{DB: store.DB()}, t: t}.count("orders"))
			_, err = store.DB().ExecContext(t.Context(), placeOrder)
			assert.ErrorContains(t, err, "readonly")
			require.NoError(t, store.Close())
			assert.Equal(t, before, storetest.Files(t, filepath.Dir(path)))
		})
	}
}

func TestAReadOnlyStoreSeesAWriterThatComesLater(t *testing.T) {
	first := storetest.SQLite(t)
	require.NoError(t, first.DB.Close())
	store, err := sqlite.OpenReadOnly(t.Context(), first.Source)
	require.NoError(t, err)
	defer store.Close()

	_, err = storetest.Open(t, first.Source).DB.ExecContext(t.Context(), "CREATE TABLE orders (n); "+placeOrder)
	require.NoError(t, err)
	assert.Equal(t, 1, shop{Backend: storetest.Backend{DB: store.DB()}, t: t}.count("orders"))
}

// outsider returns a writer that the package does not know of, like one in another process.
func outsider(t *testing.T, path string) *sql.DB {
	db, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	db.SetMaxOpenConns(1)
	return db
}

func TestAReadThatAWriterOvertakesFailsRatherThanMixTwoStates(t *testing.T) {
	ctx, first := t.Context(), storetest.SQLite(t)
	_, err := first.DB.ExecContext(ctx, `CREATE TABLE orders (n, padding);
		WITH RECURSIVE r (i) AS (SELECT 1 UNION SELECT i + 1 FROM r WHERE i < 100) INSERT INTO orders SELECT 1, zeroblob(2000) FROM r`)
	require.NoError(t, errors.Join(err, first.DB.Close()))
	store, err := sqlite.OpenReadOnly(ctx, first.Source)
	require.NoError(t, err)
	defer store.Close()

	const sum = "SELECT sum(n) FROM orders"
	rows, err := store.DB().QueryContext(ctx, "SELECT n FROM orders")
	require.NoError(t, err)
	defer rows.Close()
	require.True(t, rows.Next())
	tx, err := store.DB().BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	require.NoError(t, err)
	prepared, err := tx.PrepareContext(ctx, sum)
	require.NoError(t, err)
	defer prepared.Close()
	var n int
	require.NoError(t, tx.QueryRowContext(ctx, "SELECT n FROM orders LIMIT 1").Scan(&n))

	writer := outsider(t, first.Source)
	_, err = writer.ExecContext(ctx, "UPDATE orders SET n = 2 * n")
	require.NoError(t, errors.Join(err, writer.Close()))

	assert.False(t, rows.Next())
	for _, err := range []error{rows.Err(), tx.QueryRowContext(ctx, sum).Scan(&n), prepared.QueryRowContext(ctx).Scan(&n)} {
		assert.Equal(t, retry.ClassTransient, retry.Classify(err).Class, "%v, and a sum of %d", err, n)
	}
	require.NoError(t, tx.Rollback())
	require.NoError(t, store.DB().QueryRowContext(ctx, sum).Scan(&n))
	assert.Equal(t, 200, n)
}

func TestAReaderLeavesTheLogOfAWriterThatIsJustArriving(t *testing.T) {
	first := storetest.SQLite(t)
	require.NoError(t, first.DB.Close())
	require.NoError(t, os.WriteFile(first.Source+"-wal", nil, 0o600)) // which a writer creates before -shm
	store, err := sqlite.OpenReadOnly(t.Context(), first.Source)
	require.NoError(t, err)
	require.NoError(t, store.Close())
	assert.FileExists(t, first.Source+"-wal")
}

func TestAReaderCreatesNoLogBehindAWriterThatIsLeaving(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, first := t.Context(), storetest.SQLite(t)
		require.NoError(t, first.DB.Close())
		store, err := sqlite.OpenReadOnly(ctx, first.Source)
		require.NoError(t, err)
		defer store.Close()
		writer := outsider(t, first.Source)
		_, err = writer.ExecContext(ctx, "PRAGMA schema_version; PRAGMA locking_mode = EXCLUSIVE; CREATE TABLE orders (n)") // the lock that closing takes
		require.NoError(t, err)
		count := func() error { return store.DB().QueryRowContext(ctx, "SELECT count(*) FROM orders").Scan(new(int)) }
		assert.Equal(t, retry.ClassTransient, retry.Classify(count()).Class, "the wait has an end")

		read := make(chan error)
		go func() { read <- count() }()
		synctest.Wait()
		require.NoError(t, writer.Close())

		assert.NoError(t, <-read)
		assert.NoFileExists(t, first.Source+"-wal")
	})
}

func TestAReaderDoesNotDisableAWriterInItsOwnProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, live, crashed := t.Context(), storetest.SQLite(t), filepath.Join(t.TempDir(), "crashed.db")
		_, err := live.DB.ExecContext(ctx, "CREATE TABLE orders (n)")
		require.NoError(t, err)
		for _, suffix := range []string{"", "-wal", "-shm"} {
			content, err := os.ReadFile(live.Source + suffix)
			require.NoError(t, errors.Join(err, os.WriteFile(crashed+suffix, content, 0o600)))
		}
		reader, err := sqlite.OpenReadOnly(ctx, crashed)
		require.NoError(t, err)
		defer reader.Close()
		read := func() (end func() error) {
			tx, err := reader.DB().BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
			require.NoError(t, err)
			require.NoError(t, tx.QueryRowContext(ctx, "SELECT count(*) FROM orders").Scan(new(int)))
			return tx.Rollback
		}

		end := read()
		opened := make(chan storetest.Backend)
		go func() { opened <- storetest.Open(t, crashed) }()
		synctest.Wait()
		require.NoError(t, end())
		writer := <-opened

		end = read()
		_, err = writer.DB.ExecContext(ctx, placeOrder)
		require.NoError(t, errors.Join(err, end(), writer.DB.Close()))

		end = read()
		_, err = sqlite.Open(ctx, crashed)
		assert.Equal(t, retry.ClassTransient, retry.Classify(err).Class, "the wait has an end")
		require.NoError(t, end())
	})
}
