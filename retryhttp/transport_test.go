package retryhttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

func TestWhatIsRepeated(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t)
		client := o.client(retryhttp.Transport{Idempotent: func(r *http.Request) bool { return r.URL.Path == "/graphql" }})
		cases := []struct {
			method, path, key string
			sends             int
			uncertain         bool
		}{
			{"GET", "/", "", 3, false}, {"HEAD", "/", "", 3, false}, {"OPTIONS", "/", "", 3, false}, {"TRACE", "/", "", 3, false},
			{"PUT", "/", "", 3, false}, {"DELETE", "/", "", 3, false}, {"POST", "/graphql", "", 3, false},
			{"POST", "/", "k", 3, true}, {"PATCH", "/", `"k"`, 3, true}, {"PUT", "/", "k", 3, true},
			{"POST", "/", "", 1, true}, {"PATCH", "/", "", 1, true}, {"LOCK", "/", "", 1, true},
		}
		for _, c := range cases {
			for _, body := range []string{"", "payload"} {
				for _, failure := range []http.HandlerFunc{reply(503), drop} {
					o.base.CloseIdleConnections()
					o.play(failure)
					err := call(client, request(t.Context(), c.method, o.URL+c.path, body, keyHeader, c.key))
					require.Error(t, err)
					assert.Equal(t, c.uncertain, errors.Is(err, retry.ErrUncertain), "%v: %v", c, err)
					require.Len(t, o.received(), c.sends, c)
					for _, a := range o.received() {
						assert.Equal(t, body, a.body)
						assert.Equal(t, c.key, a.header.Get(keyHeader))
					}
				}
			}
		}
	})
}

func TestKeylessWriteIsRepeatedOnProofOfNoEffect(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, body := range []string{"", "payload"} {
			o := p.serve(t, reply(429), reply(201))
			o.refuse.Store(1)
			require.NoError(t, call(o.client(retryhttp.Transport{}), request(t.Context(), "POST", o.URL, body)))
			assert.Len(t, o.received(), 2)
		}
	})
}

func TestDeadPortIsACertainFailure(t *testing.T) {
	o := protocol(1).serve(t)
	o.Close()
	err := call(retryhttp.NewClient(instant), request(t.Context(), "POST", o.URL, "x"))
	assert.Equal(t, 3, callError(t, err).Attempts)
	assert.Equal(t, retry.EffectNone, callError(t, err).Effect)
	assert.NotErrorIs(t, err, retry.ErrUncertain)
}

func TestMalformedRequestIsACertainFailure(t *testing.T) {
	o := protocol(1).serve(t, reply(200))
	for _, req := range []*http.Request{
		request(t.Context(), "POST", o.URL, "x", "Authorization", "Bearer token\n"),
		request(t.Context(), "POST", "/orders", "x"),
		request(t.Context(), "POST", "https:///orders", "x"),
	} {
		err := call(o.client(retryhttp.Transport{}), req)
		assert.Equal(t, retry.Verdict{Class: retry.ClassPermanent, Effect: retry.EffectNone}, retry.Classify(err), err)
	}
	assert.Empty(t, o.received())
}

func TestUntrustedCertificate(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		err := call(retryhttp.NewClient(instant), request(t.Context(), "POST", p.serve(t).URL, "x"))
		assert.Equal(t, 1, callError(t, err).Attempts)
		assert.NotErrorIs(t, err, retry.ErrUncertain)
	})
}

func TestBaseThatHidesItsHooksProvesNothing(t *testing.T) {
	calls := 0
	client := &http.Client{Transport: &retryhttp.Transport{Policy: instant, Base: roundTripFunc(func(*http.Request) (*http.Response, error) {
		calls++
		return nil, errRefused
	})}}
	assert.ErrorIs(t, call(client, request(t.Context(), "POST", "http://127.0.0.1:1", "x")), retry.ErrUncertain)
	assert.Equal(t, 1, calls)
}

