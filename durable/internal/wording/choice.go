package wording

import (
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/outbox"
)

// The names of the choices, as the console's form posts them.
const (
	Happened    = "happened"
	NotHappened = "not-happened"
	Resume      = "resume"
	Cancel      = "cancel"
)

// Choice is something that an operator may do to an operation.
type Choice struct {
	Name        string
	Label       string
	Consequence string
}

// Choices returns what r allows, with the usual choice for its state first.
func Choices(r outbox.Record) []Choice {
	var resolve, resume, cancel []Choice
	if r.Allows(outbox.StepResolve) {
		notHappened := "It is sent again, with a new budget and deadline. If you are wrong, it may happen twice."
		if r.CancelRequested {
			notHappened = "It becomes cancelled, and nothing is sent."
		}
		resolve = []Choice{
			{Happened, "Mark as happened", "It becomes succeeded, for good, and is never sent again."},
			{NotHappened, "Mark as not happened", notHappened},
		}
	}
	if r.Allows(outbox.StepResume) {
		resume = []Choice{{Resume, "Resume the operation", resuming(r)}}
	}
	if r.Allows(outbox.StepCancel) {
		cancel = []Choice{{Cancel, "Cancel the operation", "Nothing more is sent. That does not stop the receiver, so it is uncertain until someone says whether it happened."}}
		if r.Effect == retry.EffectNone {
			cancel[0].Consequence = "It becomes cancelled, for good, and is never sent."
		}
	}
	if r.State == outbox.Blocked {
		return append(append(resume, cancel...), resolve...)
	}
	return append(append(resolve, resume...), cancel...)
}

func resuming(r outbox.Record) string {
	text := "It gets a new budget and deadline. The doubt stays, so a worker sends it only if a repeat is safe."
	switch {
	case accepted(r):
		text = "Workers go back to asking the receiver about it, with a new deadline. It is not sent again."
	case r.Effect == retry.EffectNone:
		text = "It is sent, under the same ID, with a new budget and deadline."
	}
	if r.CancelRequested {
		text += " This undoes the cancellation."
	}
	return text
}

// Objection returns the evidence against saying that r did not happen, or "" if
// there is none. An operator must overrule it in so many words.
func Objection(r outbox.Record, now time.Time) string {
	switch {
	case !r.Allows(outbox.StepResolve):
		return ""
	case r.Effect == retry.EffectApplied:
		return "An attempt reported that it took effect."
	case accepted(r):
		return "The receiver accepted it, and may still carry it out."
	case inFlight(r, now):
		return "An attempt may still arrive until " + Moment(r.InFlightUntil, now) + "."
	}
	return ""
}
