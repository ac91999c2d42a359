package outbox

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/retry/retry"
)

// maxLookups bounds the lookups that may fail before a person is asked.
const maxLookups = 12

// advance is the state machine. It returns the ledger after e, and the lines
// that e adds to the history. It is pure: time and chance come in with e.
// Rules may be nil for an operator's order, and for a hook that succeeded.
func advance(l ledger, r *rules, e event) (ledger, []Entry) {
	m := machine{ledger: l, rules: r, event: e}
	switch e.kind {
	case fellDue:
		m.onDue()
	case stepEnded:
		m.onResult(e.result)
	case hookEnded:
		m.onHook(e.result)
	case ordered:
		m.onOrder(e.order)
	}
	m.Updated = e.now
	for i := range m.entries {
		m.entries[i].End, m.entries[i].State, m.entries[i].Reason = e.now, m.State, m.Reason
	}
	return m.ledger, m.entries
}

// machine is one call of advance. Its methods change only its copy of the ledger.
type machine struct {
	ledger
	*rules
	event
	entries []Entry
}

// onDue starts the next step, unless it must be withheld, or is running already
// under a lease that has lapsed.
func (m *machine) onDue() {
	if m.running() {
		lost := m.cutShort(OutcomeLeaseLost)
		m.onResult(lost)
		m.Epoch++
		return
	}
	if m.Next == StepSend && m.Reason == ReasonUnreadable { // the budget and the evidence are lost
		m.entries = append(m.entries, Entry{Step: StepSend, Outcome: OutcomeNotRun, Error: m.LastError})
		m.hold(Uncertain, ReasonUnreadable)
		return
	}
	if m.Next == StepSend {
		if stop := m.objection(); stop != "" {
			m.entries = append(m.entries, Entry{Step: StepSend, Trigger: m.Reason, Outcome: OutcomeNotRun})
			m.stopSending(stop)
			return
		}
	}

	m.Epoch++
	m.Started, m.Due = m.now, m.now.Add(m.lease)
	if m.Deadline.IsZero() && !m.State.Final() {
		m.Deadline = m.now.Add(m.policy.Timeout)
	}
	if m.Next == StepSend {
		m.State, m.Cost = Sending, 1
		m.Quiet = later(m.Quiet, m.now.Add(m.timeout(&m.ledger)).Add(m.settling))
	}
}

// objection returns the reason not to send now, if there is one. Every send
// passes here, however long ago and by whom it was scheduled.
func (m *machine) objection() Reason {
	doubt := !m.Doubt.IsZero()
	switch {
	case doubt && (m.Unsafe || !m.idempotent && m.retention == 0):
		return ReasonUnsafe
	case doubt && m.retention > 0 && !m.now.Before(m.keyExpires(&m.ledger)):
		return ReasonKeyExpired
	case m.remaining(&m.ledger) <= 0:
		return ReasonExhausted
	case m.overdue(m.now):
		return ReasonDeadline
	}
	return ""
}

// onResult is the table: from the evidence that a step brings, to what happens next.
func (m *machine) onResult(r result) {
	if !m.heldAt(r.epoch) {
		m.onLateResult(r)
		return
	}
	wasAccepted, entry := m.State == Accepted, m.release(r)
	m.keep(r.receipt())

	switch {
	case m.State.Final(): // a lease lapsed before the hook ran
		m.Due = m.now
		return
	case m.says(Completed) && r.step == StepLookup:
		m.finish(Succeeded, ReasonFound)
	case m.says(Completed):
		m.finish(Succeeded, ReasonCompleted)
	case m.says(Declined) && m.Applied:
		m.hold(Uncertain, ReasonDeclined)
	case m.says(Declined):
		m.finish(Failed, ReasonDeclined)
	case r.outcome == OutcomeNotRun && r.verdict.Class == retry.ClassPermanent:
		m.hold(Blocked, ReasonUnreadable)
	case r.step == StepLookup && r.outcome != OutcomeAccepted && (wasAccepted || !m.says(InProgress)):
		m.afterLookup(r)
	case m.says(InProgress):
		m.follow(r, wasAccepted)
	default:
		m.afterFailedSend(r)
	}

	sameAgain := r.step != StepSend && m.Next == r.step && wasAccepted == (m.State == Accepted)
	if !sameAgain {
		m.entries = append(m.entries, entry)
	}
}

