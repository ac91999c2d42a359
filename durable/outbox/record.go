package outbox

import (
	"encoding/json"
	"time"

	"github.com/retry/retry"
)

// State says where an operation stands.
type State string

// The states. The last three are final.
const (
	Uncertain State = "uncertain" // it may have happened, and a person must find out
	Blocked   State = "blocked"   // a person must fix something, and then resume it
	Sending   State = "sending"   // an attempt is running
	Accepted  State = "accepted"  // the receiver is working on it; it is never sent again
	Pending   State = "pending"   // it waits for an attempt, or for a lookup
	Failed    State = "failed"    // it did not happen, and will not
	Cancelled State = "cancelled" // it was stopped before anything happened
	Succeeded State = "succeeded" // it happened
)

// States returns every state, with those that need a person first.
func States() []State {
	return []State{Uncertain, Blocked, Sending, Accepted, Pending, Failed, Cancelled, Succeeded}
}

// Final reports whether an operation in s stays in s for good, unless it
// is Failed and [Record.Replayable].
func (s State) Final() bool { return s == Succeeded || s == Failed || s == Cancelled }

// NeedsPerson reports whether an operation in s waits for an operator.
func (s State) NeedsPerson() bool { return s == Uncertain || s == Blocked }

// Step is something done to an operation, by a worker or by an operator.
type Step string

// The steps. Workers take the first four.
const (
	StepSend    Step = "send"
	StepPoll    Step = "poll"
	StepLookup  Step = "lookup"
	StepSettle  Step = "settle" // run Action.OnSettle or, for an operator, give it up
	StepResolve Step = "resolve"
	StepResume  Step = "resume"
	StepCancel  Step = "cancel"
	StepReplay  Step = "replay"
	StepErase   Step = "erase"
	StepDrop    Step = "drop"

	StepReport    Step = "report"    // the receiver's word came by Queue.Report
	StepSupersede Step = "supersede" // a later operation replaced it; Entry.Reference is that one's ID
)

// Progress is what the receiver says of an operation.
type Progress uint8

// The zero Progress is plain success.
const (
	Completed  Progress = iota // it happened
	InProgress                 // the receiver took it on, as with a 202
	Declined                   // it did not happen and never will, through any attempt
)

// String returns "completed", "in progress" or "declined".
func (p Progress) String() string {
	if p > Declined {
		return "invalid"
	}
	return [...]string{"completed", "in progress", "declined"}[p]
}

func (p Progress) outcome() Outcome {
	return [...]Outcome{OutcomeCompleted, OutcomeAccepted, OutcomeDeclined}[p]
}

// Receipt is the receiver's own word on an operation.
type Receipt struct {
	Reference string   `json:"reference,omitzero"` // the receiver's name for it, such as a job's URL
	Progress  Progress `json:"progress,omitzero"`
}

// Record is an operation as it was stored at one moment.
type Record struct {
	ID      retry.Key // as in Operation
	Account string
	Action  string
	Key     retry.Key
	Version int // of the payload's schema

	State  State
	Reason Reason    // why it is in State, and why Next is to run
	Next   Step      // what a worker does next, or is doing; empty for nothing
	NextAt time.Time // when Next falls due or, while it runs, when its lease ends

	// WaitsFor says what keeps Next from starting, other than backoff or a lack of
	// workers. NextAt is then in the future: when the wait ends or, if nobody can know,
	// when to look again, in a second to a minute. Run does not wait for that.
	WaitsFor    Wait
	Predecessor retry.Key // with WaitPredecessor: the ID of the operation that holds up the sequence

	// These are as Enqueue stored them. Workflow has the limits that are in force.
	Lane, Sequence string
	NotBefore      time.Time
	Workflow       Workflow
	WorkflowUsed   int // attempts, by all of the workflow's operations

	// Effect is what is known over all attempts. It contradicts a final State only
	// if a stale worker brought a receipt after a lookup or a person ruled it out,
	// or if the record is Contradicted.
	Effect retry.Effect

	// InFlightUntil is set while Effect is unknown. Until then an attempt may still
	// reach the receiver, so finding nothing there proves nothing. It moves on for
	// as long as Send runs.
	InFlightUntil time.Time

	Attempts  int       // started so far, nested ones included; it never goes down for a crash
	Deadline  time.Time // zero until the first step, and again when an operator grants a new one
	Receipt   Receipt   // the latest, if HasReceipt
	LastError string    // the latest that still matters, on one line

	HasReceipt      bool
	CancelRequested bool
	Contradicted    bool // a report went against a final state or word of completion; it is in History
	Erased          bool // see Outbox.Erase

	// Replayable means that it is Failed, and that nothing in this record rules out
	// [Outbox.Replay], now or once it has settled.
	Replayable bool

	CreatedAt, UpdatedAt time.Time
	Revision             int64 // grows with each change; see Change

	// Payload and History are left out by List and for OnSettle, and History by EnqueueMany.
	Payload json.RawMessage
	History []Entry // oldest first; a step appears when it ends
}

// Settled reports whether the state is final and Action.OnSettle has run.
func (r Record) Settled() bool { return r.State.Final() && r.Next == "" }

// Allows reports whether an operator may take step, which is StepResolve, StepDrop,
// StepResume, StepCancel, StepSettle, StepReplay or StepErase.
func (r Record) Allows(step Step) bool {
	switch step {
	case StepResolve, StepDrop, StepResume:
		return r.State.NeedsPerson()
	case StepCancel:
		return !r.State.Final() && !r.CancelRequested
	case StepSettle:
		return r.State.Final() && !r.Settled()
	case StepReplay:
		return r.Replayable && r.Settled()
	case StepErase:
		return r.Settled() && !r.Erased
	default:
		return false
	}
}

