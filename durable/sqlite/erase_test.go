package sqlite_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/retrytest"
)

// archive is an outbox of operations that have failed, and whose errors quote their payloads.
type archive struct {
	storetest.Backend
	t     *testing.T
	clock *retrytest.Clock
	box   *outbox.Outbox
	queue *outbox.Queue[string]
}

// mark is what the payload of operation i is made of.
func mark(i int) string { return fmt.Sprintf("private%04d.", i) }

func newArchive(t *testing.T, repeats ...int) archive {
	t.Helper()
	a := archive{Backend: storetest.SQLite(t), t: t, clock: retrytest.NewClock()}
	var err error
	a.box, err = outbox.New(a.Store, outbox.Config{Clock: a.clock})
	require.NoError(t, err)
	a.queue, err = outbox.Register(a.box, outbox.Action[string]{Name: "mail", Send: func(_ context.Context, op outbox.Operation[string]) (outbox.Receipt, error) {
		return outbox.Receipt{}, retry.Rejected(errors.New("no mailbox for " + op.Payload[:len(mark(0))]))
	}})
	require.NoError(t, err)
	for i, n := range repeats {
		tx, err := a.DB.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		_, err = a.queue.Enqueue(t.Context(), tx, "acme", retry.Key(fmt.Sprint(i)), strings.Repeat(mark(i), n))
		require.NoError(t, errors.Join(err, tx.Commit()))
		_, err = a.queue.Step(t.Context(), "acme", retry.Key(fmt.Sprint(i)))
		require.NoError(t, err)
	}
	return a
}

func (a archive) erase(ctx context.Context, i int) error {
	r, err := a.queue.Get(ctx, "acme", retry.Key(fmt.Sprint(i)))
	require.NoError(a.t, err)
	_, err = a.box.Erase(ctx, outbox.Change{Account: r.Account, ID: r.ID, Revision: r.Revision, By: "privacy", Why: "asked to"})
	return err
}

// holds reports whether text is anywhere in a database's file or its log.
func holds(t *testing.T, path, text string) bool {
	t.Helper()
	for _, name := range []string{path, path + "-wal"} {
		content, err := os.ReadFile(name)
		require.NoError(t, err)
		if bytes.Contains(content, []byte(text)) {
			return true
		}
	}
	return false
}

func TestWhatIsErasedLeavesTheFileAndItsLog(t *testing.T) {
	const count = 40
	repeats := make([]int, count)
	for i := range repeats {
		repeats[i] = []int{1, 30, 5, 100, 12, 2000, 60}[i%7]
	}
	a := newArchive(t, repeats...)
	for n := range count {
		i := n * 37 % count
		require.True(t, holds(t, a.Source, mark(i)))
		require.NoError(t, a.erase(t.Context(), i))
		assert.False(t, holds(t, a.Source, mark(i)), mark(i))
	}
}

func TestWhatIsPrunedLeavesTheFileAndItsLog(t *testing.T) {
	a := newArchive(t, 1, 2000)
	in, err := inbox.New(a.Store, inbox.Config{Clock: a.clock})
	require.NoError(t, err)
	_, _, err = inbox.Do(t.Context(), in, inbox.Call{Account: "acme", Key: "k", Action: "read"}, func(context.Context, *sql.Tx) (string, error) {
		return strings.Repeat(mark(2), 2000), nil
	})
	require.NoError(t, err)
	a.clock.Advance(2 * time.Hour)

	_, err = a.box.Prune(t.Context(), time.Hour, nil)
	require.NoError(t, err)
	assert.Equal(t, []bool{false, false, true}, []bool{holds(t, a.Source, mark(0)), holds(t, a.Source, mark(1)), holds(t, a.Source, mark(2))})
	_, err = in.Prune(t.Context(), time.Hour, nil)
	require.NoError(t, err)
	assert.False(t, holds(t, a.Source, mark(2)))
}

func TestEraseSaysSoIfAReaderKeepsTheBytes(t *testing.T) {
	a := newArchive(t, 1)
	reader, err := a.DB.BeginTx(t.Context(), &sql.TxOptions{ReadOnly: true})
	require.NoError(t, err)
	require.NoError(t, reader.QueryRowContext(t.Context(), "SELECT count(*) FROM retry_outbox").Scan(new(int)))

	assert.ErrorContains(t, a.erase(t.Context(), 0), "reader")
	require.NoError(t, reader.Rollback())
	assert.ErrorIs(t, a.erase(t.Context(), 0), outbox.ErrNotAllowed, "it was erased already")
	assert.False(t, holds(t, a.Source, mark(0)))
}
