package retryhttp_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// service starts a server under Handler that does some work, and then answers.
func service(t *testing.T, work func(*http.Request), answer http.HandlerFunc) *origin {
	t.Helper()
	return protocol(1).listen(t, retryhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		work(r)
		answer(w, r)
	})))
}

func TestEveryRefusalAfterAWriteIsUncertain(t *testing.T) {
	answers := []http.HandlerFunc{reply(403, "Retry-After", "0"), reply(400, "X-Should-Retry", "true"), redirectTo(307, "/"), redirectTo(308, "/")}
	for _, status := range []int{400, 401, 402, 404, 412, 422, 429, 451} {
		answers = append(answers, reply(status))
	}
	bank := protocol(1).serve(t)
	for i, answer := range answers {
		shop := service(t, func(r *http.Request) {
			assert.NoError(t, call(bank.client(retryhttp.Transport{}), request(r.Context(), "POST", bank.URL, "")))
		}, answer)
		for _, client := range []*http.Client{shop.client(retryhttp.Transport{}), shop.guarded(retryhttp.Guard{})} {
			bank.play(reply(200))
			err := instant.Do(t.Context(), retry.AtMostOnce(sdk(client, 3, "POST", shop.URL)))
			assert.ErrorIs(t, err, retry.ErrUncertain, i)
			assert.NotContains(t, err.Error(), "try again", i)
			assert.Len(t, bank.received(), 1, i)
		}
		bank.play(reply(200))
		assert.ErrorIs(t, call(shop.client(retryhttp.Transport{}), request(t.Context(), "POST", shop.URL, "x")), retry.ErrUncertain, i)
		assert.Len(t, bank.received(), 1, i)
	}
}

func TestAPageThatFailsDoesNotRepeatWhatARedirectCallsFinal(t *testing.T) {
	bank, pages := protocol(1).serve(t), plainOrigin(t)
	shop := service(t, func(r *http.Request) {
		assert.NoError(t, instant.Do(r.Context(), retry.AtMostOnce(sdk(bank.client(retryhttp.Transport{}), 1, "POST", bank.URL))))
	}, redirectTo(303, pages.URL))
	client := shop.client(retryhttp.Transport{Policy: retry.Policy{MaxAttempts: 1}})
	for _, method := range []string{"POST", "GET"} {
		send := sdk(client, 1, method, shop.URL, keyHeader, "k")
		bank.play(reply(200))
		pages.play(reply(503))
		assert.ErrorIs(t, instant.Do(t.Context(), keyed("k", send)), retry.ErrUncertain, method)
		assert.Len(t, bank.received(), 1, method)

		pages.play(reply(200))
		assert.NoError(t, instant.Do(t.Context(), keyed("k", send)), method)
	}
}

func TestARefusalAfterATokenCheckStaysOne(t *testing.T) {
	tokens := protocol(1).serve(t, reply(200))
	check := sdk(tokens.client(retryhttp.Transport{}), 1, "POST", tokens.URL)
	for name, work := range map[string]func(context.Context) error{
		"in an idempotent op": func(ctx context.Context) error { return instant.Do(ctx, retry.Idempotent(check)) },
		"in a new workflow":   func(ctx context.Context) error { return check(retry.NewWorkflow(ctx)) },
		"declared":            sdk(tokens.client(retryhttp.Transport{Idempotent: func(*http.Request) bool { return true }}), 1, "POST", tokens.URL),
	} {
		shop := service(t, func(r *http.Request) { assert.NoError(t, work(r.Context())) }, reply(403))
		err := call(shop.client(retryhttp.Transport{}), request(t.Context(), "POST", shop.URL, "x"))
		assert.Equal(t, retry.EffectNone, callError(t, err).Effect, name)
	}
}

func TestWhichRequestFollowsAnUncertainRedirect(t *testing.T) {
	for _, c := range []struct {
		method, key, doubt string
		followed           bool
	}{
		{"POST", "", "true", false}, {"POST", "k", "true", true}, {"PUT", "", "true", true}, {"GET", "", "true", true},
		{"POST", "k", "final", false}, {"PUT", "", "Final", false}, {"GET", "", "final", true},
	} {
		o := protocol(1).serve(t, reply(307, "Location", "/elsewhere", "Outcome-Uncertain", c.doubt), reply(200))
		err := call(o.client(retryhttp.Transport{}), request(t.Context(), c.method, o.URL, "x", keyHeader, c.key))
		assert.Equal(t, c.followed, len(o.received()) == 2, c)
		assert.Equal(t, c.followed, err == nil, c)
		assert.Equal(t, !c.followed, errors.Is(err, retry.ErrUncertain), c)
	}
}

func TestAReadIgnoresAServersDoubt(t *testing.T) {
	o := protocol(1).serve(t)
	for _, client := range []*http.Client{o.client(retryhttp.Transport{Policy: retry.Policy{MaxAttempts: 1}}), o.guarded(retryhttp.Guard{}), o.Client()} {
		o.play(reply(429, "Outcome-Uncertain", "true"), reply(200))
		assert.NoError(t, instant.Do(t.Context(), retry.AtMostOnce(func(ctx context.Context) error {
			return call(client, request(ctx, "GET", o.URL, ""))
		})))
	}
}