// Objection returns, as a clause, the receiver's own evidence against saying that
// the operation did not happen, or "" if there is none. See [Change.Force].
func (r Record) Objection() string {
	switch {
	case r.Effect == retry.EffectApplied:
		return "an attempt reported that it took effect"
	case r.HasReceipt && r.Receipt.Progress == InProgress:
		return "the receiver accepted it, and may still carry it out"
	}
	return ""
}

// ReferenceBy returns the operator who gave the reference in Receipt, or "" if it
// is the receiver's own. It needs History.
func (r Record) ReferenceBy() string {
	for _, e := range r.History {
		if e.Reference != "" && e.Reference == r.Receipt.Reference {
			return e.By
		}
	}
	return ""
}

// Entry is one line of an operation's history. A poll or a lookup that brings
// no news leaves none.
type Entry struct {
	Step    Step      `json:"step"`
	Trigger Reason    `json:"trigger,omitzero"` // why a worker's step was scheduled
	Attempt int       `json:"attempt,omitzero"` // for a send: its number, from 1
	Cost    int       `json:"cost,omitzero"`    // for a send: its attempts, nested ones included
	Start   time.Time `json:"start,omitzero"`   // zero for an operator's step, or one not run
	End     time.Time `json:"end"`

	Outcome   Outcome `json:"outcome,omitzero"`
	Reference string  `json:"reference,omitzero"` // of the receipt or, if By is set, the operator's own
	Error     string  `json:"error,omitzero"`
	Late      bool    `json:"late,omitzero"` // reported by a worker that had lost its lease

	By  string `json:"by,omitzero"`  // the operator
	Why string `json:"why,omitzero"` // the operator's reason

	// Overruled is, as a clause, what spoke against an operator who said that it did not happen.
	Overruled string `json:"overruled,omitzero"`

	State  State  `json:"state"`  // of the operation afterwards
	Reason Reason `json:"reason"` // for that state
}

// Outcome is how a step ended. Later releases may add more.
type Outcome string

// The outcomes.
const (
	OutcomeCompleted   Outcome = "completed"   // the operation happened
	OutcomeAccepted    Outcome = "accepted"    // the receiver is working on it
	OutcomeDeclined    Outcome = "declined"    // the receiver refused it for good
	OutcomeNoEffect    Outcome = "no-effect"   // the attempt did nothing; or a lookup or a person found nothing
	OutcomeUnknown     Outcome = "unknown"     // the step ended with no answer
	OutcomeInterrupted Outcome = "interrupted" // by a shutdown or a cancellation
	OutcomeLeaseLost   Outcome = "lease-lost"  // its worker died or stalled
	OutcomeNotRun      Outcome = "not-run"     // the step was withheld
)

// Reason says why an operation is in its state, or why a step was scheduled.
// Later releases may add more.
type Reason string

// The reasons. [Reason.Explain] gives each in words.
const (
	ReasonEnqueued    Reason = "enqueued"
	ReasonTransient   Reason = "transient"
	ReasonThrottled   Reason = "throttled"
	ReasonLeaseLost   Reason = "lease-lost"
	ReasonInterrupted Reason = "interrupted"
	ReasonAccepted    Reason = "accepted"
	ReasonAbsent      Reason = "absent"
	ReasonCompleted   Reason = "completed"
	ReasonFound       Reason = "found"
	ReasonDeclined    Reason = "declined"
	ReasonPermanent   Reason = "permanent"
	ReasonDenied      Reason = "denied"
	ReasonExhausted   Reason = "exhausted"
	ReasonDeadline    Reason = "deadline"
	ReasonUnsafe      Reason = "unsafe"
	ReasonKeyExpired  Reason = "key-expired"
	ReasonUnreadable  Reason = "unreadable"
	ReasonResolved    Reason = "resolved"
	ReasonResumed     Reason = "resumed"
	ReasonCancelled   Reason = "cancelled"
	ReasonSuperseded  Reason = "superseded"
	ReasonReplayed    Reason = "replayed"
)

var explanations = map[Reason]string{
	ReasonEnqueued:    "the application enqueued it",
	ReasonTransient:   "the last attempt failed in a way that may pass",
	ReasonThrottled:   "the receiver asked for a wait",
	ReasonLeaseLost:   "a worker died or stalled during the last attempt",
	ReasonInterrupted: "a shutdown interrupted the last attempt",
	ReasonAccepted:    "the receiver accepted it and has not said that it finished",
	ReasonAbsent:      "a lookup showed that the earlier attempts did nothing",
	ReasonCompleted:   "the receiver said that it happened",
	ReasonFound:       "a lookup found it at the receiver",
	ReasonDeclined:    "the receiver declined it for good",
	ReasonPermanent:   "the last attempt failed with an error that is not retried",
	ReasonDenied:      "the receiver refused the credentials or the account",
	ReasonExhausted:   "its attempts are used up",
	ReasonDeadline:    "its time ran out",
	ReasonUnsafe:      "an attempt may have taken effect, and another could repeat that",
	ReasonKeyExpired:  "an attempt may have taken effect, and the receiver may have forgotten the key",
	ReasonUnreadable:  "what is stored is damaged, or no longer decodes",
	ReasonResolved:    "an operator said whether it happened",
	ReasonResumed:     "an operator resumed it",
	ReasonCancelled:   "an operator cancelled it",
	ReasonSuperseded:  "a later operation of its sequence replaced it",
	ReasonReplayed:    "an operator replayed it",
}

// Explain returns r as a clause that can follow "because".
func (r Reason) Explain() string {
	if text, ok := explanations[r]; ok {
		return text
	}
	return string(r)
}
