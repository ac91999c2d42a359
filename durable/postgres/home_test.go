package postgres_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/durable/postgres"
)

// newDatabase returns the name and the URL of a copy of a database, which is dropped when the test ends.
func newDatabase(t *testing.T, template string) (name, source string) {
	t.Helper()
	server := storetest.Server(t, "RETRY_TEST_POSTGRES")
	admin, name := storetest.Connect(t, server), "test_"+strings.ToLower(rand.Text())
	_, err := admin.ExecContext(t.Context(), "CREATE DATABASE "+name+" TEMPLATE "+template)
	require.NoError(t, err)
	t.Cleanup(func() {
		_, err := admin.ExecContext(context.Background(), "DROP DATABASE "+name+" WITH (FORCE)")
		assert.NoError(t, err)
	})
	u, err := url.Parse(server)
	require.NoError(t, err)
	u.Path = name
	return name, u.String()
}

// statements counts what connections send.
type statements struct{ atomic.Int32 }

func (s *statements) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	s.Add(1)
	return ctx
}

func (*statements) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func TestAStoreTakesOnlyItsOwnDatabasesTransactions(t *testing.T) {
	ctx := t.Context()
	name, source := newDatabase(t, "template0")
	first := storetest.Open(t, source)
	newEcho(t, first.Store, outbox.Config{}).commit(first.DB, "old")
	require.NoError(t, first.DB.Close())
	copyName, copySource := newDatabase(t, name)
	other := storetest.Connect(t, copySource)

	config, err := pgx.ParseConfig(source)
	require.NoError(t, err)
	var (
		sent  statements
		moved atomic.Bool
	)
	config.Tracer = &sent
	own := stdlib.OpenDB(*config, stdlib.OptionBeforeConnect(func(_ context.Context, c *pgx.ConnConfig) error {
		if moved.Load() {
			c.Database = copyName
		}
		return nil
	}))
	defer own.Close()
	own.SetMaxIdleConns(0)
	store, err := postgres.Open(ctx, own)
	require.NoError(t, err)
	e := newEcho(t, store, outbox.Config{})
	old, err := e.Get(ctx, "acme", "old")
	require.NoError(t, err)

	t.Run("a copy's are refused, and stay usable", func(t *testing.T) {
		refused := func(tx outbox.Tx) {
			for _, item := range []outbox.Item[string]{{Key: "new"}, {Key: "old", Payload: "old"}, {Key: "new", Sequence: "s"}} {
				item.Account = "acme"
				_, err := e.EnqueueMany(ctx, tx, item)
				assert.ErrorIs(t, err, retry.ErrInvalid)
				assert.ErrorContains(t, err, copyName)
			}
			_, err := e.EnqueueMany(ctx, tx, outbox.Item[string]{Account: "acme", Key: "a"}, outbox.Item[string]{Account: "acme", Key: "b"})
			assert.ErrorIs(t, err, retry.ErrInvalid)
			_, err = e.Report(ctx, tx, outbox.Accounts("acme"), old.ID, outbox.Receipt{})
			assert.ErrorIs(t, err, retry.ErrInvalid)
		}
		require.NoError(t, pgx.BeginFunc(ctx, pgxPool(t, copySource), func(tx pgx.Tx) error { refused(tx); return nil }))
		tx := begin(t, other)
		refused(tx)
		require.NoError(t, tx.Commit())
		assert.Equal(t, 1, count(t, other, "retry_outbox"))
		assert.Zero(t, count(t, other, "retry_outbox_sequence"))
	})

	t.Run("its own cost no round trip", func(t *testing.T) {
		tx := begin(t, own)
		sent.Store(0)
		_, err := e.Enqueue(ctx, tx, "acme", "quick", "")
		require.NoError(t, errors.Join(err, tx.Rollback()))
		assert.LessOrEqual(t, sent.Load(), int32(3), "the insert, the rollback, and on a slow machine DISCARD PLANS")
	})

	t.Run("it follows its pool, as in a failover", func(t *testing.T) {
		moved.Store(true)
		e.commit(own, "moved")
		assert.Equal(t, 1, count(t, other, "retry_outbox WHERE key = 'moved'"))
		_, err := e.Enqueue(ctx, begin(t, storetest.Connect(t, source)), "acme", "left", "")
		assert.ErrorIs(t, err, retry.ErrInvalid)
	})

	t.Run("it waits only so long for a pool that is full", func(t *testing.T) {
		moved.Store(false)
		own.SetMaxOpenConns(1)
		tx := begin(t, own)
		_, err := e.Enqueue(ctx, tx, "acme", "back", "")
		assert.Equal(t, retry.Verdict{Class: retry.ClassTransient}, retry.Classify(err), "%v", err)
		require.NoError(t, tx.Rollback())
		require.Eventually(t, func() bool { return own.Stats().InUse == 0 }, patience, time.Millisecond)
		e.commit(own, "back")
	})
}

func begin(t *testing.T, db *sql.DB) *sql.Tx {
	t.Helper()
	tx, err := db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	t.Cleanup(func() { _ = tx.Rollback() }) // after a commit it does nothing
	return tx
}
