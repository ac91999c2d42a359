package operate

import (
	"fmt"
	"time"

	"github.com/retry/retry/durable/outbox"
)

// Budget says what is left of the attempts and the time of r's workflow.
func Budget(r outbox.Record, now time.Time) string {
	w := r.Workflow
	attempts := Several(int64(r.WorkflowUsed), "attempt", "attempts") + " used, with no limit"
	if w.Attempts > 0 {
		attempts = fmt.Sprintf("%d of %s left", max(w.Attempts-r.WorkflowUsed, 0), Several(int64(w.Attempts), "attempt", "attempts"))
	}
	switch {
	case w.Deadline.IsZero():
		return attempts + "; no deadline"
	case now.Before(w.Deadline):
		return attempts + "; time until " + Moment(w.Deadline, now)
	}
	return attempts + "; its time ran out at " + Moment(w.Deadline, now)
}

// spent reports whether r's workflow lets no further send start.
func spent(r outbox.Record, now time.Time) bool {
	w := r.Workflow
	return w.Attempts > 0 && r.WorkflowUsed >= w.Attempts || !w.Deadline.IsZero() && !now.Before(w.Deadline)
}
