package retrygrpc_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/retry/retry"
	"github.com/retry/retry/retrygrpc"
	"github.com/retry/retry/retrytest"
)

// watch starts a server stream as generated code does.
func watch(ctx context.Context, t *testing.T, conn *grpc.ClientConn, method string, opts ...grpc.CallOption) grpc.ClientStream {
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method, opts...)
	require.NoError(t, err)
	require.NoError(t, stream.SendMsg(wrapperspb.String("x")))
	require.NoError(t, stream.CloseSend())
	return stream
}

func drain(stream grpc.ClientStream) (texts []string, err error) {
	for {
		var m wrapperspb.StringValue
		if err := stream.RecvMsg(&m); err == io.EOF { //nolint:errorlint // callers compare it so
			return texts, nil
		} else if err != nil {
			return texts, err
		}
		texts = append(texts, m.GetValue())
	}
}

var sendHeader step = func(s grpc.ServerStream) error { return s.SendHeader(metadata.Pairs("h", "1")) }

func TestServerStream(t *testing.T) {
	for name, c := range map[string]struct {
		method    string
		steps     []step
		texts     []string
		requests  int
		code      codes.Code
		uncertain bool
	}{
		"retried before a message": {get, []step{unavailable, sendHeader.then(unavailable), reply("a", "b")}, []string{"a", "b"}, 3, codes.OK, false},
		"not after one":            {get, []step{reply("a").then(unavailable)}, []string{"a"}, 1, codes.Unavailable, false},
		"empty":                    {get, []step{unavailable, reply()}, nil, 2, codes.OK, false},
		"empty with a header":      {get, []step{sendHeader}, nil, 1, codes.OK, false},
		"exhausted":                {get, []step{unavailable}, nil, 3, codes.Unavailable, false},
		"negative pushback":        {get, []step{sendHeader.then(fail(codes.Unavailable, "-1"))}, nil, 1, codes.Unavailable, false},
		"undeclared":               {charge, []step{unavailable}, nil, 1, codes.Unavailable, true},
		"rejected half way":        {charge, []step{reply("a").then(fail(codes.NotFound))}, []string{"a"}, 1, codes.NotFound, true},
	} {
		t.Run(name, func(t *testing.T) {
			s, finishes := serve(t, c.steps...), 0
			stream := watch(t.Context(), t, s.connect(t), c.method, grpc.OnFinish(func(error) { finishes++ }))
			texts, err := drain(stream)
			assert.Equal(t, c.texts, texts)
			assert.Equal(t, c.code, status.Code(err))
			assert.Equal(t, c.uncertain, errors.Is(err, retry.ErrUncertain))
			assert.Equal(t, c.requests, s.count())
			assert.Equal(t, "x", s.texts()[c.requests-1])
			assert.Equal(t, 1, finishes)
			assert.Error(t, stream.Context().Err())
			if err != nil {
				assert.Equal(t, "from the server", status.Convert(err).Message())
				assert.Equal(t, []string{"shop"}, stream.Trailer()["served-by"])
			}
		})
	}
}

func TestHeaderEndsTheRetries(t *testing.T) {
	s := serve(t, unavailable, sendHeader.then(unavailable))
	stream := watch(t.Context(), t, s.connect(t), get)
	header, err := stream.Header()
	require.NoError(t, err)
	assert.Equal(t, []string{"1"}, header["h"])
	_, err = drain(stream)
	assert.Equal(t, codes.Unavailable, status.Code(err))
	assert.Equal(t, 2, s.count())
	assert.Equal(t, codes.Internal, status.Code(stream.SendMsg(wrapperspb.String("again"))))
}

