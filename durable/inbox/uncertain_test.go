package inbox_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/retryhttp"
)

func TestAnUncertainAnswerDoesNotFreeTheKey(t *testing.T) {
	none := func(h http.Handler) http.Handler { return h }
	places := map[string]struct {
		outside, inside func(http.Handler) http.Handler
	}{"outside": {retryhttp.Handler, none}, "inside": {none, retryhttp.Handler}, "absent": {none, none}}
	cases := []struct {
		name         string
		bank, answer int
		state        inbox.State
		charges      int32
	}{
		{"uncertain-429", 504, 429, inbox.Uncertain, 1},
		{"uncertain-401", 504, 401, inbox.Uncertain, 1},
		{"done-429", 201, 429, inbox.Uncertain, 1},
		{"done-401", 201, 401, inbox.Uncertain, 1},
		{"uncertain-400", 504, 400, inbox.Completed, 1},
		{"refused-429", 400, 429, inbox.Released, 2},
	}
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{})
		for place, wrap := range places {
			for _, c := range cases {
				var charges atomic.Int32
				bank := listen(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					charges.Add(1)
					w.WriteHeader(c.bank)
				}))
				handler := wrap.inside(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
					_, _ = order(req.Context(), bank, retryhttp.Transport{}, "")
					w.WriteHeader(c.answer)
				}))
				s, key := listen(t, wrap.outside(r.wrap(r.Inbox, inbox.HTTPConfig{}, handler.ServeHTTP))), place+"-"+c.name

				first, second := s.post(key), s.post(key)

				assert.Equal(t, c.charges, charges.Load(), key)
				assert.Equal(t, c.state, r.record(retry.Key(key)).State, key)
				assert.Equal(t, c.answer, first.status, key)
				assert.Equal(t, c.state != inbox.Released, first.header.Get("Outcome-Uncertain") == "true", key)
				if c.state == inbox.Completed {
					assert.True(t, second.replayed(), key)
					assert.Equal(t, "true", second.header.Get("Outcome-Uncertain"), key)
				}
			}
		}
	})
}

func TestAGatewayReplyThatHadBegunDoesNotFreeTheKey(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{})
		s := r.serve(inbox.HTTPConfig{}, func(w http.ResponseWriter, req *http.Request) {
			r.affect(req)
			w.Header().Set("Grpc-Metadata-Content-Type", "application/grpc")
			w.WriteHeader(http.StatusTooManyRequests)
		})

		_, err := order(t.Context(), s, retryhttp.Transport{Policy: retry.Policy{Backoff: retry.Constant(0)}}, "k")

		assert.ErrorIs(t, err, retry.ErrUncertain)
		assert.Equal(t, 1, r.count("effects"))
		assert.Equal(t, inbox.Uncertain, r.record("k").State)
	})
}

// newBank returns a function that makes a keyless charge, and the count of those that arrived.
func newBank(t *testing.T, status int) (charge func(context.Context) error, charges *atomic.Int32) {
	charges = new(atomic.Int32)
	bank := listen(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		charges.Add(1)
		w.WriteHeader(status)
	}))
	return func(ctx context.Context) error {
		_, err := order(ctx, bank, retryhttp.Transport{}, "")
		return err
	}, charges
}

func TestNoAnswerAfterAChargeFreesTheKeyOrPassesForARefusal(t *testing.T) {
	eachMode(t, inbox.Config{}, func(t *testing.T, r *rig, mode inbox.HTTPConfig) {
		for _, status := range []int{307, 308, 401, 403, 407, 422, 429, 503, 0} {
			charge, charges := newBank(t, http.StatusCreated)
			s, key := r.serve(mode, func(w http.ResponseWriter, req *http.Request) {
				assert.NoError(t, charge(req.Context()))
				w.WriteHeader(status) // which panics for 0
			}), fmt.Sprint(status)

			first, second := s.post(key), s.post(key)

			assert.EqualValues(t, 1, charges.Load(), key)
			assert.Equal(t, status, first.status)
			assert.Equal(t, status != 0 && status < 500, first.header.Get("Outcome-Uncertain") == "true", key)
			assert.NotEmpty(t, second.header.Get("Outcome-Uncertain"), key)
		}
	})
}

