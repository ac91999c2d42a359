package sqlite_test

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

func TestAStoreTakesOnlyItsOwnFilesTransactions(t *testing.T) {
	ctx, a, dir := t.Context(), newArchive(t, 1), t.TempDir()
	old, err := a.queue.Get(ctx, "acme", "0")
	require.NoError(t, err)
	_, err = a.DB.ExecContext(ctx, "VACUUM INTO $1", filepath.Join(dir, "copy.db"))
	require.NoError(t, err)
	copied := storetest.Open(t, filepath.Join(dir, "copy.db"))

	tx, err := copied.DB.BeginTx(ctx, nil)
	require.NoError(t, err)
	for _, sequence := range []string{"", "s"} {
		_, err = a.queue.EnqueueMany(ctx, tx, outbox.Item[string]{Account: "acme", Key: "new", Sequence: sequence})
		assert.ErrorIs(t, err, retry.ErrInvalid)
		assert.ErrorContains(t, err, "copy.db")
	}
	_, err = a.queue.Report(ctx, tx, outbox.Accounts("acme"), old.ID, outbox.Receipt{})
	assert.ErrorIs(t, err, retry.ErrInvalid)
	require.NoError(t, tx.Commit())
	other := shop{Backend: copied, t: t}
	assert.Equal(t, []int{1, 0}, []int{other.count("retry_outbox"), other.count("retry_outbox_sequence")})

	path := filepath.Join(dir, "link.db")
	if os.Symlink(a.Source, path) != nil {
		path = a.Source
	}
	secondPool, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	defer secondPool.Close()
	tx, err = secondPool.BeginTx(ctx, nil)
	require.NoError(t, err)
	_, err = a.queue.Enqueue(ctx, tx, "acme", "new", "")
	assert.NoError(t, errors.Join(err, tx.Commit()))
}

func TestOurCommitsAreSyncedWhateverTheApplicationHasSet(t *testing.T) {
	ctx, b := t.Context(), storetest.SQLite(t)
	b.DB.SetMaxOpenConns(1)
	in, err := inbox.New(b.Store, inbox.Config{})
	require.NoError(t, err)
	for key, want := range map[retry.Key][2]int{"OFF": {2, 0}, "NORMAL": {2, 1}, "EXTRA": {3, 3}} {
		_, err := b.DB.ExecContext(ctx, "PRAGMA synchronous = "+string(key))
		require.NoError(t, err)
		var got [2]int
		got[0], _, err = inbox.Do(ctx, in, inbox.Call{Account: "acme", Key: key, Action: "look"}, func(ctx context.Context, tx *sql.Tx) (level int, err error) {
			err = tx.QueryRowContext(ctx, "PRAGMA synchronous").Scan(&level)
			return level, err
		})
		require.NoError(t, errors.Join(err, b.DB.QueryRowContext(ctx, "PRAGMA synchronous").Scan(&got[1])))
		assert.Equal(t, want, got, "in our transaction, and after it")
	}
}
