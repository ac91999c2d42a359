package operate

import (
	"fmt"
	"slices"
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
	facts := []Fact{
		{"ID", string(r.ID), true},
		{"Account", r.Account, true},
		{"Action", r.Action, true},
		{"Key", string(r.Key), true},
	}
	for _, f := range []Fact{{"Lane", r.Lane, true}, {"Sequence", r.Sequence, true}, {"Workflow", r.Workflow.Name, true}} {
		if f.Value != "" {
			facts = append(facts, f)
		}
	}
	if r.Workflow.Name != "" {
		facts = append(facts, Fact{"Its budget", Budget(r, now), false})
	}
	if r.Erased {
		facts = append(facts, Fact{"Erased", "its payload and its error texts", false})
	}
	facts = append(facts, receipts(r)...)
	if r.LastError != "" {
		facts = append(facts, Fact{"Last error", r.LastError, true})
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

var progressOf = map[outbox.Outcome]outbox.Progress{
	outbox.OutcomeCompleted: outbox.Completed, outbox.OutcomeAccepted: outbox.InProgress, outbox.OutcomeDeclined: outbox.Declined,
}

// receipts keeps the receiver's word apart from an operator's, which the record stores as a receipt too.
func receipts(r outbox.Record) []Fact {
	receipt := func(p outbox.Progress, reference string) Fact {
		return Fact{"Last receipt", strings.TrimSuffix(p.String()+": "+reference, ": "), true}
	}
	last := Fact{"Last receipt", "none", false}
	marked := slices.IndexFunc(r.History, markedHappened)
	if marked < 0 {
		if r.HasReceipt {
			last = receipt(r.Receipt.Progress, r.Receipt.Reference)
		}
		return []Fact{last}
	}
	for _, e := range r.History {
		if progress, ok := progressOf[e.Outcome]; ok && e.By == "" {
			last = receipt(progress, e.Reference)
		}
	}
	finding := Fact{"Finding", title(r.History[marked]), false}
	if reference := r.History[marked].Reference; reference != "" {
		finding.Value += ", and gave the reference " + reference
	}
	return []Fact{last, finding}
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

var orders = map[outbox.Step]string{
	outbox.StepResolve: "marked it as not happened",
	outbox.StepDrop:    "marked it as not happened, and not to be sent",
	outbox.StepResume:  "resumed it",
	outbox.StepCancel:  "cancelled it",
	outbox.StepReplay:  "replayed it",
	outbox.StepErase:   "erased its payload and its error texts",
	outbox.StepSettle:  "settled it without the OnSettle hook",
}

// Title says in one line what a step was and how it ended.
func Title(e outbox.Entry) string { return Visible(title(e)) }

func title(e outbox.Entry) string {
	outcome := lookUp(outcomes, e.Outcome)
	switch {
	case e.Step == "":
		return "A damaged line of history"
	case markedHappened(e):
		return e.By + " marked it as happened"
	case hookFailed(e):
		return "The OnSettle hook failed"
	case orders[e.Step] != "":
		return e.By + " " + orders[e.Step]
	case e.Step == outbox.StepSupersede:
		return "A later operation replaced it"
	case e.Step == outbox.StepReport:
		return "Report from the receiver: " + outcome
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
		add("Scheduled", "because "+explain(e.Trigger, outbox.Pending), false)
	}
	if withheld(e) && e.Reason != "" && e.Reason != e.Trigger && !e.Late {
		add("Not sent", "because "+e.Reason.Explain(), false)
	}
	switch {
	case e.Step == outbox.StepSupersede:
		add("Replaced by", e.Reference, true)
	case e.By != "" && e.Reference != "":
		add("Reference", e.Reference+", as "+e.By+" gave it", false)
	default:
		add("Reference", e.Reference, true)
	}
	add("Error", e.Error, true)
	add("Overruled", e.Overruled, false)
	add("Note", e.Why, false)
	return facts
}
