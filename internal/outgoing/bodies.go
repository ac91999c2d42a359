package outgoing

import "github.com/retry/retry"

// An op that runs again, and has not rewound its reader, sends what is left of it.
// A server would store that in the place of the whole. This file refuses it.

// body is that of the first request with some name in an attempt.
type body struct {
	attempt int
	size    int64
	partial bool // the latest send with that name did not read all of it
}

// refuseSpentBody refuses what is left of a body that an earlier attempt of the op has read.
func (c *call) refuseSpentBody() *Ending {
	for op, m := range c.ops() {
		if op.Number == 1 {
			continue
		}
		before, sent := m.bodies.entries[idOf(c.name(), "")]
		empty, shorter := c.Size == 0 && before.size != 0, before.partial && 0 < c.Size && c.Size < before.size
		switch missed := m.bodiesMissed[c.Method]; {
		case sent && before.attempt != op.Number && (empty || shorter):
			return spentBody("an earlier attempt has read this body, so all or part of it is missing", "rewind or reopen it inside the op")
		case !sent && c.Size == 0 && missed != 0 && missed != op.Number:
			return spentBody("this body is empty, and the op has sent too many to remember whether an earlier attempt has read it",
				"rewind or reopen it inside the op; if it is meant to be empty, send it under retry.NewWorkflow")
		}
	}
	return nil
}

func spentBody(why, advice string) *Ending {
	return &Ending{Reason: retry.ErrInvalid, Effect: retry.EffectNone, Why: "not sent: " + why, Advice: advice}
}

// rememberBody records c's body. Partial says that c ended before all of it had been read.
func (c *call) rememberBody(partial bool) {
	name := idOf(c.name(), "")
	for op, m := range c.ops() {
		b, sent := m.bodies.entries[name]
		if !sent || b.attempt != op.Number {
			b = body{attempt: op.Number, size: c.Size}
		}
		switch b.partial = partial; {
		case m.bodies.put(name, b), c.Size == 0:
		case partial: // these are few, and no size would give their remains away
			m.bodies.entries[name] = b
		case m.bodiesMissed == nil:
			m.bodiesMissed = map[string]int{c.Method: op.Number}
		case m.bodiesMissed[c.Method] == 0:
			m.bodiesMissed[c.Method] = op.Number
		}
	}
}
