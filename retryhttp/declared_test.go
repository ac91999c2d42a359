package retryhttp_test

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

func TestAPutInsideAtMostOnceIsSentOnce(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t)
		for _, method := range []string{"PUT", "DELETE"} {
			for _, client := range []*http.Client{o.client(retryhttp.Transport{AddKey: true, RequireKey: true}), o.guarded(retryhttp.Guard{})} {
				o.warm(t, 1)
				o.play(drop, reply(200))
				err := retry.Policy{MaxAttempts: 1}.Do(t.Context(), retry.AtMostOnce(sdk(client, 3, method, o.URL)))
				assert.ErrorIs(t, err, retry.ErrUncertain)
				assert.Len(t, o.received(), 1)

				o.play(reply(429), reply(200))
				assert.NoError(t, instant.Do(t.Context(), retry.AtMostOnce(sdk(client, 1, method, o.URL))))
			}
		}
	})
}

func TestSomethingNearerMayDeclareThePutSafe(t *testing.T) {
	o := protocol(1).serve(t)
	put := func(tr retryhttp.Transport, header ...string) func(context.Context) error {
		return func(ctx context.Context) error { return call(o.client(tr), request(ctx, "PUT", o.URL, "x", header...)) }
	}
	for name, run := range map[string]func(context.Context) error{
		"the transport": put(retryhttp.Transport{Idempotent: func(*http.Request) bool { return true }}),
		"a key":         put(retryhttp.Transport{}, keyHeader, "k"),
		"an op":         func(ctx context.Context) error { return instant.Do(ctx, retry.Idempotent(put(retryhttp.Transport{}))) },
	} {
		o.play(drop, reply(200))
		assert.NoError(t, instant.Do(t.Context(), retry.AtMostOnce(run)), name)
	}
}

func TestAWriteInDoubtGoesAgainOnlyUnderItsKey(t *testing.T) {
	o := protocol(1).serve(t)
	single := retry.Policy{MaxAttempts: 1}
	post := func(client *http.Client, key func() retry.Key) func(context.Context) error {
		return func(ctx context.Context) error {
			return call(client, request(ctx, "POST", o.URL, "x", keyHeader, string(key())))
		}
	}
	none := func() retry.Key { return "" }
	onlyAtFirst := func() retry.Key { return []retry.Key{"k", ""}[len(o.received())] }
	transport, guard := o.client(retryhttp.Transport{Policy: single}), o.guarded(retryhttp.Guard{})
	for name, run := range map[string]func(context.Context) error{
		"a new key":     post(transport, retry.NewKey),
		"an SDK's":      post(guard, retry.NewKey),
		"AddKey":        post(o.client(retryhttp.Transport{Policy: single, AddKey: true}), none),
		"no key at all": post(transport, onlyAtFirst),
		"a nested op's": func(ctx context.Context) error {
			key := retry.NewKey()
			return single.Do(ctx, keyed(key, post(transport, func() retry.Key { return key })))
		},
	} {
		for _, lose := range []http.HandlerFunc{drop, reply(504), truncate} {
			o.play(lose, reply(200))
			o.base.CloseIdleConnections() // after the loss of a reused one, a Guard sends it again under its key
			err := instant.Do(t.Context(), retry.Idempotent(run))
			assert.ErrorIs(t, err, retry.ErrUncertain, name)
			assert.ErrorContains(t, err, "under another", name)
			assert.Len(t, o.received(), 1, name)
		}
		o.play(reply(429), reply(200))
		assert.NoError(t, instant.Do(t.Context(), retry.Idempotent(run)), name)
	}
}

func TestAKeyThatAddKeyMadeUpStopsAnOpThatItCannotFind(t *testing.T) {
	o := protocol(1).serve(t)
	for name, steps := range map[string][]http.HandlerFunc{
		"a 504": {reply(504)}, "a cut body": {truncate}, "a failing page": {byPath(redirectTo(303, "/page"), reply(503))},
	} {
		for key, sends := range map[string]int{"": 1, "steady": 3} {
			o.play(steps...)
			client := o.client(retryhttp.Transport{AddKey: true, Policy: retry.Policy{MaxAttempts: 1}})
			err := instant.Do(t.Context(), retry.Idempotent(func(context.Context) error {
				return call(client, request(t.Context(), "POST", o.URL, "x", keyHeader, key))
			}))
			assert.Error(t, err, name)
			assert.Equal(t, sends, o.posts(), "%s, key %q", name, key)
		}
	}
}

func TestOtherWritesGoOnBesideOneInDoubt(t *testing.T) {
	o := protocol(1).serve(t, reply(200), drop, reply(200))
	client := o.client(retryhttp.Transport{Policy: retry.Policy{MaxAttempts: 1}})
	err := instant.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		order := func(key, item string) error { return call(client, request(ctx, "POST", o.URL, item, keyHeader, key)) }
		if err := errors.Join(order("1", "tea"), order("2", "tea"), order("3", "jam")); err != nil {
			return err
		}
		return order("4", "tea")
	}))
	assert.NoError(t, err)
	assert.Equal(t, []string{"1", "2", "3", "1", "2", "3", "4"}, o.keys())
}
