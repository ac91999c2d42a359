package schedtest_test

import (
	"context"
	"database/sql"
	"net"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/durable/postgres"
	"github.com/retry/retry/durable/sqlite"
)

// A link is one claimer's way to the database, which can fail as if the claimer had died.
type link struct {
	store outbox.Store
	close func()

	mu    sync.Mutex
	conns []net.Conn
	dead  bool
}

// newLink opens b's database again, with the same kind of pool.
func newLink(t *testing.T, b storetest.Backend) *link {
	t.Helper()
	l := new(link)
	if !b.IsPostgres() {
		store, err := sqlite.OpenExisting(t.Context(), b.Source)
		require.NoError(t, err)
		l.store, l.close = store, func() { _ = store.Close() }
		return l
	}
	cfg, err := pgxpool.ParseConfig(b.Source)
	require.NoError(t, err)
	cfg.ConnConfig.DialFunc = l.dial
	if b.Pool != nil {
		pool, err := pgxpool.NewWithConfig(context.Background(), cfg)
		require.NoError(t, err)
		l.close = pool.Close
		l.store, err = postgres.OpenExisting(t.Context(), pool)
		require.NoError(t, err)
		return l
	}
	db := sql.OpenDB(stdlib.GetConnector(*cfg.ConnConfig))
	db.SetMaxOpenConns(4)
	db.SetMaxIdleConns(4)
	l.close = func() { _ = db.Close() }
	l.store, err = postgres.OpenExisting(t.Context(), db)
	require.NoError(t, err)
	return l
}

func (l *link) dial(ctx context.Context, network, address string) (net.Conn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dead {
		return nil, net.ErrClosed
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err == nil {
		l.conns = append(l.conns, conn)
	}
	return conn, err
}

// cut drops the connections to PostgreSQL, whatever they are doing. New ones can be made.
func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		_ = conn.Close()
	}
	l.conns = nil
}

// kill ends the link for good.
func (l *link) kill() {
	l.mu.Lock()
	l.dead = true
	l.mu.Unlock()
	l.cut()
	l.close()
}
