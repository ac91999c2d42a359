package outgoing_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/outgoing"
)

func TestALateLoserLeavesTheEnclosingAttemptAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sends atomic.Int64
		send := func(ctx context.Context) (context.CancelCauseFunc, error) {
			if sends.Add(1) == 1 {
				time.Sleep(time.Minute) // its reply begins as it is cancelled
			}
			return outgoing.Keep(ctx)
		}
		discard := func(release context.CancelCauseFunc) { release(nil) }

		began := time.Now()
		err := retry.Policy{CommitTimeout: time.Hour}.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
			h, r := &retry.Hedger{Delay: time.Second, Extra: 1}, outgoing.Request{Kind: outgoing.Read, Streaming: true}
			release, err := outgoing.Hedge(ctx, retry.Policy{MaxAttempts: 2}, h, r, send, discard)
			require.NoError(t, err)
			defer release(nil)
			<-ctx.Done()
			return nil
		}))

		assert.NoError(t, err)
		assert.Equal(t, time.Hour, time.Since(began))
		assert.EqualValues(t, 2, sends.Load())
	})
}
