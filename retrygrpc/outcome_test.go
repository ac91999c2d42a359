package retrygrpc_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/retry/retry"
	"github.com/retry/retry/retrygrpc"
)

func assertUncertain(t *testing.T, err error) {
	t.Helper()
	assert.ErrorIs(t, err, retry.ErrUncertain)
	assert.Equal(t, retry.EffectUnknown, retry.Classify(err).Effect)
	assert.Equal(t, retry.EffectUnknown, retrygrpc.Classify(err).Effect)
}

func TestLaterRefusalDoesNotClearTheDoubt(t *testing.T) {
	s := serve(t, unavailable, fail(codes.Unauthenticated))
	err := invoke(t.Context(), s.connect(t), charge, "x", retrygrpc.WithKey("k"))
	assert.Equal(t, codes.Unauthenticated, status.Code(err))
	assertUncertain(t, err)
}

func TestMessageOverTheSizeLimitIsNoThrottling(t *testing.T) {
	for _, limit := range []grpc.CallOption{grpc.MaxCallRecvMsgSize(1), grpc.MaxCallSendMsgSize(1)} {
		err := invoke(t.Context(), serve(t, reply("paid")).connect(t), charge, "x", limit)
		assert.Equal(t, codes.ResourceExhausted, status.Code(err))
		assert.Equal(t, 1, attempts(t, err))
		assertUncertain(t, err)
	}
}

func TestClientStreamRejectedHalfWayIsUncertain(t *testing.T) {
	s := serve(t, func(stream grpc.ServerStream) error { // it has taken the first message
		_ = stream.RecvMsg(new(wrapperspb.StringValue))
		return fail(codes.InvalidArgument)(stream)
	})
	stream, err := s.connect(t).NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, charge)
	require.NoError(t, err)
	require.NoError(t, stream.SendMsg(wrapperspb.String("good")))
	require.NoError(t, stream.SendMsg(wrapperspb.String("bad")))
	err = stream.RecvMsg(new(wrapperspb.StringValue))
	assert.Equal(t, codes.InvalidArgument, status.Code(err))
	assertUncertain(t, err)
}

// inner chains around beneath the retries. Send makes the request.
func inner(around func(ctx context.Context, send func() error) error) grpc.DialOption {
	return grpc.WithChainUnaryInterceptor(
		func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			return around(ctx, func() error { return next(ctx, method, in, out, conn, opts...) })
		})
}

func TestInnerInterceptorCannotHideAnEffect(t *testing.T) {
	t.Run("it rejects a good reply", func(t *testing.T) {
		s := serve(t, reply("ok"))
		assertUncertain(t, invoke(t.Context(), s.connect(t, inner(func(_ context.Context, send func() error) error {
			require.NoError(t, send())
			return status.Error(codes.InvalidArgument, "the reply is not valid")
		})), charge, "x"))
	})
	t.Run("it sends twice", func(t *testing.T) {
		s := serve(t, unavailable, fail(codes.ResourceExhausted, "1"))
		assertUncertain(t, invoke(t.Context(), s.connect(t, inner(func(_ context.Context, send func() error) error {
			require.Error(t, send())
			return send()
		})), charge, "x"))
		assert.Equal(t, 2, s.count())
	})
}

func TestInnerInterceptorSeesTheAttemptNumber(t *testing.T) {
	var numbers []int
	conn := serve(t, unavailable).connect(t, inner(func(ctx context.Context, send func() error) error {
		attempt, _ := retry.AttemptFrom(ctx)
		numbers = append(numbers, attempt.Number)
		return send()
	}))
	require.Error(t, instant().Do(t.Context(), retry.Idempotent(func(ctx context.Context) error { return invoke(ctx, conn, put, "x") })))
	assert.Equal(t, []int{1, 2, 3}, numbers)
}

