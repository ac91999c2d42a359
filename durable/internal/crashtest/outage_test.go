//go:build unix

package crashtest_test

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/durable/postgres"
)

// relay stands before the test's PostgreSQL server, so that it can go away.
type relay struct {
	url string

	mu    sync.Mutex
	down  bool
	conns []net.Conn
}

func newRelay(t *testing.T, source string) *relay {
	t.Helper()
	config, err := pgconn.ParseConfig(source)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	u, err := url.Parse(source)
	require.NoError(t, err)
	u.Host = listener.Addr().String()
	r := &relay{url: u.String()}

	var group sync.WaitGroup
	pipe := func(to, from net.Conn) {
		group.Go(func() { _, _ = io.Copy(to, from); to.Close() })
	}
	group.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			network, address := pgconn.NetworkAddress(config.Host, config.Port)
			server, err := net.Dial(network, address)
			if !assert.NoError(t, err) {
				return
			}
			pipe(client, server)
			pipe(server, client)
			r.mu.Lock()
			if r.conns = append(r.conns, client); r.down {
				client.Close()
			}
			r.mu.Unlock()
		}
	})
	t.Cleanup(func() { listener.Close(); r.set(true); group.Wait() })
	return r
}

func (r *relay) set(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.down = down; down {
		for _, conn := range r.conns {
			conn.Close()
		}
	}
}

// lineCounter counts the lines of a log.
type lineCounter struct{ atomic.Int32 }

func (c *lineCounter) Write(line []byte) (int, error) {
	c.Add(1)
	return len(line), nil
}

func TestRunCarriesOnWhenTheDatabaseComesBack(t *testing.T) {
	t.Run("sqlite", func(t *testing.T) {
		b := storetest.SQLite(t)
		outage(t, b, b.Store, func(down bool) { // a file cannot hang up, but its statements can fail
			rename := "ALTER TABLE away RENAME TO retry_outbox_status"
			if down {
				rename = "ALTER TABLE retry_outbox_status RENAME TO away"
			}
			_, err := b.DB.ExecContext(t.Context(), rename)
			require.NoError(t, err)
		})
	})
	t.Run("postgres", func(t *testing.T) {
		b := storetest.Postgres(t)
		r := newRelay(t, b.Source)
		outage(t, b, storetest.Open(t, r.url).Store, r.set)
	})
	t.Run("pgxpool", func(t *testing.T) {
		b := storetest.Postgres(t)
		r := newRelay(t, b.Source)
		pool, err := pgxpool.New(t.Context(), r.url)
		require.NoError(t, err)
		defer pool.Close()
		store, err := postgres.OpenExisting(t.Context(), pool)
		require.NoError(t, err)
		outage(t, b, store, r.set)
	})
}

// outage takes the database away while every worker has a request at the
// receiver. Nothing may be repeated there, so a result that is dropped shows.
func outage(t *testing.T, b storetest.Backend, store outbox.Store, set func(down bool)) {
	const operations, workers = 40, 8
	s := newScene(t, b, plan{Receiver: offersNothing, Lease: patience, Timeout: patience, NoHook: true})
	gone := make(chan struct{})
	s.onPost(func(_ http.ResponseWriter, _ *http.Request, apply func()) { <-gone; apply() })
	s.enqueue(0, operations)

	var failures lineCounter
	o, _ := s.open(t, store, slog.New(slog.NewTextHandler(&failures, nil)))
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- o.Run(ctx) }()
	defer func() { cancel(); assert.NoError(t, <-stopped) }()

	s.eventually("the first requests", func() bool { return s.received() == workers })
	set(true)
	close(gone)
	s.eventually("the failures to be logged", func() bool { return failures.Load() >= 4 })
	assert.Equal(t, workers, s.received(), "nothing is sent that cannot be stored first")
	set(false)

	for n := range operations {
		got := s.wait(n)
		assert.Equal(t, outbox.Succeeded, got.State)
		assert.Equal(t, 1, s.effectsOf(got))
	}
}
