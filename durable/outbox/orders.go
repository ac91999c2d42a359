package outbox

import (
	"cmp"

	"github.com/retry/retry"
)

// These are the state machine's transitions for an operator's orders.

// onOrder carries out an order that is allowed. It needs no rules: a new budget
// is a zero one, and the worker that finds it applies the action's policy.
func (m *machine) onOrder(o order) {
	entry := Entry{Step: o.step, By: o.by, Why: o.why, Reference: o.reference, Overruled: o.overruled}
	switch {
	case o.step == StepCancel:
		m.cancel()
	case o.step == StepSupersede:
		m.Cancelled = true
		m.finish(Cancelled, ReasonSuperseded)
	case o.step == StepReplay:
		m.renewBudget()
		m.schedule(Pending, StepSend, ReasonReplayed, m.now)
	case o.step == StepErase:
		m.Notes.Erased = true
	case o.step == StepSettle:
		entry.Outcome = OutcomeNotRun
		m.onHook(result{})
	case o.step == StepResume && m.says(InProgress):
		m.renewBudget()
		m.schedule(Accepted, StepPoll, ReasonResumed, m.now)
	case o.step == StepResume:
		m.renewBudget()
		m.schedule(Pending, StepSend, ReasonResumed, m.now)
	case o.happened:
		entry.Outcome = OutcomeCompleted
		m.keep(&Receipt{Reference: o.reference})
		m.finish(Succeeded, ReasonResolved)
	case o.step == StepDrop, m.Cancelled:
		entry.Outcome, m.Cancelled = OutcomeNoEffect, true
		m.ruleOutEffect()
		m.finish(Cancelled, ReasonCancelled)
	default:
		entry.Outcome = OutcomeNoEffect
		m.ruleOutEffect()
		m.renewBudget()
		m.schedule(Pending, StepSend, ReasonResolved, m.now)
	}
	m.entries = append(m.entries, entry)
}

// cancel stops our side. That does not stop the receiver's.
func (m *machine) cancel() {
	if m.running() {
		m.InFlightUntil = m.inFlightUntil() // its worker may not notice until then
		m.entries = append(m.entries, m.release(m.cutShort(OutcomeInterrupted)))
		m.Epoch++
	}
	m.Cancelled = true
	switch {
	case m.says(Completed):
		m.finish(Succeeded, ReasonCompleted)
	case m.says(Declined) && !m.Applied: // by a report that came while the step ran
		m.finish(Failed, ReasonDeclined)
	case m.UncertainSince.IsZero():
		m.finish(Cancelled, ReasonCancelled)
	default:
		m.hold(Uncertain, ReasonCancelled)
	}
}

// These are the state machine's transitions for a receipt that comes by Report.

// neverSent reports whether no receiver can know of the operation.
func (l *ledger) neverSent() bool { return l.Attempts+l.Cost == 0 && l.effect() == retry.EffectNone }

// isNews reports whether a report tells more than is known.
func (l *ledger) isNews(r Receipt) bool {
	switch {
	case l.contradictedBy(r):
		known := l.Notes.Contradiction
		return known == nil || known.Progress == InProgress && r.Progress != InProgress
	case l.State.Final(): // only a refusal changes anything: it rules out a replay
		return r.Progress == Declined && l.replayRefusal() == ""
	case r.Progress == InProgress && (l.says(Completed) || l.says(Declined)):
		return false
	}
	return !l.says(r.Progress) || r.Reference != "" && r.Reference != l.Receipt.Reference
}

// contradictedBy reports whether r goes against what can no longer change.
func (l *ledger) contradictedBy(r Receipt) bool {
	switch {
	case l.State == Succeeded, !l.State.Final() && l.says(Completed):
		return r.Progress == Declined
	case l.State.Final():
		return r.Progress == Completed || r.Progress == InProgress && !l.says(Declined)
	}
	return false
}

// onReport takes the receiver's word, which is news. It needs no rules: after word
// of progress, a worker finds out how to follow the operation.
func (m *machine) onReport(r Receipt) {
	m.entries = append(m.entries, Entry{Step: StepReport, Outcome: r.Progress.outcome(), Reference: r.Reference})
	contradicts := m.contradictedBy(r)
	if r.Progress == InProgress || contradicts && r.Progress == Completed {
		m.UncertainSince = cmp.Or(m.UncertainSince, m.Started, m.now)
	}
	if contradicts {
		m.Notes.Contradiction, m.Applied = &r, m.Applied || r.Progress == Completed
		return
	}
	m.keep(&r)
	switch {
	case m.running(): // its result will find the receipt
	case m.State.Final():
	case r.Progress == Completed:
		m.finish(Succeeded, ReasonCompleted)
	case r.Progress == Declined:
		m.takeRefusal()
	case m.State != Accepted && !m.Cancelled:
		m.Probes = 0
		m.schedule(Accepted, StepPoll, ReasonAccepted, m.now)
	}
}
