package outbox

import (
	"time"

	"github.com/retry/retry"
)

// An event is one input of the state machine.
type event struct {
	kind   eventKind
	now    time.Time
	random float64       // in [0,1), for jitter
	paused time.Duration // how long pauses have held the operation since its last change

	lease   time.Duration // for fellDue and stillSending
	claim   uint32        // for fellDue
	result  result        // for stepEnded and hookEnded
	order   order         // for ordered
	receipt Receipt       // for reported
}

type eventKind uint8

const (
	fellDue      eventKind = iota // a free worker found the operation due
	stepEnded                     // Send, Poll or Lookup returned
	hookEnded                     // OnSettle returned
	ordered                       // an operator acted
	stillSending                  // a worker that has lost its lease reports that Send has not returned
	reported                      // the receiver's word came by Report
)

// result is what a worker reports of a step.
type result struct {
	step    Step
	epoch   int64
	started time.Time
	outcome Outcome

	reference string        // of the receipt
	verdict   retry.Verdict // on the error, or on a step that was interrupted or lost
	err       error         // for observers and Policy.BackoffFor
	text      string        // of the error
	unsafe    bool          // a write nested in it must not be repeated
	committed bool          // it called retry.Commit, and has no verdict that says so
	used      int           // attempts, nested ones included
	cost      int           // the same, as MaxAttempts counts them in the core
}

// receipt returns the receiver's word, if the step brought one.
func (r *result) receipt() *Receipt {
	switch r.outcome {
	case OutcomeCompleted:
		return &Receipt{r.reference, Completed}
	case OutcomeAccepted:
		return &Receipt{r.reference, InProgress}
	case OutcomeDeclined:
		return &Receipt{r.reference, Declined}
	default:
		return nil
	}
}

// order is an operator's decision.
type order struct {
	step      Step
	happened  bool   // for StepResolve
	reference string // for StepResolve
	by, why   string
	force     bool   // as Change.Force
	overruled string // as Entry.Overruled
}
