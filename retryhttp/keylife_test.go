package retryhttp_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

// In these tests a key lasts a minute, and an op's attempts are at 0s, 40s, 80s and so on.

func every40s() retry.Policy {
	return retry.Policy{MaxAttempts: 9, Backoff: retry.Constant(40 * time.Second), Clock: retrytest.NewClock()}
}

func postKeyed(client *http.Client, url string) func(context.Context) error {
	return func(ctx context.Context) error { return call(client, request(ctx, "POST", url, "x", keyHeader, "k")) }
}

func TestKeysLifeCountsFromItsFirstUseWhereverItIsSet(t *testing.T) {
	once := retry.Policy{MaxAttempts: 1}
	for name, c := range map[string]struct {
		op        retry.Op
		retention time.Duration // the transport's
	}{
		"on the op":                          {retry.Op{Key: "k", KeyRetention: time.Minute}, 0},
		"on the transport, in a keyed op":    {retry.Op{Key: "k"}, time.Minute},
		"on the transport, in an idempotent": {retry.Op{Idempotent: true}, time.Minute},
	} {
		o := protocol(1).serve(t, reply(429), reply(504), reply(200))
		c.op.Run = postKeyed(o.client(retryhttp.Transport{Policy: once, KeyRetention: c.retention}), o.URL)
		assert.ErrorIs(t, every40s().Do(t.Context(), c.op), retry.ErrUncertain, name)
		assert.Len(t, o.received(), 2, name)
	}
}

func TestRedirectIsFollowedPastAKeysLife(t *testing.T) {
	for name, c := range map[string]struct {
		before, after http.HandlerFunc
		want          error
	}{
		"after refusals":               {reply(429), reply(200), nil},
		"after Reconcile finds none":   {reply(504), reply(200), nil},
		"but is not repeated in doubt": {reply(429), reply(504), retry.ErrUncertain},
	} {
		o := protocol(1).serve(t, c.before, c.before, redirectTo(307, "/moved"), c.after)
		op := retry.Op{Key: "k", KeyRetention: time.Minute, Run: postKeyed(o.client(retryhttp.Transport{Policy: retry.Policy{MaxAttempts: 1}}), o.URL)}
		op.Reconcile = func(context.Context) (retry.Effect, error) {
			if len(o.received()) < 4 {
				return retry.EffectNone, nil
			}
			return retry.EffectUnknown, nil
		}
		assert.ErrorIs(t, every40s().Do(t.Context(), op), c.want, name)
		assert.Len(t, o.received(), 4, name)
	}
}

func TestKeyMayBeUsedAgainAfterASuccessPastItsLife(t *testing.T) {
	for name, life := range map[string]struct{ op, transport time.Duration }{"the op's": {op: time.Minute}, "the transport's": {transport: time.Minute}} {
		for _, before := range []http.HandlerFunc{reply(429), reply(504)} {
			for gap, want := range map[time.Duration]error{time.Second: nil, time.Minute: retry.ErrUncertain} {
				p, once := every40s(), retry.Policy{MaxAttempts: 1}
				a, b := protocol(1).serve(t, before, before, redirectTo(307, "/moved"), reply(200)), protocol(1).serve(t, reply(200))
				stacked := &http.Client{Transport: &retryhttp.Guard{Base: a.client(retryhttp.Transport{Policy: once, KeyRetention: life.transport}).Transport}}
				op := retry.Op{Key: "k", KeyRetention: life.op, Run: func(ctx context.Context) error {
					if err := postKeyed(stacked, a.URL)(ctx); err != nil {
						return err
					}
					require.NoError(t, p.Clock.Sleep(ctx, gap))
					return postKeyed(b.client(retryhttp.Transport{Policy: once}), b.URL)(ctx)
				}}
				op.Reconcile = func(context.Context) (retry.Effect, error) {
					if len(a.received()) < 3 {
						return retry.EffectNone, nil
					}
					return retry.EffectUnknown, nil
				}
				assert.ErrorIs(t, p.Do(t.Context(), op), want, name)
				assert.Len(t, a.received(), 4, name)
				assert.Equal(t, want == nil, len(b.received()) == 1, name)
			}
		}
	}
}

func TestRefusalByOneReceiverDoesNotShortenAnothersRetention(t *testing.T) {
	p := every40s()
	a, b := protocol(1).serve(t, reply(429)), protocol(1).serve(t, reply(504), reply(504), reply(200))
	require.NoError(t, p.Do(t.Context(), keyed("k", func(ctx context.Context) error {
		require.Error(t, postKeyed(a.client(retryhttp.Transport{Policy: retry.Policy{MaxAttempts: 1}, KeyRetention: time.Minute}), a.URL)(ctx))
		return postKeyed(b.client(retryhttp.Transport{Policy: p, KeyRetention: 24 * time.Hour}), b.URL)(ctx)
	})))
	assert.Len(t, b.received(), 3)
}

func TestRedirectThatIsFollowedOutOfSightIsAUseOfTheKey(t *testing.T) {
	o := protocol(1).serve(t, redirectTo(307, "/moved"))
	client := o.client(retryhttp.Transport{KeyRetention: time.Minute})
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	err := every40s().Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		resp, err := client.Do(request(ctx, "POST", o.URL, "x", keyHeader, "k"))
		if err != nil {
			return err
		}
		require.NoError(t, resp.Body.Close())
		return retry.Transient(assert.AnError)
	}))
	assert.ErrorIs(t, err, retry.ErrUncertain)
	assert.Len(t, o.received(), 2)
}
