package retrygrpc_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/retry/retry"
	"github.com/retry/retry/retrygrpc"
)

var refusals = []codes.Code{
	codes.ResourceExhausted, codes.Unauthenticated, codes.PermissionDenied,
	codes.InvalidArgument, codes.FailedPrecondition, codes.OutOfRange, codes.NotFound, codes.Unimplemented,
}

func TestRefusalAfterTheReplyBeganIsNoProof(t *testing.T) {
	for shape, call := range map[string]func(*grpc.ClientConn) error{
		"unary":  func(conn *grpc.ClientConn) error { return invoke(t.Context(), conn, charge, "x") },
		"stream": func(conn *grpc.ClientConn) error { _, err := drain(watch(t.Context(), t, conn, charge)); return err },
	} {
		for _, code := range refusals {
			for name, begin := range map[string]step{"a message": reply("paid"), "the header": sendHeader} {
				t.Run(shape+"/"+code.String()+" after "+name, func(t *testing.T) {
					s := serve(t, begin.then(fail(code, "1")))
					err := call(s.connect(t))
					assert.Equal(t, code, status.Code(err))
					assert.Equal(t, 1, s.count())
					assertUncertain(t, err)
				})
			}
			t.Run(shape+"/"+code.String()+" alone", func(t *testing.T) {
				assert.Equal(t, retry.EffectNone, retry.Classify(call(serve(t, fail(code, "1")).connect(t))).Effect)
			})
		}
	}
}

func TestKeyedCallIsStillRetriedAfterTheReplyBegan(t *testing.T) {
	s := serve(t, sendHeader.then(fail(codes.ResourceExhausted, "1")), reply("paid"))
	assert.NoError(t, invoke(t.Context(), s.connect(t), charge, "x", retrygrpc.WithKey("k")))
}

func TestClassifyAloneHasSeenNoSends(t *testing.T) {
	for _, code := range refusals {
		s, err := status.New(code, "no").WithDetails(new(errdetails.RetryInfo))
		require.NoError(t, err)
		v := retrygrpc.Classify(s.Err())
		assert.NotEqual(t, retry.ClassUnknown, v.Class, code)
		assert.Equal(t, retry.EffectUnknown, v.Effect, code)
	}
}

func TestInnerInterceptorCannotMakeUpARefusal(t *testing.T) {
	t.Run("it changes the code", func(t *testing.T) {
		assertUncertain(t, invoke(t.Context(), serve(t, unavailable).connect(t, inner(func(_ context.Context, send func() error) error {
			require.Error(t, send())
			return status.Error(codes.FailedPrecondition, "the shop is closed")
		})), charge, "x"))
	})
	t.Run("it drops the options", func(t *testing.T) {
		s := serve(t, unavailable, fail(codes.NotFound))
		assertUncertain(t, invoke(t.Context(), s.connect(t, grpc.WithChainUnaryInterceptor(
			func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, next grpc.UnaryInvoker, _ ...grpc.CallOption) error {
				require.Error(t, next(ctx, method, in, out, conn))
				return next(ctx, method, in, out, conn)
			})), charge, "x"))
	})
	t.Run("but it can mark its own", func(t *testing.T) {
		err := invoke(t.Context(), serve(t, hang).connect(t, inner(func(context.Context, func() error) error {
			return retry.Rejected(status.Error(codes.InvalidArgument, "not valid"))
		})), charge, "x")
		assert.Equal(t, codes.InvalidArgument, status.Code(err))
		assert.NotErrorIs(t, err, retry.ErrUncertain)
	})
}

func TestReplyTooLargeToSendIsNoRefusal(t *testing.T) {
	s := startServer([]step{func(stream grpc.ServerStream) error {
		stream.SetTrailer(metadata.Pairs("grpc-retry-pushback-ms", "1"))
		return reply("a long receipt")(stream)
	}}, grpc.MaxSendMsgSize(1))
	defer s.stop()

	err := invoke(t.Context(), s.connect(t), charge, "x")

	assert.Equal(t, codes.ResourceExhausted, status.Code(err))
	assert.Equal(t, 1, s.count())
	assertUncertain(t, err)
}

