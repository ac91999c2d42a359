package pairs_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// scripts are what receiver a answers, in turn.
var scripts = [][]answer{
	{ok}, {missing}, {down}, {refused}, {slowLost},
	{down, ok}, {down, down, ok}, {throttled, throttled, ok}, {refused, refused, ok},
	{lost, ok}, {slowLost, ok}, {slowOK, missing},
}

// A setting is how the two layers are set up.
type setting struct {
	outer, inner     int    // MaxAttempts
	breaker          bool   // both share it
	budget           string // "shared" by WithBudget, or in the outer "policy"
	outerOp, innerOp progress
}

const (
	breakerFailures = 3
	budgetSize      = 2
)

var settings = []setting{
	{outer: 3, inner: 3},
	{outer: 1, inner: 3},
	{outer: 4, inner: 2},
	{outer: 3, inner: 3, breaker: true},
	{outer: 3, inner: 3, budget: "shared"},
	{outer: 3, inner: 3, budget: "policy", breaker: true},
	{outer: 3, inner: 3, outerOp: commitBefore},
	{outer: 3, inner: 3, outerOp: commitAfter, budget: "shared", breaker: true},
	{outer: 1, inner: 3, outerOp: checkpoint},
	{outer: 3, inner: 3, outerOp: checkpoint, breaker: true},
	{outer: 3, inner: 3, innerOp: commitBefore},
	{outer: 3, inner: 3, innerOp: commitAfter},
	{outer: 3, inner: 3, innerOp: checkpoint},
}

type pair struct{ outer, inner way }

func (p pair) String() string { return p.inner.name + " inside " + p.outer.name }

// A row is one run of a pair.
type row struct {
	pair
	kind    kind
	setting setting
	script  []answer
	well    string // the other receivers that are healthy; the rest refuse connections
}

func TestPairs(t *testing.T) {
	var names []string
	for _, outer := range ways {
		for _, inner := range ways {
			p := pair{outer, inner}
			if rows := p.rows(); len(rows) > 0 {
				names = append(names, p.String())
				t.Run(p.String(), func(t *testing.T) {
					t.Parallel()
					synctest.Test(t, func(t *testing.T) { check(t, rows) })
				})
			}
		}
	}
	assert.Subset(t, names, refusedPairs)
}

// check runs the rows of one pair, and tells the first story of each kind of fault.
func check(t *testing.T, rows []row) {
	n, stories := newNetwork(t), map[string][]string{}
	for _, r := range rows {
		got := r.run(t.Context(), n, true)
		if fault := r.judge(got, func() result { return r.run(t.Context(), n, false) }); fault != "" {
			stories[fault] = append(stories[fault], fmt.Sprintf("%s, %+v, a answers %q, well: %q\n%v", r.kind, r.setting, r.script, r.well, got))
		}
	}
	t.Logf("%d rows", len(rows))
	for _, fault := range slices.Sorted(maps.Keys(stories)) {
		t.Errorf("it %s, in %d rows such as: %s", fault, len(stories[fault]), stories[fault][0])
	}
}

func (p pair) rows() (all []row) {
	wells := []string{""} // the inner Failover goes from a to b, or from c to d, and the outer from a to c
	switch {
	case p.outer.failsOver() && p.inner.failsOver():
		wells = []string{"", "b", "bcd"}
	case p.outer.failsOver() || p.inner.failsOver():
		wells = []string{"", "bcd"}
	}
	for _, k := range anyKind {
		for _, s := range settings {
			if !p.makesSense(k, s) {
				continue
			}
			for _, script := range scripts {
				for _, well := range wells {
					all = append(all, row{p, k, s, script, well})
				}
			}
		}
	}
	return all
}

// makesSense reports whether the pair can be written so with no false declaration.
func (p pair) makesSense(k kind, s setting) bool {
	switch outer, inner := p.outer, p.inner; {
	case outer.adapter && !slices.Contains(outer.sends, k):
		return false
	case inner.adapter && s.innerOp != "":
		return false // it has no op
	case outer.declares(read) && k == keyless && inner.adapter && !inner.addsKey:
		return false // an idempotent op would vouch for a plain POST
	case outer.declares(keyed) && inner.addsKey && s.outerOp == checkpoint:
		return false // two different writes would both get the op's key
	case outer.addsKey:
		k = keyed
	}
	return slices.Contains(p.inner.sends, k)
}
