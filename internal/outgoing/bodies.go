package outgoing

import (
	"slices"

	"github.com/retry/retry"
)

// An op that runs again, and has not rewound its reader, sends what is left of it.
// A server would store that in the place of the whole. This file refuses it.

// body is that of the first request with some name in an attempt.
type body struct {
	attempt int
	empty   bool
	failed  bool // the latest request with that name did
	recent  bool // the name is in memory.recent
}

func (c *call) tracksBody() bool { return c.limits.Attempt != nil && (c.Kind != Read || c.Query) }

// refuseSpentBody refuses what is left of a body that an earlier attempt of the op has read.
func (c *call) refuseSpentBody() *Ending {
	for op, m := range c.ops() {
		if op.Number == 1 {
			continue
		}
		name := idOf(c.name(), "")
		before, sent := m.bodies.entries[name]
		isRest := func(r remains) bool { return r.attempt != op.Number && r.couldBe(c.Unread) }
		switch missed := m.bodiesMissed[c.Method]; {
		case c.Size == 0 && sent && before.attempt != op.Number && !before.empty,
			c.Unread != nil && slices.ContainsFunc(m.remains[name], isRest):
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
	rest, left := c.Unread.left()
	wraps := rest.wraps && (c.last == nil || !c.last.TooLarge) // after that, the next is meant to be shorter
	for op, m := range c.ops() {
		b, sent := m.bodies.entries[name]
		first, listed := !sent || b.attempt != op.Number, b.recent
		if first {
			b.attempt, b.empty = op.Number, c.Size == 0
		}
		b.failed, b.recent = failed, true
		fits := m.bodies.put(name, b)
		switch {
		case fits && !listed:
			m.recent = append(m.recent, name)
		case !fits && c.Size != 0 && m.bodiesMissed[c.Method] == 0:
			m.bodiesMissed[c.Method] = op.Number
		}
		kept := slices.DeleteFunc(m.remains[name], func(r remains) bool { return r.attempt != op.Number })
		// Another attempt begins with the first again, which may well be shorter than a later one.
		rest.attempt, rest.failed, rest.wraps = op.Number, failed, wraps && first
		if left && (failed || fits) { // failures are few, so they have no bound
			kept = append(kept[:min(len(kept), maxReadings)], rest)
		}
		m.setRemains(name, kept)
	}
}

// Advance implements nest.CallMemo. No later attempt is a repeat of the requests that have succeeded.
func (m *memory) Advance() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range m.recent {
		if b := m.bodies.entries[name]; b.failed {
			b.recent = false
			m.bodies.entries[name] = b
		} else {
			delete(m.bodies.entries, name)
		}
		m.setRemains(name, slices.DeleteFunc(m.remains[name], func(r remains) bool { return !r.failed }))
	}
	m.recent = nil
}

func (m *memory) setRemains(name id, rests []remains) {
	if len(rests) == 0 {
		delete(m.remains, name)
	} else {
		m.remains[name] = rests
	}
}
