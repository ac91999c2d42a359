package retryhttp_test

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// A counter is a resource to which each PUT with the right If-Match adds one.
type counter struct{ value atomic.Int64 }

func (c *counter) etag() string { return strconv.FormatInt(c.value.Load(), 10) }

// add carries the PUT out, and then answers with next.
func (c *counter) add(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("If-Match") != c.etag() {
			w.WriteHeader(http.StatusPreconditionFailed)
			return
		}
		c.value.Add(1)
		next(w, r)
	}
}

func (c *counter) put(ctx context.Context, client *http.Client, url string) error {
	return call(client, request(ctx, "PUT", url, "x", "If-Match", c.etag()))
}

func TestAFailedPreconditionMayBeOurOwnDoing(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		var c counter
		for _, between := range [][]http.HandlerFunc{nil, {redirectTo(307, "/node")}} {
			o := p.serve(t, append(append([]http.HandlerFunc{c.add(drop)}, between...), c.add(reply(200)))...)

			err := c.put(t.Context(), o.client(retryhttp.Transport{}), o.URL)

			assert.Equal(t, 412, statusOf(t, err))
			assert.ErrorIs(t, err, retry.ErrUncertain)
			assert.NotContains(t, err.Error(), "fix the cause")
		}
	})
}

func TestReadingAgainDoesNotApplyAChangeTwice(t *testing.T) {
	reread := retry.Policy{Backoff: retry.Constant(0), MaxAttempts: 9, Classifier: retry.RetryStatuses(412)}
	ways := map[string]func(*origin, *counter) func(context.Context) error{
		"the op runs again": func(o *origin, c *counter) func(context.Context) error {
			return func(ctx context.Context) error { return c.put(ctx, o.client(retryhttp.Transport{}), o.URL) }
		},
		"a loop in the op": func(o *origin, c *counter) func(context.Context) error {
			return func(ctx context.Context) error {
				_ = c.put(ctx, o.client(retryhttp.Transport{}), o.URL)
				return c.put(ctx, o.client(retryhttp.Transport{}), o.URL)
			}
		},
		"a loop around an SDK": func(o *origin, c *counter) func(context.Context) error {
			return func(ctx context.Context) error {
				_ = sdk(o.guarded(retryhttp.Guard{}), 2, "PUT", o.URL, "If-Match", c.etag())(ctx)
				return c.put(ctx, o.guarded(retryhttp.Guard{}), o.URL)
			}
		},
	}
	for name, way := range ways {
		for _, between := range [][]http.HandlerFunc{nil, {redirectTo(307, "/node")}} {
			var c counter
			o := protocol(1).serve(t, append(append([]http.HandlerFunc{c.add(drop)}, between...), c.add(reply(200)))...)

			assert.ErrorIs(t, reread.Do(t.Context(), retry.Idempotent(way(o, &c))), retry.ErrUncertain, name)
			assert.EqualValues(t, 1, c.value.Load(), name)
		}
	}
}

func TestAnHonestConflictMayBeReadAgain(t *testing.T) {
	var c counter
	o := protocol(1).serve(t, reply(429), reply(412), drop, c.add(reply(200)))
	client, policy := o.client(retryhttp.Transport{}), retry.Policy{MaxAttempts: 9, Backoff: retry.Constant(0), Classifier: retry.RetryStatuses(412)}

	err := policy.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		if err := c.put(ctx, client, o.URL); err != nil {
			return err
		}
		return c.put(ctx, client, o.URL) // the success shows that the lost one was not applied
	}))

	assert.NoError(t, err)
	assert.EqualValues(t, 2, c.value.Load())
}

func TestInsideAtMostOnceOnlyAConflictLetsAPutGoAgain(t *testing.T) {
	cases := []struct {
		name, method string
		answer       http.HandlerFunc
		retried      bool
	}{
		{"a conflict", "PUT", reply(409), true},
		{"a failed precondition", "DELETE", reply(412), true},
		{"not idempotent", "POST", reply(409), false},
		{"lost", "PUT", drop, false},
		{"unavailable", "PUT", reply(503), false},
		{"from a server that does not know", "PUT", reply(409, "Outcome-Uncertain", "true"), false},
	}
	for _, c := range cases {
		o := protocol(1).serve(t, c.answer, reply(200))
		client := o.client(retryhttp.Transport{})

		err := instant.Do(t.Context(), retry.AtMostOnce(func(ctx context.Context) error {
			return retry.NotSent(call(client, request(ctx, c.method, o.URL, "x")))
		}))

		assert.Equal(t, c.retried, err == nil, c.name)
		assert.Equal(t, !c.retried, errors.Is(err, retry.ErrUncertain), c.name)
		assert.Equal(t, c.retried, len(o.received()) == 2, c.name)
	}
}
