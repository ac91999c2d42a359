package sdk_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	connect2 "connectrpc.com/connect/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/retry/retry"
	"github.com/retry/retry/retrygrpc"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

const chargeProcedure = "/test.Shop/Charge"

type text = wrapperspb.StringValue

var connectProtocols = map[string]connect.ClientOption{
	"Connect": connect.WithClientOptions(), "gRPC": connect.WithGRPC(), "gRPC-Web": connect.WithGRPCWeb(),
}

// serveConnect runs a handler whose reply is too large to send, unless it fails with failure.
func serveConnect(t *testing.T, failure error) (server *httptest.Server, runs *atomic.Int32) {
	t.Helper()
	runs = new(atomic.Int32)
	server = httptest.NewUnstartedServer(connect.NewUnaryHandler(chargeProcedure,
		func(context.Context, *connect.Request[text]) (*connect.Response[text], error) {
			runs.Add(1)
			return connect.NewResponse(wrapperspb.String(strings.Repeat("paid", 100))), failure
		}, connect.WithSendMaxBytes(200), connect.WithCompressMinBytes(1<<20)))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	return server, runs
}

func transportsTo(server *httptest.Server) map[string]http.RoundTripper {
	return map[string]http.RoundTripper{
		"Transport": &retryhttp.Transport{Base: server.Client().Transport, Policy: retry.Policy{Clock: retrytest.NewClock()}},
		"Guard":     &retryhttp.Guard{Base: server.Client().Transport},
	}
}

func chargeByConnect(transport http.RoundTripper, url string, options ...connect.ClientOption) func(context.Context) error {
	client := connect.NewClient[text, text](&http.Client{Transport: transport}, url+chargeProcedure, options...)
	return func(ctx context.Context) error {
		_, err := client.CallUnary(ctx, connect.NewRequest(wrapperspb.String("order")))
		return err
	}
}

func TestAConnectReplyThatIsTooLarge(t *testing.T) {
	server, runs := serveConnect(t, nil)
	for protocol, option := range connectProtocols {
		for name, transport := range transportsTo(server) {
			err := onlyOnce(t, chargeByConnect(transport, server.URL, option))
			assert.Equal(t, connect.CodeResourceExhausted, connect.CodeOf(err), "%s over %s", protocol, name)
			assert.ErrorIs(t, err, retry.ErrUncertain, "%s over %s", protocol, name)
			assert.EqualValues(t, 1, runs.Swap(0), "%s over %s", protocol, name)
		}
	}

	resp, err := (&http.Client{Transport: transportsTo(server)["Transport"]}).Post(server.URL+chargeProcedure, "application/json", strings.NewReader(`"order"`))
	require.NoError(t, err)
	defer resp.Body.Close()
	assert.ErrorIs(t, retryhttp.Check(resp), retry.ErrUncertain, "with no Connect client")
	assert.EqualValues(t, 1, runs.Load(), "with no Connect client")
}

func TestConnectThrottlesWithAHint(t *testing.T) {
	throttled := connect.NewError(connect.CodeResourceExhausted, errors.New("slow down"))
	throttled.Meta().Set("Retry-After", "1")
	server, runs := serveConnect(t, throttled)
	for name, transport := range transportsTo(server) {
		assert.NotErrorIs(t, onlyOnce(t, chargeByConnect(transport, server.URL)), retry.ErrUncertain, name)
		assert.EqualValues(t, 5, runs.Swap(0), name)
	}
}

func TestConnectCodesAreJudgedAsGRPCsAre(t *testing.T) {
	for code := connect.CodeCanceled; code <= connect.CodeUnauthenticated; code++ {
		want := retrygrpc.Classify(status.Error(codes.Code(code), "it failed"))
		assert.Equal(t, want, retry.Classify(connect2.NewError(connect2.Code(code), "it failed")), "%v in version 2", code)

		server, runs := serveConnect(t, connect.NewError(code, errors.New("503 orders failed")))
		for protocol, option := range connectProtocols {
			charge := chargeByConnect(server.Client().Transport, server.URL, option)
			assert.Equal(t, want, retry.Classify(charge(t.Context())), "%v by %s", code, protocol)
			assert.ErrorIs(t, onlyOnce(t, charge), retry.ErrUncertain, "%v by %s", code, protocol)
			assert.EqualValues(t, 2, runs.Swap(0), "%v by %s", code, protocol)

			for name, transport := range transportsTo(server) {
				_ = retry.Policy{Clock: retrytest.NewClock()}.Do(t.Context(), retry.Idempotent(chargeByConnect(transport, server.URL, option)))
				assert.Equal(t, want.Class == retry.ClassTransient, runs.Swap(0) > 1, "%v by %s over %s", code, protocol, name)
			}
		}
	}
}

func TestConnectsHintsAndDoubts(t *testing.T) {
	const wait = 7500 * time.Millisecond
	info, err := connect.NewErrorDetail(&errdetails.RetryInfo{RetryDelay: durationpb.New(wait)})
	require.NoError(t, err)
	throttled := retry.Verdict{Class: retry.ClassThrottled, After: wait}
	assert.Equal(t, throttled, retry.Classify(
		connect2.NewError(connect2.CodeResourceExhausted, "").WithDetail(&connect2.ErrorDetail{Type: info.Type(), Value: info.Bytes()})))

	for name, hint := range map[string]func(*connect.Error){
		"RetryInfo":   func(e *connect.Error) { e.AddDetail(info) },
		"Retry-After": func(e *connect.Error) { e.Meta().Set("Retry-After", "7.5") },
		"a pushback":  func(e *connect.Error) { e.Meta().Set("Grpc-Retry-Pushback-Ms", "7500") },
	} {
		failure := connect.NewError(connect.CodeResourceExhausted, nil)
		hint(failure)
		server, _ := serveConnect(t, failure)
		for protocol, option := range connectProtocols {
			assert.Equal(t, throttled, retry.Classify(chargeByConnect(server.Client().Transport, server.URL, option)(t.Context())), "%s by %s", name, protocol)
		}
	}

	final := connect.NewError(connect.CodeUnavailable, nil)
	final.Meta().Set("Outcome-Uncertain", "final")
	server, runs := serveConnect(t, final)
	for protocol, option := range connectProtocols {
		err := retry.Policy{}.Do(t.Context(), retry.Idempotent(chargeByConnect(server.Client().Transport, server.URL, option)))
		assert.ErrorIs(t, err, retry.ErrUncertain, protocol)
		assert.EqualValues(t, 1, runs.Swap(0), protocol)
	}
}

func TestConnectBehindAProxy(t *testing.T) {
	for status, class := range map[int]retry.Class{
		401: retry.ClassDenied, 408: retry.ClassTransient, 429: retry.ClassThrottled, 500: retry.ClassPermanent, 503: retry.ClassTransient, 524: retry.ClassTransient,
	} {
		server := serve(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "<html>", status) })
		for protocol, option := range connectProtocols {
			assert.Equal(t, retry.Verdict{Class: class}, retry.Classify(chargeByConnect(http.DefaultTransport, server.URL, option)(t.Context())), "%d by %s", status, protocol)
		}
		server.Close()
	}
}

func TestAConnectRefusalIsCertainUnderAGuard(t *testing.T) {
	server, _ := serveConnect(t, connect.NewError(connect.CodeInvalidArgument, nil))
	err := onlyOnce(t, chargeByConnect(transportsTo(server)["Guard"], server.URL))
	assert.Equal(t, retry.Verdict{Class: retry.ClassPermanent, Effect: retry.EffectNone}, retry.Classify(err))
}
