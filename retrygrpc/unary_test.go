package retrygrpc_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/retry/retry"
	"github.com/retry/retry/retrygrpc"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

func TestOnlyDeclaredCallsAreRepeated(t *testing.T) {
	for name, c := range map[string]struct {
		method    string
		opts      []grpc.CallOption
		requests  int
		uncertain bool
	}{
		"no side effects": {get, nil, 3, false},
		"idempotent":      {put, nil, 3, false},
		"by call option":  {charge, []grpc.CallOption{retrygrpc.Idempotent()}, 3, false},
		"by function":     {"/other.Shop/List", nil, 3, false},
		"keyed":           {charge, []grpc.CallOption{retrygrpc.WithKey("k")}, 3, true},
		"own policy":      {get, []grpc.CallOption{retrygrpc.WithPolicy(retry.Policy{MaxAttempts: 5, Backoff: retry.Constant(0)})}, 5, false},
		"undeclared":      {charge, nil, 1, true},
		"unregistered":    {"/other.Shop/Get", nil, 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, unavailable)
			conn := s.dial(t, retrygrpc.Interceptor{Idempotent: func(m string) bool { return m == "/other.Shop/List" }})
			err := invoke(t.Context(), conn, c.method, "x", c.opts...)
			assert.Equal(t, c.requests, s.count())
			assert.Equal(t, c.uncertain, errors.Is(err, retry.ErrUncertain), err)
			assert.Equal(t, codes.Unavailable, status.Code(err))
		})
	}
}

func TestEveryCode(t *testing.T) {
	retried := []codes.Code{codes.Unavailable, codes.Aborted, codes.DeadlineExceeded}
	harmless := []codes.Code{codes.Unauthenticated, codes.PermissionDenied, codes.InvalidArgument,
		codes.FailedPrecondition, codes.OutOfRange, codes.NotFound, codes.Unimplemented}
	var gotRetried, gotHarmless []codes.Code
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		s := serve(t, fail(code))
		conn := s.connect(t)
		assert.Equal(t, code, status.Code(invoke(t.Context(), conn, get, "x")))
		if s.count() > 1 {
			gotRetried = append(gotRetried, code)
		}
		if !errors.Is(invoke(t.Context(), conn, charge, "x"), retry.ErrUncertain) {
			gotHarmless = append(gotHarmless, code)
		}
	}
	assert.ElementsMatch(t, retried, gotRetried)
	assert.ElementsMatch(t, harmless, gotHarmless)
	assert.Zero(t, retrygrpc.Classify(errors.New("no status")))
}

func TestWriteThatNeverLeftIsRepeated(t *testing.T) {
	s := serve(t, reply("ok"))
	var up atomic.Bool
	var conn *grpc.ClientConn
	retries := 0
	conn = s.dial(t, retrygrpc.Interceptor{Policy: retry.Policy{MaxAttempts: 1000, Observe: func(ctx context.Context, e retry.Event) {
		if e.Kind == retry.EventRetry {
			retries++
			up.Store(true)
			state := conn.GetState()
			conn.ResetConnectBackoff()
			wait, cancel := context.WithTimeout(ctx, 2*time.Second)
			defer cancel()
			conn.WaitForStateChange(wait, state)
		}
	}}}, grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		if !up.Load() {
			return nil, errors.New("refused")
		}
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}))
	require.NoError(t, invoke(t.Context(), conn, charge, "x"))
	assert.Positive(t, retries)
	assert.Equal(t, 1, s.count())
}

func TestWriteWhoseConnectionDropsIsUncertain(t *testing.T) {
	wires := make(chan net.Conn, 10)
	s := serve(t, func(stream grpc.ServerStream) error {
		_ = (<-wires).Close()
		return hang(stream)
	})
	conn := s.connect(t, grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		wire, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		wires <- wire
		return wire, err
	}))
	err := instant().Do(t.Context(), retry.Keyed("k", func(ctx context.Context, _ retry.Key) error {
		return invoke(ctx, conn, charge, "x")
	}))
	assert.ErrorIs(t, err, retry.ErrUncertain)
	assert.Equal(t, codes.Unavailable, status.Code(err))
	assert.Equal(t, 1, s.count())
}

