package retryhttp_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

// flakyPages makes each page fail twice, and then redirect to another.
func (o *origin) flakyPages() {
	o.play(func(w http.ResponseWriter, r *http.Request) {
		if len(o.received())%3 == 0 {
			redirectTo(307, "/next")(w, r)
		} else {
			reply(503)(w, r)
		}
	})
}

func budgeted(attempts int) retry.Policy {
	return retry.Policy{MaxAttempts: retry.Unlimited, Budget: attempts, Backoff: retry.Constant(0)}
}

// stacked returns a client with one Transport inside another.
func (o *origin) stacked(outer, inner retry.Policy) *http.Client {
	return o.client(retryhttp.Transport{Policy: outer, Base: o.client(retryhttp.Transport{Policy: inner}).Transport})
}

func TestBudgetIsOneTotalOverRedirects(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t)
		for name, client := range map[string]*http.Client{
			"alone":      o.client(retryhttp.Transport{Policy: budgeted(3)}),
			"hedged":     o.client(retryhttp.Transport{Policy: budgeted(3), Hedger: new(retry.Hedger)}),
			"outer":      o.stacked(budgeted(3), budgeted(0)),
			"inner":      o.stacked(instant, budgeted(3)),
			"both":       o.stacked(budgeted(3), budgeted(3)),
			"the lesser": o.stacked(budgeted(3), budgeted(20)),
		} {
			o.flakyPages()
			assert.ErrorIs(t, call(client, request(t.Context(), "GET", o.URL, "")), retry.ErrBudget, name)
			assert.Len(t, o.received(), 3, name)
		}
	})
}

func TestEachAttemptOfAnOuterTransportIsANewCallOfTheInner(t *testing.T) {
	o := protocol(1).serve(t, reply(503))
	assert.Error(t, call(o.stacked(budgeted(5), budgeted(2)), request(t.Context(), "GET", o.URL, "")))
	assert.Len(t, o.received(), 5)
}

func TestAWriteWhoseRedirectIsOverBudgetIsUncertain(t *testing.T) {
	o := protocol(1).serve(t, redirectTo(303, "/page"), reply(200))
	err := call(o.client(retryhttp.Transport{Policy: budgeted(1)}), request(t.Context(), "POST", o.URL, "x"))
	assert.ErrorIs(t, err, retry.ErrBudget)
	assert.ErrorIs(t, err, retry.ErrUncertain)
	assert.Len(t, o.received(), 1)
}

func TestBudgetIsOneTotalOverEveryKindOfSend(t *testing.T) {
	o := protocol(1).serve(t)
	for name, client := range map[string]*http.Client{
		"alone": o.client(retryhttp.Transport{Policy: budgeted(6)}),
		"outer": o.stacked(budgeted(6), budgeted(0)),
		"both":  o.stacked(budgeted(6), budgeted(6)),
	} {
		o.warm(t, 2)
		o.play(drop, redirectTo(302, "/file"), reply(503), after(2, versionOne, drop)) // net/http re-sends the first
		got, err := fetch(client, request(t.Context(), "GET", o.URL, ""))
		assert.Error(t, err, name)
		assert.Equal(t, alphabet[:6], got, name)
		assert.Len(t, o.received(), 6, name)
	}
}

func TestALaterHopCanOnlyLowerTheBudget(t *testing.T) {
	o := protocol(1).serve(t)
	for _, c := range []struct{ first, later, want int }{{4, 20, 4}, {4, 0, 4}, {20, 2, 3 + 2}, {0, 4, 3 + 4}} {
		o.flakyPages()
		client := o.client(retryhttp.Transport{PolicyFor: func(r *http.Request) retry.Policy {
			if r.Response == nil {
				return budgeted(c.first)
			}
			return budgeted(c.later)
		}})
		assert.ErrorIs(t, call(client, request(t.Context(), "GET", o.URL, "")), retry.ErrBudget, c)
		assert.Len(t, o.received(), c.want, c)
	}
}

func TestARequestMadeFromAResponseHasItsOwnLimits(t *testing.T) {
	type spanKey struct{}
	o, clock, policy := protocol(1).serve(t), retrytest.NewClock(), budgeted(3)
	policy.Timeout, policy.Clock = time.Minute, clock
	tracing := roundTripFunc(func(r *http.Request) (*http.Response, error) {
		return o.base.RoundTrip(r.WithContext(context.WithValue(r.Context(), spanKey{}, "span")))
	})
	for name, client := range map[string]*http.Client{
		"alone":   o.client(retryhttp.Transport{Policy: budgeted(3)}),
		"timed":   o.client(retryhttp.Transport{Policy: policy}),
		"traced":  o.client(retryhttp.Transport{Policy: policy, Base: tracing}),
		"stacked": o.stacked(policy, policy),
	} {
		for _, method := range []string{"GET", "PUT"} {
			for _, status := range []int{200, 503} {
				o.play(reply(503), redirectTo(307, "/next"), reply(status))
				resp, err := client.Do(request(t.Context(), method, o.URL, ""))
				require.NoError(t, err)
				clock.Advance(time.Hour)

				for _, next := range []*http.Request{request(resp.Request.Context(), method, o.URL, ""), resp.Request} {
					o.play(reply(503), redirectTo(307, "/next"), reply(200))
					assert.NoError(t, call(client, next), "%s %s %d", name, method, status)
					assert.Len(t, o.received(), 3)
				}
				require.NoError(t, resp.Body.Close())
			}
		}
	}
}

