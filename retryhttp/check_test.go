package retryhttp_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

func assertUncertain(t *testing.T, want bool, err error, about ...any) {
	t.Helper()
	assert.Equal(t, want, errors.Is(err, retry.ErrUncertain), "errors.Is of %v: %v", err, about)
	assert.Equal(t, want, retryhttp.Uncertain(err), "Uncertain of %v: %v", err, about)
}

func TestAPlainClientsWriteIsJudgedAsOursIs(t *testing.T) {
	o := protocol(1).serve(t)
	for i, c := range []struct {
		method    string
		steps     []http.HandlerFunc
		uncertain bool
	}{
		{"POST", []http.HandlerFunc{reply(504)}, true},
		{"PATCH", []http.HandlerFunc{reply(500, "X-Should-Retry", "false")}, true},
		{"POST", []http.HandlerFunc{reply(409)}, true},
		{"POST", []http.HandlerFunc{redirectTo(303, "/receipt"), reply(404)}, true},
		{"POST", []http.HandlerFunc{redirectTo(307, "/node"), reply(404)}, false},
		{"POST", []http.HandlerFunc{reply(400)}, false},
		{"PUT", []http.HandlerFunc{reply(504)}, false},
		{"PUT", []http.HandlerFunc{reply(504, "Outcome-Uncertain", "final")}, true},
		{"GET", []http.HandlerFunc{reply(504)}, false},
	} {
		for _, client := range []*http.Client{o.Client(), o.client(retryhttp.Transport{})} {
			o.play(c.steps...)
			resp, err := client.Do(request(t.Context(), c.method, o.URL, "x"))
			require.NoError(t, err)
			require.NoError(t, resp.Body.Close())
			assertUncertain(t, c.uncertain, retryhttp.Check(resp), i)
			assertUncertain(t, c.uncertain, retryhttp.CheckWrite(resp), i)
			if c.uncertain {
				assert.Equal(t, retry.EffectUnknown, retry.Classify(retryhttp.Check(resp)).Effect, i)
			}
		}
	}
	assertUncertain(t, false, retryhttp.Check(&http.Response{StatusCode: http.StatusBadGateway}))
}

func TestAnOpsWordStandsForAPlainClientsWrite(t *testing.T) {
	o := protocol(1).serve(t)
	post := func(ctx context.Context) error { return call(o.Client(), request(ctx, "POST", o.URL, "key=k")) }
	for _, op := range []retry.Op{
		keyed("k", post), retry.Idempotent(post), retry.AtMostOnce(func(ctx context.Context) error { return retry.NotSent(post(ctx)) }),
	} {
		o.play(reply(503), reply(200))
		assert.NoError(t, instant.Do(t.Context(), op))
	}
	o.play(reply(409), reply(200))
	assert.NoError(t, instant.Do(t.Context(), keyed("k", post)))
}

func TestCheckFindsAWriteThatARedirectDropped(t *testing.T) {
	o := protocol(1).serve(t)
	for _, c := range []struct {
		status   int
		location string
		dropped  bool
	}{
		{301, "/v2/orders", true},
		{302, "/orders/", true},
		{302, strings.Replace(o.URL, "127.0.0.1", "example.com", 1) + "/orders", true},
		{302, "/orders", false},
		{302, "/orders/?created=7", false},
		{302, "/orders/7", false},
		{303, "/orders/", false},
	} {
		for _, method := range []string{"POST", "PUT", "GET"} {
			for _, client := range []*http.Client{{Transport: o.base}, o.client(retryhttp.Transport{})} {
				if strings.HasPrefix(c.location, "https:") {
					client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
				}
				o.play(redirectTo(c.status, c.location), reply(200))
				err := call(client, request(t.Context(), method, o.URL+"/orders", ""))
				assert.Equal(t, c.dropped && method != "GET", err != nil, "%s %v", method, c)
				assertUncertain(t, err != nil, err, method, c)
			}
		}
	}
}

func TestCheckFindsAWriteThatCouldNotFollowItsRedirect(t *testing.T) {
	o := protocol(1).serve(t)
	for _, client := range []*http.Client{o.Client(), o.client(retryhttp.Transport{})} {
		stream := func(answer http.HandlerFunc) error {
			o.play(answer, reply(200))
			req := request(t.Context(), "PUT", o.URL, "")
			withBody(req, strings.NewReader("x"), -1)
			return call(client, req)
		}
		for _, status := range []int{307, 308} {
			err := stream(redirectTo(status, "/node"))
			assert.Len(t, o.received(), 1)
			assert.Equal(t, status, statusOf(t, err))
			assertUncertain(t, true, err, status)
		}
		assert.NoError(t, stream(reply(308, "Range", "bytes=0-0")), "a resumable upload goes on")
	}
}

func TestATargetThatChangedAfterALostReplyIsUncertain(t *testing.T) {
	o := protocol(1).serve(t)
	for _, c := range []struct {
		method string
		status int
	}{{"DELETE", 404}, {"DELETE", 410}, {"PUT", 409}} {
		inOneCall := func(ctx context.Context) error {
			return call(o.client(retryhttp.Transport{}), request(ctx, c.method, o.URL, ""))
		}
		overAttempts := func(ctx context.Context) error {
			return instant.Do(ctx, retry.Idempotent(func(ctx context.Context) error {
				return call(o.guarded(retryhttp.Guard{}), request(ctx, c.method, o.URL, ""))
			}))
		}
		proxy := protocol(1).listen(t, retryhttp.Handler(proxyTo(t, o, instant)))
		behindAProxy := func(client *http.Client) func(context.Context) error {
			return func(ctx context.Context) error { return call(client, request(ctx, c.method, proxy.URL, "")) }
		}
		for _, send := range []func(context.Context) error{
			inOneCall, overAttempts, behindAProxy(proxy.Client()), behindAProxy(proxy.client(retryhttp.Transport{})),
		} {
			o.play(drop, reply(c.status))
			err := send(t.Context())
			assertUncertain(t, true, err, c)
			assert.Equal(t, c.status, statusOf(t, err))

			o.play(reply(429), reply(c.status))
			assertUncertain(t, false, send(t.Context()), c)
		}

		o.play(drop, redirectTo(307, "/node"), reply(c.status))
		assertUncertain(t, true, inOneCall(t.Context()), c)
		o.play(reply(429), redirectTo(307, "/node"), reply(c.status))
		assertUncertain(t, false, inOneCall(t.Context()), c)
	}

	o.play(drop, reply(404), reply(200))
	assert.NoError(t, instant.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		if call(o.client(retryhttp.Transport{}), request(ctx, "DELETE", o.URL, "")) != nil {
			return retry.Transient(io.EOF)
		}
		return nil
	})), "it stops no op")
}
