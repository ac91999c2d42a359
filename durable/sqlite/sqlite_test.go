package sqlite_test

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/sqlite"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestOpenMakesADurableFileAtExactlyThatPath(t *testing.T) {
	path := filepath.Join(t.TempDir(), "my app?mode=ro#1 %41 é.db")
	db := storetest.Open(t, path).DB
	assert.FileExists(t, path)

	var mode, synchronous string
	require.NoError(t, db.QueryRowContext(t.Context(), "SELECT * FROM pragma_journal_mode, pragma_synchronous").Scan(&mode, &synchronous))
	assert.Equal(t, []string{"wal", "2"}, []string{mode, synchronous})

	tx, err := db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	other, err := sql.Open("sqlite", filepath.Join(filepath.Dir(path), "link"))
	require.NoError(t, err)
	defer other.Close()
	if os.Symlink(path, filepath.Join(filepath.Dir(path), "link")) == nil {
		_, err = other.ExecContext(t.Context(), "CREATE TABLE t (n)")
		assert.ErrorContains(t, err, "locked", "a transaction takes the write lock at once")
	}
	require.NoError(t, tx.Rollback())
}

func TestPathsThatAreRefused(t *testing.T) {
	dir := t.TempDir()
	for _, path := range []string{"", ":memory:", "file:app.db"} {
		_, err := sqlite.Open(t.Context(), path)
		assert.ErrorIs(t, err, retry.ErrInvalid)
	}
	notes := filepath.Join(dir, "notes.txt")
	require.NoError(t, os.WriteFile(notes, []byte("these are not the tables of a database"), 0o600))
	for _, path := range []string{notes, dir, filepath.Join(dir, "missing", "app.db")} {
		_, err := sqlite.Open(t.Context(), path)
		assert.ErrorContains(t, err, path)
	}
	_, err := sqlite.Open(t.Context(), filepath.Join(dir, "missing", "app.db"))
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestOpenExistingCreatesAndMigratesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "app.db")
	_, err := sqlite.OpenExisting(t.Context(), path)
	assert.ErrorIs(t, err, os.ErrNotExist)
	assert.NoFileExists(t, path)

	db, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	defer db.Close()
	require.NoError(t, db.PingContext(t.Context()))
	_, err = sqlite.OpenExisting(t.Context(), path)
	assert.ErrorContains(t, err, "no retry tables")

	for _, script := range sqlite.Migrations() {
		_, err = db.ExecContext(t.Context(), script)
		require.NoError(t, err)
	}
	store, err := sqlite.OpenExisting(t.Context(), path)
	require.NoError(t, err)
	defer store.Close()
	var mode string
	require.NoError(t, store.DB().QueryRowContext(t.Context(), "PRAGMA journal_mode").Scan(&mode))
	assert.Equal(t, "wal", mode)
}

func TestANewerSchemaIsRefused(t *testing.T) {
	b := storetest.SQLite(t)
	_, err := b.DB.ExecContext(t.Context(), "INSERT INTO retry_schema VALUES (99)")
	require.NoError(t, err)
	for _, open := range []func(context.Context, string) (*sqlite.Store, error){sqlite.Open, sqlite.OpenExisting} {
		_, err := open(t.Context(), b.Source)
		assert.ErrorContains(t, err, "version 99, newer")
	}
}

func TestManyMayOpenANewFileAtOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "app.db")
	var openers sync.WaitGroup
	for range 8 {
		openers.Go(func() {
			if store, err := sqlite.Open(t.Context(), path); assert.NoError(t, err) {
				assert.NoError(t, store.Close())
			}
		})
	}
	openers.Wait()
}

func TestWaitingForTheWriteLock(t *testing.T) {
	db := storetest.SQLite(t).DB
	ctx, abandon := context.WithCancel(t.Context())
	_, err := db.BeginTx(ctx, nil)
	require.NoError(t, err)

	reader, err := db.BeginTx(t.Context(), &sql.TxOptions{ReadOnly: true})
	require.NoError(t, err, "a reader does not wait")
	require.NoError(t, reader.Commit())

	impatient, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err = db.BeginTx(impatient, nil)
	assert.ErrorIs(t, err, context.DeadlineExceeded)

	abandon()
	next, err := db.BeginTx(t.Context(), nil)
	require.NoError(t, err, "an abandoned transaction gives up its turn")
	require.NoError(t, next.Commit())
}