func TestARequestThatIsSentAgainDoesNotKeepItsFailure(t *testing.T) {
	o := protocol(1).serve(t, reply(400), reply(200))
	client := o.client(retryhttp.Transport{})
	resp, err := client.Do(request(t.Context(), "GET", o.URL, ""))
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	assert.NoError(t, call(client, resp.Request))
}

func TestTimeoutBoundsAllHopsTogether(t *testing.T) {
	o, clock := protocol(1).serve(t), retrytest.NewClock()
	timed := retry.Policy{Timeout: 5 * time.Second, Clock: clock, Backoff: retry.Constant(2 * time.Second), MaxAttempts: retry.Unlimited}
	untimed := timed
	untimed.Timeout = 0
	for name, client := range map[string]*http.Client{
		"alone": o.client(retryhttp.Transport{Policy: timed}),
		"outer": o.stacked(timed, retry.Policy{MaxAttempts: 1}),
		"inner": o.stacked(retry.Policy{MaxAttempts: 1}, timed),
		"first hop only": o.client(retryhttp.Transport{PolicyFor: func(r *http.Request) retry.Policy {
			if r.Response == nil {
				return timed
			}
			return untimed
		}}),
	} {
		o.flakyPages()
		assert.Equal(t, 503, statusOf(t, call(client, request(t.Context(), "GET", o.URL, ""))), name)
		assert.Len(t, o.received(), 3+1, name)

		o.flakyPages()
		client.CheckRedirect = func(*http.Request, []*http.Request) error {
			clock.Advance(time.Second)
			return nil
		}
		assert.ErrorIs(t, call(client, request(t.Context(), "GET", o.URL, "")), context.DeadlineExceeded, name)
		assert.Len(t, o.received(), 3, "with no time left for the next hop: %s", name)
	}
}

func TestTimeoutDoesNotBoundTheDownloadAfterARedirect(t *testing.T) {
	o, clock := protocol(1).serve(t, redirectTo(302, "/file"), after(13, versionOne, drop), versionOne), retrytest.NewClock()
	client := o.client(retryhttp.Transport{Policy: retry.Policy{Timeout: time.Second, Clock: clock}})
	resp, err := client.Do(request(t.Context(), "GET", o.URL, ""))
	require.NoError(t, err)
	defer resp.Body.Close()

	clock.Advance(time.Hour)
	got, err := io.ReadAll(resp.Body)
	assert.NoError(t, err)
	assert.Equal(t, alphabet, string(got))
}

func TestStackedTransportsShareOneAttemptLimitOverRedirects(t *testing.T) {
	o := protocol(1).serve(t)
	o.flakyPages()
	assert.ErrorIs(t, call(o.stacked(instant, instant), request(t.Context(), "GET", o.URL, "")), retry.ErrExhausted)
	assert.Len(t, o.received(), 1+3)
}

func TestStackedTransportsCountAnEarlierHopsFailureOnce(t *testing.T) {
	o := protocol(1).serve(t, reply(503), reply(302, "Location", "/next"), reply(503), reply(200))
	once := retry.Policy{MaxAttempts: 1}
	assert.NoError(t, call(o.stacked(once, instant), request(t.Context(), "GET", o.URL, "")))
	assert.Len(t, o.received(), 4)
}

func TestWorkThatBaseLeavesBehindIsFreeOfTheRequestsBudget(t *testing.T) {
	var kept context.Context
	client := &http.Client{Transport: &retryhttp.Transport{Policy: retry.Policy{Budget: 1}, Base: roundTripFunc(func(r *http.Request) (*http.Response, error) {
		kept = context.WithoutCancel(r.Context()) // as for refreshing a token
		return &http.Response{StatusCode: http.StatusOK}, nil
	})}}
	require.NoError(t, call(client, request(t.Context(), "GET", bubbleURL, "")))
	assert.NoError(t, instant.Do(kept, retry.Idempotent(func(context.Context) error { return nil })))
}

func TestARetryInsideBaseIsNoResend(t *testing.T) {
	for name, c := range map[string]struct {
		header []string
		sends  int
	}{"keyed": {[]string{keyHeader, "k"}, 2}, "keyless, which an op cannot see": {nil, 1}} {
		o := protocol(1).serve(t, drop, reply(200))
		base := roundTripFunc(func(r *http.Request) (*http.Response, error) {
			return retry.Get(r.Context(), instant, func(ctx context.Context) (*http.Response, error) {
				resp, err := o.base.RoundTrip(r.WithContext(ctx))
				return resp, retry.Transient(err)
			})
		})
		err := call(o.client(retryhttp.Transport{Base: base, Policy: retry.Policy{MaxAttempts: 1}}), request(t.Context(), "POST", o.URL, "", c.header...))
		assert.Equal(t, c.sends == 1, errors.Is(err, retry.ErrUncertain), name)
		assert.Len(t, o.received(), c.sends, name)
	}
}
