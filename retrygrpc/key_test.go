package retrygrpc_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/retry/retry"
	"github.com/retry/retry/retrygrpc"
)

const keyHeader = "idempotency-key"

func TestKeysTravelInMetadata(t *testing.T) {
	for name, c := range map[string]struct {
		md   []string
		opts []grpc.CallOption
		want string
	}{
		"the op's":       {nil, nil, "op"},
		"option":         {nil, []grpc.CallOption{retrygrpc.WithKey("own")}, "own"},
		"never replaced": {[]string{"Idempotency-Key", "own"}, nil, "own"},
		"given twice":    {[]string{keyHeader, "own"}, []grpc.CallOption{retrygrpc.WithKey("own")}, "own"},
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, unavailable, reply("ok"))
			conn := s.dial(t, retrygrpc.Interceptor{AddKey: true})
			require.NoError(t, instant().Do(t.Context(), retry.Keyed("op", func(ctx context.Context, _ retry.Key) error {
				return invoke(metadata.AppendToOutgoingContext(ctx, c.md...), conn, charge, "x", c.opts...)
			})))
			assert.Equal(t, []string{c.want, c.want}, s.values(keyHeader))
		})
	}
}

func TestAddKeyMakesOneKeyForEachCall(t *testing.T) {
	s := serve(t, unavailable, reply("ok"))
	conn := s.dial(t, retrygrpc.Interceptor{AddKey: true, KeyHeader: "X-Request-Id"})
	for _, method := range []string{charge, charge, get} {
		require.NoError(t, invoke(t.Context(), conn, method, "x"))
	}
	keys := s.values("x-request-id")
	require.Len(t, keys, 3)
	assert.Equal(t, keys[0], keys[1])
	assert.NotEqual(t, keys[0], keys[2])
}

func TestAKeyThatAddKeyMadeUpStopsAnOpThatItCannotFind(t *testing.T) {
	s := serve(t, unavailable)
	conn := s.dial(t, retrygrpc.Interceptor{AddKey: true})
	err := instant().Do(t.Context(), retry.Idempotent(func(context.Context) error { return invoke(t.Context(), conn, charge, "x") }))
	assert.ErrorIs(t, err, retry.ErrUncertain)
	assert.Len(t, slices.Compact(s.values(keyHeader)), 1)
}

func TestKeyConflict(t *testing.T) {
	s := serve(t, reply("ok"))
	conn := s.dial(t, retrygrpc.Interceptor{AddKey: true})
	require.NoError(t, instant().Do(t.Context(), retry.Keyed("op", func(ctx context.Context, key retry.Key) error {
		require.NoError(t, invoke(ctx, conn, charge, "first"))
		require.NoError(t, invoke(ctx, conn, charge, "first"))
		err := invoke(ctx, conn, charge, "secret")
		assert.ErrorIs(t, err, retry.ErrKeyConflict)
		assert.NotContains(t, err.Error(), "secret")
		assert.ErrorIs(t, invoke(ctx, conn, "/test.Shop/Refund", "first"), retry.ErrKeyConflict)
		return invoke(ctx, conn, charge, "second", retrygrpc.WithKey(key.Step("second")))
	})))
	assert.Equal(t, []string{"first", "first", "second"}, s.texts())
}

func TestBadKeysAreRefusedUnsent(t *testing.T) {
	s := serve(t, reply("ok"))
	var events []retry.EventKind
	conn := s.dial(t, retrygrpc.Interceptor{RequireKey: true, Policy: retry.Policy{
		Observe: func(_ context.Context, e retry.Event) { events = append(events, e.Kind) },
	}})
	refused := func(want error, opts ...grpc.CallOption) {
		events = nil
		err := invoke(t.Context(), conn, charge, "x", opts...)
		assert.ErrorIs(t, err, want)
		assert.Equal(t, codes.Internal, status.Code(err))
		assert.Equal(t, []retry.EventKind{retry.EventGiveUp}, events)
	}
	refused(retry.ErrKeyRequired)
	refused(retry.ErrKeyRequired, retrygrpc.WithKey(""))
	refused(retry.ErrInvalid, retrygrpc.WithKey("two words"))
	refused(retry.ErrInvalid, retrygrpc.WithKey("a"), retrygrpc.WithKey("b"))
	assert.Zero(t, s.count())
}

func TestKeyIsNotSentOnceTheServiceHasForgottenIt(t *testing.T) {
	s := serve(t, unavailable)
	conn := s.dial(t, retrygrpc.Interceptor{AddKey: true, KeyRetention: 90 * time.Second,
		Policy: retry.Policy{MaxAttempts: 10, Backoff: retry.Constant(time.Minute)}})
	assert.ErrorIs(t, invoke(t.Context(), conn, charge, "x"), retry.ErrUncertain)
	assert.Equal(t, 2, s.count())
}
