package retryhttp_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

func TestFailoverThatCannotMoveOnLeavesARequestItsRetries(t *testing.T) {
	first := func(t *testing.T, op retry.Op) {
		t.Helper()
		require.NoError(t, instant.Do(t.Context(), retry.Failover(op, retry.Idempotent(func(context.Context) error {
			t.Error("the second op ran")
			return nil
		}))))
	}

	t.Run("a read before an at-most-once write", func(t *testing.T) {
		o := protocol(1).serve(t, reply(503), reply(200))
		client := o.client(retryhttp.Transport{})
		first(t, retry.AtMostOnce(func(ctx context.Context) error {
			if err := call(client, request(ctx, "GET", o.URL, "")); err != nil {
				return err
			}
			return call(client, request(ctx, "POST", o.URL, "order"))
		}))
		assert.Len(t, o.received(), 3)
	})

	t.Run("a download that is cut after Commit", func(t *testing.T) {
		o := protocol(2).serve(t, after(5, versionOne, drop), versionOne)
		first(t, retry.Idempotent(func(ctx context.Context) error {
			require.NoError(t, retry.Commit(ctx))
			got, err := fetch(o.client(retryhttp.Transport{}), request(ctx, "GET", o.URL, ""))
			assert.Equal(t, alphabet, got)
			return err
		}))
	})

	t.Run("AddKey and a lost reply", func(t *testing.T) {
		o := protocol(1).serve(t, drop, reply(200))
		first(t, retry.Idempotent(func(ctx context.Context) error {
			return call(o.client(retryhttp.Transport{AddKey: true}), request(ctx, "POST", o.URL, "order"))
		}))
		keys := o.keys()
		require.Len(t, keys, 2)
		assert.Equal(t, keys[0], keys[1])
	})
}
