package message

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/retry/retry/internal/known"
)

const tryLater = "try again later"

// advice says what to do after c, or is empty.
func (r *Reader) advice(c *Call) string {
	advice := cut(oneLine(r.adviceOnFailure(c)), maxClause)
	if !r.uncertain(c) {
		return advice
	}
	if advice != "" {
		advice += "; "
	}
	if c.Keyed && !r.repeatIsUnsafe(c) {
		return advice + "outcome uncertain: repeat it only with the same key"
	}
	return advice + "outcome uncertain: find out whether it happened before repeating it"
}

// repeatIsUnsafe reports whether c, or the nested call that it ended with, found a repeat unsafe.
func (r *Reader) repeatIsUnsafe(c *Call) bool {
	return c.Unsafe != nil || errors.Is(c.Reason, r.Reasons.Uncertain) || c.Nested != nil && r.repeatIsUnsafe(r.Call(c.Nested))
}

func (r *Reader) adviceOnFailure(c *Call) string {
	switch n, reason := ownNote(c.Err), c.Reason; {
	case n != nil && n.Advice != "":
		return n.Advice
	case errors.Is(reason, r.Reasons.KeyRequired):
		return "use retry.Keyed with a key, or retry.Idempotent, or retry.AtMostOnce"
	case c.omitsReason(), errors.Is(reason, r.Reasons.Uncertain), errors.Is(c.Detail, r.Reasons.Committed):
		return ""
	case errors.Is(reason, r.Reasons.Open):
		return tryLater
	case !c.RetryAt.IsZero() && (c.Retryable || errors.Is(reason, r.Reasons.HintTooLong)):
		return "the server asked to wait until " + c.RetryAt.UTC().Add(time.Second-1).Format(time.RFC3339)
	case errors.Is(reason, r.Reasons.NotRetryable):
		return r.adviceOnNotRetryable(c)
	case r.uncertain(c): // the rest would invite a repeat
		return ""
	case errors.Is(reason, r.Reasons.Exhausted), errors.Is(reason, r.Reasons.Suppressed):
		return tryLater
	case errors.Is(reason, r.Reasons.Budget):
		return tryLater + ", or raise the budget"
	case errors.Is(reason, context.DeadlineExceeded):
		return tryLater + ", or allow more time"
	}
	return ""
}

func (r *Reader) adviceOnNotRetryable(c *Call) string {
	if n, ok := errors.AsType[*Note](c.Err); ok && n.Advice != "" {
		return n.Advice
	}
	switch known := r.Chain.LookUp(c.Err); {
	case known.Advice != "":
		return known.Advice
	case c.Unknown && r.isMiss(r.lastFailure(c.Err)):
		return ""
	case c.Unknown:
		return "no classifier knows this error: to retry it, mark it with retry.Transient or set Policy.Classifier"
	case c.Denied:
		return "check the credentials"
	case r.uncertain(c): // the rest would invite a repeat
		return ""
	case c.Retryable: // an adapter could not repeat it, but its caller can
		return tryLater
	case known.Status == http.StatusInternalServerError && !c.Marked: // a marker outranks a classifier
		return "to retry this status, set Policy.Classifier to retry.RetryStatuses(500)"
	}
	return "fix the cause before trying again"
}

// isMiss reports whether the error at the end of err's chain is a lookup that found nothing.
func (r *Reader) isMiss(err error) bool {
	if next := r.Chain.Next(err); next != nil {
		return r.isMiss(next)
	}
	return err != nil && known.IsMiss(textOf(err))
}
