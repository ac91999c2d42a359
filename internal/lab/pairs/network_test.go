package pairs_test

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

const keyHeader = "idempotency-key"

var errRefused = &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}

// A network is a net/http and a grpc-go server, and plain clients that reach them in memory.
type network struct {
	receivers atomic.Pointer[receivers] // of the current run
	http      *http.Transport
	conns     map[string]*grpc.ClientConn // by receiver; that of "nobody" never connects
}

func newNetwork(t *testing.T) *network {
	n := &network{conns: map[string]*grpc.ClientConn{}}
	web, rpc := bufconn.Listen(512), bufconn.Listen(4096)
	webServer, rpcServer := &http.Server{Handler: n}, grpc.NewServer(grpc.UnknownServiceHandler(n.serveGRPC))
	go webServer.Serve(web) //nolint:errcheck // it ends with Close
	go rpcServer.Serve(rpc) //nolint:errcheck // it ends with Stop
	t.Cleanup(func() { rpcServer.Stop(); webServer.Close() })

	// With no connection reused, net/http adds no sends of its own.
	n.http = &http.Transport{DisableKeepAlives: true, DialContext: func(_ context.Context, _, addr string) (net.Conn, error) {
		if n.receivers.Load().refuses(placeOf(addr)) {
			return nil, errRefused
		}
		return web.Dial()
	}}
	for _, name := range []string{"a", "b", "c", "d", "nobody"} {
		conn, err := grpc.NewClient("passthrough:///"+name, grpc.WithDisableRetry(),
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
				if name == "nobody" {
					return nil, errRefused
				}
				return rpc.Dial()
			}))
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		n.conns[name] = conn
	}
	return n
}

// placeOf reads a host such as "one.a.test". It names the item, since a dialler sees no path.
func placeOf(host string) place {
	parts := strings.Split(host, ".")
	return place{receiver: parts[1], item: parts[0]}
}

func (n *network) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch n.receivers.Load().receive(placeOf(r.Host), r.Method == http.MethodPost, r.Header.Get(keyHeader)) {
	case ok, slowOK:
	case lost, slowLost:
		panic(http.ErrAbortHandler)
	case throttled:
		w.Header().Set("Retry-After-Ms", strconv.FormatInt(hint.Milliseconds(), 10))
		w.WriteHeader(http.StatusTooManyRequests)
	case missing:
		w.WriteHeader(http.StatusNotFound)
	default:
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

func (n *network) serveGRPC(_ any, stream grpc.ServerStream) error {
	md, _ := metadata.FromIncomingContext(stream.Context())
	method, _ := grpc.MethodFromServerStream(stream)
	service, item := path.Split(method)
	switch n.receivers.Load().receive(place{md[":authority"][0], item}, service != "/read/", strings.Join(md[keyHeader], ",")) {
	case ok, slowOK:
		return stream.SendMsg(new(emptypb.Empty))
	case throttled:
		s, err := status.New(codes.ResourceExhausted, "slow down").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(hint)})
		return cmp.Or(err, s.Err())
	case missing:
		return status.Error(codes.NotFound, "no")
	default: // a caller cannot tell a lost reply from a server that is down
		return status.Error(codes.Unavailable, "down")
	}
}

// send makes one plain request, which the library does not see.
func (n *network) send(ctx context.Context, r request) error {
	if r.grpc {
		if r.key != "" {
			ctx = metadata.AppendToOutgoingContext(ctx, keyHeader, string(r.key))
		}
		return n.invoke(ctx, r.method(), new(emptypb.Empty), new(emptypb.Empty), n.conns[r.receiver], r.options...)
	}
	err := r.sendThrough(ctx, n.http)
	if errors.Is(err, errRefused) {
		return retry.NotSent(err)
	}
	return err
}

// invoke is the grpc.UnaryInvoker at the end of every chain.
func (n *network) invoke(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, opts ...grpc.CallOption) error {
	if ctx.Err() == nil && n.receivers.Load().refuses(place{path.Base(conn.Target()), path.Base(method)}) {
		conn = n.conns["nobody"]
	}
	return conn.Invoke(ctx, method, in, out, opts...)
}

// A request is what a way to call is asked to get done.
type request struct {
	place
	kind kind
	key  retry.Key

	grpc    bool              // a plain request goes by gRPC, and not by HTTP
	options []grpc.CallOption // from the interceptor around it
}

func (r request) method() string { return "/" + string(r.kind) + "/" + r.item }

func (r request) sendThrough(ctx context.Context, transport http.RoundTripper) error {
	method, body := http.MethodPost, "order"
	if r.kind == read {
		method, body = http.MethodGet, ""
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://"+r.item+"."+r.receiver+".test/"+r.item, strings.NewReader(body))
	if err != nil {
		return err
	}
	if r.key != "" {
		req.Header.Set(keyHeader, string(r.key))
	}
	resp, err := (&http.Client{Transport: transport}).Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return retryhttp.Check(resp)
}