// afterFailedSend asks the core what follows an attempt that brought no receipt.
func (m *machine) afterFailedSend(r result) {
	if r.outcome == OutcomeNotRun { // the worker stalled, and withheld it
		m.schedule(Pending, StepSend, m.Reason, m.nextProbe(r))
		return
	}
	// The attempt is in the ledger already. Decide adds it again, so take it out.
	before := retry.State{
		Attempts: m.Attempts, Count: m.Count - r.counted(m.rules), Retries: m.Retries,
		Effect: m.effect(), Deadline: m.Deadline, KeyExpires: m.keyExpires(&m.ledger),
	}
	failure := retry.Failure{Verdict: r.verdict, Cost: r.counted(m.rules), Start: r.started, End: m.now}
	if m.Unsafe {
		failure.Unsafe = retry.ErrUncertain
	}
	d := m.policy.Decide(m.op("key", nil), before, failure, m.random)
	m.Count, m.Retries, m.RetryAt = d.State.Count, d.State.Retries, d.RetryAt
	m.Useless = errors.Is(d.Reason, retry.ErrNotRetryable) && r.verdict.Class != retry.ClassDenied

	switch stop := m.reasonToStop(d.Reason); {
	case r.verdict.Class == retry.ClassDenied:
		m.hold(Blocked, ReasonDenied)
	case stop == "":
		m.schedule(Pending, StepSend, r.reasonToRepeat(), m.now.Add(d.Wait))
	case r.outcome == OutcomeInterrupted && m.Doubt.IsZero():
		m.hold(Blocked, ReasonInterrupted) // our shutdown is no reason to call it failed
	default:
		m.stopSending(stop)
	}
}

// reasonToStop puts the core's reason, or a spent total, in the outbox's terms.
func (m *machine) reasonToStop(reason error) Reason {
	switch {
	case reason == nil && m.remaining(&m.ledger) > 0:
		return ""
	case reason == nil, errors.Is(reason, retry.ErrExhausted):
		return ReasonExhausted
	case errors.Is(reason, context.DeadlineExceeded), errors.Is(reason, retry.ErrHintTooLong):
		return ReasonDeadline
	case !errors.Is(reason, retry.ErrUncertain):
		return ReasonPermanent
	case m.retention > 0 && !m.Unsafe:
		return ReasonKeyExpired
	}
	return ReasonUnsafe
}

// stopSending ends an operation that may not be sent again as things stand.
// It has failed only if nothing can have happened.
func (m *machine) stopSending(why Reason) {
	switch {
	case m.Doubt.IsZero():
		m.finish(Failed, why)
	case m.canLookup:
		m.Probes = 0
		m.schedule(Pending, StepLookup, why, m.now)
	default:
		m.hold(Uncertain, why)
	}
}

// follow keeps asking about an operation that the receiver has accepted. Past the
// deadline, a lookup has the last word.
func (m *machine) follow(r result, wasAccepted bool) {
	if !wasAccepted {
		m.Probes = 0
	}
	switch overdue := m.overdue(m.now); {
	case overdue && m.canLookup && (r.step != StepLookup || r.outcome != OutcomeAccepted):
		m.Probes = 0
		m.schedule(Accepted, StepLookup, ReasonDeadline, m.now)
	case overdue:
		m.hold(Uncertain, ReasonDeadline)
	case m.canPoll:
		m.schedule(Accepted, StepPoll, ReasonAccepted, earlier(m.nextProbe(r), m.Deadline))
	case m.canLookup:
		m.schedule(Accepted, StepLookup, ReasonAccepted, earlier(m.nextProbe(r), m.Deadline))
	default:
		m.hold(Uncertain, ReasonAccepted)
	}
}

