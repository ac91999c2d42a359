package pairs_test

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/retry/retry"
	"github.com/retry/retry/retrygrpc"
	"github.com/retry/retry/retryhttp"
)

// A kind says what a second copy of a request would do.
type kind string

const (
	read    kind = "read"
	keyed   kind = "keyed"
	keyless kind = "keyless"
)

const orderKey retry.Key = "order-42"

// A step is a way to call with all that is inside it, or one plain request.
type step func(context.Context, request) error

// A way is one way to call.
type way struct {
	name    string
	call    func(layer, context.Context, request) error
	sends   []kind // the requests that it can honestly make itself
	adapter bool   // it is given a request, and not an op
	addsKey bool
	hedges  bool
}

// declares reports whether w runs an op that is declared for this kind of request.
func (w way) declares(k kind) bool { return !w.adapter && w.sends[0] == k }

func (w way) failsOver() bool { return strings.HasSuffix(w.name, "Failover") }

func (w way) isGRPC() bool { return strings.HasPrefix(w.name, "gRPC") }

var anyKind = []kind{read, keyed, keyless}

var ways = []way{
	{name: "Get", call: layer.get, sends: []kind{read}},
	{name: "Send", call: layer.send, sends: []kind{keyed}},
	{name: "SendOnce", call: layer.sendOnce, sends: []kind{keyless}},
	{name: "Poll", call: layer.poll, sends: []kind{read}},
	{name: "Failover", call: layer.failover, sends: []kind{read}},
	{name: "keyed Failover", call: layer.failover, sends: []kind{keyed}},
	{name: "at-most-once Failover", call: layer.failover, sends: []kind{keyless}},
	{name: "Hedge", call: layer.hedge, sends: []kind{read}, hedges: true},
	{name: "Transport", call: layer.transport, sends: anyKind, adapter: true},
	{name: "Transport with Hedger", call: layer.transport, sends: []kind{read}, adapter: true, hedges: true},
	{name: "Transport with AddKey", call: layer.transport, sends: []kind{keyless}, adapter: true, addsKey: true},
	{name: "Guard", call: layer.guard, sends: anyKind, adapter: true},
	{name: "gRPC", call: layer.unary, sends: anyKind, adapter: true},
	{name: "gRPC with Hedger", call: layer.unary, sends: []kind{read}, adapter: true, hedges: true},
}

// A layer is a way to call, set up for one run.
type layer struct {
	way
	net    *network
	policy retry.Policy
	hedger *retry.Hedger
	spare  map[string]string // for each receiver, the one that a Failover tries next
	rounds []string          // the item that each round of a Poll asks for; "" is the request's own
	next   step              // what runs inside it
	inside *way              // the way that next is; nil for a plain request
}

func (l layer) run(ctx context.Context, r request) error { return l.call(l, ctx, r) }

func (l layer) op(r request) func(context.Context) (any, error) {
	return func(ctx context.Context) (any, error) { return nil, l.next(ctx, r) }
}

func (l layer) get(ctx context.Context, r request) error {
	_, err := retry.Get(ctx, l.policy, l.op(r))
	return err
}

func (l layer) send(ctx context.Context, r request) error {
	_, err := retry.Send(ctx, l.policy, cmp.Or(r.key, orderKey), func(ctx context.Context, _ retry.Key) (any, error) { return l.op(r)(ctx) })
	return err
}

func (l layer) sendOnce(ctx context.Context, r request) error {
	_, err := retry.SendOnce(ctx, l.policy, l.op(r))
	return err
}

func (l layer) poll(ctx context.Context, r request) error {
	rounds := l.rounds
	_, err := retry.Poll(ctx, l.policy, func(ctx context.Context) (_ any, done bool, _ error) {
		if err := l.next(ctx, r.part(rounds[0])); err != nil {
			return nil, false, err
		}
		rounds = rounds[1:]
		return nil, len(rounds) == 0, nil
	})
	return err
}

func (l layer) failover(ctx context.Context, r request) error {
	second := r
	second.receiver = l.spare[r.receiver]
	return l.policy.Do(ctx, retry.Failover(declare(l.sends[0], r, l.next), declare(l.sends[0], second, l.next)))
}

// declare returns the op for a kind of request.
func declare(k kind, r request, next step) retry.Op {
	op := retry.Op{Run: func(ctx context.Context) error { return next(ctx, r) }, Idempotent: k == read, AtMostOnce: k == keyless}
	if k == keyed {
		op.Key = cmp.Or(r.key, orderKey)
	}
	return op
}

func (l layer) hedge(ctx context.Context, r request) error {
	r.options = nil // grpc-go writes to them, so overlapping attempts cannot share them
	_, err := retry.Hedge(ctx, l.policy, l.hedger, l.op(r))
	return err
}

func (l layer) transport(ctx context.Context, r request) error {
	return r.sendThrough(ctx, &retryhttp.Transport{Base: l.base(r), Policy: l.policy, AddKey: l.addsKey, Hedger: l.hedger})
}

// guard is an SDK whose own loop repeats any request, writes too, after anything but a 404.
func (l layer) guard(ctx context.Context, r request) error {
	sdk := func(ctx context.Context, r request) error {
		for tries := 1; ; tries++ {
			err := r.sendThrough(ctx, &retryhttp.Guard{Base: l.base(r)})
			s, _ := errors.AsType[*retry.StatusError](err)
			if err == nil || s != nil && s.Code == http.StatusNotFound || tries == l.policy.MaxAttempts {
				return err
			}
			time.Sleep(l.policy.Backoff.Delay(tries, 0))
		}
	}
	if _, inOp := retry.AttemptFrom(ctx); inOp {
		return sdk(ctx, r)
	}
	return l.policy.Do(ctx, declare(r.kind, r, sdk)) // a Guard works for the op around it, so it needs one
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// base returns the network, or a middleware that hands each request to the way inside.
func (l layer) base(r request) http.RoundTripper {
	if l.inside == nil {
		return l.net.http
	}
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		if req.Body != nil {
			req.Body.Close()
		}
		r := r
		if r.key = retry.Key(req.Header.Get(keyHeader)); r.key != "" {
			r.kind = keyed
		}
		if l.inside.isGRPC() {
			r.key = r.key.Step("grpc") // it is another request
		}
		resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody, Request: req}
		err := l.next(req.Context(), r)
		if s, isStatus := errors.AsType[*retry.StatusError](err); isStatus && l.inside.adapter {
			resp.StatusCode, resp.Header = s.Code, s.Header // as it would come from a Base that is a Transport
		} else if err != nil {
			return nil, err
		}
		return resp, nil
	})
}

func (l layer) unary(ctx context.Context, r request) error {
	invoke := l.net.invoke
	if l.inside != nil { // it runs in the next interceptor of the chain
		invoke = func(ctx context.Context, _ string, _, _ any, _ *grpc.ClientConn, options ...grpc.CallOption) error {
			r := r
			r.options = options
			return l.next(metadata.NewOutgoingContext(ctx, nil), r) // r has the key
		}
	}
	options := r.options
	if r.key != "" {
		options = append([]grpc.CallOption{retrygrpc.WithKey(r.key)}, options...)
	}
	interceptor := retrygrpc.Interceptor{Policy: l.policy, Hedger: l.hedger, ReadOnly: func(string) bool { return r.kind == read }}
	return interceptor.Unary(ctx, r.method(), new(emptypb.Empty), new(emptypb.Empty), l.net.conns[r.receiver], invoke, options...)
}
