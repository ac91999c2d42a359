package sqltx_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/retry/retry"
	"github.com/retry/retry/examples/sqltx"
	"github.com/retry/retry/retrytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A ledger is a table in a schema of its own, reached through a relay that can lose a reply.
type ledger struct {
	*sql.DB
	loseReplyTo atomic.Pointer[string] // the next request that holds this text, in lower case
}

func withEachDriver(t *testing.T, test func(*testing.T, *ledger)) {
	address := os.Getenv("RETRY_TEST_POSTGRES")
	if address == "" {
		const how = "set RETRY_TEST_POSTGRES to the URL of a PostgreSQL server to run this test"
		require.NotEqual(t, "1", os.Getenv("RETRY_TEST_REQUIRE"), how)
		t.Skip(how)
	}
	server, err := pgconn.ParseConfig(address)
	require.NoError(t, err)

	for _, driver := range []string{"pgx", "postgres"} {
		t.Run(driver, func(t *testing.T) {
			l, schema := new(ledger), "sqltx_"+strings.ToLower(rand.Text())
			u := url.URL{Scheme: "postgres", User: url.UserPassword(server.User, server.Password), Host: l.relay(t, server),
				Path: server.Database, RawQuery: "sslmode=disable&search_path=" + schema}
			l.DB, err = sql.Open(driver, u.String())
			require.NoError(t, err)
			defer l.Close()
			_, err = l.Exec("CREATE SCHEMA " + schema + "; CREATE TABLE entries (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
			require.NoError(t, err)
			defer func() {
				_, err := l.Exec("DROP SCHEMA " + schema + " CASCADE")
				assert.NoError(t, err)
			}()
			test(t, l)
		})
	}
}

func (l *ledger) relay(t *testing.T, config *pgconn.Config) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			network, address := pgconn.NetworkAddress(config.Host, config.Port)
			server, err := net.Dial(network, address)
			if !assert.NoError(t, err) {
				_ = client.Close()
				continue
			}
			var doomed atomic.Bool
			go forward(server, client, func(request []byte) bool {
				text := l.loseReplyTo.Load()
				if text != nil && bytes.Contains(bytes.ToLower(request), []byte(*text)) && l.loseReplyTo.CompareAndSwap(text, nil) {
					doomed.Store(true)
				}
				return true
			})
			go forward(client, server, func([]byte) bool { return !doomed.Load() })
		}
	}()
	return listener.Addr().String()
}

// forward copies until pass refuses a chunk, and then closes to.
func forward(to io.WriteCloser, from io.Reader, pass func([]byte) bool) {
	defer to.Close()
	chunk := make([]byte, 32<<10)
	for {
		n, err := from.Read(chunk)
		if err != nil || !pass(chunk[:n]) {
			return
		}
		_, _ = to.Write(chunk[:n])
	}
}

func (l *ledger) entries(t *testing.T) (count int) {
	require.NoError(t, l.QueryRow("SELECT count(*) FROM entries").Scan(&count))
	return count
}

func TestContention(t *testing.T) {
	withEachDriver(t, func(t *testing.T, l *ledger) {
		const writers = 8
		var runs atomic.Int64
		var done, allRead sync.WaitGroup
		allRead.Add(writers)
		policy := retry.Policy{MaxAttempts: 50, Backoff: retry.FullJitter{Base: 5 * time.Millisecond, Cap: 200 * time.Millisecond}}
		for range writers {
			collide := sync.OnceFunc(func() { allRead.Done(); allRead.Wait() })
			done.Go(func() {
				defer collide()
				assert.NoError(t, sqltx.Run(t.Context(), l.DB, policy, func(ctx context.Context, tx *sql.Tx) error {
					runs.Add(1)
					var n int
					if err := tx.QueryRowContext(ctx, "SELECT count(*) FROM entries").Scan(&n); err != nil {
						return err
					}
					collide() // every first attempt has read the same count
					_, err := tx.ExecContext(ctx, "INSERT INTO entries VALUES ($1)", n)
					return err
				}))
			})
		}
		done.Wait()
		assert.Equal(t, writers, l.entries(t))
		assert.GreaterOrEqual(t, runs.Load(), int64(2*writers-1))
	})
}

