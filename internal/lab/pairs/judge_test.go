package pairs_test

import (
	"errors"
	"slices"

	"github.com/retry/retry"
)

// refusedPairs end with ErrInvalid and send nothing, whatever the setting. No other pair does.
var refusedPairs = []string{
	"SendOnce inside Hedge",
	"keyed Failover inside Hedge",
	"at-most-once Failover inside Hedge",
}

// judge returns what is wrong with the result of r, or "".
func (r row) judge(got result, runAlone func() result) string {
	listed, invalid := slices.Contains(refusedPairs, r.String()), errors.Is(got.err, retry.ErrInvalid)
	switch {
	case listed && invalid && len(got.arrivals) == 0:
		return ""
	case listed:
		return "is listed as refused, and is not"
	case invalid:
		return "is refused, and is not listed"
	case got.happenedTwice():
		return "does something twice"
	case r.overLimit(got.arrivals):
		return "exceeds the largest limit"
	case r.setting.budget != "" && len(got.arrivals) > budgetSize:
		return "exceeds the budget"
	case got.err == nil && got.failures() == len(got.arrivals):
		return "reports a success that no receiver gave"
	case got.err == nil:
		return ""
	}
	if runAlone().err == nil && !r.mayFail(got) {
		return "fails where the inner way succeeds alone"
	}
	return ""
}

// overLimit reports whether an item was sent more often than the larger MaxAttempts.
// A first attempt is never refused, so each later op of a Failover may make one past
// that, and so may the call under each later try of an SDK, whose limit a Guard cannot know.
func (r row) overLimit(arrivals []arrival) bool {
	limit := max(r.setting.outer, r.setting.inner)
	if r.outer.name == "Guard" {
		limit += r.setting.outer - 1
	}
	if r.outer.name == "Guard" && r.inner.failsOver() { // each of those calls has a second op
		limit += r.setting.outer - 1
	}
	sent, late := map[string]int{}, map[place]bool{}
	for _, a := range arrivals {
		if sent[a.item]++; sent[a.item] <= limit {
			continue
		}
		if a.receiver == "a" || late[a.place] {
			return true
		}
		late[a.place] = true
	}
	return false
}

// mayFail holds every exemption from "what succeeds alone succeeds inside".
func (r row) mayFail(got result) bool {
	// A budget or a breaker is too small: real requests, each counted once, have used it up.
	if r.setting.budget != "" && len(got.arrivals) == budgetSize ||
		errors.Is(got.err, retry.ErrOpen) && got.failures() >= breakerFailures {
		return true
	}

	// The outer Failover moved on, and failures at its receivers, which share its limit, have used that up.
	if moved := got.reached("c")+got.reached("d") > 0; moved && got.failures() >= max(r.setting.outer, 2) {
		return true
	}

	// The outer op is at-most-once, so an SDK may not repeat a write in doubt, even with a key.
	inDoubt := slices.ContainsFunc(got.arrivals, func(a arrival) bool { return a.answer == down || a.answer.acts() })
	return r.outer.declares(keyless) && r.inner.name == "Guard" && r.kind == keyed && inDoubt && errors.Is(got.err, retry.ErrUncertain)
}

func (r result) happenedTwice() bool {
	for _, times := range r.effects {
		if times > 1 {
			return true
		}
	}
	return false
}

func (r result) failures() (n int) {
	for _, a := range r.arrivals {
		if a.answer != ok && a.answer != slowOK {
			n++
		}
	}
	return n
}

// reached returns 1 if anything was sent to the receiver, and otherwise 0.
func (r result) reached(receiver string) int {
	if slices.ContainsFunc(r.arrivals, func(a arrival) bool { return a.receiver == receiver }) {
		return 1
	}
	return 0
}
