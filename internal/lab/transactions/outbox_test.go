package transactions_test

import (
	"context"
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/durable/sqlite"
	"github.com/retry/retry/retrysql"
)

func TestEnqueueIsPartOfTheTransaction(t *testing.T) {
	store, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "outbox.db"))
	require.NoError(t, err)
	defer store.Close()
	box, err := outbox.New(store, outbox.Config{})
	require.NoError(t, err)
	mail, err := outbox.Register(box, outbox.Action[string]{
		Name: "mail",
		Send: func(context.Context, outbox.Operation[string]) (outbox.Receipt, error) { return outbox.Receipt{}, nil },
	})
	require.NoError(t, err)

	runs := 0
	require.NoError(t, retrysql.Do(t.Context(), retry.Policy{}, store.DB(), nil, func(ctx context.Context, tx *sql.Tx) error {
		runs++
		if _, err := mail.Enqueue(ctx, tx, "acme", retry.NewKey(), "Welcome"); err != nil || runs > 1 {
			return err
		}
		return retry.Transient(assert.AnError)
	}))
	assert.Equal(t, 2, runs)
	assert.Equal(t, 1, number(t, store.DB(), "SELECT count(*) FROM retry_outbox"))
}
