package retrysql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrysql"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type answers = map[string][]error

// A transact runs a transaction that sends INSERT, and then calls the rest, which may be nil.
type transact func(ctx context.Context, p retry.Policy, rest func(context.Context) error) error

// bothWays runs test with Do and with DoWith, in virtual time.
func bothWays(t *testing.T, script answers, test func(*testing.T, *server, transact)) {
	t.Helper()
	for _, way := range []string{"Do", "DoWith"} {
		t.Run(way, func(t *testing.T) {
			withServer(t, script, func(t *testing.T, s *server, db *sql.DB) {
				test(t, s, func(ctx context.Context, p retry.Policy, rest func(context.Context) error) error {
					then := func(ctx context.Context, err error) error {
						if err != nil || rest == nil {
							return err
						}
						return rest(ctx)
					}
					if way == "DoWith" {
						return retrysql.DoWith(ctx, p, s.begin, func(ctx context.Context, tx nativeTx) error {
							return then(ctx, tx.answer(ctx, "INSERT"))
						})
					}
					return retrysql.Do(ctx, p, db, nil, func(ctx context.Context, tx *sql.Tx) error {
						_, err := tx.ExecContext(ctx, "INSERT")
						return then(ctx, err)
					})
				})
			})
		})
	}
}

func withServer(t *testing.T, script answers, test func(*testing.T, *server, *sql.DB)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &server{answers: answers{}}
		for statement, errs := range script {
			s.answers[statement] = errs
		}
		db := s.open()
		defer db.Close()
		test(t, s, db)
		synctest.Wait()
		assert.Zero(t, db.Stats().InUse, "connections in use")
	})
}

func (s *server) count(statement string) int { return strings.Count(s.log(), statement) }

func assertNoEffect(t *testing.T, err error) {
	t.Helper()
	var e *retry.Error
	require.ErrorAs(t, err, &e)
	assert.Equal(t, retry.EffectNone, e.Effect)
	assert.NotErrorIs(t, err, retry.ErrUncertain)
}

// credulous takes every failure for proof that nothing happened.
var credulous = retry.Policy{Classifier: func(error) retry.Verdict {
	return retry.Verdict{Class: retry.ClassTransient, Effect: retry.EffectNone}
}}

func TestSuccessCommitsOnce(t *testing.T) {
	bothWays(t, nil, func(t *testing.T, s *server, do transact) {
		require.NoError(t, do(t.Context(), retry.Policy{}, nil))
		assert.Equal(t, "BEGIN INSERT COMMIT", s.log())
	})
}

func TestOptionsReachTheDriver(t *testing.T) {
	withServer(t, nil, func(t *testing.T, s *server, db *sql.DB) {
		opts := &sql.TxOptions{Isolation: sql.LevelSerializable, ReadOnly: true}
		require.NoError(t, retrysql.Do(t.Context(), retry.Policy{}, db, opts, func(context.Context, *sql.Tx) error { return nil }))
		assert.Equal(t, driver.TxOptions{Isolation: driver.IsolationLevel(sql.LevelSerializable), ReadOnly: true}, s.options)
	})
}

func TestPassingFailureBeforeCommitRunsAgain(t *testing.T) {
	const again = "BEGIN INSERT ROLLBACK BEGIN INSERT COMMIT"
	for name, c := range map[string]struct {
		script answers
		want   string
	}{
		"too many connections": {answers{"BEGIN": {stateError("53300")}}, "BEGIN BEGIN INSERT COMMIT"},
		"a hang-up at BEGIN":   {answers{"BEGIN": {io.EOF}}, "BEGIN BEGIN INSERT COMMIT"},
		"a silent BEGIN":       {answers{"BEGIN": {errHang}}, "BEGIN BEGIN INSERT COMMIT"},
		"a late BEGIN":         {answers{"BEGIN": {errLate}}, "ROLLBACK BEGIN INSERT COMMIT"},
		"a deadlock":           {answers{"INSERT": {stateError("40P01")}}, again},
		"a lost connection":    {answers{"INSERT": {driver.ErrBadConn}, "ROLLBACK": {io.EOF}}, again},
		"a bare EOF":           {answers{"INSERT": {io.EOF}, "ROLLBACK": {driver.ErrBadConn}}, again},
		"a silent statement":   {answers{"INSERT": {errHang}}, again},
		"a late statement":     {answers{"INSERT": {errLate}}, again},
		"a silent ROLLBACK":    {answers{"INSERT": {errHang}, "ROLLBACK": {errHang}}, again},
		"an interrupt":         {answers{"INSERT": {errHang}, "ROLLBACK": {errors.New("cannot rollback - no transaction is active")}}, again},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, c.script, func(t *testing.T, s *server, do transact) {
				require.NoError(t, do(t.Context(), retry.Policy{AttemptTimeout: time.Second}, nil))
				synctest.Wait()
				assert.Contains(t, s.log(), c.want)
				assert.Equal(t, 1, s.count("COMMIT"))
			})
		})
	}
}

