package faults_test

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// A site is a server that speaks all three protocols.
type site struct {
	httpAddress, grpcAddress string

	http *http.Server
	grpc *grpc.Server
}

const (
	loopback = "127.0.0.1"

	unaryMethod, streamMethod = "/faults.Shop/Order", "/faults.Shop/Follow"

	window = 1 << 20 // a fixed one spares gRPC its pings
)

// An rpcHandler answers a call for the trial with this number. Send is nil in a unary call.
type rpcHandler func(ctx context.Context, number int, m message, send func() error) error

var quiet = log.New(io.Discard, "", 0)

func newSite(web http.Handler, rpc rpcHandler, opts ...grpc.ServerOption) *site {
	s := &site{
		http: &http.Server{Handler: web, Protocols: new(http.Protocols), ErrorLog: quiet},
		grpc: grpc.NewServer(append(opts, grpc.WaitForHandlers(true), grpc.NumStreamWorkers(2), grpc.StaticConnWindowSize(window))...),
	}
	s.http.Protocols.SetHTTP1(true)
	s.http.Protocols.SetUnencryptedHTTP2(true)
	s.grpc.RegisterService(rpc.service(), nil)
	s.httpAddress, s.grpcAddress = listen(s.http.Serve), listen(s.grpc.Serve)
	return s
}

func listen(serve func(net.Listener) error) (address string) {
	listener := must(new(net.ListenConfig).Listen(context.Background(), "tcp", loopback+":0"))
	go func() { _ = serve(listener) }()
	return listener.Addr().String()
}

// service is what generated code would register.
func (h rpcHandler) service() *grpc.ServiceDesc {
	unary := func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		var number wrapperspb.Int64Value
		if err := decode(&number); err != nil {
			return nil, err
		}
		handler := func(ctx context.Context, in any) (any, error) {
			return in, h(ctx, int(number.GetValue()), messageOfRPC(ctx), nil)
		}
		if intercept == nil {
			return handler(ctx, &number)
		}
		return intercept(ctx, &number, &grpc.UnaryServerInfo{FullMethod: unaryMethod}, handler)
	}
	stream := func(_ any, s grpc.ServerStream) error {
		var number wrapperspb.Int64Value
		if err := s.RecvMsg(&number); err != nil {
			return err
		}
		return h(s.Context(), int(number.GetValue()), messageOfRPC(s.Context()), func() error { return s.SendMsg(&number) })
	}
	return &grpc.ServiceDesc{
		ServiceName: "faults.Shop",
		Methods:     []grpc.MethodDesc{{MethodName: "Order", Handler: unary}},
		Streams:     []grpc.StreamDesc{{StreamName: "Follow", Handler: stream, ServerStreams: true}},
	}
}