func TestInterceptorThatDropsOptionsProvesNothing(t *testing.T) {
	s := serve(t, unavailable)
	conn := s.connect(t, grpc.WithChainUnaryInterceptor(
		func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, next grpc.UnaryInvoker, _ ...grpc.CallOption) error {
			return next(ctx, method, in, out, conn)
		}))
	assert.ErrorIs(t, invoke(t.Context(), conn, charge, "x"), retry.ErrUncertain)
	assert.Equal(t, 1, s.count())
}

func TestUntrustedCertificateIsNotRetried(t *testing.T) {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	s := startServer([]step{reply("ok")}, grpc.Creds(credentials.NewServerTLSFromCert(&donor.TLS.Certificates[0])))
	defer s.stop()
	err := invoke(t.Context(), s.connect(t, grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{}))), charge, "x")
	assert.Equal(t, 1, attempts(t, err))
	assert.NotErrorIs(t, err, retry.ErrUncertain)
}

func withDetails(code codes.Code, delay time.Duration) *status.Status {
	s, _ := status.New(code, "over quota").WithDetails(
		&errdetails.ErrorInfo{Reason: "QUOTA"}, &errdetails.RetryInfo{RetryDelay: durationpb.New(delay)})
	return s
}

func TestHints(t *testing.T) {
	info := func(grpc.ServerStream) error { return withDetails(codes.ResourceExhausted, 7*time.Second).Err() }
	for name, c := range map[string]struct {
		method string
		answer step
		wait   time.Duration // zero for no retry
		want   error
	}{
		"pushback":               {get, fail(codes.Unavailable, "5000"), 5 * time.Second, nil},
		"throttled write":        {charge, fail(codes.ResourceExhausted, "250"), 250 * time.Millisecond, nil},
		"zero keeps the backoff": {charge, fail(codes.ResourceExhausted, "0"), time.Millisecond, nil},
		"RetryInfo":              {charge, info, 7 * time.Second, nil},
		"no hint":                {get, fail(codes.ResourceExhausted), 0, retry.ErrNotRetryable},
		"negative":               {get, fail(codes.Unavailable, "-1"), 0, retry.ErrNotRetryable},
		"junk":                   {get, fail(codes.Unavailable, "soon"), 0, retry.ErrNotRetryable},
		"repeated":               {get, fail(codes.Unavailable, "1", "2"), 0, retry.ErrNotRetryable},
		"huge":                   {get, fail(codes.Unavailable, "99999999999999999999999"), 0, retry.ErrHintTooLong},
		"on a permanent code":    {get, fail(codes.Internal, "1"), 0, retry.ErrNotRetryable},
		"is no proof of safety":  {charge, fail(codes.Unavailable, "1"), 0, retry.ErrUncertain},
	} {
		t.Run(name, func(t *testing.T) {
			s, clock := serve(t, c.answer, reply("ok")), retrytest.NewClock()
			p := retry.Policy{Clock: clock, Backoff: retry.Constant(time.Millisecond), Rand: func() float64 { return 0 }}
			assert.ErrorIs(t, invoke(t.Context(), s.dial(t, retrygrpc.Interceptor{Policy: p}), c.method, "x"), c.want)
			if c.wait == 0 {
				assert.Equal(t, 1, s.count())
			} else {
				assert.Equal(t, []time.Duration{c.wait}, clock.Sleeps())
			}
		})
	}
}

func TestServersStatusSurvives(t *testing.T) {
	want := withDetails(codes.Unavailable, time.Second)
	s := serve(t, func(grpc.ServerStream) error { return want.Err() })
	var finishes []error
	err := invoke(t.Context(), s.connect(t), get, "x", grpc.OnFinish(func(err error) { finishes = append(finishes, err) }))
	got, ok := status.FromError(err)
	require.True(t, ok)
	assert.True(t, proto.Equal(want.Proto(), got.Proto()), got)
	assert.ErrorIs(t, err, want.Err())
	assert.ErrorContains(t, err, "test.Shop/Get: gave up after 3 attempts")
	assert.Equal(t, []error{err}, finishes)
}

