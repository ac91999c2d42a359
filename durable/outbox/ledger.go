package outbox

import (
	"context"
	"math"
	"time"

	"github.com/retry/retry"
)

// ledger is all that the state machine knows of an operation. Its JSON is part
// of the stored format; the fields without a name there have columns.
type ledger struct {
	State   State     `json:"-"`
	Next    Step      `json:"next,omitzero"`
	Reason  Reason    `json:"reason"`
	Due     time.Time `json:"-"`
	Updated time.Time `json:"updated,omitzero"`

	// The running step. Epoch grows when one starts, and when one is taken away.
	Epoch   int64     `json:"epoch,omitzero"`
	Started time.Time `json:"started,omitzero"`
	Cost    int       `json:"-"` // its attempts so far, each stored before it starts

	// The budget. An operator can reset all but Attempts.
	Attempts int       `json:"attempts,omitzero"` // by the sends that have ended
	Spent    int       `json:"spent,omitzero"`    // against the total
	Count    int       `json:"count,omitzero"`    // against MaxAttempts
	Retries  int       `json:"retries,omitzero"`  // the position of sends on the backoff curve
	Probes   int       `json:"probes,omitzero"`   // the same for polls, lookups and hooks
	Deadline time.Time `json:"deadline,omitzero"`
	RetryAt  time.Time `json:"retry_at,omitzero"` // a server's hint that has not been waited for

	// The evidence.
	Doubt     time.Time `json:"doubt,omitzero"`     // the start of the first attempt that may have had an effect
	Quiet     time.Time `json:"quiet,omitzero"`     // when no attempt can be in flight any more
	Unsafe    bool      `json:"unsafe,omitzero"`    // a write beneath Send must not be repeated
	Useless   bool      `json:"useless,omitzero"`   // the last failure is not one to retry
	Applied   bool      `json:"applied,omitzero"`   // a receipt, an error or a person said that it happened
	Receipt   *Receipt  `json:"receipt,omitzero"`   // never changed in place
	Cancelled bool      `json:"cancelled,omitzero"` // an operator asked for no more steps
	LastError string    `json:"error,omitzero"`     // of a send, a poll or a lookup

	HookError string `json:"hook_error,omitzero"` // until the hook succeeds
}

func (l *ledger) running() bool { return !l.Started.IsZero() }

// heldAt reports whether the step that started at epoch still has the operation.
func (l *ledger) heldAt(epoch int64) bool { return l.running() && l.Epoch == epoch }

func (l *ledger) says(p Progress) bool { return l.Receipt != nil && l.Receipt.Progress == p }

// effect is over the attempts that have ended.
func (l *ledger) effect() retry.Effect {
	switch {
	case l.Applied:
		return retry.EffectApplied
	case l.Doubt.IsZero():
		return retry.EffectNone
	}
	return retry.EffectUnknown
}

// rules is what the state machine needs to know of an action.
type rules struct {
	policy             retry.Policy // with the defaults filled in
	idempotent         bool
	retention          time.Duration
	settling           time.Duration
	canPoll, canLookup bool
}

// op declares a send to the core, as the action does.
func (r *rules) op(id retry.Key, run func(context.Context) error) retry.Op {
	switch {
	case r.idempotent:
		return retry.Idempotent(run)
	case r.retention > 0:
		return retry.Op{Run: run, Key: id, KeyRetention: r.keyLife()}
	}
	return retry.AtMostOnce(run)
}

// keyLife is how long after the first doubt a repeat may start. The last tenth
// of the receiver's retention is the margin.
func (r *rules) keyLife() time.Duration { return r.retention - r.retention/10 }

// keyExpires returns when repeats must stop, or zero if no key limits them.
func (r *rules) keyExpires(l *ledger) time.Time {
	if r.retention == 0 || l.Doubt.IsZero() {
		return time.Time{}
	}
	return l.Doubt.Add(r.keyLife())
}

// timeout returns how long the running step may take. A repeat that relies on
// a key ends halfway through the margin, if not before.
func (r *rules) timeout(l *ledger) time.Duration {
	if expires := r.keyExpires(l); l.Next == StepSend && !expires.IsZero() {
		return min(r.policy.AttemptTimeout, expires.Sub(l.Started)+r.retention/20)
	}
	return r.policy.AttemptTimeout
}

// remaining returns how many more attempts the budget allows, nested ones included.
func (r *rules) remaining(l *ledger) int {
	limit := r.policy.MaxAttempts
	if limit == retry.Unlimited {
		limit = math.MaxInt
	}
	switch {
	case l.Count >= limit:
		return 0
	case r.policy.Budget > 0:
		return r.policy.Budget - l.Spent
	}
	return limit - l.Count
}

// An event is one input of the state machine.
type event struct {
	kind   eventKind
	now    time.Time
	random float64 // in [0,1), for jitter

	lease  time.Duration // for fellDue
	result result        // for stepEnded and hookEnded
	order  order         // for ordered
}

type eventKind uint8

const (
	fellDue   eventKind = iota // a free worker found the operation due
	stepEnded                  // Send, Poll or Lookup returned
	hookEnded                  // OnSettle returned
	ordered                    // an operator acted
)

// result is what a worker reports of a step.
type result struct {
	step    Step
	epoch   int64
	started time.Time
	outcome Outcome

	reference string        // of the receipt
	verdict   retry.Verdict // on the error, or on a step that was interrupted or lost
	err       error         // for observers; the machine does not read it
	text      string        // of the error
	unsafe    bool          // a write beneath it must not be repeated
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
}
