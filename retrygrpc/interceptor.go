package retrygrpc

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/retry/retry"
)

// Interceptor retries the calls of a client connection. The zero value works,
// and it is safe to copy and to share between connections.
type Interceptor struct {
	// Policy applies to every call that has no [WithPolicy] option. If it has no
	// Name, a method whose proto file is linked in lends its own.
	Policy retry.Policy

	// Idempotent, if set, names more methods that are safe to repeat, for a
	// service whose proto file does not say. It receives "/package.Service/Method".
	Idempotent func(method string) bool

	// AddKey declares that the service drops repeats of a key. A write without
	// one gets the key of the enclosing op, or else a new one. Client streams get none.
	AddKey bool

	// RequireKey refuses a write that has no key with [retry.ErrKeyRequired],
	// instead of sending it at most once.
	RequireKey bool

	// KeyHeader is the metadata entry that carries the key.
	// Empty is "idempotency-key".
	KeyHeader string

	// KeyRetention is how long the service remembers a key. Zero is long enough.
	KeyRetention time.Duration
}

// DialOptions is [Interceptor.DialOptions] for an Interceptor with only a policy.
func DialOptions(p retry.Policy) []grpc.DialOption {
	return Interceptor{Policy: p}.DialOptions()
}

// DialOptions returns the options that install i. They also turn off the retry
// policy of any service config, which would multiply the attempts unseen.
// Interceptors chained before these run once for a call, and those after them
// once for each attempt.
func (i Interceptor) DialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithChainUnaryInterceptor(i.Unary),
		grpc.WithChainStreamInterceptor(i.Stream),
		grpc.WithDisableRetry(),
	}
}

// Unary is a [grpc.UnaryClientInterceptor], for a chain built by hand.
// Dial with [grpc.WithDisableRetry] too.
func (i Interceptor) Unary(ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
) error {
	c := i.newCall(method, opts)
	err := c.do(ctx, request, func(ctx context.Context) error {
		w := newWitness()
		return w.explain(invoke(ctx, method, request, reply, conn, w.join(c.opts)...), c.policy.Classifier)
	})
	c.finish(err)
	return err
}

// Stream is a [grpc.StreamClientInterceptor], for a chain built by hand.
// Dial with [grpc.WithDisableRetry] too.
func (i Interceptor) Stream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn,
	method string, streamer grpc.Streamer, opts ...grpc.CallOption,
) (grpc.ClientStream, error) {
	o := &opener{call: i.newCall(method, opts), caller: ctx, desc: desc, conn: conn, streamer: streamer}
	if desc.ClientStreams {
		return o.openOnce()
	}
	return newServerStream(o), nil
}

// Idempotent returns a call option which declares that making the call twice is
// the same as making it once.
func Idempotent() grpc.CallOption { return idempotentOption{} }

// WithKey returns a call option that sends key with every attempt, and declares
// that the server drops repeats of it. If the outgoing metadata holds another
// key, the call is refused with [retry.ErrInvalid].
func WithKey(key retry.Key) grpc.CallOption { return keyOption{key: key} }

// WithPolicy returns a call option that replaces the whole of
// [Interceptor.Policy], its Observe and Throttle included.
func WithPolicy(p retry.Policy) grpc.CallOption { return policyOption{policy: p} }

type idempotentOption struct{ grpc.EmptyCallOption }

type keyOption struct {
	grpc.EmptyCallOption
	key retry.Key
}

type policyOption struct {
	grpc.EmptyCallOption
	policy retry.Policy
}