func TestTimeoutsEndWithTheFirstMessage(t *testing.T) {
	clock, resume := retrytest.NewClock(), make(chan struct{})
	pause := func(grpc.ServerStream) error { <-resume; return nil }
	s := serve(t, timeOut(clock), reply("a").then(pause).then(reply("b")))
	conn := s.dial(t, retrygrpc.Interceptor{Policy: retry.Policy{Clock: clock, AttemptTimeout: time.Second, Timeout: time.Minute}})
	stream := watch(t.Context(), t, conn, get)
	require.NoError(t, stream.RecvMsg(new(wrapperspb.StringValue)))
	clock.Advance(time.Hour)
	close(resume)
	texts, err := drain(stream)
	require.NoError(t, err)
	assert.Equal(t, []string{"b"}, texts)
	assert.Equal(t, 2, s.count())
}

func TestAbandonedStreamLeaksNothing(t *testing.T) {
	for name, answer := range map[string]step{"silent": hang, "unread": reply("a").then(hang), "read": reply("a").then(hang)} {
		for _, closing := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				arrived, finished := make(chan struct{}), make(chan error, 2)
				s := serve(t, reply("warm"), func(stream grpc.ServerStream) error { close(arrived); return answer(stream) })
				conn := s.connect(t)
				require.NoError(t, invoke(t.Context(), conn, get, "x"))
				before := goleak.IgnoreCurrent()

				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				stream := watch(ctx, t, conn, get, grpc.OnFinish(func(err error) { finished <- err }))
				<-arrived // the request leaves before any read
				if name == "read" {
					require.NoError(t, stream.RecvMsg(new(wrapperspb.StringValue)))
				}
				if closing {
					require.NoError(t, conn.Close())
				} else {
					cancel()
				}
				assert.Equal(t, codes.Canceled, status.Code(<-finished))
				goleak.VerifyNone(t, before)
			})
		}
	}
}

func TestStreamThatNeverOpens(t *testing.T) {
	s := serve(t, reply())
	conn := s.connect(t, grpc.WithContextDialer(refuse))
	stream, err := conn.NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true}, charge)
	require.NoError(t, err)
	err = stream.SendMsg(wrapperspb.String("x"))
	assert.Equal(t, 3, attempts(t, err))
	assert.NotErrorIs(t, err, retry.ErrUncertain)
	header, _ := stream.Header()
	assert.Nil(t, header)
	assert.Nil(t, stream.Trailer())
	assert.Equal(t, t.Context(), stream.Context())

	_, err = conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, put)
	assert.Equal(t, 1, attempts(t, err))
}

func TestClientStreamIsSentOnceAndStopsTheOpAroundIt(t *testing.T) {
	s, budget := serve(t, unavailable, reply("stored")), retry.NewBudget(9)
	conn := s.connect(t)
	upload := func(ctx context.Context, _ retry.Key) error {
		stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, charge)
		require.NoError(t, err)
		require.NoError(t, stream.SendMsg(wrapperspb.String("x")))
		require.NoError(t, stream.CloseSend())
		return stream.RecvMsg(new(wrapperspb.StringValue))
	}
	ctx := retry.WithBudget(t.Context(), budget)
	assert.ErrorIs(t, instant().Do(ctx, retry.Keyed("k", upload)), retry.ErrUncertain)
	assert.Equal(t, 1, s.count())
	require.NoError(t, upload(ctx, ""))
	assert.Equal(t, 2, budget.Used())
}

func TestEnclosingOpReopensABrokenStream(t *testing.T) {
	s := serve(t, reply("a").then(unavailable), reply("a", "b"))
	conn := s.connect(t)
	texts, err := retry.Get(t.Context(), instant(), func(ctx context.Context) ([]string, error) {
		return drain(watch(ctx, t, conn, get))
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b"}, texts)
}

func TestPanicReachesTheStreamsCaller(t *testing.T) {
	conn := serve(t, unavailable).dial(t, retrygrpc.Interceptor{Policy: retry.Policy{
		Classifier: func(error) retry.Verdict { panic("boom") },
	}})
	stream := watch(t.Context(), t, conn, get)
	assert.PanicsWithValue(t, "boom", func() { _, _ = drain(stream) })
}
