// This program uses the retrygrpc module alone: a keyed call meets two Unavailables and succeeds.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/retry/retry"
	"github.com/retry/retry/retrygrpc"
)

type flaky struct {
	health.UnimplementedHealthServer
	requests atomic.Int64
}

func (f *flaky) Check(context.Context, *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	if f.requests.Add(1) < 3 {
		return nil, status.Error(codes.Unavailable, "starting")
	}
	return &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVING}, nil
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	server, service := grpc.NewServer(), new(flaky)
	health.RegisterHealthServer(server, service)
	go func() { check(server.Serve(listener)) }()

	options := append(retrygrpc.DialOptions(retry.Policy{}), grpc.WithTransportCredentials(insecure.NewCredentials()))
	conn, err := grpc.NewClient(listener.Addr().String(), options...)
	check(err)
	reply, err := health.NewHealthClient(conn).Check(context.Background(), &health.HealthCheckRequest{}, retrygrpc.WithKey("check-1"))
	check(err)
	if service.requests.Load() != 3 {
		log.Panicf("%d requests", service.requests.Load())
	}
	fmt.Println("retrygrpc:", reply.GetStatus(), "after", service.requests.Load(), "requests")
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
