package pairs_test

import (
	"context"
	"fmt"
	"testing/synctest"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/retrygrpc"
)

// A result is what one run returned, and what it caused.
type result struct {
	err error
	*receivers
}

func (r result) String() string {
	return fmt.Sprintf("received: %v\neffects: %v\nerror: %v", r.arrivals, r.effects, r.err)
}

// run runs the inner way, inside the outer one or alone.
func (r row) run(ctx context.Context, n *network, inside bool) result {
	rs := &receivers{scripts: map[string][]answer{"a": r.script, "b": {refused}, "c": {refused}, "d": {refused}}, start: time.Now(), effects: map[string]int{}}
	for _, name := range r.well {
		rs.scripts[string(name)] = []answer{ok}
	}
	n.receivers.Store(rs)

	s, rounds := r.setting, []string{""}
	if r.kind == read && s.outerOp == "" && s.innerOp == "" {
		rounds = []string{"1", "2"} // a write, or output, must not come again in the next round
	}
	shared := retry.Policy{Classifier: retrygrpc.Classify, Rand: func() float64 { return 0 }}
	if s.breaker {
		shared.Breaker = &retry.Breaker{Failures: breakerFailures, Pause: time.Minute}
	}
	newLayer := func(w way, attempts int, wait, hedgeDelay time.Duration, spare map[string]string) layer {
		l := layer{way: w, net: n, policy: shared, spare: spare, rounds: rounds, next: n.send}
		l.policy.MaxAttempts, l.policy.Backoff = attempts, retry.Constant(wait)
		if w.hedges {
			l.hedger = &retry.Hedger{Delay: hedgeDelay, Extra: 100}
		}
		return l
	}

	top := newLayer(r.inner, s.inner, 7*time.Millisecond, 101*time.Millisecond, map[string]string{"a": "b", "c": "d"})
	s.innerOp.add(&top, rs)
	req := request{place: place{"a", "order"}, kind: r.kind, grpc: r.outer.isGRPC()}
	if inside {
		inner := top
		top = newLayer(r.outer, s.outer, 13*time.Millisecond, 67*time.Millisecond, map[string]string{"a": "c"})
		top.next, top.inside = inner.run, &r.inner
		s.outerOp.add(&top, rs)
	} else if r.outer.addsKey {
		req.kind = keyed // as the inner way would get it
	}
	if req.kind == keyed {
		req.key = orderKey
	}
	switch s.budget {
	case "shared":
		ctx = retry.WithBudget(ctx, retry.NewBudget(budgetSize))
	case "policy":
		top.policy.Budget = budgetSize
	}

	err := top.run(ctx, req)
	time.Sleep(5 * slow) // for whatever the call left running
	synctest.Wait()
	return result{err, rs}
}
