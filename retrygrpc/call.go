package retrygrpc

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/retry/retry"
)

// A call is one RPC, over all its attempts.
type call struct {
	settings Interceptor
	policy   retry.Policy
	method   string
	opts     []grpc.CallOption // for each attempt

	read       bool // it has no side effects
	idempotent bool
	keys       []string  // from WithKey
	key        retry.Key // the one that is sent, once declared

	onFinish []func(error) // the caller's, which expect one run for the whole call
	finished sync.Once
}

func (i Interceptor) newCall(method string, opts []grpc.CallOption) *call {
	level, known := idempotencyLevel(method)
	c := &call{settings: i, policy: i.Policy, method: method, read: level == descriptorpb.MethodOptions_NO_SIDE_EFFECTS}
	c.idempotent = level != descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN || i.Idempotent != nil && i.Idempotent(method)
	for _, opt := range opts {
		switch o := opt.(type) {
		case idempotentOption:
			c.idempotent = true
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

// do runs attempt as the op that the call declares itself to be.
func (c *call) do(ctx context.Context, request any, attempt func(context.Context) error) error {
	op, err := c.declare(ctx, request, attempt)
	if err != nil {
		return withStatus(c.refuse(ctx, err))
	}
	return withStatus(c.policy.Do(ctx, op))
}

func (c *call) declare(ctx context.Context, request any, attempt func(context.Context) error) (retry.Op, error) {
	if c.read && len(c.keys) == 0 {
		return retry.Idempotent(attempt), nil
	}
	header := cmp.Or(c.settings.KeyHeader, "idempotency-key")
	md, _ := metadata.FromOutgoingContext(ctx)
	present := md.Get(header)
	keys := slices.Concat(present, c.keys)
	outer, nested := retry.AttemptFrom(ctx)

	switch {
	case len(keys) > 0:
	case c.idempotent && nested:
		return retry.Idempotent(c.asWrite(attempt)), nil
	case c.idempotent:
		return retry.Idempotent(attempt), nil
	case c.settings.AddKey:
		keys = []string{string(cmp.Or(outer.Key, retry.NewKey()))}
	case c.settings.RequireKey:
		return retry.Op{}, fmt.Errorf("%w: this write needs retrygrpc.WithKey or %q metadata", retry.ErrKeyRequired, header)
	default:
		return retry.AdapterWrite(attempt), nil
	}

	key := retry.Key(keys[0])
	for _, other := range keys {
		if other != keys[0] {
			return retry.Op{}, fmt.Errorf("%w: the call has two different idempotency keys", retry.ErrInvalid)
		}
	}
	if outer.Key != "" && !c.read && retry.BindKey(ctx, key, digest(c.method, request)) != nil {
		return retry.Op{}, fmt.Errorf("%w (send the same message on every attempt, and give each write its own Key.Step)", retry.ErrKeyConflict)
	}
	c.key = key
	return retry.Op{Key: key, KeyRetention: c.settings.KeyRetention, Run: func(ctx context.Context) error {
		if len(present) == 0 {
			ctx = metadata.AppendToOutgoingContext(ctx, header, string(key))
		}
		return attempt(ctx)
	}}, nil
}

// asWrite shows the enclosing ops that an idempotent call is not a read, so that
// they cannot claim that nothing happened. The call itself vouches for the write.
func (c *call) asWrite(attempt func(context.Context) error) func(context.Context) error {
	once := retry.Policy{MaxAttempts: 1, Classifier: c.policy.Classifier}
	return func(ctx context.Context) (err error) {
		refusal := once.Do(ctx, retry.AdapterWrite(func(context.Context) error {
			err = attempt(ctx) // the outer context has the attempt's true number
			return err
		}))
		return cmp.Or(err, refusal)
	}
}

// refuse reports a call that must not be sent, as Do reports one.
func (c *call) refuse(ctx context.Context, reason error) error {
	e := &retry.Error{Reason: reason, Effect: retry.EffectNone, Name: c.policy.Name}
	if c.policy.Observe != nil {
		c.policy.Observe(ctx, retry.Event{Kind: retry.EventGiveUp, Name: e.Name, Err: e, Reason: reason})
	}
	return e
}

func (c *call) finish(err error) {
	c.finished.Do(func() {
		for _, f := range c.onFinish {
			f(err)
		}
	})
}

// digest identifies the request that a key goes with. One that cannot be encoded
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