func TestLastingFailureIsCertain(t *testing.T) {
	own := errors.New("insufficient funds")
	for name, c := range map[string]struct {
		script answers
		want   string
	}{
		"at BEGIN":              {answers{"BEGIN": {own}}, "BEGIN"},
		"in run":                {answers{"INSERT": {own}}, "BEGIN INSERT ROLLBACK"},
		"marked":                {answers{"INSERT": {retry.Permanent(own)}}, "BEGIN INSERT ROLLBACK"},
		"with ROLLBACK failing": {answers{"INSERT": {own}, "ROLLBACK": {driver.ErrBadConn}}, "BEGIN INSERT ROLLBACK"},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, c.script, func(t *testing.T, s *server, do transact) {
				err := do(t.Context(), retry.Policy{}, nil)
				assertNoEffect(t, err)
				assert.ErrorIs(t, err, own)
				assert.ErrorIs(t, err, retry.ErrNotRetryable)
				assert.Equal(t, c.want, s.log())
			})
		})
	}
}

// fieldError has its SQLSTATE where Bun's driver has.
type fieldError string

func (e fieldError) Error() string         { return "ERROR #" + string(e) }
func (e fieldError) Field(key byte) string { return map[byte]string{'C': string(e)}[key] }

func TestRefusedCommit(t *testing.T) {
	for refusal, attempts := range map[error]int{
		stateError("40001"):                                    3,
		fieldError("40001"):                                    3,
		stateError("40P01"):                                    3,
		stateError("55P03"):                                    3,
		stateError("23505"):                                    1,
		stateError("22012"):                                    1,
		stateError("P0001"):                                    1,
		fmt.Errorf("wrapped: %w", stateError("40001")):         3,
		retry.NotSent(errors.New("a conflict")):                3,
		retry.Rejected(stateError("U0001")):                    1,
		errors.New("commit unexpectedly resulted in rollback"): 1,
		errors.New("pq: could not complete operation in a failed transaction"): 1,
		errors.New("FOREIGN KEY constraint failed"):                            1,
	} {
		t.Run(refusal.Error(), func(t *testing.T) {
			bothWays(t, answers{"COMMIT": {refusal, refusal, refusal}}, func(t *testing.T, s *server, do transact) {
				err := do(t.Context(), retry.Policy{}, nil)
				assertNoEffect(t, err)
				assert.ErrorIs(t, err, refusal)
				assert.Equal(t, attempts, s.count("INSERT"))
			})
		})
	}
}

func TestFailedCommitIsRolledBack(t *testing.T) {
	withServer(t, answers{"COMMIT": {errors.New("database is locked")}}, func(t *testing.T, s *server, _ *sql.DB) {
		p := retry.Policy{Classifier: retry.RetryAll}
		require.NoError(t, retrysql.DoWith(t.Context(), p, s.begin, func(context.Context, nativeTx) error { return nil }))
		assert.Equal(t, "BEGIN COMMIT ROLLBACK BEGIN COMMIT", s.log())
	})
}

type safeToRetryError struct{}

func (safeToRetryError) Error() string     { return "conn closed" }
func (safeToRetryError) SafeToRetry() bool { return true }

func TestCommitInDoubtNeverRunsAgain(t *testing.T) {
	for _, failure := range []error{
		driver.ErrBadConn, safeToRetryError{}, io.EOF, context.DeadlineExceeded, errors.New("disk I/O error"),
		stateError("57P01"), stateError("57014"), stateError("08P01"), stateError("08007"), stateError("40003"),
		stateError("25P03"), stateError("53300"), stateError("XX000"), stateError(""),
	} {
		t.Run(failure.Error(), func(t *testing.T) {
			bothWays(t, answers{"COMMIT": {failure}}, func(t *testing.T, s *server, do transact) {
				var err error
				outer := credulous.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
					err = do(ctx, credulous, nil)
					return err
				}))
				assert.ErrorIs(t, err, retry.ErrUncertain)
				assert.ErrorIs(t, err, failure)
				assert.ErrorIs(t, outer, retry.ErrUncertain)
				assert.Equal(t, 1, s.count("BEGIN"))
			})
		})
	}
}

