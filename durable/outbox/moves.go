package outbox

import (
	"cmp"
	"time"

	"github.com/retry/retry"
)

// These are the small moves from which machine.go builds its transitions.

// schedule has a worker take a step at a time.
func (m *machine) schedule(s State, step Step, why Reason, at time.Time) {
	m.State, m.Next, m.Reason, m.Due = s, step, why, at
}

// hold leaves the operation to a person.
func (m *machine) hold(s State, why Reason) { m.schedule(s, "", why, time.Time{}) }

// finish gives the operation its final state. The hook remains to be run.
func (m *machine) finish(s State, why Reason) {
	m.Probes, m.Doubt, m.Quiet = 0, time.Time{}, time.Time{}
	m.schedule(s, StepSettle, why, m.now)
}

// cutShort is the result of the running step when its worker cannot give one.
// All the attempts that it announced count, and any of them may have happened.
func (m *machine) cutShort(how Outcome) result {
	return result{
		step: m.Next, epoch: m.Epoch, started: m.Started, outcome: how,
		verdict: retry.Verdict{Class: retry.ClassTransient}, used: m.Cost, cost: m.Cost,
	}
}

// release ends the running step, and returns its line for the history. A send
// is charged, and the doubt that it leaves is kept.
func (m *machine) release(r result) Entry {
	entry := r.entry()
	entry.Trigger = m.Reason
	m.Started, m.Cost = time.Time{}, 0
	if r.step == StepSend || r.text != "" || r.receipt() != nil {
		m.LastError = r.text
	}
	if r.outcome == OutcomeAccepted {
		m.Doubt = cmp.Or(m.Doubt, r.started)
	}
	if r.step != StepSend || r.outcome == OutcomeNotRun {
		return entry
	}

	entry.Attempt = m.Attempts + 1
	m.Attempts += r.used
	m.Spent += r.used
	m.Count += r.counted(m.rules)
	if r.verdict.Effect != retry.EffectNone || r.unsafe {
		m.Doubt = cmp.Or(m.Doubt, r.started)
	}
	m.Unsafe = m.Unsafe || r.unsafe
	m.Applied = m.Applied || r.verdict.Effect == retry.EffectApplied
	return entry
}

// keep stores a receipt. Nothing but another replaces word of completion, and a
// receipt with no reference leaves the earlier one in place.
func (m *machine) keep(r *Receipt) {
	if r == nil || m.says(Completed) && r.Progress != Completed {
		return
	}
	kept := *r
	if m.Receipt != nil {
		kept.Reference = cmp.Or(kept.Reference, m.Receipt.Reference)
	}
	m.Receipt, m.Applied = &kept, m.Applied || kept.Progress == Completed
}

// absolve records that no attempt so far had an effect, or still can.
func (m *machine) absolve() {
	m.Doubt, m.Quiet = time.Time{}, time.Time{}
	m.Unsafe, m.Applied, m.Receipt = false, false, nil
}

// renewBudget is an operator's leave to start over. The evidence stays.
func (m *machine) renewBudget() {
	m.Spent, m.Count, m.Retries, m.Probes = 0, 0, 0, 0
	m.Deadline, m.RetryAt = time.Time{}, time.Time{}
	m.Useless, m.Cancelled = false, false
	if m.says(Declined) {
		m.Receipt = nil
	}
}

// nextProbe returns when to poll, look up or run the hook again. No count of
// attempts bounds these, so a backoff of zero must not make them spin.
func (m *machine) nextProbe(r result) time.Time {
	m.Probes++
	hint := min(r.verdict.After, m.policy.RetryAfter.Max)
	floor := min(time.Duration(m.Probes)*10*time.Millisecond, time.Second)
	return m.now.Add(max(m.policy.Backoff.Delay(m.Probes, m.random), hint, floor))
}

func (m *machine) overdue(at time.Time) bool { return !m.Deadline.IsZero() && !at.Before(m.Deadline) }

// counted returns what a send costs against MaxAttempts. With no Budget beside
// it, MaxAttempts is the total too, so every nested attempt counts.
func (r *result) counted(action *rules) int {
	if action != nil && action.policy.Budget > 0 {
		return max(r.cost, 1)
	}
	return max(r.used, 1)
}

func (r *result) reasonToRepeat() Reason {
	switch {
	case r.outcome == OutcomeLeaseLost:
		return ReasonLeaseLost
	case r.outcome == OutcomeInterrupted:
		return ReasonInterrupted
	case r.verdict.Class == retry.ClassThrottled, r.verdict.After > 0:
		return ReasonThrottled
	}
	return ReasonTransient
}

func (r *result) entry() Entry {
	return Entry{Step: r.step, Cost: r.used, Start: r.started, Outcome: r.outcome, Reference: r.reference, Error: r.text}
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
