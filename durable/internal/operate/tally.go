package operate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/retry/retry/durable/outbox"
)

// Done returns the past participle of a step that many operations can take at once.
func Done(step outbox.Step) string {
	return map[outbox.Step]string{outbox.StepResume: "resumed", outbox.StepCancel: "cancelled", outbox.StepReplay: "replayed"}[step]
}

// Outcome says what became of the operations that took a step, as in
// "2 operations cancelled; 4 stopped, but uncertain".
func Outcome(step outbox.Step, t outbox.Tally) string {
	if t.Changed == 0 {
		return "Nothing was changed"
	}
	var parts []string
	add := func(n int64, words string) {
		switch {
		case n == 0:
		case parts == nil:
			parts = append(parts, Several(n, "operation ", "operations ")+words)
		default:
			parts = append(parts, humanize.Comma(n)+" "+words)
		}
	}
	if step != outbox.StepCancel {
		add(t.Changed, Done(step))
		return parts[0]
	}
	add(t.Became[outbox.Cancelled], Done(step))
	for _, state := range outbox.States() {
		if state != outbox.Cancelled {
			add(t.Became[state], "stopped, but "+string(state))
		}
	}
	return strings.Join(parts, "; ")
}

// Cause is a reason that holds for some operations.
type Cause struct {
	Because string `json:"because"`
	Count   int64  `json:"count"`
}

func (c Cause) String() string { return humanize.Comma(c.Count) + " × " + c.Because }

// Causes returns counts by reason, the commonest first.
func Causes(counts map[string]int64) []Cause {
	causes := []Cause{}
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		causes = append(causes, Cause{reason, counts[reason]})
	}
	slices.SortStableFunc(causes, func(a, b Cause) int { return cmp.Compare(b.Count, a.Count) })
	return causes
}