func TestTimeoutDuringCommitIsUncertain(t *testing.T) {
	for _, p := range []retry.Policy{{AttemptTimeout: time.Second}, {Timeout: time.Second}} {
		bothWays(t, answers{"COMMIT": {errHang}}, func(t *testing.T, s *server, do transact) {
			err := do(t.Context(), p, nil)
			assert.ErrorIs(t, err, retry.ErrUncertain)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.NotErrorIs(t, err, context.Canceled)
			assert.Equal(t, 1, s.count("BEGIN"))
		})
	}
}

func TestCommitThatSucceedsLateIsASuccess(t *testing.T) {
	bothWays(t, answers{"COMMIT": {errLate}}, func(t *testing.T, s *server, do transact) {
		require.NoError(t, do(t.Context(), retry.Policy{AttemptTimeout: time.Second}, nil))
		assert.Equal(t, "BEGIN INSERT COMMIT", s.log())
	})
}

func TestCancellationBeforeCommitRollsBack(t *testing.T) {
	bothWays(t, nil, func(t *testing.T, s *server, do transact) {
		ctx, cancel := context.WithCancel(t.Context())
		err := do(ctx, retry.Policy{}, func(context.Context) error { cancel(); return nil })
		assertNoEffect(t, err)
		assert.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, "BEGIN INSERT ROLLBACK", s.log())
	})
}

func TestSilentRollbackIsGivenUp(t *testing.T) {
	bothWays(t, answers{"ROLLBACK": {errHang}}, func(t *testing.T, _ *server, do transact) {
		start := time.Now()
		assertNoEffect(t, do(t.Context(), retry.Policy{}, func(context.Context) error { return sql.ErrNoRows }))
		assert.Equal(t, 2*time.Second, time.Since(start))
	})
}

func TestDoRollsBackBeforeASlowRunReturns(t *testing.T) {
	withServer(t, nil, func(t *testing.T, s *server, db *sql.DB) {
		ctx, cancel := context.WithCancel(t.Context())
		assertNoEffect(t, retrysql.Do(ctx, retry.Policy{}, db, nil, func(_ context.Context, tx *sql.Tx) error {
			cancel()
			synctest.Wait()
			assert.Equal(t, "BEGIN ROLLBACK", s.log())
			return tx.Commit()
		}))
	})
}

func TestPanicAndGoexitRollBack(t *testing.T) {
	bothWays(t, nil, func(t *testing.T, s *server, do transact) {
		assert.PanicsWithValue(t, "a bug", func() {
			_ = do(t.Context(), retry.Policy{}, func(context.Context) error { panic("a bug") })
		})
		go func() {
			_ = do(t.Context(), retry.Policy{}, func(context.Context) error { runtime.Goexit(); return nil })
		}()
		synctest.Wait()
		assert.Equal(t, "BEGIN INSERT ROLLBACK BEGIN INSERT ROLLBACK", s.log())
	})
}

func TestRunThatEndsTheTransactionIsUncertain(t *testing.T) {
	for name, then := range map[string]func(context.Context) error{
		"succeeds":  func(context.Context) error { return nil },
		"fails":     func(context.Context) error { return stateError("40001") },
		"times out": func(ctx context.Context) error { <-ctx.Done(); synctest.Wait(); return ctx.Err() },
	} {
		for how, end := range map[string]func(*sql.Tx) error{"COMMIT": (*sql.Tx).Commit, "ROLLBACK": (*sql.Tx).Rollback} {
			t.Run(how+" and "+name, func(t *testing.T) {
				withServer(t, nil, func(t *testing.T, s *server, db *sql.DB) {
					p := credulous
					p.AttemptTimeout = time.Second
					assert.ErrorIs(t, retrysql.Do(t.Context(), p, db, nil, func(ctx context.Context, tx *sql.Tx) error {
						require.NoError(t, end(tx))
						return then(ctx)
					}), retry.ErrUncertain)
					assert.Equal(t, "BEGIN "+how, s.log())
				})
			})
		}
	}
}

