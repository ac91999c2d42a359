package retry_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

// valueCalls are the ways to call that return what their function does.
func valueCalls[T any]() map[string]func(context.Context, retry.Policy, func(context.Context) (T, error)) (T, error) {
	type run = func(context.Context) (T, error)
	return map[string]func(context.Context, retry.Policy, run) (T, error){
		"Get":      retry.Get[T],
		"SendOnce": retry.SendOnce[T],
		"Send": func(ctx context.Context, p retry.Policy, f run) (T, error) {
			return retry.Send(ctx, p, "k", func(ctx context.Context, _ retry.Key) (T, error) { return f(ctx) })
		},
		"Poll": func(ctx context.Context, p retry.Policy, f run) (T, error) {
			return retry.Poll(ctx, p, func(ctx context.Context) (T, bool, error) {
				value, err := f(ctx)
				return value, true, err
			})
		},
		"Hedge": func(ctx context.Context, p retry.Policy, f run) (T, error) {
			return retry.Hedge(ctx, p, new(retry.Hedger), f)
		},
		"Get in Get": func(ctx context.Context, p retry.Policy, f run) (T, error) {
			return retry.Get(ctx, p, func(ctx context.Context) (T, error) { return retry.Get(ctx, p, f) })
		},
	}
}

// collected runs the garbage collector until done is closed, and reports whether that happened.
func collected(done <-chan struct{}, rounds int) bool {
	for range rounds {
		runtime.GC()
		runtime.Gosched()
		select {
		case <-done:
			return true
		default:
		}
	}
	return false
}

func TestTimeoutThatHasNotFiredLeavesAResponseReadable(t *testing.T) {
	rest := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		select {
		case <-rest:
			_, _ = io.WriteString(w, "all of it")
		case <-r.Context().Done():
		}
	}))
	defer server.Close()

	for name, call := range valueCalls[*http.Response]() { //nolint:bodyclose // it is closed as body
		for _, p := range []retry.Policy{{Timeout: time.Hour}, {AttemptTimeout: time.Hour}, {CommitTimeout: time.Hour}} {
			var done <-chan struct{}
			resp, err := call(t.Context(), p, func(ctx context.Context) (*http.Response, error) {
				done = ctx.Done()
				req, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
				return server.Client().Do(req)
			})
			require.NoError(t, err)
			body := resp.Body
			require.False(t, collected(done, 3), "%s: the Body is enough to keep the context", name)

			rest <- struct{}{}
			text, err := io.ReadAll(body)
			assert.NoError(t, err, name)
			assert.Equal(t, "all of it", string(text), name)
			require.NoError(t, body.Close())
			assert.True(t, collected(done, 1000), "%s: and it goes with the Body", name)
		}
	}
}

type (
	transaction struct{ _ *int }
	cursor      struct{ _ *int }
	descriptor  int
	object      struct{ Body io.ReadCloser }
	letter      struct{ Body string }
)

func (*transaction) Rollback(context.Context) error { return nil }
func (cursor) Close()                               {}
func (descriptor) Close() error                     { return nil }

func TestWhichValuesKeepTheirContext(t *testing.T) {
	body := io.NopCloser(strings.NewReader("x"))
	for name, c := range map[string]struct {
		value any
		kept  bool
	}{
		"a closer":           {body, true},
		"with no pointer":    {descriptor(3), true},
		"a cursor":           {cursor{}, true},
		"a transaction":      {new(transaction), true},
		"an object":          {&object{body}, true},
		"by value":           {object{body}, true},
		"embedded":           {struct{ *http.Response }{&http.Response{Body: body}}, true},
		"nothing":            {nil, false},
		"a number":           {42, false},
		"a nil response":     {(*http.Response)(nil), false},
		"embedded, and nil":  {struct{ *http.Response }{}, false},
		"no body":            {&http.Response{Body: http.NoBody}, false},
		"a nil body":         {&object{}, false},
		"a body that's text": {letter{"x"}, false},
	} {
		var attempt context.Context
		_, err := retry.Get(t.Context(), retry.Policy{Timeout: time.Hour}, func(ctx context.Context) (any, error) {
			attempt = ctx
			return c.value, nil
		})
		require.NoError(t, err)
		assert.Equal(t, c.kept, attempt.Err() == nil, name)
		runtime.KeepAlive(c.value)
	}
}

func TestKeptContextStillEndsAtItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var attempt context.Context
		began := time.Now()
		_, err := retry.Get(context.Background(), retry.Policy{Timeout: time.Hour, CommitTimeout: time.Second}, func(ctx context.Context) (*transaction, error) {
			attempt = ctx
			return new(transaction), nil
		})
		require.NoError(t, err)
		collected(nil, 10) // a cleanup from outside the bubble would crash the test
		<-attempt.Done()
		assert.Equal(t, time.Hour, time.Since(began))
	})
}

func TestHedgeCancelsALoserWhoseValueIsInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var contexts [2]context.Context
		_, err := retry.Hedge(t.Context(), instant(2), eager(), func(ctx context.Context) (*transaction, error) {
			attempt, _ := retry.AttemptFrom(ctx)
			contexts[attempt.Number-1] = ctx
			time.Sleep(time.Minute - time.Duration(attempt.Number)*time.Second) // so both succeed at once
			return new(transaction), nil
		})
		require.NoError(t, err)
		synctest.Wait()
		assert.NotEqual(t, contexts[0].Err(), contexts[1].Err())
	})
}

func TestContextOutlivesAWrapperWhileWhatItWrapsIsInUse(t *testing.T) {
	type wrapper struct{ io.Reader }
	type stream struct {
		io.Reader
		done <-chan struct{}
	}
	for name, call := range valueCalls[*wrapper]() {
		var attempt context.Context // as a response's body holds it
		_, err := call(t.Context(), retry.Policy{Timeout: time.Hour}, func(ctx context.Context) (*wrapper, error) {
			attempt = ctx
			return new(wrapper), nil
		})
		require.NoError(t, err)
		assert.False(t, collected(attempt.Done(), 5), name)
		runtime.KeepAlive(attempt)
	}
	for name, call := range valueCalls[*stream]() {
		s, err := call(t.Context(), retry.Policy{Timeout: time.Hour}, func(ctx context.Context) (*stream, error) { return &stream{done: ctx.Done()}, nil })
		require.NoError(t, err)
		assert.False(t, collected(s.done, 5), "%s: the value holds only the channel", name)
		runtime.KeepAlive(s)
	}
}

func TestValueThatLivesForEverHoldsAtMostOneContext(t *testing.T) {
	cached := new(transaction)
	for name, call := range valueCalls[*transaction]() {
		var done <-chan struct{}
		for range 2 {
			_, err := call(t.Context(), retry.Policy{CommitTimeout: time.Hour}, func(ctx context.Context) (*transaction, error) {
				done = ctx.Done()
				return cached, nil
			})
			require.NoError(t, err)
		}
		assert.True(t, collected(done, 1000), name)
	}
	runtime.KeepAlive(cached)
}

func TestContextThatHasEndedIsNotHeldForItsValue(t *testing.T) {
	type key struct{}
	freed := make(chan struct{})
	value := new(transaction)
	func() {
		payload := new([1024]byte)
		runtime.AddCleanup(payload, func(c chan struct{}) { close(c) }, freed)
		ctx, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, payload))
		defer cancel()
		_, err := retry.Get(ctx, retry.Policy{Timeout: time.Hour}, func(context.Context) (*transaction, error) { return value, nil })
		require.NoError(t, err)
	}()
	assert.True(t, collected(freed, 1000))
	runtime.KeepAlive(value)
}

func TestKeptContextGoesWithItsValueUnderABudget(t *testing.T) {
	for name, call := range valueCalls[*transaction]() {
		var done <-chan struct{}
		_, err := call(t.Context(), retry.Policy{CommitTimeout: time.Hour, Budget: 5}, func(ctx context.Context) (*transaction, error) {
			done = ctx.Done()
			return new(transaction), nil
		})
		require.NoError(t, err)
		assert.True(t, collected(done, 1000), name)
	}
}

// A subscription has nothing of its own but a channel.
type subscription struct {
	client *transaction
	events chan int
}

func (subscription) Close() {}

func TestValuesThatShareAClientEachKeepTheirContext(t *testing.T) {
	client := new(transaction)
	for name, call := range valueCalls[subscription]() {
		var done <-chan struct{}
		s, err := call(t.Context(), retry.Policy{Timeout: time.Hour}, func(ctx context.Context) (subscription, error) {
			done = ctx.Done()
			return subscription{client, make(chan int)}, nil
		})
		require.NoError(t, err)
		assert.False(t, collected(done, 5), name)
		runtime.KeepAlive(s)
	}
}

