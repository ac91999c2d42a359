// Package wording puts an operation into words for an operator, so that the
// console and retryctl say the same. The stored text in its answers, facts and
// events has been through [Visible].
package wording

import (
	"fmt"
	"slices"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/outbox"
)

// Question is what an Answer answers.
const Question = "Is another click safe?"

// overdueAfter is how late a step may be before we suspect that no worker runs.
const overdueAfter = time.Minute

// Answer says whether an operation may be asked for again, under a new key or
// by hand at the receiver.
type Answer struct {
	Safe     bool
	Headline string   // begins with "Yes." or "No."
	Because  string   // why the operation is in its state
	Unknown  []string // what nobody here can know
	Next     string   // what a worker will do, or a person should
}

// AnswerFor judges r, which must have its history. The answer is yes only when
// the operation is over for good and nothing suggests that it happened.
func AnswerFor(r outbox.Record, now time.Time) Answer {
	effect := effectOf(r)
	return Answer{
		Safe:     effect == retry.EffectNone && (r.State == outbox.Failed || r.State == outbox.Cancelled),
		Headline: headline(r, effect),
		Because:  Visible(because(r, effect)),
		Unknown:  unknowns(r, effect, now),
		Next:     Visible(next(r, effect, now)),
	}
}

// effectOf is r.Effect, but for one more doubt. A stale worker's report of a send
// with no clear end shows that the attempt outlived the last search for it.
func effectOf(r outbox.Record) retry.Effect {
	if r.Effect != retry.EffectNone {
		return r.Effect
	}
	for _, e := range slices.Backward(r.History) {
		switch {
		case e.Step == "", e.Late && e.Step == outbox.StepSend && !harmless(e.Outcome): // a damaged line could be one
			return retry.EffectUnknown
		case !e.Late && (e.Outcome == outbox.OutcomeDeclined || foundNothing(e)):
			return retry.EffectNone
		}
	}
	return retry.EffectNone
}

func harmless(o outbox.Outcome) bool {
	return o == outbox.OutcomeNoEffect || o == outbox.OutcomeNotRun || o == outbox.OutcomeDeclined
}

// foundNothing reports whether a lookup or a person ruled out all earlier attempts.
func foundNothing(e outbox.Entry) bool {
	return e.Outcome == outbox.OutcomeNoEffect && (e.Step == outbox.StepLookup || e.Step == outbox.StepResolve)
}

func headline(r outbox.Record, effect retry.Effect) string {
	switch {
	case r.State == outbox.Succeeded:
		return "No. It has already happened."
	case effect == retry.EffectApplied && r.State.Final():
		return "No. It happened after all."
	case effect == retry.EffectApplied:
		return "No. At least part of it has happened."
	case r.State == outbox.Accepted:
		return "No. The receiver has taken it on."
	case r.State == outbox.Sending:
		return "No. An attempt is under way."
	case effect != retry.EffectNone:
		return "No. It may have happened."
	case r.State == outbox.Pending:
		return "No. It is still going to be sent."
	case r.State == outbox.Blocked:
		return "No. It has not happened, but it will if anyone resumes it."
	case r.State.Final():
		return "Yes. It did not happen, and it will not."
	}
	return "No. It may have happened."
}

// Why says in a clause why r is in its state. It needs no history.
func Why(r outbox.Record) string { return Visible(why(r, r.Effect)) }

func why(r outbox.Record, effect retry.Effect) string {
	switch {
	case !r.State.Final(), r.State == outbox.Succeeded, effect == retry.EffectNone, r.Reason == outbox.ReasonUnreadable:
		return r.Reason.Explain()
	case effect == retry.EffectApplied:
		return r.Reason.Explain() + ", but later evidence says that it happened"
	}
	return r.Reason.Explain() + ", but later evidence says that it may have happened"
}

// because also names the person, if "it did not happen" is only somebody's word.
func because(r outbox.Record, effect retry.Effect) string {
	text := fmt.Sprintf("Its state is %s: %s.", r.State, why(r, effect))
	for _, e := range slices.Backward(r.History) {
		if effect == retry.EffectNone && e.Step == outbox.StepResolve && foundNothing(e) {
			return fmt.Sprintf("%s That nothing happened before %s rests on the word of %s.", text, Time(e.End), e.By)
		}
	}
	return text
}

