package outgoing

import (
	"maps"

	"github.com/retry/retry"
)

// An op that runs again, and has not rewound its reader, sends what is left of it.
// A server would store that in the place of the whole. This file refuses it.

// body is that of the first request with some name in an attempt.
type body struct {
	attempt int
	empty   bool
	failed  bool // the latest request with that name did
}

// remains are what the latest failure of a request with some name has left unread.
type remains struct {
	attempt int
	reader  uintptr
	couldBe func(size int64) bool
}

// refuseSpentBody refuses what is left of a body that an earlier attempt of the op has read.
func (c *call) refuseSpentBody() *Ending {
	for op, m := range c.ops() {
		if op.Number == 1 {
			continue
		}
		name := idOf(c.name(), "")
		before, sent := m.bodies.entries[name]
		rest, left := m.remains[name]
		switch missed := m.bodiesMissed[c.Method]; {
		case c.Size == 0 && sent && before.attempt != op.Number && !before.empty,
			c.Size > 0 && left && rest.attempt != op.Number && rest.reader == c.Reader && rest.couldBe(c.Size):
			return spentBody("an earlier attempt has read this body, so all or part of it is missing", "rewind or reopen it inside the op")
		case c.Size == 0 && !sent && missed != 0 && missed != op.Number:
			return spentBody("this body is empty, and the op has sent too many to remember whether an earlier attempt has read it",
				"rewind or reopen it inside the op; if it is meant to be empty, send it under retry.NewWorkflow")
		}
	}
	return nil
}

func spentBody(why, advice string) *Ending {
	return &Ending{Reason: retry.ErrInvalid, Effect: retry.EffectNone, Why: "not sent: " + why, Advice: advice}
}

// rememberBody records c's body.
func (c *call) rememberBody(failed bool) {
	name := idOf(c.name(), "")
	for op, m := range c.ops() {
		b, sent := m.bodies.entries[name]
		if !sent || b.attempt != op.Number {
			b = body{attempt: op.Number, empty: c.Size == 0}
		}
		if b.failed = failed; !m.bodies.put(name, b) && c.Size != 0 && m.bodiesMissed[c.Method] == 0 {
			m.bodiesMissed[c.Method] = op.Number
		}
		if failed && c.last != nil && c.last.Remains != nil { // these are few, so they have no bound
			m.remains[name] = remains{attempt: op.Number, reader: c.Reader, couldBe: c.last.Remains}
		} else if m.remains[name].attempt != op.Number {
			delete(m.remains, name)
		}
	}
}

// Advance implements nest.CallMemo. No later attempt is a repeat of the requests that have succeeded.
func (m *memory) Advance() {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.bodies.entries, func(_ id, b body) bool { return !b.failed })
}
