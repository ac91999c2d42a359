package outbox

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