func TestNoCallerRepeatsWhatNoOpCould(t *testing.T) {
	first, second := protocol(1).serve(t), protocol(1).serve(t)
	post := func(o *origin, key string) func(context.Context) error {
		return func(ctx context.Context) error {
			return call(o.client(retryhttp.Transport{}), request(ctx, "POST", o.URL, "x", keyHeader, key))
		}
	}
	for name, op := range map[string]func(key string) retry.Op{
		"a failover under the caller's key": func(key string) retry.Op {
			return retry.Failover(keyed(retry.Key(key), post(first, key)), keyed(retry.Key(key), post(second, key)))
		},
		"an at-most-once op": func(string) retry.Op { return retry.AtMostOnce(post(first, "")) },
		"a commit": func(key string) retry.Op {
			return retry.Idempotent(func(ctx context.Context) error {
				require.NoError(t, retry.Commit(ctx))
				return post(first, key)(ctx)
			})
		},
	} {
		gateway := service(t, func(r *http.Request) { _ = instant.Do(r.Context(), op("k")) }, reply(503))
		proxy := protocol(1).proxyTo(t, gateway)
		forever := retry.Policy{MaxAttempts: retry.Unlimited, Budget: 20, Backoff: retry.Constant(0)}
		for _, method := range []string{"POST", "PUT"} {
			for _, client := range []*http.Client{proxy.client(retryhttp.Transport{}), proxy.guarded(retryhttp.Guard{}), proxy.Client()} {
				first.play(reply(500), reply(429))
				second.play(reply(200))
				err := forever.Do(t.Context(), keyed("k", func(ctx context.Context) error {
					return call(client, request(ctx, method, proxy.URL, "x", keyHeader, "k"))
				}))
				assert.ErrorIs(t, callError(t, err).Reason, retry.ErrUncertain, name)
				assert.Len(t, first.received(), 1, name)
				assert.Empty(t, second.received(), name)
			}
		}
	}
}

func TestAGuardKeepsAnSDKFromRepeatingAfterAFinalAnswer(t *testing.T) {
	o := protocol(1).serve(t)
	for _, method := range []string{"PUT", "POST", "GET"} {
		o.play(reply(503, "Outcome-Uncertain", "final"))
		err := instant.Do(t.Context(), retry.Idempotent(sdk(o.guarded(retryhttp.Guard{}), 3, method, o.URL)))
		assert.ErrorIs(t, err, retry.ErrUncertain)
		assert.Len(t, o.received(), 1, method)
	}
}

func proxyTo(t *testing.T, o *origin, p retry.Policy) http.Handler {
	t.Helper()
	target, err := url.Parse(o.URL)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = o.client(retryhttp.Transport{Policy: p}).Transport
	return proxy
}

func TestProxiesDoNotMultiplyAnyStatusThatIsRetried(t *testing.T) {
	policy := retry.Policy{Classifier: retry.RetryStatuses(425)}
	bottom := protocol(1).serve(t)
	top := bottom
	for range 4 {
		top = protocol(1).listen(t, retryhttp.Handler(proxyTo(t, top, policy)))
	}
	for i, answer := range []http.HandlerFunc{
		reply(408), reply(403, "Retry-After", "0"), reply(409), reply(413, "Retry-After", "0"), reply(400, "X-Should-Retry", "true"), reply(425),
	} {
		bottom.play(answer)
		assert.ErrorIs(t, call(top.client(retryhttp.Transport{Policy: policy}), request(t.Context(), "POST", top.URL, "", keyHeader, "k")), retry.ErrExhausted, i)
		assert.Len(t, bottom.received(), 3, i)
	}
}

func TestAWriteThatWasOnlyPassedOnIsNoEffectOfAServer(t *testing.T) {
	o := protocol(1).serve(t)
	gateway := protocol(1).listen(t, retryhttp.Handler(proxyTo(t, o, retry.Policy{})))
	client := gateway.client(retryhttp.Transport{})
	for _, code := range []int{307, 308} {
		o.play(redirectTo(code, "/orders/"), reply(200))
		assert.NoError(t, call(client, request(t.Context(), "POST", gateway.URL+"/orders", "x")), code)
		assert.Len(t, o.received(), 2, code)
	}

	shop := service(t, func(r *http.Request) {
		_ = call(o.client(retryhttp.Transport{}), request(r.Context(), "POST", o.URL, "x", keyHeader, "k"))
	}, reply(422))
	moved := redirectTo(307, "/orders/")
	for name, c := range map[string]struct {
		steps     []http.HandlerFunc
		uncertain bool
	}{
		"and refused":          {[]http.HandlerFunc{moved, reply(422)}, false},
		"and carried out":      {[]http.HandlerFunc{moved, reply(200)}, true},
		"and lost":             {[]http.HandlerFunc{moved, drop}, true},
		"after a lost reply":   {[]http.HandlerFunc{drop, moved, reply(422)}, true},
		"by a server in doubt": {[]http.HandlerFunc{reply(307, "Location", "/orders/", "Outcome-Uncertain", "true"), reply(422)}, true},
		"to nowhere":           {[]http.HandlerFunc{reply(308)}, true},
	} {
		o.play(c.steps...)
		assertUncertain(t, c.uncertain, call(shop.client(retryhttp.Transport{}), request(t.Context(), "POST", shop.URL, "x")), name)
	}
}

func TestAGuardsRefusalAfterAConflictDoesNotInviteMoreRetries(t *testing.T) {
	bottom := protocol(1).serve(t, reply(409))
	guarded := bottom.guarded(retryhttp.Guard{})
	service := protocol(1).listen(t, retryhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = instant.Do(r.Context(), retry.Idempotent(func(ctx context.Context) (err error) {
			for range 2 {
				err = call(guarded, request(ctx, "POST", bottom.URL, "x", keyHeader, "k"))
			}
			return err
		}))
		w.WriteHeader(http.StatusConflict)
	})))
	assert.Error(t, call(service.client(retryhttp.Transport{}), request(t.Context(), "POST", service.URL, "x", keyHeader, "k")))
	assert.Len(t, bottom.received(), 3)
}