func TestSloppyBase(t *testing.T) {
	var resp *http.Response
	client := &http.Client{Transport: &retryhttp.Transport{Policy: instant, Base: roundTripFunc(func(*http.Request) (*http.Response, error) {
		return resp, nil
	})}}
	assert.ErrorContains(t, call(client, request(t.Context(), "GET", "http://127.0.0.1:1", "")), "neither a response nor an error")
	resp = &http.Response{StatusCode: http.StatusServiceUnavailable}
	assert.ErrorIs(t, call(client, request(t.Context(), "GET", "http://127.0.0.1:1", "")), retry.ErrExhausted)

	_, err := client.Transport.RoundTrip(&http.Request{}) //nolint:bodyclose // there is none
	assert.ErrorIs(t, err, retry.ErrInvalid)
}

func TestLostReplyThenConflictThenSuccess(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t, drop, reply(409), reply(200))
		require.NoError(t, call(o.client(retryhttp.Transport{}), request(t.Context(), "POST", o.URL, "x", keyHeader, "k")))
		assert.Equal(t, []string{"k", "k", "k"}, o.keys())
	})
}

func TestHints(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		const date = "Wed, 04 Mar 2026 12:00:00 GMT"
		reset := strconv.FormatInt(time.Date(2026, 3, 4, 12, 0, 30, 0, time.UTC).Unix(), 10)
		o := p.serve(t)
		for _, c := range []struct {
			first http.HandlerFunc
			waits []time.Duration
		}{
			{reply(429, "Retry-After", "2"), []time.Duration{2 * time.Second}},
			{reply(429, "Retry-After", "1", "Retry-After-Ms", "250"), []time.Duration{250 * time.Millisecond}},
			{reply(403, "Retry-After", "5", "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", reset), []time.Duration{5 * time.Second}},
			{reply(403, "Date", date, "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", reset), []time.Duration{30 * time.Second}},
			{reply(429, "Date", date, "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", reset), []time.Duration{30 * time.Second}},
			{reply(403, "X-RateLimit-Remaining", "12", "X-RateLimit-Reset", reset), nil},
		} {
			clock := retrytest.NewClock()
			o.play(c.first, reply(200))
			client := o.client(retryhttp.Transport{Policy: retry.Policy{Clock: clock, Rand: func() float64 { return 0 }}})
			err := call(client, request(t.Context(), "POST", o.URL, "x"))
			assert.Equal(t, c.waits, clock.Sleeps())
			assert.Equal(t, c.waits == nil, err != nil)
		}
	})
}

func TestHintBeyondTheDeadlineReturnsTheResponseAtOnce(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t, reply(429, "Retry-After", "3600"))
		client := o.client(retryhttp.Transport{})
		client.Timeout = time.Minute

		body, err := fetch(client, request(t.Context(), "GET", o.URL, ""))

		assert.Equal(t, "Too Many Requests", body)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.WithinDuration(t, time.Now().Add(time.Hour), callError(t, err).RetryAt, time.Minute)
		assert.Len(t, o.received(), 1)
	})
}

// silent is a server that never answers while the attempt's time runs out.
func silent(clock *retrytest.Clock) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		clock.Advance(time.Second)
		stall(w, r)
	}
}

func TestSilentServer(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		clock := retrytest.NewClock()
		o := p.serve(t, silent(clock))
		client := o.client(retryhttp.Transport{Policy: retry.Policy{MaxAttempts: 4, AttemptTimeout: time.Second, Clock: clock}})

		err := call(client, request(t.Context(), "GET", o.URL, ""))
		assert.Len(t, o.received(), 4)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		netErr, _ := errors.AsType[net.Error](err)
		assert.True(t, netErr.Timeout())

		o.play(silent(clock))
		assert.ErrorIs(t, call(client, request(t.Context(), "POST", o.URL, "x")), retry.ErrUncertain)
		assert.Len(t, o.received(), 1)
	})
}

