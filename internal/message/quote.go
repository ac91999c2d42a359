package message

import (
	"strings"
)

// A quoter lists the failures in an error. It walks the errors whose text it can
// make itself, and reads that of any other once. It never does both for one error,
// which would double the cost at each level of wrappers that make their text when asked.
type quoter struct {
	*Reader
	list     list
	explains error  // the one nested call that keeps its reason, or nil
	lead     string // goes before the next failure: the names and the reason of the calls around it
}

func (q *quoter) walk(err error) {
	if err = q.Unmarked(err); err == nil {
		return
	}
	note, _ := err.(*Note) //nolint:errorlint // one link at a time
	switch c := q.Call(err); {
	case c != nil:
		q.walkCall(c, err == q.explains) //nolint:errorlint // the very same
	case note != nil && note.Err != nil:
		q.walk(note.Err)
	case isJoin(err):
		for _, part := range partsOf(err) {
			q.walk(part)
		}
	default:
		q.add(q.readForeign(err))
	}
}

func (q *quoter) walkCall(c *Call, explains bool) {
	if c.Name != "" {
		q.lead += clause(c.Name) + ": "
	}
	switch failure := Failure(c.Err); {
	case failure == nil:
		q.add(q.why(c), 1)
	case explains && q.repeated(c) != nil:
		q.explains = c.Nested
		q.walk(failure)
	case explains:
		q.lead += q.why(c)
		q.explains = nil
		fallthrough
	default:
		q.walk(failure)
	}
	if c.ReconcileErr != nil {
		q.lead += reconcileFailed
		q.walk(c.ReconcileErr)
	}
}

// add lists a masked text that tells of so many failures.
func (q *quoter) add(text string, failures int) {
	q.list.add(oneLine(q.lead+strings.TrimLeft(text, "\r\n")), failures)
	q.lead = ""
}
