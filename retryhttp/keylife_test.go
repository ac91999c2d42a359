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