func TestClientTimeout(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t, stall)
		client := o.client(retryhttp.Transport{})
		client.Timeout = 50 * time.Millisecond
		assert.ErrorIs(t, call(client, request(t.Context(), "POST", o.URL, "x")), context.DeadlineExceeded)
		assert.LessOrEqual(t, len(o.received()), 1)
	})
}

func TestCancelledDuringTheWait(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o, clock := p.serve(t, reply(503)), retrytest.NewManualClock()
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			assert.NoError(t, clock.AwaitSleepers(ctx, 1))
			cancel()
		}()
		client := o.client(retryhttp.Transport{Policy: retry.Policy{Clock: clock, Backoff: retry.Constant(time.Hour)}})

		body, err := fetch(client, request(ctx, "GET", o.URL, ""))

		assert.Empty(t, body)
		assert.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, 503, statusOf(t, err))
	})
}

func TestRedirects(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t, reply(307, "Location", "/moved"), reply(503), reply(303, "Location", "/done"), reply(503), reply(200))
		require.NoError(t, call(o.client(retryhttp.Transport{AddKey: true}), request(t.Context(), "POST", o.URL+"/", "x")))
		var hops []string
		for _, a := range o.received() {
			hops = append(hops, a.method+" "+a.path+" "+a.body)
		}
		assert.Equal(t, []string{"POST / x", "POST /moved x", "POST /moved x", "GET /done ", "GET /done "}, hops)
		key := o.keys()[0]
		assert.Equal(t, []string{key, key, key, "", ""}, o.keys())

		o.play(reply(308, "Location", "/moved"), reply(422))
		assert.NotErrorIs(t, call(o.client(retryhttp.Transport{}), request(t.Context(), "POST", o.URL, "x")), retry.ErrUncertain)
	})
}

func TestWriteIsNotRepeatedWhenItsRedirectFails(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		dead := p.serve(t)
		dead.Close()
		for _, status := range []int{303, 307} {
			o := p.serve(t, reply(status, "Location", dead.URL))
			post := func(ctx context.Context) error {
				return call(o.client(retryhttp.Transport{}), request(ctx, "POST", o.URL, "x"))
			}

			err := post(t.Context())
			assert.ErrorIs(t, err, retry.ErrUncertain)
			assert.ErrorContains(t, err, "redirect from a write")
			assert.Equal(t, retry.EffectUnknown, retry.Classify(err).Effect)

			assert.ErrorIs(t, instant.Do(t.Context(), retry.AtMostOnce(post)), retry.ErrUncertain)
			assert.ErrorIs(t, instant.Do(t.Context(), retry.AtMostOnce(sdk(o.guarded(retryhttp.Guard{}), 3, "POST", o.URL))), retry.ErrUncertain)
			assert.Len(t, o.received(), 3, "one for each of the three calls")
		}
	})
}

func TestDoubtFollowsAWriteThatIsForwarded(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t)
		for first, uncertain := range map[int]bool{503: true, 429: false} {
			o.play(reply(first), reply(307, "Location", "/leader"), reply(401))
			err := call(o.client(retryhttp.Transport{}), request(t.Context(), "POST", o.URL, "x", keyHeader, "k"))
			assert.Equal(t, 401, statusOf(t, err))
			assert.Equal(t, uncertain, errors.Is(err, retry.ErrUncertain), err)
		}
	})
}

func TestPrepareSignsEachAttemptOfACopy(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t, reply(503), reply(200))
		client := o.client(retryhttp.Transport{AddKey: true, Prepare: func(r *http.Request) error {
			attempt, _ := retry.AttemptFrom(r.Context())
			body, err := r.GetBody()
			require.NoError(t, err)
			text, err := io.ReadAll(body)
			r.Header.Add("Signature", fmt.Sprint(attempt.Number, " ", string(text)))
			return err
		}})
		req := request(t.Context(), "POST", o.URL, "")
		body := withBody(req, strings.NewReader("x"), 1)

		require.NoError(t, call(client, req))

		assert.Equal(t, []string{"1 x"}, o.received()[0].header["Signature"])
		assert.Equal(t, []string{"2 x"}, o.received()[1].header["Signature"])
		assert.Empty(t, req.Header, "the caller's request is not modified")
		assert.Same(t, body, req.Body)
		assert.Nil(t, req.GetBody)
	})
}

