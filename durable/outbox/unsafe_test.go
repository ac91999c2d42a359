package outbox_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

// counting starts a receiver that gives these statuses in turn, and then 200.
func counting(t *testing.T, statuses ...int) (url string, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if n := int(requests.Add(1)); n <= len(statuses) {
			w.WriteHeader(statuses[n-1])
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

func TestASendThatNeverReportsEndsAsAFailureWould(t *testing.T) {
	type write func(ctx context.Context, url string) error
	keyless, keyed := newClient(t, false), newClient(t, true)
	post := func(ctx context.Context, url string) error { return call(ctx, keyless, http.MethodPost, url) }
	postKeyed := func(ctx context.Context, url string) error { return call(ctx, keyed, http.MethodPost, url) }
	within := func(op func(func(context.Context) error) retry.Op, inner write) write {
		return func(ctx context.Context, url string) error {
			return quick.Do(ctx, op(func(ctx context.Context) error { return inner(ctx, url) }))
		}
	}
	madeUp := func(run func(context.Context) error) retry.Op {
		return retry.Op{Key: retry.NewKey(), Run: run}
	}
	commit := func(ctx context.Context, url string) error {
		if err := retry.Commit(ctx); err != nil {
			return err
		}
		return postKeyed(ctx, url)
	}
	withKey, idempotent := action{KeyRetention: 24 * time.Hour}, action{Idempotent: true}
	cases := map[string]struct {
		action action
		write  write
		safe   bool
	}{
		"its own key":              {withKey, postKeyed, true},
		"no key":                   {withKey, post, false},
		"another key":              {withKey, within(madeUp, postKeyed), false},
		"a commit":                 {withKey, commit, false},
		"idempotent":               {idempotent, post, true},
		"idempotent, at most once": {idempotent, within(retry.AtMostOnce, post), false},
		"idempotent, a commit":     {idempotent, commit, false},
	}
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		for name, c := range cases {
			for _, end := range []string{"lease lost", "cancelled and resumed", "goroutine ended"} {
				t.Run(name+", "+end, func(t *testing.T) {
					url, requests := counting(t)
					g := newGate()
					then := newSender(g.reply, done)
					if end == "goroutine ended" {
						then = newSender(func(context.Context) any { runtime.Goexit(); return nil }, done)
					}
					c.action.Name, c.action.Policy = t.Name(), retry.Policy{Backoff: retry.Constant(0)}
					c.action.Send = func(ctx context.Context, op operation) (outbox.Receipt, error) {
						assert.NoError(t, c.write(ctx, url))
						return then.send(ctx, op)
					}
					r := newRig(t, b, neverRenewed(), c.action)
					r.enqueue("k")

					var got outbox.Record
					switch end {
					case "goroutine ended":
						r.run()
						got = r.wait("k")
					case "lease lost":
						defer r.stall(g, "k")(errLost)
						got = r.drive("k")
					default:
						defer r.stall(g, "k")(errLost)
						cancelled, err := r.console().Cancel(t.Context(), changeTo(r.get("k")))
						require.NoError(t, err)
						_, err = r.Resume(t.Context(), changeTo(cancelled))
						require.NoError(t, err)
						got = r.drive("k")
					}
					if c.safe {
						assert.Equal(t, []any{outbox.Succeeded, int32(2)}, []any{got.State, requests.Load()})
					} else {
						assert.Equal(t, []any{outbox.Uncertain, outbox.ReasonUnsafe, int32(1)}, []any{got.State, got.Reason, requests.Load()})
					}
				})
			}
		}
	})
}

func TestALookupThatFindsNothingPermitsNoRepeatAfterACommit(t *testing.T) {
	actions := map[string]action{"at most once": {}, "keyed": {KeyRetention: 24 * time.Hour}, "idempotent": {Idempotent: true}}
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		for name, a := range actions {
			for _, commits := range []bool{true, false} {
				for _, end := range []string{"error", "lease lost", "goroutine ended"} {
					t.Run(fmt.Sprint(name, ", ", commits, ", ", end), func(t *testing.T) {
						url, requests := counting(t)
						client, g := newClient(t, false), newGate()
						then := newSender(map[string]any{
							"error": errLost, "lease lost": g.reply, "goroutine ended": func(context.Context) any { runtime.Goexit(); return nil },
						}[end], done)
						a.Name, a.Lookup = t.Name(), newSender(retry.EffectNone).lookup
						a.Policy, a.SettlingTime = retry.Policy{Backoff: retry.Constant(0)}, time.Second
						a.Send = func(ctx context.Context, op operation) (outbox.Receipt, error) {
							if commits {
								assert.NoError(t, retry.Commit(ctx))
							}
							assert.NoError(t, call(ctx, client, http.MethodPost, url))
							return then.send(ctx, op)
						}
						r := newRig(t, b, neverRenewed(), a)
						r.enqueue("k")
						switch end {
						case "lease lost":
							defer r.stall(g, "k")(errLost)
						case "goroutine ended":
							stop := r.run()
							eventually(t, "the first send", func() bool { return len(outcomes(r.get("k"))) > 0 })
							stop()
						}

						got := []any{r.drive("k").State, requests.Load()}
						if commits {
							assert.Equal(t, []any{outbox.Failed, int32(1)}, got)
						} else {
							assert.Equal(t, []any{outbox.Succeeded, int32(2)}, got)
						}
					})
				}
			}
		}
	})
}

func TestAnUnsafeWriteThatWasRefusedLeavesNoMark(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		url, requests := counting(t, http.StatusTooManyRequests)
		client, g := newClient(t, false), newGate()
		post := func(ctx context.Context) any {
			if err := call(ctx, client, http.MethodPost, url); err != nil {
				return err
			}
			return done
		}
		r := newRig(t, b, neverRenewed(), action{
			KeyRetention: 24 * time.Hour, Policy: retry.Policy{NoRetries: true}, Send: newSender(post, g.reply, post).send,
		})
		r.enqueue("k")
		r.clock.Advance(r.step("k").NextAt.Sub(r.clock.Now()))
		defer r.stall(g, "k")(errNotSent)
		assert.Equal(t, []string{"send:no-effect", "send:lease-lost", "send:completed"}, outcomes(r.drive("k")))
		assert.EqualValues(t, 2, requests.Load())
	})
}

func TestAStaleWorkerCanNeitherCommitNorWriteUnsafely(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		url, requests := counting(t)
		client, g := newClient(t, false), newGate()
		stale := func(ctx context.Context) any {
			g.reply(ctx)
			assert.Error(t, retry.Commit(ctx))
			return call(ctx, client, http.MethodPost, url)
		}
		r := newRig(t, b, neverRenewed(), action{
			KeyRetention: 24 * time.Hour, Policy: retry.Policy{AttemptTimeout: 2 * time.Hour}, Send: newSender(stale, done).send,
		})
		r.enqueue("k")
		resume := r.stall(g, "k")
		require.Equal(t, []string{"send:lease-lost"}, outcomes(r.step("k")))
		resume(nil)
		assert.Zero(t, requests.Load())
		assert.Equal(t, outbox.Succeeded, r.drive("k").State)
	})
}
