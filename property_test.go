package retry_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
)

// A node is one op in a random tree. Its leaves act on a pretend world that
// counts what really happened, whatever the op was told.
type node struct {
	t        *testing.T
	op       retry.Op
	policy   retry.Policy
	children []*node
	parallel bool
	masks    error // returned in place of the children's failure, as an SDK might

	// The other ways to call, if the tree has them:
	rounds     int   // of a Poll; 0 for none
	hedged     bool  // a Hedge, of a leaf that reads
	standby    *node // the second op of a Failover, which has the same effect
	checkpoint bool  // it keeps its place among its children
	commits    bool  // it has output, before its children run
	done       int   // children, up to the checkpoint
	outputs    atomic.Int64

	mu      sync.Mutex
	random  *rand.Rand
	sends   atomic.Int64
	effects atomic.Int64
}

func grow(t *testing.T, r *rand.Rand, depth int, key retry.Key) *node {
	t.Helper()
	n := &node{t: t, policy: instant(1 + r.IntN(4)), parallel: r.IntN(2) == 0, random: rand.New(rand.NewPCG(r.Uint64(), 0))}
	if r.IntN(4) == 0 {
		n.policy.Budget = 1 + r.IntN(6)
	}
	switch r.IntN(6) {
	case 0:
		n.op = retry.AtMostOnce(n.run)
	case 1:
		n.op = keyless(n.run)
	case 2:
		key = retry.Key(fmt.Sprint("fresh", r.Uint64()))
		n.op = keyed(key, n.run)
	case 3:
		key = key.Step(fmt.Sprint(r.Uint32()))
		n.op = keyed(key, n.run)
	default:
		n.op = retry.Idempotent(n.run)
	}
	if depth > 0 {
		for range r.IntN(4) {
			n.children = append(n.children, grow(t, r, depth-1, key))
		}
		n.masks = []error{nil, nil, nil, errBoom, errDown, errLost}[r.IntN(6)]
	}
	return n
}

// vary gives the nodes of a tree the other ways to call.
func (n *node) vary(r *rand.Rand, shared retry.Policy) {
	n.policy.NoRetries, n.commits = r.IntN(20) == 0, r.IntN(12) == 0
	if r.IntN(3) == 0 {
		n.policy.Breaker, n.policy.Throttle = shared.Breaker, shared.Throttle
	}
	switch leaf, way := len(n.children) == 0, r.IntN(4); {
	case way == 0 && leaf && !n.op.Idempotent:
		if n.op.KeyRetention == keylessMark { // a Failover takes a request only inside an op
			n.op = retry.AtMostOnce(n.run)
		}
		n.standby = grow(n.t, r, 0, "standby")
		n.standby.op = retry.AtMostOnce(n.standby.run)
	case way == 0 && n.op.Idempotent:
		n.rounds = 1 + r.IntN(3)
	case way == 1 && leaf && n.op.Idempotent:
		n.hedged = true
	case way == 1 && !leaf:
		n.checkpoint, n.parallel = true, false
	}
	for _, child := range n.children {
		child.vary(r, shared)
	}
}

// call runs the node's op in the node's way.
func (n *node) call(ctx context.Context) (err error) {
	n.done = 0
	switch round := 0; {
	case n.standby != nil:
		return n.policy.Do(ctx, retry.Failover(n.op, n.standby.op))
	case n.rounds > 0:
		_, err = retry.Poll(ctx, n.policy, func(ctx context.Context) (_ int, done bool, _ error) {
			round++
			return round, round >= n.rounds, n.run(ctx)
		})
	case n.hedged:
		_, err = retry.Hedge(ctx, n.policy, &retry.Hedger{Delay: time.Second, Extra: 9}, func(ctx context.Context) (int, error) {
			err := n.run(ctx)
			attempt, _ := retry.AttemptFrom(ctx)
			time.Sleep(time.Duration(attempt.Number%3) * 1700 * time.Millisecond)
			return 0, err
		})
	default:
		return do(ctx, n.policy, n.op)
	}
	return err
}