func TestAWriteOutsideATransactionOutlivesItsRollback(t *testing.T) {
	outOfStock := retry.Rejected(errors.New("out of stock"))
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{})
		r.exec("CREATE TABLE lines (name text REFERENCES effects (name) DEFERRABLE INITIALLY DEFERRED)")
		for key, end := range map[retry.Key]func(context.Context, any, context.CancelFunc) error{
			"error":     func(context.Context, any, context.CancelFunc) error { return outOfStock },
			"cancelled": func(_ context.Context, _ any, cancel context.CancelFunc) error { cancel(); return nil },
			"commit": func(ctx context.Context, tx any, _ context.CancelFunc) error {
				return storetest.ExecIn(ctx, tx, "INSERT INTO lines VALUES ('unknown')")
			},
			"statement": func(ctx context.Context, tx any, _ context.CancelFunc) error {
				return storetest.ExecIn(ctx, tx, "SELECT * FROM missing")
			},
		} {
			charge, charges := newBank(t, http.StatusCreated)
			for range 2 {
				ctx, cancel := context.WithCancel(t.Context())
				_, _, err := inbox.Do(ctx, r.Inbox, callOf(key), func(ctx context.Context, tx any) (int, error) {
					return 0, errors.Join(storetest.ExecIn(ctx, tx, addEffect), charge(ctx), end(ctx, tx, cancel))
				})
				cancel()
				assert.ErrorIs(t, err, retry.ErrUncertain, key)
				assert.Equal(t, retry.Verdict{Class: retry.ClassPermanent}, retry.Classify(err), key)
			}
			assert.EqualValues(t, 1, charges.Load(), key)
			assert.Equal(t, []string{"handler uncertain"}, r.story(key))
		}
		assert.Zero(t, r.count("effects"))

		charge, _ := newBank(t, http.StatusGatewayTimeout)
		_, _, _ = inbox.Do(t.Context(), r.Inbox, callOf("unlinked"), func(context.Context, any) (int, error) { return 0, charge(t.Context()) })
		assert.Equal(t, inbox.Uncertain, r.record("unlinked").State, "the error tells, though the context was not passed on")

		_ = retry.Policy{}.Do(t.Context(), retry.AtMostOnce(func(ctx context.Context) error {
			for _, key := range []retry.Key{"first", "second"} {
				_, _, _ = inbox.Do(ctx, r.Inbox, callOf(key), func(ctx context.Context, _ any) (int, error) { return 0, charge(ctx) })
				assert.Equal(t, inbox.Uncertain, r.record(key).State, "an earlier write of the enclosing op does not hide this one")
			}
			paid, _ := newBank(t, http.StatusCreated)
			_, _, _ = inbox.Do(ctx, r.Inbox, callOf("paid"), func(ctx context.Context, _ any) (int, error) { return 0, errors.Join(paid(ctx), outOfStock) })
			assert.Equal(t, inbox.Uncertain, r.record("paid").State, "nor one that succeeds")
			_, _, err := inbox.Do(ctx, r.Inbox, callOf("clean"), func(context.Context, any) (int, error) { return 0, outOfStock })
			assert.NotErrorIs(t, err, retry.ErrUncertain, "nor is it taken for this key's")
			return nil
		}))
	})
}

func TestARollbackFreesTheKeyIfNothingOfItsOwnMayHaveHappened(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r, failure := newRig(t, b, inbox.Config{}), errors.New("out of stock")
		accepted, _ := newBank(t, http.StatusCreated)
		refused, _ := newBank(t, http.StatusPaymentRequired)
		failAfter := func(ctx context.Context, write func(context.Context) error) {
			_, _, err := inbox.Do(ctx, r.Inbox, callOf("k"), func(ctx context.Context, _ any) (int, error) {
				_ = write(ctx)
				return 0, failure
			})
			assert.Same(t, failure, err)
		}
		failAfter(t.Context(), refused)
		failAfter(t.Context(), func(ctx context.Context) error { return retry.Policy{}.Do(ctx, retry.Idempotent(accepted)) })
		assert.NoError(t, retry.Policy{}.Do(t.Context(), retry.AtMostOnce(func(ctx context.Context) error {
			err := accepted(ctx) // before Do, and none of its business
			failAfter(ctx, refused)
			return err
		})))
		r.serve(inbox.HTTPConfig{Transactional: true}, func(_ http.ResponseWriter, req *http.Request) {
			assert.NoError(t, accepted(req.Context()))
			inbox.NothingHappened(req.Context())
		}).post("k")
		assert.Zero(t, r.count("retry_inbox"))
	})
}

func TestTheMiddlewaresOwnAnswersSayWhatMayHaveHappened(t *testing.T) {
	r, g := newRig(t, storetest.SQLite(t), inbox.Config{}), newGate()
	handler := func(w http.ResponseWriter, _ *http.Request) { g.pass(); w.WriteHeader(http.StatusBadGateway) }
	s := r.serve(leased, handler)
	asking := r.serve(inbox.HTTPConfig{Reconcile: func(*http.Request, inbox.Record) (retry.Effect, inbox.Response, error) {
		return retry.EffectUnknown, inbox.Response{}, nil
	}}, handler)
	doubt := func(got reply) string {
		return got.problem() + " " + got.header.Get("Outcome-Uncertain") + " " + got.header.Get("X-Should-Retry")
	}

	finish := hold(t, g, func() reply { return s.post("k") })
	assert.Equal(t, "409 key_in_use true ", doubt(s.post("k")))
	finish()
	assert.Equal(t, "500 outcome_unknown true false", doubt(s.post("k")))
	assert.Equal(t, "500 outcome_unknown true ", doubt(asking.post("k")), "a repeat may find out more")
	assert.Equal(t, "400 key_missing  ", doubt(s.post("")))
}
