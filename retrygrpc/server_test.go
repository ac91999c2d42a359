package retrygrpc_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/retry/retry"
	"github.com/retry/retry/retrygrpc"
	"github.com/retry/retry/retryhttp"
)

// A tier starts a service that does work for each request, and returns a way to call it.
type tier func(t *testing.T, work func(context.Context) error, opts ...grpc.ServerOption) caller

// A caller makes one call, which is a read if method is get, and else a keyless write.
type caller func(ctx context.Context, method string) error

func streamTier(t *testing.T, work func(context.Context) error, opts ...grpc.ServerOption) caller {
	s := startServer([]step{step(func(s grpc.ServerStream) error { return work(s.Context()) }).then(reply("done"))}, opts...)
	t.Cleanup(s.stop)
	return s.caller(t)
}

func unaryTier(t *testing.T, work func(context.Context) error, opts ...grpc.ServerOption) caller {
	handler := func(_ any, ctx context.Context, _ func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		return intercept(ctx, nil, new(grpc.UnaryServerInfo), func(ctx context.Context, _ any) (any, error) {
			return wrapperspb.String("done"), work(ctx)
		})
	}
	g := grpc.NewServer(opts...)
	g.RegisterService(&grpc.ServiceDesc{
		ServiceName: "test.Shop", Methods: []grpc.MethodDesc{{MethodName: "Get", Handler: handler}, {MethodName: "Charge", Handler: handler}},
	}, nil)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = g.Serve(listener) }()
	t.Cleanup(g.Stop)
	return (&server{address: listener.Addr().String()}).caller(t)
}

func (s *server) caller(t *testing.T) caller {
	conn := s.connect(t)
	return func(ctx context.Context, method string) error { return invoke(ctx, conn, method, "x") }
}

// httpTier answers 401 for a denial, and 503 for any other failure.
func httpTier(t *testing.T, work func(context.Context) error, _ ...grpc.ServerOption) caller {
	s := httptest.NewServer(retryhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := work(r.Context()); status.Code(err) == codes.Unauthenticated {
			w.WriteHeader(http.StatusUnauthorized)
		} else if err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})))
	t.Cleanup(s.Close)
	client := &http.Client{Transport: &retryhttp.Transport{Base: s.Client().Transport, Policy: instant()}}
	return func(ctx context.Context, method string) error {
		req, _ := http.NewRequestWithContext(ctx, map[string]string{get: "GET", charge: "POST"}[method], s.URL, nil)
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		switch {
		case retryhttp.Check(resp) == nil:
			return nil
		case resp.StatusCode == http.StatusUnauthorized: // a new error, so that only the context knows more
			return status.Error(codes.Unauthenticated, "from HTTP")
		}
		return status.Error(codes.Unavailable, "from HTTP")
	}
}

var chains = map[string][]tier{
	"unary": {unaryTier, unaryTier, unaryTier}, "stream": {streamTier, streamTier, streamTier},
	"mixed": {unaryTier, httpTier, streamTier, httpTier, httpTier, unaryTier},
}

// chain puts tiers in front of work, the outermost first.
func chain(t *testing.T, tiers []tier, method string, work func(context.Context) error) error {
	if len(tiers) == 0 {
		return work(t.Context())
	}
	call := tiers[len(tiers)-1](t, work, retrygrpc.ServerOptions()...)
	return chain(t, tiers[:len(tiers)-1], method, func(ctx context.Context) error { return call(ctx, method) })
}

func TestAChainOfServicesDoesNotMultiply(t *testing.T) {
	for name, tiers := range chains {
		for _, answer := range []step{unavailable, fail(codes.ResourceExhausted, "0")} {
			last := serve(t, answer)
			call := last.caller(t)

			err := chain(t, tiers, get, func(ctx context.Context) error { return call(ctx, get) })

			assert.Error(t, err, name)
			assert.Equal(t, 3, last.count(), name)
		}
	}
}