func (n *node) run(ctx context.Context) error {
	if n.commits {
		if err := retry.Commit(ctx); err != nil {
			return err
		}
		n.outputs.Add(1)
	}
	if len(n.children) == 0 {
		return n.act()
	}
	errs := make([]error, len(n.children))
	var wg sync.WaitGroup
	for i, child := range n.children {
		if n.parallel {
			wg.Go(func() { errs[i] = child.do(ctx) })
		} else if i < n.done {
			continue
		} else if errs[i] = child.do(ctx); errs[i] != nil {
			break
		} else if n.checkpoint {
			n.done++
			retry.Checkpoint(ctx)
		}
	}
	wg.Wait()
	if err := errors.Join(errs...); err == nil || n.masks == nil {
		return err
	}
	return n.masks
}

func (n *node) act() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	outcomes := []struct {
		happened bool
		err      error
	}{
		{true, nil}, {true, nil}, {true, nil}, {true, errLost}, {true, status(503)}, {true, status(500)}, {true, errBoom},
		{false, errLost}, {false, errDown}, {false, errDown}, {false, status(429)}, {false, status(401)},
	}
	outcome := outcomes[n.random.IntN(len(outcomes))]
	n.sends.Add(1)
	if outcome.happened && !n.op.Idempotent {
		n.effects.Add(1)
	}
	return outcome.err
}

// do runs the node's op, and checks what it reports against the world.
func (n *node) do(ctx context.Context) error {
	sendsBefore, effectsBefore := n.totals()
	err := n.call(ctx)
	sends, effects := n.totals()

	if n.policy.Budget > 0 {
		assert.LessOrEqual(n.t, sends-sendsBefore, int64(n.policy.Budget), "Policy.Budget was exceeded")
	}
	if e, failed := errors.AsType[*retry.Error](err); failed && effects > effectsBefore {
		assert.NotEqual(n.t, retry.EffectNone, e.Effect, "an effect was denied")
		if !n.op.Idempotent {
			assert.ErrorIs(n.t, err, retry.ErrUncertain)
		}
	}
	return err
}

func (n *node) totals() (sends, effects int64) {
	sends, effects = n.sends.Load(), n.effects.Load()
	if n.standby != nil {
		sends, effects = sends+n.standby.sends.Load(), effects+n.standby.effects.Load()
	}
	for _, child := range n.children {
		s, e := child.totals()
		sends, effects = sends+s, effects+e
	}
	return sends, effects
}

// check verifies the leaves, and returns how many at-most-once effects it saw.
func (n *node) check(declared bool) (once int) {
	for _, child := range n.children {
		once += child.check(declared || n.op.Idempotent)
	}
	assert.LessOrEqual(n.t, n.outputs.Load(), int64(1), "output was repeated")
	if n.standby != nil {
		assert.LessOrEqual(n.t, n.standby.effects.Load(), int64(1), "the standby's effect was repeated")
		assert.False(n.t, !declared && n.effects.Load() > 0 && n.standby.effects.Load() > 0, "both receivers had the effect")
	}
	keyless := !n.op.Idempotent && n.op.Key == ""
	if n.op.AtMostOnce || keyless && !declared {
		assert.LessOrEqual(n.t, n.effects.Load(), int64(1), "an effect was repeated")
		once += int(n.effects.Load())
	}
	return once
}

func TestRandomTrees(t *testing.T) { randomTrees(t, false) }

func TestRandomTreesWithEveryWayToCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		randomTrees(t, true)
		time.Sleep(time.Minute) // for the last hedges that lost
	})
}

func randomTrees(t *testing.T, varied bool) {
	once, refused := 0, 0
	for seed := range uint64(3000) {
		r := rand.New(rand.NewPCG(seed, 0))
		root, limit := grow(t, r, 3, "root"), r.IntN(30)
		if varied {
			root.vary(r, retry.Policy{Breaker: &retry.Breaker{Failures: 4}, Throttle: retry.NewThrottle(5, 0.5)})
		}
		budget := retry.NewBudget(limit)

		if errors.Is(root.do(retry.WithBudget(t.Context(), budget)), retry.ErrBudget) {
			refused++
		}

		sends, _ := root.totals()
		assert.LessOrEqual(t, sends, int64(budget.Used()))
		assert.LessOrEqual(t, budget.Used(), limit)
		once += root.check(false)
		if t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
	assert.Greater(t, once, 500, "the trees must exercise writes")
	assert.Greater(t, refused, 100, "and budgets")
}
