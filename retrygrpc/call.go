package retrygrpc

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// A call is one RPC, over all its attempts.
type call struct {
	settings Interceptor
	policy   retry.Policy
	conn     *grpc.ClientConn // may be nil
	method   string
	opts     []grpc.CallOption // for each attempt

	request adapter.Request // its Kind leaves keys out until describe has run
	keys    []string        // from WithKey

	clientStream bool // its messages are not known beforehand

	onFinish []func(error) // they expect one run for the whole call
	finished sync.Once
}

func (i Interceptor) newCall(conn *grpc.ClientConn, method string, opts []grpc.CallOption) *call {
	level, known := idempotencyLevel(method)
	idempotent := level == descriptorpb.MethodOptions_IDEMPOTENT || i.Idempotent != nil && i.Idempotent(method)
	c := &call{settings: i, policy: i.Policy, conn: conn, method: method}
	if i.PolicyFor != nil {
		c.policy = i.PolicyFor(method)
	}
	for _, opt := range opts {
		switch o := opt.(type) {
		case idempotentOption:
			idempotent = true
		case keyOption:
			c.keys = append(c.keys, string(o.key))
		case policyOption:
			c.policy = o.policy
		case grpc.OnFinishCallOption:
			c.onFinish = append(c.onFinish, o.OnFinish)
		default:
			c.opts = append(c.opts, opt)
		}
	}
	if c.policy.Name == "" && known { // other methods may come from a proxy's clients, without bound
		c.policy.Name = strings.TrimPrefix(method, "/")
	}
	c.policy.Classifier = thenClassify(c.policy.Classifier)

	// A client library may have a loop above the interceptors, as Google's have.
	c.request = adapter.Request{Method: method, Guarded: true, KeyRetention: i.KeyRetention}
	c.request.Dependency.Method = strings.TrimPrefix(method, "/")
	if conn != nil {
		c.request.Target = conn.Target()
	}
	if i.Breaker != nil {
		c.policy.Breaker = i.Breaker(c.request.Target)
	}
	switch {
	case level == descriptorpb.MethodOptions_NO_SIDE_EFFECTS, i.ReadOnly != nil && i.ReadOnly(method):
		c.request.Kind = adapter.Read
	case idempotent:
		c.request.Kind = adapter.Idempotent
	}
	return c
}

// idempotencyLevel reads the option of "/package.Service/Method" from its proto file, if that is linked in.
func idempotencyLevel(method string) (_ descriptorpb.MethodOptions_IdempotencyLevel, known bool) {
	name := strings.Replace(strings.TrimPrefix(method, "/"), "/", ".", 1)
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name))
	descriptor, known := found.(protoreflect.MethodDescriptor)
	if !known {
		return descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN, false
	}
	options, _ := descriptor.Options().(*descriptorpb.MethodOptions)
	return options.GetIdempotencyLevel(), true
}

// retriedBeneath reports whether grpc-go may repeat the call by a service config. It shows
// interceptors only the last status.
func (c *call) retriedBeneath() bool {
	return !c.settings.retriesDisabled && c.conn != nil && c.conn.GetMethodConfig(c.method).RetryPolicy != nil
}

// do runs attempt, which sends message, until the call ends.
func (c *call) do(ctx context.Context, message any, attempt func(context.Context) error) error {
	ctx, refusal := c.describe(ctx, message)
	if refusal != nil {
		return withStatus(adapter.Refuse(ctx, c.policy, c.request, *refusal))
	}
	return withStatus(adapter.Do(ctx, c.policy, c.request, func(ctx context.Context) error {
		return attempt(withPreviousAttempts(ctx))
	}))
}

// withPreviousAttempts tells the server how many attempts came before that of ctx, as
// gRFC A6 has it. A count that a proxy copied from its own caller is not about this call.
func withPreviousAttempts(ctx context.Context) context.Context {
	const header = "grpc-previous-rpc-attempts"
	if attempt, _ := retry.AttemptFrom(ctx); attempt.Number > 1 {
		return withEntry(ctx, header, strconv.Itoa(attempt.Number-1))
	}
	return withEntry(ctx, header)
}

// withEntry returns ctx with these values, and no others, under a name in its outgoing metadata.
func withEntry(ctx context.Context, name string, values ...string) context.Context {
	if slices.Equal(metadata.ValueFromOutgoingContext(ctx, name), values) {
		return ctx
	}
	md, _ := metadata.FromOutgoingContext(ctx) // a copy, or nil
	if md == nil {
		md = metadata.MD{}
	}
	md.Delete(name)
	md.Set(name, values...)
	return metadata.NewOutgoingContext(ctx, md)
}

// describe completes c.request. It returns the context to send it under, or why it cannot be sent.
func (c *call) describe(ctx context.Context, message any) (context.Context, *adapter.Ending) {
	read := c.request.Kind == adapter.Read
	if read && len(c.keys) > 0 {
		return c.chooseKey(ctx) // with no digest: reads may share a key
	}
	if c.identify(message); read {
		return c.withoutForwardedKey(ctx), nil
	}
	return c.chooseKey(ctx)
}

// identify lets the call be told from others of its method.
func (c *call) identify(message any) {
	c.request.Digest = sync.OnceValue(func() string { return digest(c.method, message) })
}

func (c *call) finish(err error) {
	c.finished.Do(func() {
		for _, f := range c.onFinish {
			f(err)
		}
	})
}

// digest identifies a request by its content. One that cannot be encoded
// is known by its method alone.
func digest(method string, request any) string {
	var encoded []byte
	if m, ok := request.(proto.Message); ok {
		encoded, _ = proto.MarshalOptions{Deterministic: true}.Marshal(m)
	} else {
		encoded, _ = json.Marshal(request) // it has a codec of its own, which we cannot reach
	}
	return fmt.Sprintf("%s %x", method, sha256.Sum256(encoded))
}
