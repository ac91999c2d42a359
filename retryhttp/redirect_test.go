package retryhttp_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

const notAURL = "http://[::1"

func redirectTo(code int, location string) http.HandlerFunc { return reply(code, "Location", location) }

// byPath answers a request to "/" with root, and any other with rest.
func byPath(root, rest http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" {
			root(w, r)
		} else {
			rest(w, r)
		}
	}
}

func (o *origin) posts() int {
	return len(slices.DeleteFunc(o.received(), func(a arrival) bool { return a.method != "POST" }))
}

// plainOrigin is an origin that NewClient can reach.
func plainOrigin(t *testing.T, steps ...http.HandlerFunc) *origin {
	o := &origin{steps: steps}
	o.Server = httptest.NewServer(o)
	t.Cleanup(o.Close)
	return o
}

func TestAnSDKCannotRepeatAWriteByWayOfAnotherNode(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t, redirectTo(307, "/a"), reply(504), redirectTo(307, "/b"), reply(504), redirectTo(307, "/c"), reply(504))

		err := instant.Do(t.Context(), retry.AtMostOnce(sdk(o.guarded(retryhttp.Guard{}), 3, "POST", o.URL)))

		assert.ErrorIs(t, err, retry.ErrUncertain)
		assert.Len(t, o.received(), 2)
	})
}

func TestAWriteWhoseRedirectCannotBeFollowedIsUncertain(t *testing.T) {
	for name, answer := range map[string]http.HandlerFunc{
		"a loop":                 redirectTo(303, "/again"),
		"a bad Location":         redirectTo(303, notAURL),
		"a page's bad Location":  byPath(redirectTo(303, "/page"), redirectTo(302, notAURL)),
		"a page that is missing": byPath(redirectTo(303, "/page"), reply(404)),
	} {
		t.Run(name, func(t *testing.T) {
			o := plainOrigin(t, answer)
			assert.ErrorIs(t, call(retryhttp.NewClient(instant), request(t.Context(), "POST", o.URL, "x")), retry.ErrUncertain)
			assert.Equal(t, 1, o.posts())

			o.play(answer)
			err := call(retryhttp.NewClient(instant), request(t.Context(), "GET", o.URL, ""))
			require.Error(t, err)
			assert.False(t, retryhttp.Uncertain(err), "a read")

			guarded := &http.Client{Transport: &retryhttp.Guard{Base: o.Client().Transport}}
			assert.ErrorIs(t, instant.Do(t.Context(), retry.AtMostOnce(sdk(guarded, 3, "POST", o.URL))), retry.ErrUncertain)
			assert.Equal(t, 1, o.posts(), "under an SDK's loop")

			assert.True(t, retryhttp.Uncertain(call(guarded, request(t.Context(), "POST", o.URL, "x"))), "with any client")
		})
	}
}

func TestAWriteThatWasPassedOnAndRejectedHadNoEffect(t *testing.T) {
	o := protocol(1).serve(t, redirectTo(308, "/moved"), reply(400))
	err := call(o.client(retryhttp.Transport{}), request(t.Context(), "POST", o.URL, "x", keyHeader, "k"))
	assert.Equal(t, 400, statusOf(t, err))
	assert.NotErrorIs(t, err, retry.ErrUncertain)

	o.play(drop, redirectTo(308, "/moved"), reply(400))
	err = call(o.client(retryhttp.Transport{}), request(t.Context(), "POST", o.URL, "x", keyHeader, "k"))
	assert.ErrorIs(t, err, retry.ErrUncertain, "unless an attempt before the redirect had one")
}

func TestARedirectedWriteIsKnownEvenIfItsResponseIsRewritten(t *testing.T) {
	o := protocol(1).serve(t, redirectTo(303, "/page"), reply(404))
	inner := o.client(retryhttp.Transport{}).Transport
	client := &http.Client{Transport: roundTripFunc(func(r *http.Request) (*http.Response, error) {
		resp, err := inner.RoundTrip(r)
		if err == nil && resp.StatusCode == http.StatusSeeOther {
			resp.Request = r
		}
		return resp, err
	})}
	assert.ErrorIs(t, call(client, request(t.Context(), "POST", o.URL, "x")), retry.ErrUncertain)
}

func TestTheAWSSDKMayFollowARedirectOfAWrite(t *testing.T) {
	o := protocol(1).serve(t, redirectTo(307, "/region"), reply(200))
	send := sdk(o.guarded(retryhttp.Guard{}), 1, "POST", o.URL, "Amz-Sdk-Invocation-Id", "1")
	assert.NoError(t, instant.Do(t.Context(), retry.AtMostOnce(send)))
}

func TestUncertainIsFalseWhereNothingWasSent(t *testing.T) {
	o := protocol(1).serve(t, reply(200))
	o.refuse.Store(3)
	_, unparsed := http.NewRequestWithContext(t.Context(), "POST", notAURL, nil)

	for _, err := range []error{call(o.client(retryhttp.Transport{}), request(t.Context(), "POST", o.URL, "x")), unparsed, errors.New("x")} {
		require.Error(t, err)
		assert.False(t, retryhttp.Uncertain(err), err)
	}
	assert.False(t, retryhttp.Uncertain(nil))
}