func TestValueKeepsTheOuterContextAfterTheInnerHasEnded(t *testing.T) {
	for name, call := range valueCalls[*transaction]() {
		var done <-chan struct{}
		var endInner context.CancelFunc
		value, err := call(t.Context(), retry.Policy{Timeout: time.Hour}, func(ctx context.Context) (*transaction, error) {
			done = ctx.Done()
			ctx, endInner = context.WithCancel(ctx) //nolint:fatcontext // each is of one call
			return retry.Get(ctx, retry.Policy{AttemptTimeout: time.Hour}, func(context.Context) (*transaction, error) { return new(transaction), nil })
		})
		require.NoError(t, err)
		endInner()
		assert.False(t, collected(done, 10), name)
		runtime.KeepAlive(value)
	}
}

func TestKeptContextOnAFakeClockHoldsNoGoroutine(t *testing.T) {
	for name, call := range valueCalls[*transaction]() {
		for _, p := range []retry.Policy{{Timeout: time.Hour}, {CommitTimeout: time.Hour}, {Timeout: time.Hour, CommitTimeout: time.Minute}} {
			others := goleak.IgnoreCurrent()
			p.Clock = retrytest.NewClock()
			value, err := call(t.Context(), p, func(context.Context) (*transaction, error) { return new(transaction), nil })
			require.NoError(t, err)
			assert.NoError(t, goleak.Find(others), name)
			runtime.KeepAlive(value)
		}
	}
}

// A watcher refers to a context as well as to something of its own.
type watcher struct {
	events chan int
	done   <-chan struct{}
	ctx    context.Context //nolint:containedctx // as some streams do
}

func (watcher) Close() {}

func TestValueThatRefersToAContextDoesNotKeepItForEver(t *testing.T) {
	p := retry.Policy{CommitTimeout: time.Hour}
	for name, call := range valueCalls[watcher]() {
		for holds, hold := range map[string]func(outer, own context.Context) watcher{
			"its Done":     func(_, own context.Context) watcher { return watcher{make(chan int), own.Done(), nil} },
			"it":           func(_, own context.Context) watcher { return watcher{make(chan int), nil, own} },
			"the caller's": func(_, _ context.Context) watcher { return watcher{make(chan int), t.Context().Done(), nil} },
			"an outer one": func(outer, _ context.Context) watcher { return watcher{make(chan int), outer.Done(), outer} },
		} {
			var done <-chan struct{}
			w, err := retry.Get(t.Context(), p, func(outer context.Context) (watcher, error) {
				return call(outer, p, func(ctx context.Context) (watcher, error) {
					done = ctx.Done()
					return hold(outer, ctx), nil
				})
			})
			require.NoError(t, err)
			assert.False(t, collected(done, 5), "%s, %s", name, holds)
			runtime.KeepAlive(w)
			assert.True(t, collected(done, 200), "%s, %s", name, holds)
		}
	}
}

func TestSharedValueFromANestedCallHoldsOnlyItsFirstContext(t *testing.T) {
	shared := new(transaction)
	for round := range 3 {
		var done <-chan struct{}
		var endInner context.CancelFunc
		_, err := retry.Get(t.Context(), retry.Policy{CommitTimeout: time.Hour}, func(ctx context.Context) (*transaction, error) {
			done = ctx.Done()
			ctx, endInner = context.WithCancel(ctx) //nolint:fatcontext // each is of one call
			return retry.Get(ctx, retry.Policy{AttemptTimeout: time.Hour}, func(context.Context) (*transaction, error) { return shared, nil })
		})
		require.NoError(t, err)
		endInner()
		assert.Equal(t, round > 0, collected(done, 200), round)
	}
	runtime.KeepAlive(shared)
}

func TestValueWhoseOnlyChannelCarriesNothingKeepsItsContext(t *testing.T) {
	var done <-chan struct{}
	w, err := retry.Get(t.Context(), retry.Policy{Timeout: time.Hour}, func(ctx context.Context) (watcher, error) {
		done = ctx.Done()
		return watcher{done: make(chan struct{})}, nil
	})
	require.NoError(t, err)
	assert.False(t, collected(done, 10))
	runtime.KeepAlive(w)
	assert.True(t, collected(done, 200))
}

func TestSharedValueHoldsOneContextWhenAnEarlierCallReturnsItLater(t *testing.T) {
	shared, p := new(transaction), retry.Policy{CommitTimeout: time.Hour}
	for round := range 3 {
		var done <-chan struct{}
		earlier, end := context.WithCancel(t.Context())
		_, err := retry.Get(earlier, p, func(context.Context) (*transaction, error) {
			return retry.Get(t.Context(), p, func(ctx context.Context) (*transaction, error) {
				done = ctx.Done()
				return shared, nil
			})
		})
		require.NoError(t, err)
		end()
		assert.Equal(t, round > 0, collected(done, 200), round)
	}
	runtime.KeepAlive(shared)
}