func unknowns(r outbox.Record, effect retry.Effect, now time.Time) []string {
	var list []string
	switch {
	case r.State == outbox.Succeeded, effect == retry.EffectNone, effect == retry.EffectApplied && r.State.Final():
		return nil
	case effect == retry.EffectApplied:
		list = append(list, "Whether the receiver finished it.")
	case accepted(r):
		list = append(list, "Whether the receiver has finished it, or ever will.")
	default:
		list = append(list, "Whether any attempt took effect at the receiver.")
	}
	if inFlight(r, now) {
		list = append(list, "Whether an attempt is still on its way. Until "+Moment(r.InFlightUntil, now)+", finding nothing proves nothing.")
	}
	if r.CancelRequested {
		list = append(list, "Whether the receiver stopped. Cancelling here does not stop it.")
	}
	return list
}

func next(r outbox.Record, effect retry.Effect, now time.Time) string {
	switch {
	case r.Next != "":
		return workerNext(r, now)
	case r.State == outbox.Succeeded:
		return "Nothing remains to be done."
	case r.State.Final() && effect != retry.EffectNone:
		return "Check the receiver, and correct the application's own records if it happened."
	case r.State.Final():
		return "To try again, have the application enqueue it under a new key. The same key only returns this record."
	case r.State == outbox.Blocked && r.Reason == outbox.ReasonDenied:
		return "Fix the credentials, then resume it. It keeps its ID."
	case r.State == outbox.Blocked && r.Reason == outbox.ReasonUnreadable:
		return "Run a worker that can read its payload and resume it, or cancel it."
	case r.State == outbox.Blocked:
		return "Resume it, or cancel it."
	case r.Receipt.Reference != "":
		return "Look for " + r.Receipt.Reference + " at the receiver, then record whether it happened."
	}
	return "Look for it at the receiver, by its ID or its payload, then record whether it happened."
}

var workerSteps = map[outbox.Step]string{
	outbox.StepSend:   "send it",
	outbox.StepPoll:   "ask the receiver how it is going",
	outbox.StepLookup: "ask the receiver whether it happened",
	outbox.StepSettle: "run the application's OnSettle hook, if it has one,",
}

func workerNext(r outbox.Record, now time.Time) string {
	step, late := lookUp(workerSteps, r.Next), Overdue(r, now)
	if r.Next == outbox.StepSend && r.Effect != retry.EffectNone {
		step = "send it again, if a repeat is safe,"
	}
	check := fmt.Sprintf("Check that a worker is running with version %d of %s.", r.Version, r.Action)
	switch {
	case r.State == outbox.Sending && late != "":
		return fmt.Sprintf("Its worker's lease ended %s ago, and no other has taken over. %s", late, check)
	case r.State == outbox.Sending:
		return "Wait for the attempt to end."
	case late != "":
		return fmt.Sprintf("A worker should have come to %s %s ago. %s", step, late, check)
	case !now.Before(r.NextAt):
		return fmt.Sprintf("Wait. A worker will %s shortly.", step)
	}
	return fmt.Sprintf("Wait. A worker will %s at %s.", step, Moment(r.NextAt, now))
}

// Overdue returns how long r has waited for a worker, or "" if that is no cause for worry.
func Overdue(r outbox.Record, now time.Time) string {
	if late := now.Sub(r.NextAt); r.Next != "" && late > overdueAfter {
		return Span(late)
	}
	return ""
}

func accepted(r outbox.Record) bool { return r.HasReceipt && r.Receipt.Progress == outbox.InProgress }

func inFlight(r outbox.Record, now time.Time) bool { return now.Before(r.InFlightUntil) }

// lookUp gives a name that a later release added as it is.
func lookUp[K ~string](words map[K]string, name K) string {
	if text, ok := words[name]; ok {
		return text
	}
	return string(name)
}
