package retry_test

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"log/slog"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

func observed(t *testing.T, op retry.Op) ([]retry.Event, error) {
	t.Helper()
	var events []retry.Event
	p, _ := fake(3)
	p.Name = "pay"
	p.Observe = func(_ context.Context, e retry.Event) { events = append(events, e) }
	err := p.Do(t.Context(), op)
	return events, err
}

func TestEventsOfAFailingCall(t *testing.T) {
	events, err := observed(t, keyed("k", retrytest.NewScript(errLost).Run))

	want := []retry.Event{
		{Kind: retry.EventAttempt, Attempt: 1},
		{Kind: retry.EventRetry, Attempt: 1, Wait: 50 * ms, Err: errLost, Verdict: transient},
		{Kind: retry.EventAttempt, Attempt: 2, Elapsed: 50 * ms},
		{Kind: retry.EventRetry, Attempt: 2, Elapsed: 50 * ms, Wait: 100 * ms, Err: errLost, Verdict: transient},
		{Kind: retry.EventAttempt, Attempt: 3, Elapsed: 150 * ms},
		{Kind: retry.EventGiveUp, Attempt: 3, Elapsed: 150 * ms, Err: err, Verdict: transient, Reason: retry.ErrExhausted, Uncertain: true},
	}
	for i := range want {
		want[i].Name, want[i].Key = "pay", "k"
	}
	assert.Equal(t, want, events)
}

func TestEventsOfAReconciledAndOfARefusedCall(t *testing.T) {
	events, err := observed(t, reconciled(retry.AtMostOnce(retrytest.NewScript(errLost).Run), new(int), retry.EffectApplied, nil))
	require.NoError(t, err)
	assert.Equal(t, []retry.Event{
		{Kind: retry.EventAttempt, Name: "pay", Attempt: 1},
		{Kind: retry.EventReconcile, Name: "pay", Attempt: 1, Verdict: retry.Verdict{Effect: retry.EffectApplied}},
		{Kind: retry.EventSuccess, Name: "pay", Attempt: 1},
	}, events)

	events, err = observed(t, retry.Op{Run: retrytest.NewScript().Run})
	assert.Equal(t, []retry.Event{{Kind: retry.EventGiveUp, Name: "pay", Err: err, Reason: retry.ErrKeyRequired}}, events)
}

func withoutTime(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return a
}

func TestLog(t *testing.T) {
	var out strings.Builder
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{ReplaceAttr: withoutTime})))
	p, _ := fake(2)
	p.Observe = retry.Log(nil)
	leaky := retry.Transient(&url.Error{Op: "Post", URL: "https://api.example/s3cret", Err: errBoom})

	require.NoError(t, p.Do(t.Context(), retry.Idempotent(retrytest.NewScript().Run)))
	require.Error(t, p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(status(400)).Run)))
	require.Error(t, p.Do(t.Context(), reconciled(keyed("k", retrytest.NewScript(leaky, errLost).Run), new(int), retry.EffectUnknown, nil)))

	assert.Equal(t, `level=WARN msg="retry: give up" attempt=1 elapsed=0s uncertain=false reason="not retryable" class=permanent status=400 error="400 Bad Request"
level=INFO msg="retry: retry" key=k attempt=1 wait=50ms class=transient
level=INFO msg="retry: reconcile" key=k attempt=2 effect=unknown
level=ERROR msg="retry: give up" key=k attempt=2 elapsed=50ms uncertain=true reason="attempts exhausted" class=transient
`, out.String())
}

func TestLogIsQuietForAMiss(t *testing.T) {
	var out strings.Builder
	p := retry.Policy{Observe: retry.Log(slog.New(slog.NewTextHandler(&out, nil)))}
	for _, miss := range []error{status(404), wrap(sql.ErrNoRows), errors.New("memcache: cache miss"), retry.Rejected(fs.ErrNotExist)} {
		require.ErrorIs(t, p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(miss).Run)), miss)
	}
	assert.Empty(t, out.String())

	require.Error(t, p.Do(t.Context(), retry.AtMostOnce(retrytest.NewScript(sql.ErrNoRows).Run)))
	assert.Contains(t, out.String(), "level=ERROR", "unless a write may have happened")
}
