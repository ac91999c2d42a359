package retryhttp_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

func keyed(key retry.Key, run func(context.Context) error) retry.Op {
	return retry.Op{Key: key, Run: run}
}

func TestAddKey(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t, drop, reply(200))
		client := o.client(retryhttp.Transport{AddKey: true})
		post := func(ctx context.Context) error { return call(client, request(ctx, "POST", o.URL, "x")) }

		require.NoError(t, post(t.Context()))
		require.NoError(t, post(t.Context()))
		keys := o.keys()
		assert.Len(t, keys[0], 36)
		assert.Equal(t, keys[0], keys[1], "one key for all attempts")
		assert.NotEqual(t, keys[0], keys[2], "and another for the same payload again")

		o.play(drop)
		policy := retry.Policy{MaxAttempts: 4, Backoff: retry.Constant(0)}
		assert.ErrorIs(t, policy.Do(t.Context(), keyed("order-1", post)), retry.ErrExhausted)
		assert.Equal(t, []string{"order-1", "order-1", "order-1", "order-1"}, o.keys())

		o.play(reply(200))
		require.NoError(t, instant.Do(t.Context(), keyed("order-1", func(ctx context.Context) error {
			odd := request(ctx, "POST", o.URL, "x")
			odd.Header["idempotency-key"] = []string{"lower"}
			return errors.Join(
				call(client, request(ctx, "POST", o.URL, "x", keyHeader, "mine")), call(client, odd),
				call(client, request(ctx, "GET", o.URL, "")), call(client, request(ctx, "PUT", o.URL, "x")))
		})))
		assert.Equal(t, []string{"mine", "lower", "", ""}, o.keys(), "a key is never replaced, nor added where none is needed")
		assert.Len(t, o.received()[1].header[keyHeader], 1)
	})
}

func TestKeyHeaderAndSpelling(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t)
		for _, client := range []*http.Client{
			o.client(retryhttp.Transport{AddKey: true, KeyHeader: "paypal-request-id", QuoteKey: true, Policy: retry.Policy{MaxAttempts: 1}}),
			o.guarded(retryhttp.Guard{AddKey: true, KeyHeader: "paypal-request-id", QuoteKey: true}),
		} {
			o.play(drop, reply(200))
			require.NoError(t, instant.Do(t.Context(), keyed(`a"b\c`, func(ctx context.Context) error {
				return call(client, request(ctx, "POST", o.URL, "x"))
			})))
			assert.Equal(t, `"a\"b\\c"`, o.received()[1].header.Get("Paypal-Request-Id"))
			assert.Equal(t, []string{"", ""}, o.keys())
		}
	})
}

func TestUnusableKeyIsRefused(t *testing.T) {
	o := protocol(1).serve(t)
	for _, key := range []string{"two words", strings.Repeat("k", 256), "né"} {
		err := call(o.client(retryhttp.Transport{}), request(t.Context(), "POST", o.URL, "x", keyHeader, key))
		assert.ErrorIs(t, err, retry.ErrInvalid)
		assert.ErrorContains(t, err, "Idempotency-Key header")
	}
	assert.ErrorIs(t, call(o.client(retryhttp.Transport{RequireKey: true}), request(t.Context(), "POST", o.URL, "x", keyHeader, " ")), retry.ErrKeyRequired)
	assert.Empty(t, o.received())
}

func TestKeyRetention(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t, drop)
		policy := retry.Policy{MaxAttempts: 9, Backoff: retry.Constant(time.Minute), Clock: retrytest.NewClock()}
		client := o.client(retryhttp.Transport{Policy: policy, AddKey: true, KeyRetention: 90 * time.Second})
		assert.ErrorContains(t, call(client, request(t.Context(), "POST", o.URL, "x")), "forgotten the key")
		assert.Len(t, o.received(), 2)
	})
}

func TestOpsKeyWithAnotherRequestIsAConflict(t *testing.T) {
	type variant struct{ method, path, body, key string }
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t)
		for _, client := range []*http.Client{o.client(retryhttp.Transport{Policy: retry.Policy{MaxAttempts: 1}}), o.guarded(retryhttp.Guard{})} {
			for second, conflict := range map[variant]bool{
				{"POST", "/a", "one", "k"}:      false,
				{"POST", "/a?to=b", "one", "k"}: true,
				{"POST", "/b", "two", "k:step"}: false,
				{"PATCH", "/a", "one", "k"}:     true,
				{"POST", "/b", "one", "k"}:      true,
				{"POST", "/a", "two", "k"}:      true,
				{"POST", "/a", "", "k"}:         true,
				{"POST", "/a", "one", `"k"`}:    true,
			} {
				o.play(reply(503), reply(200))
				err := instant.Do(t.Context(), keyed("k", func(ctx context.Context) error {
					if attempt, _ := retry.AttemptFrom(ctx); attempt.Number > 1 {
						return call(client, request(ctx, second.method, o.URL+second.path, second.body, keyHeader, second.key))
					}
					req := request(ctx, "POST", o.URL+"/a", "", keyHeader, "k")
					withBody(req, strings.NewReader("one"), 3)
					return call(client, req)
				}))
				if conflict {
					assert.ErrorIs(t, err, retry.ErrKeyConflict, second)
					assert.ErrorIs(t, err, retry.ErrUncertain, "the first may have happened")
					assert.Len(t, o.received(), 1)
				} else {
					assert.NoError(t, err, second)
				}
			}
		}
	})
}