func TestFailedPrepareSendsNothing(t *testing.T) {
	o, errNoToken := protocol(1).serve(t), errors.New("no token")
	req := request(t.Context(), "POST", o.URL, "")
	body := withBody(req, strings.NewReader("x"), -1)

	err := call(o.client(retryhttp.Transport{Prepare: func(*http.Request) error { return errNoToken }}), req)

	assert.ErrorIs(t, err, errNoToken)
	assert.NotErrorIs(t, err, retry.ErrUncertain)
	assert.Empty(t, o.received())
	assert.EqualValues(t, 1, body.closes.Load())
}

func TestThrottlePerHost(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		down, flaky := p.serve(t, reply(503)), p.serve(t, reply(503), reply(200))
		client := down.client(retryhttp.Transport{Throttle: retryhttp.PerHost(2, 0.1)})
		for range 10 {
			require.Error(t, call(client, request(t.Context(), "GET", down.URL, "")))
		}
		assert.Len(t, down.received(), 12)
		assert.NoError(t, call(client, request(t.Context(), "GET", flaky.URL, "")))
	})
}

func TestPerHostIsBounded(t *testing.T) {
	throttleOf, first := retryhttp.PerHost(1, 1), map[string]*retry.Throttle{}
	assert.Same(t, throttleOf("API.example"), throttleOf("api.example"))
	for i := range 10_000 {
		first[strconv.Itoa(i)] = throttleOf(strconv.Itoa(i))
	}
	kept := 0
	for host, throttle := range first {
		if throttleOf(host) == throttle {
			kept++
		}
	}
	assert.LessOrEqual(t, kept, 4096)
	assert.Positive(t, kept)
}

func TestCloseIdleConnections(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t, reply(204))
		for i, client := range []*http.Client{o.client(retryhttp.Transport{}), o.guarded(retryhttp.Guard{}), o.Client()} {
			require.NoError(t, call(client, request(t.Context(), "GET", o.URL, "")))
			require.Eventually(t, func() bool { // an HTTP/2 stream ends a moment after its response
				client.CloseIdleConnections()
				return call(client, request(t.Context(), "GET", o.URL, "")) == nil && o.dials.Load() > int64(i+1)
			}, 10*time.Second, time.Millisecond)
		}
	})
}

func TestOurMessagesHoldNoSecrets(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		var said strings.Builder
		policy := instant
		policy.Observe = retry.Log(slog.New(slog.NewTextHandler(&said, &slog.HandlerOptions{Level: slog.LevelDebug})))
		o := p.serve(t)
		url := strings.Replace(o.URL, "://", "://s3cret:s3cret@", 1) + "/s3cret?token=s3cret"

		for _, client := range []*http.Client{o.client(retryhttp.Transport{Policy: policy}), o.guarded(retryhttp.Guard{})} {
			for _, failure := range []http.HandlerFunc{drop, reply(503, "Set-Cookie", "s3cret"), reply(429)} {
				for _, key := range []string{"", "k"} {
					o.play(failure)
					err := policy.Do(t.Context(), retry.Op{Key: "k", Run: func(ctx context.Context) error {
						_ = call(client, request(ctx, "POST", url, "s3cret", "Authorization", "s3cret", keyHeader, key))
						return call(client, request(ctx, "POST", url, "s3cret, changed", keyHeader, key))
					}})
					fmt.Fprintf(&said, "%v %+v\n", err, err)
				}
			}
		}

		assert.NotContains(t, said.String(), "s3cret")
		assert.Contains(t, said.String(), "not sent")
	})
}
