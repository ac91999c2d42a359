package retrygrpc_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/retry/retry"
	"github.com/retry/retry/retrygrpc"
)

// forward copies the incoming metadata to the outgoing, as proxies do.
func forward(ctx context.Context) context.Context {
	md, _ := metadata.FromIncomingContext(ctx)
	return metadata.NewOutgoingContext(ctx, md)
}

// throughGateway makes a call with the key "k" to a server that runs handler.
func throughGateway(t *testing.T, handler func(incoming context.Context) error) error {
	gateway := serve(t, step(func(s grpc.ServerStream) error { return handler(s.Context()) }).then(reply("ok")))
	return invoke(t.Context(), gateway.connect(t), charge, "order", retrygrpc.WithKey("k"))
}

func TestForwardedKeyGoesWithOneWrite(t *testing.T) {
	s := serve(t, reply("ok"))
	conn := s.connect(t)
	require.NoError(t, throughGateway(t, func(ctx context.Context) error {
		assert.NoError(t, invoke(forward(ctx), conn, get, "a read"))
		assert.NoError(t, invoke(forward(ctx), conn, charge, "first"))
		assert.NoError(t, invoke(forward(ctx), conn, charge, "first"))
		assert.ErrorIs(t, invoke(forward(ctx), conn, charge, "second"), retry.ErrKeyConflict)
		assert.ErrorIs(t, invoke(forward(ctx), s.connect(t), put, "first"), retry.ErrKeyConflict)
		assert.NoError(t, invoke(forward(ctx), conn, charge, "second", retrygrpc.WithKey("k:second")))
		return invoke(metadata.AppendToOutgoingContext(forward(ctx), keyHeader, "k:third"), conn, charge, "third")
	}))
	assert.Equal(t, []string{"a read", "first", "first", "second", "third"}, s.texts())
	assert.Equal(t, []string{"k", "k", "k:second", "k:third"}, s.values(keyHeader))
}

func TestGatewayPassesEachRepeatOnWithItsKey(t *testing.T) {
	s := serve(t, unavailable, reply("ok"))
	conn := s.connect(t)
	require.NoError(t, throughGateway(t, func(ctx context.Context) error { return invoke(forward(ctx), conn, charge, "x") }))
	require.NoError(t, throughGateway(t, func(ctx context.Context) error { return invoke(forward(ctx), conn, charge, "another caller's") }))
	assert.Equal(t, []string{"k", "k", "k"}, s.values(keyHeader))
}

func TestForwardedKeyDeclaresNothing(t *testing.T) {
	for name, c := range map[string]struct {
		settings retrygrpc.Interceptor
		opts     []grpc.CallOption
		opKey    retry.Key
		want     []string
	}{
		"by itself":            {want: []string{"k"}},
		"WithKey":              {opts: []grpc.CallOption{retrygrpc.WithKey("k")}, want: []string{"k", "k"}},
		"AddKey":               {settings: retrygrpc.Interceptor{AddKey: true}, want: []string{"k", "k"}},
		"RequireKey":           {settings: retrygrpc.Interceptor{RequireKey: true}, want: []string{"k", "k"}},
		"an op with that key":  {opKey: "k", want: []string{"k", "k"}},
		"AddKey, and a step":   {settings: retrygrpc.Interceptor{AddKey: true}, opKey: "k:pay", want: []string{"k:pay", "k:pay"}},
		"an op with other key": {opKey: "other", want: []string{"k"}},
	} {
		s := serve(t, unavailable, reply("ok"))
		conn := s.dial(t, c.settings)
		require.NoError(t, throughGateway(t, func(ctx context.Context) error {
			write := func(ctx context.Context) error { return invoke(forward(ctx), conn, charge, "x", c.opts...) }
			var err error
			if c.opKey == "" {
				err = write(ctx)
			} else {
				err = instant().Do(ctx, retry.Op{Key: c.opKey, Run: write})
			}
			if len(c.want) == 1 {
				assert.ErrorIs(t, err, retry.ErrUncertain, name)
				return nil
			}
			return err
		}), name)
		assert.Equal(t, c.want, s.values(keyHeader), name)
	}
}

func TestKeyInAContextIsForOneRequest(t *testing.T) {
	for name, withKey := range map[string]func() context.Context{
		"appended": func() context.Context {
			return metadata.AppendToOutgoingContext(t.Context(), "trace", "k", keyHeader, "k")
		},
		"new": func() context.Context {
			return metadata.NewOutgoingContext(t.Context(), metadata.Pairs("trace", "k", keyHeader, "k"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, other := serve(t, fail(codes.InvalidArgument), reply("ok")), serve(t, reply("ok"))
			ctx, conn := withKey(), s.connect(t)
			require.Error(t, invoke(ctx, conn, charge, "rejected"))
			require.NoError(t, invoke(ctx, conn, charge, "corrected"))

			derived := metadata.AppendToOutgoingContext(ctx, "span", "2")
			assert.ErrorIs(t, invoke(derived, conn, charge, "second"), retry.ErrKeyConflict)
			stream, err := conn.NewStream(derived, &grpc.StreamDesc{ServerStreams: true}, charge)
			require.NoError(t, err)
			assert.ErrorIs(t, stream.SendMsg(wrapperspb.String("second")), retry.ErrKeyConflict)

			assert.NoError(t, invoke(derived, conn, charge, "corrected"))
			assert.NoError(t, invoke(derived, other.connect(t), charge, "for another receiver"))
			assert.NoError(t, invoke(withKey(), conn, charge, "another tenant's"))
			assert.Equal(t, []string{"rejected", "corrected", "corrected", "another tenant's"}, s.texts())
		})
	}
}

func TestKeyInAContextIsSpentOnceAnUploadSucceeds(t *testing.T) {
	s := serve(t, unavailable, reply("ok"))
	ctx, conn := metadata.AppendToOutgoingContext(t.Context(), keyHeader, "k"), s.connect(t)
	upload := func(text string) error {
		stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, charge)
		if err != nil {
			return err
		}
		require.NoError(t, stream.SendMsg(wrapperspb.String(text)))
		return stream.RecvMsg(new(wrapperspb.StringValue))
	}
	require.Error(t, upload("first"))
	require.NoError(t, upload("first"))
	assert.ErrorIs(t, upload("second"), retry.ErrKeyConflict)
}