func TestNegativePushbackOutranksEveryClassifier(t *testing.T) {
	for code, class := range map[codes.Code]retry.Class{codes.Unavailable: retry.ClassPermanent, codes.Unauthenticated: retry.ClassDenied} {
		s, eager := serve(t, fail(code, "-1")), instant()
		eager.Classifier = retry.RetryAll
		conn := s.dial(t, retrygrpc.Interceptor{Policy: eager})
		err := eager.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error { return invoke(ctx, conn, get, "x") }))
		assert.Equal(t, 1, s.count(), code)
		assert.Equal(t, class, retry.Classify(err).Class)
	}
}

func TestEnclosingClassifierJudgesABrokenStream(t *testing.T) {
	for name, c := range map[string]struct {
		code       codes.Code
		classifier retry.Classifier
		requests   int
	}{
		"permanent":    {codes.Internal, nil, 1},
		"it adds":      {codes.Internal, retry.RetryAll, 3},
		"it overrules": {codes.Unavailable, func(error) retry.Verdict { return retry.Verdict{Class: retry.ClassPermanent} }, 1},
	} {
		s, p := serve(t, reply("a").then(fail(c.code))), instant()
		p.Classifier = c.classifier
		conn := s.connect(t)
		_, err := retry.Get(t.Context(), p, func(ctx context.Context) ([]string, error) { return drain(watch(ctx, t, conn, get)) })
		assert.Equal(t, c.code, status.Code(err), name)
		assert.Equal(t, c.requests, s.count(), name)
	}
}

func TestBrokenStreamIsARetryError(t *testing.T) {
	s := serve(t, unavailable, reply("a").then(fail(codes.NotFound)))
	_, err := drain(watch(t.Context(), t, s.connect(t), charge, retrygrpc.WithKey("k")))
	assert.Equal(t, 2, attempts(t, err))
	assertUncertain(t, err)
}

func TestStreamKeepsTheDoubtOfEarlierAttempts(t *testing.T) {
	s := serve(t, unavailable, sendHeader.then(fail(codes.NotFound)))
	stream := watch(t.Context(), t, s.connect(t), charge, retrygrpc.WithKey("k"))
	_, err := stream.Header()
	require.NoError(t, err)
	_, err = drain(stream)
	assertUncertain(t, err)
}

func TestStreamRepeatsTheRequestAsItWasSent(t *testing.T) {
	changed := make(chan struct{})
	s := serve(t, func(stream grpc.ServerStream) error { <-changed; return unavailable(stream) }, reply())
	stream, err := s.connect(t).NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true}, get)
	require.NoError(t, err)
	request := wrapperspb.String("first")
	require.NoError(t, stream.SendMsg(request))
	request.Value = "reused for the next call"
	close(changed)
	_, err = drain(stream)
	require.NoError(t, err)
	assert.Equal(t, []string{"first", "first"}, s.texts())
}

// A generated client such as Google's has this loop, above the interceptors.
func TestLoopAboveTheInterceptors(t *testing.T) {
	for name, c := range map[string]struct {
		method           string
		policy           retry.Policy
		budget, requests int
	}{
		"multiplies":           {get, retry.Policy{}, 100, 15},
		"repeats a write":      {charge, retry.Policy{}, 100, 5},
		"is left to count":     {get, retry.Policy{MaxAttempts: 1}, 100, 5},
		"cannot pass a budget": {get, retry.Policy{}, 4, 4},
	} {
		s := serve(t, unavailable)
		conn := s.dial(t, retrygrpc.Interceptor{Policy: c.policy})
		ctx := retry.WithBudget(t.Context(), retry.NewBudget(c.budget))
		for range 5 {
			if status.Code(invoke(ctx, conn, c.method, "x")) != codes.Unavailable {
				break
			}
		}
		assert.Equal(t, c.requests, s.count(), name)
	}
}

func TestClassifierCanDoubtACode(t *testing.T) {
	doubting := retrygrpc.Interceptor{Policy: retry.Policy{
		Classifier: func(error) retry.Verdict { return retry.Verdict{Class: retry.ClassPermanent} },
	}}
	for _, answer := range []step{fail(codes.NotFound), fail(codes.NotFound, "-1")} {
		assertUncertain(t, invoke(t.Context(), serve(t, answer).dial(t, doubting), charge, "x"))
	}
}
