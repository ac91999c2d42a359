package retrygrpc_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/retry/retry"
	"github.com/retry/retry/retrygrpc"
	"github.com/retry/retry/retrytest"
)

// looping is a client library that makes three tries, whatever the error.
func looping(conn *grpc.ClientConn, method string) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		for range 3 {
			if err = invoke(ctx, conn, method, "x"); err == nil {
				break
			}
		}
		return err
	}
}

func TestALoopAboveCannotRepeatAnUncertainWrite(t *testing.T) {
	for name, c := range map[string]struct {
		op     retry.Op
		addKey bool
	}{"at most once": {op: retry.Op{AtMostOnce: true}}, "keyed": {op: retry.Op{Key: "k"}}, "a new key in each try": {retry.Op{AtMostOnce: true}, true}} {
		s := serve(t, unavailable)
		c.op.Run = looping(s.dial(t, retrygrpc.Interceptor{AddKey: c.addKey, Policy: retry.Policy{MaxAttempts: 1}}), charge)

		assert.ErrorIs(t, instant().Do(t.Context(), c.op), retry.ErrUncertain, name)
		assert.Equal(t, 1, s.count(), name)
	}
}

func TestALoopAboveMayRepeatAWriteThatWasThrottled(t *testing.T) {
	throttled := fail(codes.ResourceExhausted, "0")
	s := serve(t, throttled, throttled, throttled, reply("done"))
	assert.NoError(t, instant().Do(t.Context(), retry.AtMostOnce(looping(s.connect(t), charge))))
}

func TestALoopAboveAddsToTheAttemptsAndDoesNotMultiplyThem(t *testing.T) {
	s := serve(t, unavailable)
	assert.ErrorIs(t, instant().Do(t.Context(), retry.Idempotent(looping(s.connect(t), get))), retry.ErrExhausted)
	assert.Equal(t, 3+1+1, s.count())
}

func TestExhaustionBindsALoopAboveAndNoLaterRead(t *testing.T) {
	exhausted := step(func(s grpc.ServerStream) error {
		s.SetTrailer(metadata.Pairs("retries-exhausted", "true"))
		return nil
	}).then(unavailable)

	s := serve(t, exhausted, reply("done"))
	assert.ErrorIs(t, instant().Do(t.Context(), retry.Idempotent(looping(s.connect(t), get))), retry.ErrExhausted)
	assert.Equal(t, 1, s.count())

	s, clock := serve(t, exhausted, reply("done")), retrytest.NewClock()
	conn := s.connect(t)
	assert.NoError(t, retry.Policy{Clock: clock}.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		assert.Error(t, invoke(ctx, conn, get, "x"))
		for range 7 {
			clock.Advance(10 * time.Second)
			assert.NoError(t, invoke(ctx, conn, get, "x"))
		}
		return nil
	})))
	assert.Equal(t, 8, s.count())
}