// script returns work that runs one statement for each attempt. The last repeats.
func script(runs *int, statements ...string) func(context.Context, *sql.Tx) error {
	return func(ctx context.Context, tx *sql.Tx) error {
		*runs++
		_, err := tx.ExecContext(ctx, fmt.Sprintf("INSERT INTO entries VALUES (%d); %s", *runs, statements[min(*runs, len(statements))-1]))
		return err
	}
}

func TestLostCommitReplyIsUncertainAndNotRepeated(t *testing.T) {
	withEachDriver(t, func(t *testing.T, l *ledger) {
		l.loseReplyTo.Store(new("commit\x00"))
		runs, eager := 0, retry.Policy{Classifier: retry.RetryAll}
		err := eager.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
			return sqltx.Run(ctx, l.DB, eager, script(&runs, ""))
		}))
		assert.ErrorIs(t, err, retry.ErrUncertain)
		assert.Equal(t, 1, runs)
		assert.Equal(t, 1, l.entries(t), "it had committed")
	})
}

func TestConnectionLostBeforeCommitIsRetried(t *testing.T) {
	withEachDriver(t, func(t *testing.T, l *ledger) {
		runs := 0
		require.NoError(t, sqltx.Run(t.Context(), l.DB, retry.Policy{}, script(&runs, "SELECT pg_terminate_backend(pg_backend_pid())", "")))
		assert.Equal(t, 2, runs)
		assert.Equal(t, 1, l.entries(t))
	})
}

func TestReplyLostBeforeCommitIsRetried(t *testing.T) {
	for _, request := range []string{"begin", "insert"} {
		withEachDriver(t, func(t *testing.T, l *ledger) {
			l.loseReplyTo.Store(&request)
			require.NoError(t, sqltx.Run(t.Context(), l.DB, retry.Policy{}, script(new(int), "")), request)
			assert.Nil(t, l.loseReplyTo.Load(), "a reply was lost")
			assert.Equal(t, 1, l.entries(t), request)
		})
	}
}

func TestAttemptThatTimesOutBeforeCommitIsRetried(t *testing.T) {
	for _, statement := range []string{"", "SELECT 1"} { // the time runs out after the last statement, or before it
		withEachDriver(t, func(t *testing.T, l *ledger) {
			runs, clock := 0, retrytest.NewClock()
			insert := script(&runs, "")
			require.NoError(t, sqltx.Run(t.Context(), l.DB, retry.Policy{Clock: clock, AttemptTimeout: time.Second},
				func(ctx context.Context, tx *sql.Tx) error {
					err := insert(ctx, tx)
					if runs == 1 {
						clock.Advance(time.Second)
						<-ctx.Done()
					}
					if err == nil && statement != "" {
						_, err = tx.ExecContext(ctx, statement)
					}
					return err
				}))
			assert.Equal(t, 2, runs)
			assert.Equal(t, 1, l.entries(t))
		})
	}
}

func TestWorkThatCommitsByItselfIsNotRepeated(t *testing.T) {
	withEachDriver(t, func(t *testing.T, l *ledger) {
		l.loseReplyTo.Store(new("commit\x00"))
		insert := script(new(int), "")
		assert.ErrorIs(t, sqltx.Run(t.Context(), l.DB, retry.Policy{}, func(ctx context.Context, tx *sql.Tx) error {
			require.NoError(t, insert(ctx, tx))
			return tx.Commit()
		}), retry.ErrUncertain)
		assert.Equal(t, 1, l.entries(t))
	})
}

func TestRefusalsAreCertain(t *testing.T) {
	withEachDriver(t, func(t *testing.T, l *ledger) {
		for _, statement := range []string{"SELECT 1/0", "INSERT INTO entries VALUES (1)"} { // the second fails at COMMIT
			runs := 0
			err := sqltx.Run(t.Context(), l.DB, retry.Policy{}, script(&runs, statement))
			assert.ErrorIs(t, err, retry.ErrNotRetryable)
			assert.NotErrorIs(t, err, retry.ErrUncertain)
			assert.Equal(t, 1, runs)
		}
		assert.Zero(t, l.entries(t))
	})
}
