package wording

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/retry/retry/durable/outbox"
)

// Fact is a labelled value.
type Fact struct {
	Label, Value string
	Literal      bool // stored text, as against our own words
}

// Facts returns r's identity and its last receipt.
func Facts(r outbox.Record, now time.Time) []Fact {
	receipt := "none"
	if r.HasReceipt {
		receipt = strings.TrimSuffix(r.Receipt.Progress.String()+": "+r.Receipt.Reference, ": ")
	}
	facts := []Fact{
		{"ID", string(r.ID), true},
		{"Account", r.Account, true},
		{"Action", r.Action, true},
		{"Key", string(r.Key), true},
		{"Last receipt", receipt, r.HasReceipt},
	}
	if r.LastError != "" {
		facts = append(facts, Fact{"Last error", HidePasswords(r.LastError), true})
	}
	facts = append(facts,
		Fact{"Attempts", strconv.Itoa(r.Attempts), false},
		Fact{"Enqueued", Moment(r.CreatedAt, now), false},
		Fact{"Changed", Moment(r.UpdatedAt, now), false},
	)
	if !r.Deadline.IsZero() && r.Next != "" && !r.State.Final() {
		facts = append(facts, Fact{"Deadline", Moment(r.Deadline, now), false})
	}
	facts = append(facts, Fact{"Revision", strconv.FormatInt(r.Revision, 10), false})
	for i := range facts {
		facts[i].Value = Visible(facts[i].Value)
	}
	return facts
}

// Event is one stop on an operation's timeline.
type Event struct {
	At      time.Time // when it began, or a late report came; zero for the attempt that is running
	Title   string
	Took    string       // empty unless a worker ran it
	State   outbox.State // afterwards
	Details []Fact
}

// Timeline returns what has happened to r, oldest first.
func Timeline(r outbox.Record) []Event {
	events := []Event{{At: r.CreatedAt, Title: "Enqueued", State: outbox.Pending}}
	for _, e := range r.History {
		event := Event{At: e.End, Title: Title(e), State: outbox.State(Visible(string(e.State))), Details: details(e)}
		if !e.Start.IsZero() {
			event.Took = Span(e.End.Sub(e.Start))
		}
		if !e.Start.IsZero() && !e.Late { // the start is what to look for in the receiver's log
			event.At = e.Start
		}
		events = append(events, event)
	}
	if r.State == outbox.Sending {
		events = append(events, Event{Title: "An attempt has started, and has not reported", State: outbox.Sending, Details: details(outbox.Entry{Trigger: r.Reason})})
	}
	return events
}

var outcomes = map[outbox.Outcome]string{
	outbox.OutcomeCompleted:   "it happened",
	outbox.OutcomeAccepted:    "the receiver accepted it",
	outbox.OutcomeDeclined:    "the receiver declined it",
	outbox.OutcomeNoEffect:    "nothing happened",
	outbox.OutcomeUnknown:     "the outcome is unknown",
	outbox.OutcomeInterrupted: "interrupted",
	outbox.OutcomeLeaseLost:   "its worker died or stalled",
	outbox.OutcomeNotRun:      "withheld",
}

// Title says in one line what a step was and how it ended.
func Title(e outbox.Entry) string { return Visible(title(e)) }

func title(e outbox.Entry) string {
	outcome := lookUp(outcomes, e.Outcome)
	switch {
	case e.Step == "":
		return "A damaged line of history"
	case e.Step == outbox.StepResolve && e.Outcome == outbox.OutcomeCompleted:
		return e.By + " marked it as happened"
	case e.Step == outbox.StepResolve:
		return e.By + " marked it as not happened"
	case e.Step == outbox.StepResume:
		return e.By + " resumed it"
	case e.Step == outbox.StepCancel:
		return e.By + " cancelled it"
	case e.Step == outbox.StepSettle:
		return "The OnSettle hook failed"
	case e.Late:
		return fmt.Sprintf("Late report of a %s: %s", e.Step, outcome)
	case e.Step != outbox.StepSend:
		return lookUp(map[outbox.Step]string{outbox.StepPoll: "Poll", outbox.StepLookup: "Lookup"}, e.Step) + ": " + outcome
	case e.Attempt == 0:
		return "Next attempt: " + outcome
	case e.Cost > 1:
		return fmt.Sprintf("Attempts %d to %d: %s", e.Attempt, e.Attempt+e.Cost-1, outcome)
	}
	return fmt.Sprintf("Attempt %d: %s", e.Attempt, outcome)
}

func details(e outbox.Entry) []Fact {
	var facts []Fact
	add := func(label, value string, literal bool) {
		if value != "" {
			facts = append(facts, Fact{label, Visible(value), literal})
		}
	}
	if e.Trigger != "" {
		add("Scheduled", "because "+e.Trigger.Explain(), false)
	}
	add("Reference", e.Reference, true)
	add("Error", HidePasswords(e.Error), true)
	add("Note", e.Why, false)
	return facts
}
