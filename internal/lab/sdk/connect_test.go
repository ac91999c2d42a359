package sdk_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

const chargeProcedure = "/test.Shop/Charge"

type text = wrapperspb.StringValue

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
	for protocol, option := range map[string]connect.ClientOption{
		"Connect": connect.WithClientOptions(), "gRPC": connect.WithGRPC(), "gRPC-Web": connect.WithGRPCWeb(),
	} {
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