func TestRollbackThatFindsNoTransactionIsUncertain(t *testing.T) {
	for _, text := range []string{"tx is closed", "cannot rollback - no transaction is active", "pq: unexpected transaction status idle"} {
		bothWays(t, answers{"INSERT": {stateError("40001")}, "ROLLBACK": {errors.New(text)}}, func(t *testing.T, s *server, do transact) {
			err := do(t.Context(), credulous, nil)
			assert.ErrorIs(t, err, retry.ErrUncertain, text)
			assert.ErrorContains(t, err, "the transaction ended inside run")
			assert.Equal(t, 1, s.count("BEGIN"), text)
		})
	}
}

type accepting struct{}

func (accepting) RoundTrip(r *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody, Request: r}, nil
}

func request(method string) func(context.Context) error {
	return func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, method, "http://127.0.0.1/", nil)
		if err != nil {
			return err
		}
		resp, err := (&retryhttp.Transport{Base: accepting{}}).RoundTrip(req)
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}
}

func TestNestedWriteStopsIt(t *testing.T) {
	for name, write := range map[string]func(context.Context) error{
		"a keyless POST": request(http.MethodPost),
		"a PUT":          request(http.MethodPut),
		"an at-most-once op": func(ctx context.Context) error {
			return retry.Policy{}.Do(ctx, retry.AtMostOnce(func(context.Context) error { return nil }))
		},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, answers{"COMMIT": {stateError("40001")}}, func(t *testing.T, s *server, do transact) {
				assert.ErrorIs(t, do(t.Context(), retry.Policy{}, write), retry.ErrUncertain)
				assert.Equal(t, 1, s.count("BEGIN"))
			})
		})
	}
}

func TestNestedReadDoesNotStopIt(t *testing.T) {
	bothWays(t, answers{"COMMIT": {stateError("40001")}}, func(t *testing.T, s *server, do transact) {
		require.NoError(t, do(t.Context(), retry.Policy{}, request(http.MethodGet)))
		assert.Equal(t, 2, s.count("BEGIN"))
	})
}

func TestNestedReadThatTimesOutHasNoEffect(t *testing.T) {
	bothWays(t, nil, func(t *testing.T, s *server, do transact) {
		assertNoEffect(t, do(t.Context(), retry.Policy{AttemptTimeout: time.Second}, func(ctx context.Context) error {
			return retry.Policy{}.Do(ctx, retry.Idempotent(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }))
		}))
		assert.Equal(t, 3, s.count("ROLLBACK"))
	})
}

func TestEnclosingOpRunsAgainOnlyUntilItCommits(t *testing.T) {
	bothWays(t, answers{"COMMIT": {stateError("40001")}}, func(t *testing.T, s *server, do transact) {
		err := retry.Policy{MaxAttempts: 5}.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
			_ = do(ctx, retry.Policy{MaxAttempts: 1}, nil)
			return retry.Transient(errors.New("a later step failed"))
		}))
		assert.ErrorIs(t, err, retry.ErrUncertain)
		assert.Equal(t, 2, s.count("COMMIT"), "one refused, and one accepted")
	})
}

func TestInvalidArguments(t *testing.T) {
	withServer(t, nil, func(t *testing.T, s *server, db *sql.DB) {
		ctx, p := t.Context(), retry.Policy{}
		run := func(context.Context, *sql.Tx) error { return nil }
		for _, c := range []struct {
			err  error
			want string
		}{
			{retrysql.Do(ctx, p, nil, nil, run), "db is nil"},
			{retrysql.Do(ctx, p, db, nil, nil), "run is nil"},
			{retrysql.DoWith(ctx, p, nil, func(context.Context, nativeTx) error { return nil }), "begin is nil"},
			{retrysql.DoWith(ctx, p, s.begin, nil), "run is nil"},
			{retrysql.Do(nil, p, db, nil, run), "context is nil"}, //nolint:staticcheck // the mistake under test
			{retrysql.Do(ctx, retry.Policy{MaxAttempts: -2}, db, nil, run), "MaxAttempts"},
		} {
			assertNoEffect(t, c.err)
			assert.ErrorIs(t, c.err, retry.ErrInvalid)
			assert.ErrorContains(t, c.err, c.want)
		}
		assert.Empty(t, s.log())
	})
}
