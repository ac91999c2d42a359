package faults_test

import (
	"context"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/retry/retry"
	"github.com/retry/retry/retrygrpc"
)

// This file is a client's gRPC half.

func (c *client) sendGRPC(ctx context.Context, m message) error {
	i := retrygrpc.Interceptor{Policy: c.adapterPolicy(), AddKey: c.addsKey(m)}
	var opts []grpc.CallOption
	if m.key != "" && !i.AddKey {
		opts = append(opts, retrygrpc.WithKey(retry.Key(m.key)))
	}
	if c.Request == read || c.Request == put || c.trial.Mistake == misdeclared {
		opts = append(opts, retrygrpc.Idempotent())
	}
	ctx, cancel := context.WithCancel(metadata.AppendToOutgoingContext(ctx, recordHeader, m.record()))
	defer cancel()
	watch := grpc.OnFinish(func(err error) {
		if err != nil && status.Convert(err).Message() != answeredMessage {
			c.loseReply()
		}
	})
	number, conn := wrapperspb.Int64(int64(c.trial.number)), c.link.conns[c.to]

	if !c.Stream {
		method := unaryMethod
		if c.trial.Hop == direct || !c.isApplication() {
			method = streamMethod // the same on the wire, and its handler can fail after its reply
		}
		return i.Unary(ctx, method, number, new(wrapperspb.Int64Value), conn,
			func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, opts ...grpc.CallOption) error {
				c.link.arm(c.trial, gRPC)
				return conn.Invoke(ctx, method, in, out, append(opts, watch)...)
			}, opts...)
	}
	stream, err := i.Stream(ctx, &grpc.StreamDesc{ServerStreams: true}, conn, streamMethod,
		func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			c.link.arm(c.trial, gRPC)
			return conn.NewStream(ctx, desc, method, append(opts, watch)...)
		}, opts...)
	if err == nil {
		err = stream.SendMsg(number)
	}
	for err == nil {
		err = stream.RecvMsg(new(wrapperspb.Int64Value))
	}
	if err == io.EOF { //nolint:errorlint // one inside another error is a failure
		return nil
	}
	return err
}