func TestServiceConfigHidesAnEarlierSend(t *testing.T) {
	config := grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{"service": "test.Shop", "method": "Charge"}], "retryPolicy": {
		"maxAttempts": 2, "initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE"]}}]}`)
	s := serve(t, unavailable, fail(codes.NotFound))
	byHand, err := grpc.NewClient(s.address, plaintext, config, grpc.WithUnaryInterceptor(retrygrpc.Interceptor{}.Unary))
	require.NoError(t, err)
	defer byHand.Close()

	assertUncertain(t, invoke(t.Context(), byHand, charge, "x"))
	assert.Equal(t, 2, s.count())

	assert.NotErrorIs(t, invoke(t.Context(), byHand, "/test.Shop/Refund", "x"), retry.ErrUncertain, "no policy names it")
	assert.NotErrorIs(t, invoke(t.Context(), s.connect(t, config), charge, "x"), retry.ErrUncertain, "DialOptions turn it off")
}

// doubt gives the next status this outcome-uncertain trailer.
func doubt(value string) step {
	return func(s grpc.ServerStream) error {
		s.SetTrailer(metadata.Pairs("outcome-uncertain", value))
		return nil
	}
}

func TestOnlyAReadIgnoresAServersDoubt(t *testing.T) {
	s := serve(t, doubt("true").then(fail(codes.NotFound)))
	conn := s.connect(t)

	err := invoke(t.Context(), conn, get, "x")
	assert.NotErrorIs(t, err, retry.ErrUncertain)
	assert.Equal(t, retry.EffectNone, retrygrpc.Classify(err).Effect)

	assertUncertain(t, invoke(t.Context(), conn, charge, "x"))
	assert.Equal(t, retry.EffectUnknown, retrygrpc.Classify(invoke(t.Context(), conn, put, "x")).Effect)
}

func TestFinalDoubtStopsEveryCallAndOp(t *testing.T) {
	final := doubt("final").then(fail(codes.ResourceExhausted, "1"))
	unary := func(ctx context.Context, conn *grpc.ClientConn) error { return invoke(ctx, conn, get, "x") }
	stream := func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := drain(watch(ctx, t, conn, get))
		return err
	}
	for name, c := range map[string]struct {
		answer step
		call   func(context.Context, *grpc.ClientConn) error
	}{
		"unary":                {final, unary},
		"stream":               {final, stream},
		"a stream that breaks": {reply("a").then(final), stream},
	} {
		for _, passOn := range []bool{true, false} {
			t.Run(fmt.Sprint(name, "/context passed on: ", passOn), func(t *testing.T) {
				s := serve(t, c.answer)
				conn := s.connect(t)
				assertUncertain(t, instant().Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
					if !passOn {
						ctx = t.Context()
					}
					return c.call(ctx, conn)
				})))
				assert.Equal(t, 1, s.count())
			})
		}
	}
}

func TestAWriteMayFindItsOwnWork(t *testing.T) {
	for name, c := range map[string]struct {
		method    string
		steps     []step
		uncertain bool
	}{
		"it exists, after a lost reply":    {"CreateOrder", []step{unavailable, fail(codes.AlreadyExists)}, true},
		"it is gone, after a lost reply":   {"DeleteOrder", []step{unavailable, fail(codes.NotFound)}, true},
		"it exists at once":                {"CreateOrder", []step{fail(codes.AlreadyExists)}, false},
		"it is gone at once":               {"DeleteOrder", []step{fail(codes.NotFound)}, false},
		"it is gone, after throttling":     {"DeleteOrder", []step{fail(codes.ResourceExhausted, "1"), fail(codes.NotFound)}, false},
		"an update cannot have removed it": {"UpdateOrder", []step{unavailable, fail(codes.NotFound)}, false},
	} {
		err := invoke(t.Context(), serve(t, c.steps...).connect(t), "/test.Shop/"+c.method, "x", retrygrpc.Idempotent())
		require.Error(t, err, name)
		assert.Equal(t, c.uncertain, errors.Is(err, retry.ErrUncertain), name)
	}
}

func TestRetryIfKeepsTheProofOfARefusal(t *testing.T) {
	always := retrygrpc.Interceptor{Policy: retry.Policy{Classifier: retry.RetryIf(func(error) bool { return true })}}

	s := serve(t, fail(codes.ResourceExhausted, "1"), reply("paid"))
	assert.NoError(t, invoke(t.Context(), s.dial(t, always), charge, "x"))

	s = serve(t, fail(codes.Internal), reply("paid"))
	assert.ErrorIs(t, invoke(t.Context(), s.dial(t, always), charge, "x"), retry.ErrUncertain)
	assert.Equal(t, 1, s.count())
}