// afterLookup weighs a lookup that brought no receipt.
func (m *machine) afterLookup(r result) {
	absent, failed := r.outcome == OutcomeNoEffect, r.text != "" || r.outcome != OutcomeUnknown
	switch {
	case absent && r.started.Before(m.Quiet): // an attempt may still be on its way
		m.Due = m.Quiet
	case absent && (m.Applied || m.says(InProgress)): // the receiver contradicts itself
		m.hold(Uncertain, m.Reason)
	case absent:
		m.absolve()
		m.resend()
	case failed && m.Reason == ReasonAccepted: // it stands in for Poll, and has Poll's bound
		m.follow(r, true)
	case failed && m.Probes+1 < maxLookups:
		m.Due = m.nextProbe(r)
	default:
		m.hold(Uncertain, m.Reason)
	}
}

// resend goes on as if the last attempt had been known to do nothing.
func (m *machine) resend() {
	at := later(m.now, m.RetryAt)
	switch stop := m.objection(); {
	case m.Useless:
		m.finish(Failed, ReasonPermanent)
	case stop != "":
		m.finish(Failed, stop)
	case m.overdue(at):
		m.finish(Failed, ReasonDeadline)
	default:
		m.schedule(Pending, StepSend, ReasonAbsent, at)
	}
}

// onLateResult takes the report of a worker that lost its lease. It is evidence:
// it changes no final state and no running step, but a receipt ends the sending.
func (m *machine) onLateResult(r result) {
	if r.epoch == m.Epoch {
		return // recorded already, by a commit whose reply was lost
	}
	entry := r.entry()
	entry.Late = true
	m.entries = append(m.entries, entry)

	completed := r.outcome == OutcomeCompleted
	accepted := r.outcome == OutcomeAccepted && m.Receipt == nil // else it is no news
	applied := completed || r.step == StepSend && r.verdict.Effect == retry.EffectApplied
	if accepted || applied {
		m.Doubt, m.Applied = cmp.Or(m.Doubt, r.started), m.Applied || applied
	}
	m.Unsafe = m.Unsafe || r.unsafe && !m.Doubt.IsZero()
	if m.State.Final() || !completed && !accepted {
		return
	}
	m.keep(r.receipt())
	switch {
	case m.running(): // its result will find the receipt
	case completed:
		m.finish(Succeeded, ReasonCompleted)
	case !m.Cancelled:
		m.Deadline = cmp.Or(m.Deadline, m.now.Add(m.policy.Timeout))
		m.follow(r, false)
	}
}

// onHook settles an operation, or has a hook that failed tried again.
func (m *machine) onHook(r result) {
	m.Started, m.HookError = time.Time{}, r.text
	if r.text == "" {
		m.Next, m.Due = "", time.Time{}
		return
	}
	if m.Probes == 0 {
		m.entries = append(m.entries, Entry{Step: StepSettle, Outcome: OutcomeNoEffect, Error: r.text})
	}
	m.Due = m.nextProbe(r)
}

// allows says which orders an operation takes.
func allows(s State, cancelled bool, step Step) bool {
	switch step {
	case StepResolve, StepResume:
		return s.NeedsPerson()
	case StepCancel:
		return !s.Final() && !cancelled
	default:
		return false
	}
}

// onOrder carries out an order that is allowed. It needs no rules: a new budget
// is a zero one, and the worker that finds it applies the action's policy.
func (m *machine) onOrder(o order) {
	entry := Entry{Step: o.step, By: o.by, Why: o.why, Reference: o.reference}
	switch {
	case o.step == StepCancel:
		m.cancel()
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
	case m.Cancelled:
		entry.Outcome = OutcomeNoEffect
		m.absolve()
		m.finish(Cancelled, ReasonCancelled)
	default:
		entry.Outcome = OutcomeNoEffect
		m.absolve()
		m.renewBudget()
		m.schedule(Pending, StepSend, ReasonResolved, m.now)
	}
	m.entries = append(m.entries, entry)
}

// cancel stops our side. That does not stop the receiver's.
func (m *machine) cancel() {
	if m.running() {
		m.entries = append(m.entries, m.release(m.cutShort(OutcomeInterrupted)))
		m.Epoch++
	}
	m.Cancelled = true
	switch {
	case m.says(Completed):
		m.finish(Succeeded, ReasonCompleted)
	case m.Doubt.IsZero():
		m.finish(Cancelled, ReasonCancelled)
	default:
		m.hold(Uncertain, ReasonCancelled)
	}
}
