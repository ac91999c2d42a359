package retry_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

// logAboveDebug returns the level and message of each line that calls logs.
func logAboveDebug(t *testing.T, calls func(*testing.T, retry.Policy)) string {
	var out strings.Builder
	logger := slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key != slog.LevelKey && a.Key != slog.MessageKey {
			return slog.Attr{}
		}
		return a
	}}))
	synctest.Test(t, func(t *testing.T) { calls(t, retry.Policy{Observe: retry.Log(logger)}) })
	return out.String()
}

func TestAHealthyPollOrHedgeLogsOnlyAtDebugLevel(t *testing.T) {
	assert.Empty(t, logAboveDebug(t, func(t *testing.T, p retry.Policy) {
		rounds := 0
		_, err := retry.Poll(t.Context(), p, func(context.Context) (int, bool, error) {
			rounds++
			return 0, rounds == 5, nil
		})
		require.NoError(t, err)

		replicas := retrytest.NewScript(retrytest.Hang, nil)
		_, err = retry.Hedge(t.Context(), p, &retry.Hedger{Delay: time.Second, Extra: 1}, func(ctx context.Context) (int, error) {
			return 0, p.Do(ctx, retry.Idempotent(replicas.Run))
		})
		require.NoError(t, err)
	}))
}

func TestLogShowsAFailoverAnOpenBreakerAndACancelledHedge(t *testing.T) {
	assert.Equal(t, `level=INFO msg="retry: retry"
level=INFO msg="retry: failover"
level=INFO msg="retry: success"
level=WARN msg="retry: give up"
level=WARN msg="retry: give up"
`, logAboveDebug(t, func(t *testing.T, p retry.Policy) {
		down := retry.Idempotent(retrytest.NewScript(status(503)).Run)
		require.NoError(t, p.Do(t.Context(), retry.Failover(down, retry.Idempotent(retrytest.NewScript().Run))))

		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		_, err := retry.Hedge(ctx, p, new(retry.Hedger), func(ctx context.Context) (int, error) {
			return 0, retrytest.NewScript(retrytest.Hang).Run(ctx)
		})
		require.ErrorIs(t, err, context.Canceled)

		p.Breaker = &retry.Breaker{Failures: 1}
		require.ErrorIs(t, p.Do(t.Context(), down), retry.ErrOpen)
	}))
}

func TestLogHoldsAnErrorsOwnTextOnlyForDebugging(t *testing.T) {
	logged := func(level slog.Level, err error) string {
		var out strings.Builder
		p, _ := fake(2)
		p.Observe = retry.Log(slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: level})))
		require.Error(t, p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(retry.Transient(err), retry.Transient(err)).Run)))
		return out.String()
	}
	for kind, err := range map[string]error{
		`status=402 error="402 Payment Required"`:  &retry.StatusError{Code: 402, Err: errBoom},
		`error="` + syscall.ECONNREFUSED.Error():   &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED},
		`error="lookup api.example: no such host"`: &net.DNSError{Name: "api.example", Err: "no such host"},
		`error="unexpected EOF"`:                   io.ErrUnexpectedEOF,
		`error=*fs.PathError`:                      &fs.PathError{Op: "open", Path: "x", Err: errBoom},
	} {
		err = fmt.Errorf("charge Ann Lee with password=s3cret: %w", err)
		usual, debug := logged(slog.LevelInfo, err), logged(slog.LevelDebug, err)
		assert.Equal(t, 2, strings.Count(usual, kind), usual)
		assert.NotContains(t, usual, "Ann Lee")
		assert.Equal(t, 2, strings.Count(debug, "charge Ann Lee with password=xxxxx: "), debug)
	}
}

func TestAFailureIsLoggedWithoutItsText(t *testing.T) {
	err := fmt.Errorf("charging Ann Smith: %w", &retry.StatusError{Code: 503})
	f := retry.Failure{Err: err, Verdict: retry.Classify(err)}
	assert.Equal(t, "[class=transient status=503 error=503 Service Unavailable]", f.LogValue().String())
	assert.Empty(t, retry.Failure{}.LogValue().Group())
}
