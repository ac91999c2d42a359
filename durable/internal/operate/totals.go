package operate

import (
	"time"

	"github.com/retry/retry/durable/outbox"
)

// Totals adds up counts by state.
type Totals struct {
	All, NeedPerson, Unsettled int64
	Oldest                     time.Duration // of those that need a person
	Overdue                    string        // by how long; empty if that is no cause for worry
}

// Total returns the totals of counts.
func Total(counts []outbox.Count) (t Totals) {
	var overdue time.Duration
	for _, c := range counts {
		t.All, t.Unsettled, overdue = t.All+c.Count, t.Unsettled+c.Unsettled, max(overdue, c.Overdue)
		if c.State.NeedsPerson() {
			t.NeedPerson, t.Oldest = t.NeedPerson+c.Count, max(t.Oldest, c.Oldest)
		}
	}
	t.Overdue = late(overdue)
	return t
}

// Headline says what matters most. It takes whether the inbox has uncertain keys.
func (t Totals) Headline(stuckKeys bool) string {
	needPerson := Several(t.NeedPerson, "operation needs", "operations need") + " a person"
	switch {
	case t.NeedPerson > 0 && t.Overdue != "":
		return needPerson + ", and work is overdue by " + t.Overdue
	case t.NeedPerson > 0:
		return needPerson
	case t.Overdue != "":
		return "Work is overdue by " + t.Overdue
	case stuckKeys:
		return "The inbox needs a person"
	case t.Unsettled > 0:
		return Several(t.Unsettled, "operation has", "operations have") + " not settled"
	case t.All == 0:
		return "There are no operations to see"
	}
	return "Nothing needs a person"
}

// NoWorker says what to do about overdue work, or is "" if there is none.
func (t Totals) NoWorker() string {
	if t.Overdue == "" {
		return ""
	}
	return "Work has been due for " + t.Overdue + ", and no worker has taken it. Check that one is running with its action and version."
}

// Waiting says how many operations are not settled.
func (t Totals) Waiting() string {
	return Several(t.Unsettled, "operation waits", "operations wait") + " for the OnSettle hook"
}