func TestUncertaintyCrossesAChainOfServices(t *testing.T) {
	for name, tiers := range chains {
		for _, steps := range [][]step{{unavailable, fail(codes.Unauthenticated)}, {fail(codes.Unauthenticated)}} {
			last := serve(t, steps...)
			conn := last.connect(t)

			err := chain(t, tiers, charge, func(ctx context.Context) error { return invoke(ctx, conn, charge, "x", retrygrpc.WithKey("k")) })

			assert.Equal(t, codes.Unauthenticated, status.Code(err), name)
			assert.Equal(t, len(steps) > 1, errors.Is(err, retry.ErrUncertain), name)
			assert.Equal(t, len(steps), last.count(), name)
		}
	}
}

func TestAHandlersOwnUncertaintyIsPassedOn(t *testing.T) {
	err := chain(t, []tier{unaryTier}, charge, func(context.Context) error {
		return errors.Join(retry.ErrUncertain, status.Error(codes.NotFound, "gone"))
	})
	assert.ErrorIs(t, err, retry.ErrUncertain)
}

func TestThrottlingAfterAWriteIsNoInvitationToRepeatIt(t *testing.T) {
	for _, start := range []tier{unaryTier, streamTier} {
		for method, want := range map[string]int{charge: 1, put: 3} {
			last := serve(t, reply("done"))
			call := last.caller(t)

			err := chain(t, []tier{start}, charge, func(ctx context.Context) error {
				assert.NoError(t, call(ctx, method))
				assert.NoError(t, grpc.SetTrailer(ctx, metadata.Pairs("grpc-retry-pushback-ms", "0")))
				return status.Error(codes.ResourceExhausted, "slow down")
			})

			assert.Equal(t, want, last.count())
			assert.Equal(t, method == charge, errors.Is(err, retry.ErrUncertain))
		}
	}
}

func TestEveryRefusalAfterAWriteIsUncertain(t *testing.T) {
	last := serve(t, reply("done"))
	call := last.caller(t)
	for _, start := range []tier{unaryTier, streamTier} {
		for _, code := range []codes.Code{codes.InvalidArgument, codes.NotFound, codes.PermissionDenied, codes.Unauthenticated, codes.Unimplemented} {
			err := chain(t, []tier{start}, charge, func(ctx context.Context) error {
				assert.NoError(t, call(ctx, charge))
				return status.Error(code, "no")
			})
			assert.ErrorIs(t, err, retry.ErrUncertain, code)
		}
	}
}

func TestNoCallerRepeatsWhatNoOpCould(t *testing.T) {
	for name, tiers := range chains {
		for _, passOn := range []bool{true, false} {
			var sent atomic.Int32
			work := func(ctx context.Context) error {
				if !passOn {
					ctx = context.Background()
				}
				return instant().Do(ctx, retry.AtMostOnce(func(context.Context) error {
					sent.Add(1)
					return status.Error(codes.Unavailable, "the reply was lost")
				}))
			}

			assert.ErrorIs(t, chain(t, tiers, get, work), retry.ErrUncertain, name)
			assert.EqualValues(t, 1, sent.Load(), name)
		}
	}
}

func TestEachIncomingCallGetsABudget(t *testing.T) {
	for _, start := range []tier{unaryTier, streamTier} {
		last := serve(t, unavailable)
		inner := last.caller(t)
		call := start(t, func(ctx context.Context) error { return inner(ctx, get) }, retrygrpc.ServerInterceptor{Budget: 2}.ServerOptions()...)

		assert.Equal(t, codes.Unavailable, status.Code(call(t.Context(), get)))
		assert.Equal(t, 2, last.count())
		assert.Error(t, call(t.Context(), get))
		assert.Equal(t, 4, last.count())
	}
}

func TestAServerThatRetriedNothingIsRetried(t *testing.T) {
	for _, start := range []tier{unaryTier, streamTier} {
		var calls atomic.Int32
		assert.NoError(t, chain(t, []tier{start}, get, func(context.Context) error {
			if calls.Add(1) < 3 {
				return status.Error(codes.Unavailable, "starting")
			}
			return nil
		}))
	}
}
