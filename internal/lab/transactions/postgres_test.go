package transactions_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrysql"
	"github.com/retry/retry/retrytest"
)

// script returns work that adds an entry, and in its first run goes on with first, which may be nil.
func script(runs *int, first work) work {
	return func(ctx context.Context, s session) error {
		*runs++
		if err := s.exec(fmt.Sprintf("INSERT INTO app.entries VALUES (%d)", *runs)); err != nil || *runs > 1 || first == nil {
			return err
		}
		return first(ctx, s)
	}
}

func statement(text string) work {
	return func(_ context.Context, s session) error { return s.exec(text) }
}

// collide runs writers at once. The first run of each waits for the others between its two statements.
func collide(t *testing.T, c client, writers int, statements func(writer int) (first, second string)) (runs int) {
	var count atomic.Int64
	var done, halfway sync.WaitGroup
	halfway.Add(writers)
	p := retry.Policy{MaxAttempts: 100, Backoff: retry.FullJitter{Base: 5 * time.Millisecond, Cap: 200 * time.Millisecond}}
	for writer := range writers {
		meet := sync.OnceFunc(func() { halfway.Done(); halfway.Wait() })
		first, second := statements(writer)
		done.Go(func() {
			defer meet()
			assert.NoError(t, c.do(t.Context(), p, func(_ context.Context, s session) error {
				count.Add(1)
				if err := s.exec(first); err != nil {
					return err
				}
				meet()
				return s.exec(second)
			}))
		})
	}
	done.Wait()
	return int(count.Load())
}

func appendCount(int) (first, second string) {
	return "SELECT count(*) FROM app.entries", "INSERT INTO app.entries SELECT count(*) FROM app.entries"
}

func TestSerializationConflicts(t *testing.T) {
	withEachClient(t, func(t *testing.T, l *ledger) {
		const writers = 8
		assert.GreaterOrEqual(t, collide(t, l.client, writers, appendCount), 2*writers-1)
		assert.Equal(t, writers, l.entries(t))
	})
}

func TestDeadlock(t *testing.T) {
	withEachClient(t, func(t *testing.T, l *ledger) {
		const credit = "UPDATE app.accounts SET balance = balance + 1 WHERE id = %d"
		runs := collide(t, l.client, 2, func(writer int) (string, string) {
			return fmt.Sprintf(credit, writer), fmt.Sprintf(credit, 1-writer)
		})
		assert.Greater(t, runs, 2)
		assert.Equal(t, 2, number(t, l.admin, l.qualify("SELECT count(*) FROM app.accounts WHERE balance = 2")))
	})
}

var (
	endSession         = statement("SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(60)")
	endSessionAtCommit = statement("INSERT INTO app.entries VALUES (-1)")
)

func TestPassingFailureRunsAgain(t *testing.T) {
	for name, first := range map[string]work{
		"the session ends before COMMIT": endSession,
		"COMMIT is refused":              statement("INSERT INTO app.entries VALUES (-3)"),
	} {
		t.Run(name, func(t *testing.T) {
			withEachClient(t, func(t *testing.T, l *ledger) {
				runs := 0
				require.NoError(t, l.do(t.Context(), retry.Policy{}, script(&runs, first)))
				assert.Equal(t, 2, runs)
				assert.Equal(t, 1, l.entries(t))
			})
		})
	}
}

func TestConnectionLostBeforeCommitRunsAgain(t *testing.T) {
	for name, f := range map[string]fault{
		"while logging in":   {text: "user\x00"},
		"after BEGIN":        {text: "begin"},
		"before a statement": {text: "insert", loseRequest: true},
		"after a statement":  {text: "insert"},
	} {
		t.Run(name, func(t *testing.T) {
			withEachClient(t, func(t *testing.T, l *ledger) {
				l.next.Store(&f)
				require.NoError(t, l.do(t.Context(), retry.Policy{}, script(new(int), nil)))
				assert.Nil(t, l.next.Load(), "the fault happened")
				assert.Equal(t, 1, l.entries(t))
			})
		})
	}
}

func fatal(t *testing.T, state string) []byte {
	message, err := (&pgproto3.ErrorResponse{Severity: "FATAL", Code: state, Message: "the session is over"}).Encode(nil)
	require.NoError(t, err)
	return message
}

func TestCommitInDoubtNeverRunsAgain(t *testing.T) {
	for name, c := range map[string]struct {
		fault   *fault
		first   work
		entries int
	}{
		"COMMIT is lost":             {fault: &fault{text: commit, loseRequest: true}},
		"its reply is lost":          {fault: &fault{text: commit}, entries: 1},
		"57P01 replaces its reply":   {fault: &fault{text: commit, instead: fatal(t, "57P01")}, entries: 1},
		"08P01 replaces its reply":   {fault: &fault{text: commit, instead: fatal(t, "08P01")}, entries: 1},
		"the session ends at COMMIT": {first: endSessionAtCommit},
		"run commits":                {first: func(_ context.Context, s session) error { return s.commit() }, entries: 1},
		"run commits, and loses the reply": {
			fault: &fault{text: commit}, first: func(_ context.Context, s session) error { return s.commit() }, entries: 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			withEachClient(t, func(t *testing.T, l *ledger) {
				l.next.Store(c.fault)
				runs := 0
				assert.ErrorIs(t, eager.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
					return l.do(ctx, eager, script(&runs, c.first))
				})), retry.ErrUncertain)
				assert.Equal(t, 1, runs)
				assert.Equal(t, c.entries, l.entries(t))
			})
		})
	}
}

