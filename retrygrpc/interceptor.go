package retrygrpc

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// Interceptor retries the calls of a client connection. The zero value works,
// and it is safe to copy and to share between connections.
type Interceptor struct {
	// Policy applies to every call that has no [WithPolicy] option. If it has no
	// Name, a method whose proto file is linked in gives its own.
	Policy retry.Policy

	// PolicyFor, if set, returns the policy for a call of "/package.Service/Method",
	// in place of Policy. [WithPolicy] still comes first.
	PolicyFor func(method string) retry.Policy

	// Idempotent, if set, names more methods that are safe to repeat, for a
	// service whose proto file does not say. It receives "/package.Service/Method".
	Idempotent func(method string) bool

	// ReadOnly, if set, names more methods that have no effect at all, as
	// NO_SIDE_EFFECTS does in a proto file. They are idempotent, and can be hedged.
	ReadOnly func(method string) bool

	// Hedger, if set, repeats a unary call of a read-only method when its reply is slow,
	// as [retry.Hedge] does. The reply and the Header, Trailer and Peer options get what
	// the first success received, and the other attempts are cancelled. A call with a
	// key, or whose messages are not protobuf messages, is not hedged. A hedge reaches
	// another backend only under a balancer such as round_robin.
	Hedger *retry.Hedger

	// Breaker, if set, returns the breaker for a connection's target, in place of the
	// policy's. See [BreakerPerTarget]. A call that a breaker refuses has the code
	// Unavailable, and matches [retry.ErrOpen]. Internal, DataLoss and the retryable codes
	// but Aborted count against it. Aborted, AlreadyExists and rejections show health.
	Breaker func(target string) *retry.Breaker

	// AddKey declares that the service drops repeats of a key. A write without
	// one gets the key of the enclosing op, or else a new one. Client streams get none.
	AddKey bool

	// RequireKey refuses a write that has no key with [retry.ErrKeyRequired],
	// instead of sending it at most once.
	RequireKey bool

	// KeyHeader is the metadata entry that carries the key.
	// Empty is "idempotency-key".
	KeyHeader string

	// KeyRetention is how long the service remembers a key, counted from its first
	// use in the call or in an op around it. Zero is long enough.
	KeyRetention time.Duration

	retriesDisabled bool // DialOptions installed it
}

// BreakerPerTarget returns a function for [Interceptor.Breaker] that keeps one breaker
// for each target, so that an outage of one does not stop calls to the others. It calls
// newBreaker once for each; if that is nil, each gets a zero [retry.Breaker].
// Past 4,096 targets, a new one displaces one that is little used.
func BreakerPerTarget(newBreaker func() *retry.Breaker) func(target string) *retry.Breaker {
	return adapter.PerTarget(newBreaker)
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
	i.retriesDisabled = true
	return []grpc.DialOption{
		grpc.WithChainUnaryInterceptor(i.Unary),
		grpc.WithChainStreamInterceptor(i.Stream),
		grpc.WithDisableRetry(),
	}
}

// Unary is a [grpc.UnaryClientInterceptor], for a chain built by hand. Dial with
// [grpc.WithDisableRetry] too. It cannot see that, so if the service config has a
// retry policy for the method, it takes no status for proof that nothing happened.
func (i Interceptor) Unary(ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
) error {
	c := i.newCall(conn, method, opts)
	err := c.unary(ctx, request, reply, func(ctx context.Context, request, reply any, opts []grpc.CallOption) error {
		w := newWire()
		err := invoke(ctx, method, request, reply, conn, w.join(opts)...)
		if status.Code(err) == codes.Canceled && timedOut(ctx) {
			err = contextError(ctx)
		}
		return w.explain(err, c)
	})
	c.finish(err)
	return err
}

// Stream is a [grpc.StreamClientInterceptor], for a chain built by hand. See [Interceptor.Unary].
func (i Interceptor) Stream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn,
	method string, streamer grpc.Streamer, opts ...grpc.CallOption,
) (grpc.ClientStream, error) {
	o := &opener{call: i.newCall(conn, method, opts), caller: ctx, desc: desc, streamer: streamer}
	if desc.ClientStreams {
		return o.openOnce()
	}
	return newServerStream(o), nil
}

// Idempotent returns a call option which declares that making the call twice is
// the same as making it once.
func Idempotent() grpc.CallOption { return idempotentOption{} }

// WithKey returns a call option that sends key with every attempt, and declares
// that the server drops repeats of it. It replaces a key that was forwarded from the incoming
// metadata. If the outgoing metadata holds any other, the call is refused with [retry.ErrInvalid].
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
