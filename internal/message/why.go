package message

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// why returns the clause that says why c stopped, and what leads from it to the failure.
func (r *Reader) why(c *Call) string {
	switch n := ownNote(c.Err); {
	case n != nil && n.Err == nil:
		return clause(n.Why)
	case n != nil && c.Attempts == 0:
		return clause(n.Why) + "; last failure: "
	case n != nil:
		return clause(n.Why) + ": "
	case c.omitsReason():
		return ""
	case c.Err == nil:
		return r.reason(c)
	}
	return r.reason(c) + ": "
}

func (r *Reader) reason(c *Call) string {
	after := fmt.Sprintf(" after %d attempts", c.Attempts)
	switch c.Attempts {
	case 0:
		after = " before the first attempt"
	case 1:
		after = " after 1 attempt"
	}
	switch reason := c.Reason; {
	case c.Problem != nil:
		return Reason(c.Problem)
	case c.Detail != nil:
		return Reason(c.Detail) + after
	case reason == nil:
		return "failed" + after
	case errors.Is(reason, r.Reasons.Open):
		return "stopped by the open breaker" + after
	case errors.Is(reason, r.Reasons.KeyRequired):
		return "not run: the op has no idempotency key and declares nothing"
	case errors.Is(reason, r.Reasons.Exhausted) && c.Count > c.Attempts:
		return fmt.Sprintf("gave up%s (%d with the nested ones)", after, c.Count)
	case errors.Is(reason, r.Reasons.Exhausted):
		return "gave up" + after
	case errors.Is(reason, r.Reasons.Uncertain) && c.Unsafe != nil:
		return "not repeated" + after + ", because " + Reason(c.Unsafe)
	case errors.Is(reason, r.Reasons.Uncertain) && c.Keyed:
		return "not repeated" + after + ", because the receiver would have forgotten the key"
	case errors.Is(reason, r.Reasons.Uncertain):
		return "not repeated" + after + ", because it has no idempotency key"
	case c.Cause != nil && !errors.Is(reason, c.Cause):
		return fmt.Sprintf("%v (%s)%s", reason, r.cause(c.Cause), after)
	case c.Cause == nil && errors.Is(reason, context.DeadlineExceeded):
		return "the next wait would pass the deadline" + after
	}
	return Reason(c.Reason) + after
}

// Reason returns the words of a reason to stop, without the package's name.
func Reason(reason error) string { return clause(strings.TrimPrefix(reason.Error(), opening)) }

// cause returns the words for why a context ended.
func (r *Reader) cause(err error) string {
	if isJoin(err) {
		return r.quote(err, maxClause)
	}
	return clause(textOf(err))
}
