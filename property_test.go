package retry_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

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
		n.op = retry.AdapterWrite(n.run)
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

func (n *node) run(ctx context.Context) error {
	if len(n.children) == 0 {
		return n.act()
	}
	errs := make([]error, len(n.children))
	var wg sync.WaitGroup
	for i, child := range n.children {
		if n.parallel {
			wg.Go(func() { errs[i] = child.do(ctx) })
		} else if errs[i] = child.do(ctx); errs[i] != nil {
			break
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
	err := n.policy.Do(ctx, n.op)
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
	for _, child := range n.children {
		s, e := child.totals()
		sends, effects = sends+s, effects+e
	}
	return sends, effects
}

// check verifies the leaves, and returns how many at-most-once effects it saw.
func (n *node) check(vouched bool) (once int) {
	for _, child := range n.children {
		once += child.check(vouched || n.op.Idempotent)
	}
	keyless := !n.op.Idempotent && n.op.Key == ""
	if n.op.AtMostOnce || keyless && !vouched {
		assert.LessOrEqual(n.t, n.effects.Load(), int64(1), "an effect was repeated")
		once += int(n.effects.Load())
	}
	return once
}

func TestRandomTrees(t *testing.T) {
	once, refused := 0, 0
	for seed := range uint64(3000) {
		r := rand.New(rand.NewPCG(seed, 0))
		root, limit := grow(t, r, 3, "root"), r.IntN(30)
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
