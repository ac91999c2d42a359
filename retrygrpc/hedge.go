package retrygrpc

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/retry/retry/adapter"
)

// An invoker makes one attempt at a unary call.
type invoker func(ctx context.Context, request, reply any, opts []grpc.CallOption) error

// unary runs invoke until the call ends, and hedges if it may.
func (c *call) unary(ctx context.Context, request, reply any, invoke invoker) error {
	in, inOK := request.(proto.Message)
	out, outOK := reply.(proto.Message)
	// Only protobuf messages can be copied, and a key is for one request at a time.
	if c.settings.Hedger != nil && c.request.Kind == adapter.Read && len(c.keys) == 0 && inOK && outOK && out.ProtoReflect().IsValid() {
		return c.hedge(ctx, in, out, invoke)
	}
	return c.do(ctx, request, func(ctx context.Context) error { return invoke(ctx, request, reply, c.opts) })
}

// hedge is do with overlapping attempts. A loser may outlive the call, so no
// attempt touches what belongs to the caller.
func (c *call) hedge(ctx context.Context, request, reply proto.Message, invoke invoker) error {
	request = proto.Clone(request)
	c.identify(request)
	replyType := reply.ProtoReflect().Type()

	last, err := adapter.Hedge(c.withoutForwardedKey(ctx), c.policy, c.settings.Hedger, c.request, func(ctx context.Context) (answer, error) {
		a := answer{reply: replyType.New().Interface()}
		opts := a.intercept(c.opts)
		return a, invoke(withPreviousAttempts(ctx), request, a.reply, opts)
	}, func(answer) {})

	for _, deliver := range last.deliveries {
		deliver()
	}
	if err == nil {
		proto.Reset(reply)
		proto.Merge(reply, last.reply)
	}
	return withStatus(err)
}

// An answer is what one attempt has received.
type answer struct {
	reply      proto.Message
	deliveries []func() // each fills in one of the caller's options
}

// intercept returns opts, with those that grpc-go fills in replaced by a's own.
func (a *answer) intercept(opts []grpc.CallOption) []grpc.CallOption {
	opts = slices.Clone(opts)
	for i, opt := range opts {
		switch o := opt.(type) {
		case grpc.HeaderCallOption:
			opts[i] = grpc.Header(standIn(a, o.HeaderAddr))
		case grpc.TrailerCallOption:
			opts[i] = grpc.Trailer(standIn(a, o.TrailerAddr))
		case grpc.PeerCallOption:
			opts[i] = grpc.Peer(standIn(a, o.PeerAddr))
		}
	}
	return opts
}

// standIn returns a variable whose value goes to the caller's if a is delivered.
func standIn[T any](a *answer, callers *T) *T {
	own := new(T)
	a.deliveries = append(a.deliveries, func() { *callers = *own })
	return own
}
