package schedtest_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

func tooMany(minutes int) error {
	return &retry.StatusError{Code: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {fmt.Sprint(60 * minutes)}}}
}

// An operation fails at minute 0, with a deadline at minute 10 and its next attempt at
// minute 5. Then another account's calls, which are under way, bring hints for the lane.
func TestAHoldMovesADeadlineByTheTimeBeyondTheStepsOwn(t *testing.T) {
	t.Parallel()
	type hold struct{ from, to int } // in minutes
	cases := map[string]struct {
		holds []hold
		moved time.Duration
	}{
		"over before the step is due":  {[]hold{{1, 4}}, 0},
		"past the deadline":            {[]hold{{0, 20}}, 15 * time.Minute},
		"begun after the step was due": {[]hold{{7, 20}}, 13 * time.Minute},
		"two in a row":                 {[]hold{{0, 20}, {20, 40}}, 35 * time.Minute},
		"two with a gap":               {[]hold{{0, 20}, {22, 40}}, 33 * time.Minute},
		"two that overlap":             {[]hold{{0, 20}, {10, 40}}, 35 * time.Minute},
		"one within another":           {[]hold{{0, 40}, {10, 20}}, 35 * time.Minute},
	}
	for name, c := range cases {
		for _, by := range []string{"Run", "Step"} {
			t.Run(name+"/"+by, func(t *testing.T) {
				storetest.Both(t, func(t *testing.T, b storetest.Backend) {
					gates, send := []gate{newGate(t), newGate(t)}, failOnce("shared", errNotSent)
					r := newRig(t, b, outbox.Config{}, action{
						Lane: byPrefix,
						Policy: retry.Policy{
							Timeout: 10 * time.Minute, Backoff: retry.Constant(5 * time.Minute), RetryAfter: retry.RetryAfter{Max: time.Hour},
						},
						Send: func(ctx context.Context, op operation) (outbox.Receipt, error) {
							if op.Account == "acme" {
								return send(ctx, op)
							}
							gates[op.Payload].hold(op)
							return outbox.Receipt{}, tooMany(c.holds[op.Payload].to - c.holds[op.Payload].from)
						},
					})
					start, end := r.clock.Now(), 5
					goTo := func(minute int) { r.clock.Advance(start.Add(time.Duration(minute) * time.Minute).Sub(r.clock.Now())) }
					waiter := item{Account: "acme", Key: "shared-waiter"}
					r.add(waiter)
					deadline := r.step(waiter).Deadline

					var calls []<-chan error
					for i, it := range backlog("other", "shared", len(c.holds)) {
						it.Payload = i
						r.add(it)
						calls = append(calls, r.inBackground(it))
						receive(t, gates[i].entered)
					}
					for i, h := range c.holds {
						goTo(h.from)
						gates[i].pass()
						require.NoError(t, receive(t, calls[i]))
						assert.Equal(t, 1, r.step(waiter).Attempts, "the lane is held")
						r.checkTickets()
						end = max(end, h.to)
					}

					goTo(end)
					_, err := r.Prune(t.Context(), time.Second, nil) // which must keep the holds that still count
					require.NoError(t, err)
					if by == "Run" {
						r.run()
					} else {
						r.step(waiter)
					}
					got := r.wait(waiter)
					assert.Equal(t, outbox.Succeeded, got.State, got.Reason)
					assert.Equal(t, c.moved, got.Deadline.Sub(deadline))
				})
			})
		}
	}
}

func TestAnOperationsOwnHintsDoNotMoveItsDeadline(t *testing.T) {
	t.Parallel()
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, outbox.Config{}, action{
			Lane: byPrefix, Policy: retry.Policy{Timeout: time.Hour},
			Send: func(context.Context, operation) (outbox.Receipt, error) { return outbox.Receipt{}, tooMany(10) },
		})
		it := item{Account: "acme", Key: "a-0"}
		r.add(it)
		first := r.step(it)
		for attempt, got := 2, first; attempt <= 3; attempt++ {
			r.clock.Advance(got.NextAt.Sub(r.clock.Now()))
			got = r.step(it)
			assert.Equal(t, attempt, got.Attempts)
			assert.Equal(t, first.Deadline, got.Deadline)
		}
	})
}

func TestALaneThatKeepsThrottlingHasOneHold(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, outbox.Config{}, action{
			Lane: byPrefix, Policy: retry.Policy{Backoff: retry.Constant(time.Minute)},
			Send: func(context.Context, operation) (outbox.Receipt, error) { return outbox.Receipt{}, tooMany(1) },
		})
		items := backlog("acme", "a", 10)
		r.add(items...)
		first := r.step(items[0])
		for _, it := range items[1:] {
			r.clock.Advance(90 * time.Second)
			require.Equal(t, 1, r.step(it).Attempts)
		}
		assert.Equal(t, 1, count(t, b.DB, "retry_outbox_pause"))
		assert.Equal(t, r.clock.Now().Sub(first.NextAt), r.get(items[0]).Deadline.Sub(first.Deadline), "from the end of its own wait")
	})
}