func TestCommitStatementIsNoticedByLibPQ(t *testing.T) {
	withClients(t, "RETRY_TEST_POSTGRES", []string{"postgres"}, func(t *testing.T, l *ledger) {
		assert.ErrorIs(t, l.do(t.Context(), eager, script(new(int), statement("COMMIT; SELECT 1/0"))), retry.ErrUncertain)
		assert.Equal(t, 1, l.entries(t))
	})
}

func TestLastingFailureIsCertain(t *testing.T) {
	for name, first := range map[string]work{
		"a statement fails":           statement("SELECT 1/0"),
		"a deferred constraint fails": statement("INSERT INTO app.entries VALUES (1)"),
		"a deferred trigger raises":   statement("INSERT INTO app.entries VALUES (-2)"),
		"run ignores an error":        func(_ context.Context, s session) error { _ = s.exec("SELECT 1/0"); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			withEachClient(t, func(t *testing.T, l *ledger) {
				runs := 0
				err := l.do(t.Context(), retry.Policy{}, script(&runs, first))
				assertNoEffect(t, err)
				assert.ErrorIs(t, err, retry.ErrNotRetryable)
				assert.Equal(t, 1, runs)
				assert.Zero(t, l.entries(t))
			})
		})
	}
}

func TestTimeoutBeforeCommitRunsAgain(t *testing.T) {
	for name, first := range map[string]func(l *ledger, expire func()) work{
		"after the last statement": func(_ *ledger, expire func()) work {
			return func(ctx context.Context, _ session) error { expire(); <-ctx.Done(); return nil }
		},
		"between statements": func(_ *ledger, expire func()) work {
			return func(ctx context.Context, s session) error { expire(); <-ctx.Done(); return s.exec("SELECT 1") }
		},
		"in a statement": func(l *ledger, expire func()) work {
			return func(ctx context.Context, s session) error {
				go func() {
					defer expire()
					waiting, query := 0, l.qualify("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND query LIKE '%app.%'")
					for waiting == 0 && assert.NoError(t, l.admin.QueryRowContext(ctx, query).Scan(&waiting)) {
						continue
					}
				}()
				return s.exec("SELECT pg_sleep(60) FROM app.accounts")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			withEachClient(t, func(t *testing.T, l *ledger) {
				runs, clock := 0, retrytest.NewClock()
				p := retry.Policy{Clock: clock, AttemptTimeout: time.Second}
				require.NoError(t, l.do(t.Context(), p, script(&runs, first(l, func() { clock.Advance(time.Second) }))))
				assert.Equal(t, 2, runs)
				assert.Equal(t, 1, l.entries(t))
			})
		})
	}
}

// Lib/pq is left out: it goes on waiting for a silent server when its context ends.
func TestTimeoutDuringCommitIsUncertain(t *testing.T) {
	withClients(t, "RETRY_TEST_POSTGRES", []string{"pgx", "pgxpool"}, func(t *testing.T, l *ledger) {
		runs, clock := 0, retrytest.NewClock()
		l.next.Store(&fault{text: commit, stall: func() { clock.Advance(time.Second) }})
		err := l.do(t.Context(), retry.Policy{Clock: clock, AttemptTimeout: time.Second}, script(&runs, nil))
		assert.ErrorIs(t, err, retry.ErrUncertain)
		assert.Equal(t, 1, runs)
		assert.Equal(t, 1, l.entries(t))
	})
}

func TestPanicRollsBack(t *testing.T) {
	withEachClient(t, func(t *testing.T, l *ledger) {
		assert.PanicsWithValue(t, "a bug", func() {
			_ = l.do(t.Context(), retry.Policy{}, script(new(int), func(context.Context, session) error { panic("a bug") }))
		})
		assert.Zero(t, number(t, l.admin, l.qualify("SELECT count(*) FROM pg_locks WHERE relation = 'app.entries'::regclass")))
		assert.Zero(t, l.entries(t))
	})
}

func TestThroughPgBouncer(t *testing.T) {
	withClients(t, "RETRY_TEST_PGBOUNCER", clients, func(t *testing.T, l *ledger) {
		assert.Greater(t, collide(t, l.client, 2, appendCount), 2)
		assert.Equal(t, 2, l.entries(t))

		runs := 0
		err := l.do(t.Context(), eager, func(ctx context.Context, s session) error { runs++; return endSessionAtCommit(ctx, s) })
		assert.ErrorIs(t, err, retry.ErrUncertain)
		assert.Equal(t, 1, runs)

		runs = 0
		require.NoError(t, l.do(t.Context(), retry.Policy{}, script(&runs, endSession)))
		assert.Equal(t, 2, runs)
		assert.Equal(t, 3, l.entries(t))
	})
}

// By default pgx tries TLS first, and joins that failure to the server's answer.
func TestRefusedLoginIsRetriedWhateverTheSSLMode(t *testing.T) {
	withClients(t, "RETRY_TEST_POSTGRES", []string{"pgx"}, func(t *testing.T, l *ledger) {
		role := "full_" + strings.ToLower(rand.Text())
		_, err := l.admin.ExecContext(t.Context(), "CREATE ROLE "+role+" LOGIN CONNECTION LIMIT 0")
		require.NoError(t, err)
		defer l.admin.ExecContext(t.Context(), "DROP ROLE "+role) //nolint:errcheck // the cluster is thrown away

		address, err := url.Parse(serverURL(t, "RETRY_TEST_POSTGRES"))
		require.NoError(t, err)
		address.User, address.RawQuery = url.User(role), "sslmode=prefer"
		db, err := sql.Open("pgx", address.String())
		require.NoError(t, err)
		defer db.Close()

		err = retrysql.Do(t.Context(), retry.Policy{Backoff: retry.Constant(0)}, db, nil, func(context.Context, *sql.Tx) error { return nil })
		assert.ErrorIs(t, err, retry.ErrExhausted)
		assertNoEffect(t, err)
	})
}