func TestOpsKeyWithABodyThatCannotBeCompared(t *testing.T) {
	o, errDisk := protocol(1).serve(t, reply(200)), errors.New("disk failed")
	send := func(edit func(*http.Request)) error {
		return instant.Do(t.Context(), keyed("k", func(ctx context.Context) error {
			req := request(ctx, "POST", o.URL, "x")
			edit(req)
			return call(o.client(retryhttp.Transport{AddKey: true}), req)
		}))
	}
	for _, edit := range []func(*http.Request){
		func(r *http.Request) { withBody(r, iotest.ErrReader(errDisk), 1) },
		func(r *http.Request) { r.GetBody = func() (io.ReadCloser, error) { return nil, errDisk } },
		func(r *http.Request) {
			r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(iotest.ErrReader(errDisk)), nil }
		},
	} {
		assert.ErrorIs(t, send(edit), errDisk)
	}
	require.NoError(t, send(func(r *http.Request) { withBody(r, strings.NewReader("streamed"), -1) }))
	require.Len(t, o.received(), 1)
	assert.Equal(t, "streamed", o.received()[0].body)
}

func TestForgottenKeyCostsARetryAndNeverAnEffect(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t)
		tr := retryhttp.Transport{Policy: retry.Policy{MaxAttempts: 1}}
		for _, says := range []string{"carried no idempotency key", "an SDK made up"} {
			o.play(drop)
			err := instant.Do(t.Context(), keyed("k", func(ctx context.Context) error {
				req := request(ctx, "POST", o.URL, "x")
				if says == "an SDK made up" {
					req.Header.Set(keyHeader, string(retry.NewKey()))
				}
				return call(o.client(tr), req)
			}))
			assert.ErrorIs(t, err, retry.ErrUncertain)
			assert.ErrorContains(t, err, says)
			assert.Len(t, o.received(), 1)
		}

		o.play(drop)
		assert.ErrorIs(t, instant.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
			return call(o.client(retryhttp.Transport{}), request(ctx, "POST", o.URL, "x"))
		})), retry.ErrExhausted)
		assert.Len(t, o.received(), 3, "an idempotent op vouches for it")
	})
}

func TestIdempotentWriteIsStillAnEffect(t *testing.T) {
	o := protocol(1).serve(t, reply(200))
	for method, effect := range map[string]retry.Effect{"GET": retry.EffectNone, "PUT": retry.EffectUnknown} {
		err := instant.Do(t.Context(), keyed("k", func(ctx context.Context) error {
			require.NoError(t, call(o.client(retryhttp.Transport{}), request(ctx, method, o.URL, "")))
			return retry.Rejected(errors.New("changed my mind"))
		}))
		assert.Equal(t, effect, callError(t, err).Effect, method)
	}
}

func TestGetBodyMayRewindOneReader(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t, reply(200))
		require.NoError(t, instant.Do(t.Context(), keyed("k", func(ctx context.Context) error {
			file, req := strings.NewReader("contents"), request(ctx, "POST", o.URL, "")
			original := withBody(req, file, 0)
			req.GetBody = func() (io.ReadCloser, error) {
				_, err := file.Seek(0, io.SeekStart)
				return io.NopCloser(file), err
			}
			defer func() { assert.EqualValues(t, 1, original.closes.Load()) }()
			return call(o.client(retryhttp.Transport{AddKey: true}), req)
		})))
		assert.Equal(t, "contents", o.received()[0].body)
	})
}

func TestGuardRefusesAKeyThatHasLapsed(t *testing.T) {
	clock := retrytest.NewClock()
	o := protocol(1).serve(t, func(w http.ResponseWriter, _ *http.Request) {
		clock.Advance(time.Minute)
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	op := keyed("k", sdk(o.guarded(retryhttp.Guard{AddKey: true}), 5, "POST", o.URL))
	op.KeyRetention = 90 * time.Second

	err := retry.Policy{Clock: clock}.Do(t.Context(), op)

	assert.Len(t, o.received(), 2)
	assert.ErrorIs(t, err, retry.ErrUncertain)
	assert.ErrorContains(t, err, "would have forgotten the key")
}

func TestUploadThatResumesMayBeShorter(t *testing.T) {
	o := protocol(1).serve(t, drop, reply(200))
	require.NoError(t, instant.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		req := request(ctx, "PUT", o.URL, "payload", "Content-Range", "bytes 0-6/7")
		if attempt, _ := retry.AttemptFrom(ctx); attempt.Number > 1 {
			req = request(ctx, "PUT", o.URL, "", "Content-Range", "bytes */7") // it asks how much arrived
		}
		return call(o.guarded(retryhttp.Guard{}), req)
	})))
}

func TestKeyedWriteInAnOpSendsABodyThatWasSetAfterGetBody(t *testing.T) {
	o := protocol(1).serve(t)
	send := func(ctx context.Context, body io.Reader, length int64) error {
		req := request(ctx, "POST", o.URL, "plain", keyHeader, "k")
		req.Body, req.ContentLength = io.NopCloser(body), length // as compressing middleware does
		return call(o.client(retryhttp.Transport{}), req)
	}
	for _, length := range []int64{-1, 5} {
		for _, answer := range []int{200, 503} {
			o.play(reply(answer))
			err := instant.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
				return send(ctx, iotest.OneByteReader(strings.NewReader("coded")), length)
			}))
			assert.Equal(t, answer == 200, err == nil, err)
			require.Len(t, o.received(), 1, "a repeat would have other bytes")
			assert.Equal(t, "coded", o.received()[0].body)
		}
	}

	o.play(reply(200))
	assert.ErrorIs(t, instant.Do(t.Context(), keyed("k", func(ctx context.Context) error {
		require.NoError(t, send(ctx, strings.NewReader("first"), 5))
		return send(ctx, strings.NewReader("other"), 5)
	})), retry.ErrKeyConflict)
}
