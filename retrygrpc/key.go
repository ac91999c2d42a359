package retrygrpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/metadata"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

func (c *call) keyHeader() string {
	return strings.ToLower(cmp.Or(c.settings.KeyHeader, "idempotency-key"))
}

// keysIn returns the keys in ctx's outgoing metadata. The forwarded ones came with the
// call that ctx's server is handling.
func (c *call) keysIn(ctx context.Context) (own, forwarded []string) {
	for _, key := range metadata.ValueFromOutgoingContext(ctx, c.keyHeader()) {
		if slices.Contains(metadata.ValueFromIncomingContext(ctx, c.keyHeader()), key) {
			forwarded = append(forwarded, key)
		} else {
			own = append(own, key)
		}
	}
	return own, forwarded
}

// withoutForwardedKey returns the context for a read, which has no use for its caller's key.
func (c *call) withoutForwardedKey(ctx context.Context) context.Context {
	if own, forwarded := c.keysIn(ctx); len(forwarded) > 0 {
		return withEntry(ctx, c.keyHeader(), own...)
	}
	return ctx
}

// chooseKey settles the call's key. It returns the context that carries it, or why the call cannot be sent.
func (c *call) chooseKey(ctx context.Context) (context.Context, *adapter.Ending) {
	own, forwarded := c.keysIn(ctx)
	keys, honoured := slices.Concat(own, c.keys), true
	op, _ := retry.AttemptFrom(ctx)
	switch keyless := c.request.Kind == adapter.Keyless; {
	case len(keys) > 0:
	case keyless && c.settings.AddKey && op.Key != "":
		keys = []string{string(op.Key)}
	case len(forwarded) > 0: // its sender spoke of this server, and not of the next
		keys = slices.Clone(forwarded)
		honoured = c.settings.AddKey || c.settings.RequireKey || adapter.Owns(ctx, retry.Key(keys[0]))
	case keyless && c.settings.AddKey:
		keys, c.request.NewKey = []string{string(retry.NewKey())}, true
	case keyless && c.settings.RequireKey:
		keys = []string{""}
	default:
		return ctx, nil
	}

	key := keys[0]
	switch {
	case len(slices.Compact(keys)) > 1:
		return ctx, &adapter.Ending{Reason: retry.ErrInvalid, Why: "not sent: the call has two different idempotency keys", Advice: "give it one"}
	case key == "" && !honoured:
		return ctx, nil
	case key == "":
		return ctx, &adapter.Ending{
			Reason: retry.ErrKeyRequired, Why: "not sent: this write has no idempotency key",
			Advice: fmt.Sprintf("pass retrygrpc.WithKey, or set %q in its metadata", c.keyHeader()),
		}
	case honoured:
		c.request.Kind, c.request.Key = adapter.Keyed, retry.Key(key)
	}

	var refusal *adapter.Ending
	switch {
	case slices.Contains(forwarded, key):
		refusal = c.bindKey(ctx, key, metadata.ValueFromIncomingContext)
	case slices.Contains(own, key):
		refusal = c.bindKey(ctx, key, metadata.ValueFromOutgoingContext)
	}
	return withEntry(ctx, c.keyHeader(), key), refusal
}

// bindKey ties a key that lookUp finds in ctx to this request. It goes with every call under
// that context, and a receiver would drop a second write as a repeat of the first.
func (c *call) bindKey(ctx context.Context, key string, lookUp metadataReader) *adapter.Ending {
	if c.request.Digest == nil {
		return nil // reads may share a key
	}
	b := bindingOf(slotOf(ctx, lookUp, c.keyHeader(), key), key, c.request.Target)
	if !b.take(c.request.Digest()) {
		return &adapter.Ending{
			Reason: retry.ErrKeyConflict,
			Why:    "not sent: the idempotency key in the context's metadata has already gone there with another request",
			Advice: "give each write its own Key.Step with retrygrpc.WithKey, and name reads in Interceptor.ReadOnly",
		}
	}
	// Client streams all look alike, so only an op with this key may repeat one that has succeeded.
	once := c.clientStream && !adapter.Owns(ctx, retry.Key(key))
	c.onFinish = append(c.onFinish, func(err error) {
		if e, failed := errors.AsType[*retry.Error](err); failed && e.Effect == retry.EffectNone {
			b.release()
		} else if err == nil && once {
			b.spend()
		}
	})
	return nil
}