func TestCheckWriteWantsA2xxForTheWriteItself(t *testing.T) {
	o := protocol(1).serve(t)
	check := func(client *http.Client, steps ...http.HandlerFunc) error {
		o.play(steps...)
		resp, err := client.Do(request(t.Context(), "POST", o.URL, "x"))
		require.NoError(t, err)
		defer resp.Body.Close()
		return retryhttp.CheckWrite(resp)
	}
	stopping := o.client(retryhttp.Transport{})
	stopping.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

	for _, client := range []*http.Client{o.client(retryhttp.Transport{}), o.Client(), stopping} {
		for _, code := range []int{301, 302, 303} {
			for _, page := range []int{200, 401} {
				err := check(client, redirectTo(code, "/sign-in"), reply(page))
				assert.ErrorIs(t, err, retry.ErrUncertain)
				assert.Equal(t, code, statusOf(t, err))
				assert.Equal(t, retry.Verdict{Class: retry.ClassPermanent}, retry.Classify(err))
			}
		}
		assert.NoError(t, check(client, reply(201)))
		assert.Equal(t, retry.EffectNone, retry.Classify(check(client, reply(400))).Effect)
	}
	assert.NoError(t, check(o.Client(), redirectTo(307, "/moved"), reply(201)))
	assert.Error(t, check(stopping, redirectTo(307, "/moved")))
	assert.Error(t, retryhttp.CheckWrite(nil))
}

func TestAFailureAfterA200CostsTheAttemptsBeforeIt(t *testing.T) {
	for name, last := range map[string]http.HandlerFunc{"cut body": truncate, "failing page": redirectTo(303, "/page")} {
		for _, limit := range []int{3, 10} {
			t.Run(fmt.Sprint(name, limit), func(t *testing.T) {
				o, policy := plainOrigin(t), retry.Policy{MaxAttempts: limit, Backoff: retry.Constant(0)}
				err := policy.Do(t.Context(), retry.Keyed("k", func(ctx context.Context, key retry.Key) error {
					attempt, _ := retry.AttemptFrom(ctx)
					end := o.posts() + limit - attempt.Number + 1 // the last request that this attempt may send
					o.then(byPath(func(w http.ResponseWriter, r *http.Request) {
						if o.posts() < end {
							reply(503)(w, r)
						} else {
							last(w, r)
						}
					}, reply(503)))
					return call(retryhttp.NewClient(policy), request(ctx, "POST", o.URL, "x", keyHeader, string(key)))
				}))
				assert.ErrorIs(t, err, retry.ErrUncertain)
				assert.Equal(t, limit, o.posts())
			})
		}
	}
}

func TestTheHopsOfARedirectShareOneAttemptLimit(t *testing.T) {
	o, five := protocol(1).serve(t), retry.Policy{MaxAttempts: 5, Backoff: retry.Constant(0)}
	for _, method := range []string{"GET", "PUT"} {
		send := func(ctx context.Context) error {
			return call(o.client(retryhttp.Transport{Policy: instant}), request(ctx, method, o.URL, ""))
		}
		o.play(reply(503), redirectTo(307, "/a"), reply(503), redirectTo(307, "/b"), reply(503))
		assert.ErrorIs(t, send(t.Context()), retry.ErrExhausted)
		assert.Len(t, o.received(), 2+3, method)

		o.play(reply(503), redirectTo(307, "/a"), drop)
		assert.Error(t, send(t.Context()))
		assert.Len(t, o.received(), 1+3, "with net/http's own re-sends: %s", method)

		for _, failure := range []http.HandlerFunc{reply(503), drop} {
			o.play(reply(503), redirectTo(307, "/a"), failure)
			assert.Error(t, five.Do(t.Context(), retry.Idempotent(send)))
			assert.Len(t, o.received(), 1+5, "in an op: %s", method)
		}
	}

	o.play(reply(429), redirectTo(307, "/a"), drop)
	two := retry.Policy{MaxAttempts: 2, Backoff: retry.Constant(0)}
	assert.Error(t, two.Do(t.Context(), retry.Idempotent(sdk(o.guarded(retryhttp.Guard{}), 2, "GET", o.URL))))
	assert.Len(t, o.received(), 1+2, "under an SDK's loop")

	o.play(reply(503), reply(503), redirectTo(307, "/a"), reply(503))
	answer := httptest.NewRecorder()
	retryhttp.Handler(relay(502, func(ctx context.Context) error {
		return call(o.client(retryhttp.Transport{}), request(ctx, "GET", o.URL, ""))
	})).ServeHTTP(answer, request(t.Context(), "GET", "/", ""))
	assert.Equal(t, "true", answer.Header().Get("Retries-Exhausted"))
}

// then answers every later request with step, and keeps what has arrived.
func (o *origin) then(step http.HandlerFunc) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.steps = []http.HandlerFunc{step}
}

func TestARedirectedWriteStaysInItsOwnCount(t *testing.T) {
	cutRedirect := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		redirectTo(307, "/node")(w, nil)
	}
	for _, redirect := range []http.HandlerFunc{redirectTo(307, "/node"), cutRedirect} {
		o := protocol(1).serve(t, reply(503), redirect, reply(503), byPath(redirect, reply(503)))
		send := sdk(o.guarded(retryhttp.Guard{}), 3, "POST", o.URL, keyHeader, "k")

		err := retry.Policy{MaxAttempts: 5, Backoff: retry.Constant(0)}.Do(t.Context(), retry.Op{Key: "k", Run: send})

		assert.ErrorIs(t, err, retry.ErrUncertain)
		assert.Len(t, slices.DeleteFunc(o.received(), func(a arrival) bool { return a.path != "/" }), 5)
	}
}
