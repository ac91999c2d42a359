package outbox

import (
	"bytes"
	"fmt"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/canon"
)

// checkRepeatOf returns an error unless the entrant, which comes now, asks for what an
// earlier operation with its key did. Now matters only if their NotBefore differ.
func (e *entrant) checkRepeatOf(first *row, now time.Time) error {
	if err := e.digest(); err != nil {
		return e.refuse(err)
	}
	exact := bytes.Equal(e.op.Digest, first.digest)
	var differs string
	switch {
	case !exact && !e.matchesEarlierSchema(first):
		differs = "payload"
	case e.op.Sequence != first.sequence:
		differs = "Sequence"
	case e.op.Workflow != first.workflow:
		differs = "Workflow"
	case exact && e.terms.Supersede != first.Terms.Supersede: // earlier schemas did not store it
		differs = "Supersede"
	case e.movesStartOf(first, now):
		differs = "NotBefore"
	default:
		return nil
	}
	return e.refuse(fmt.Errorf("%w: key %q has another %s", retry.ErrKeyConflict, e.op.Key, differs))
}

// matchesEarlierSchema compares with a digest that rounded fractions. So the payload
// itself has the last word, unless it was erased.
func (e *entrant) matchesEarlierSchema(first *row) bool {
	return canon.Matches(first.digest, e.op.Payload) && (first.payload == nil || canon.Matches(e.op.Digest, first.payload))
}

// notBeforeSlack allows for the time between working out a NotBefore and enqueueing it.
const notBeforeSlack = time.Minute

// movesStartOf reports whether the entrant wants another start than the first got. A
// caller who repeats itself names the same time, or the same delay from a later now.
func (e *entrant) movesStartOf(first *row, now time.Time) bool {
	if e.terms.NotBefore.Equal(first.Terms.NotBefore) {
		return false
	}
	moved := later(e.terms.NotBefore, now).Sub(later(first.Terms.NotBefore, first.created))
	return moved < -notBeforeSlack || moved > now.Sub(first.created)+notBeforeSlack
}