func TestUsersClassifierComesFirst(t *testing.T) {
	own := retrygrpc.Interceptor{Policy: retry.Policy{Classifier: func(err error) retry.Verdict {
		return map[codes.Code]retry.Verdict{
			codes.Internal: {Class: retry.ClassTransient},
			codes.Aborted:  {Class: retry.ClassPermanent},
		}[status.Code(err)]
	}}}
	for want, answers := range map[int][]step{
		3: {fail(codes.Internal), unavailable},
		1: {fail(codes.Aborted), fail(codes.Internal, "-1")},
	} {
		for _, answer := range answers {
			s := serve(t, answer)
			require.Error(t, invoke(t.Context(), s.dial(t, own), get, "x"))
			assert.Equal(t, want, s.count())
		}
	}
}

func TestServiceConfigDoesNotMultiply(t *testing.T) {
	config := grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 5,
		"initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE"]}}]}`)
	requests := func(opts ...grpc.DialOption) int {
		s := serve(t, unavailable)
		conn, err := grpc.NewClient(s.address, append(opts, plaintext, config)...)
		require.NoError(t, err)
		defer conn.Close()
		p := instant()
		p.Classifier = retrygrpc.Classify
		require.ErrorIs(t, p.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
			return invoke(ctx, conn, get, "x")
		})), retry.ErrExhausted)
		return s.count()
	}
	assert.Equal(t, 15, requests())
	assert.Equal(t, 3, requests(retrygrpc.DialOptions(retry.Policy{})...))
}

func TestOneBudgetForHTTPAndGRPC(t *testing.T) {
	var httpRequests atomic.Int64
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if httpRequests.Add(1) < 3 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer web.Close()
	s := serve(t, unavailable)
	conn := s.connect(t)
	ctx := retry.WithBudget(t.Context(), retry.NewBudget(5))

	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, web.URL, nil)
	resp, err := retryhttp.NewClient(instant()).Do(req)
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())

	err = invoke(ctx, conn, get, "x")
	assert.ErrorIs(t, err, retry.ErrBudget)
	assert.Equal(t, codes.Unavailable, status.Code(err))
	assert.Equal(t, codes.ResourceExhausted, status.Code(invoke(ctx, conn, get, "x")))
	assert.EqualValues(t, 3, httpRequests.Load())
	assert.Equal(t, 2, s.count())
}

// timeOut returns a step that lets the attempt's second pass.
func timeOut(clock *retrytest.Clock) step {
	return func(s grpc.ServerStream) error {
		clock.Advance(time.Second)
		return hang(s)
	}
}

func TestTimeoutsAndCancellation(t *testing.T) {
	clock := retrytest.NewClock()
	s := serve(t, timeOut(clock))
	conn := s.dial(t, retrygrpc.Interceptor{Policy: retry.Policy{Clock: clock, AttemptTimeout: time.Second, MaxAttempts: 4}})
	assert.Equal(t, codes.DeadlineExceeded, status.Code(invoke(t.Context(), conn, get, "x")))
	assert.Equal(t, 4, s.count())
	assert.ErrorIs(t, invoke(t.Context(), conn, charge, "x"), retry.ErrUncertain)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := invoke(ctx, conn, charge, "x")
	assert.Equal(t, codes.Canceled, status.Code(err))
	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, 5, s.count())
}

func TestIdempotentWriteIsAnEffectAndAReadIsNot(t *testing.T) {
	for method, uncertain := range map[string]bool{get: false, put: true} {
		s, budget := serve(t, unavailable, reply("ok")), retry.NewBudget(10)
		conn := s.connect(t)
		err := instant().Do(retry.WithBudget(t.Context(), budget), retry.AtMostOnce(func(ctx context.Context) error {
			require.NoError(t, invoke(ctx, conn, method, "x"))
			return retry.Rejected(errors.New("a later step"))
		}))
		assert.Equal(t, uncertain, errors.Is(err, retry.ErrUncertain), method)
		assert.Equal(t, 2, budget.Used())
	}
}
