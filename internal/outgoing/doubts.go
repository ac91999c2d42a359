package outgoing

import (
	"errors"
	"strconv"
	"sync/atomic"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/nest"
)

// A doubt is a write that failed, and may have taken effect. The ops around it share it.
type doubt struct {
	failure   error
	key       retry.Key
	condition string
	settled   atomic.Bool // a repeat has succeeded, or it turned out not to have happened
}

// A doubtSort says what a doubt means for the requests that are like it.
type doubtSort uint8

const (
	unrepeatable doubtSort = iota // none may follow
	underKey                      // they must carry its key
	conditional                   // they must have its precondition
	repeatable                    // an answer that the target has changed may be its doing
	doubtSorts
)

// maxQuoted is how many doubts of a sort keep their own failure, which may be large.
const maxQuoted = 1024

var (
	errUnquoted = retry.Transient(errors.New("an earlier write failed, and may have taken effect"))

	// anyDoubt stands for those that a table had no room for.
	anyDoubt = &doubt{failure: retry.Transient(errors.New("this op has had more uncertain writes than it can remember"))}
)

// likeness returns what c shares with the requests that are like it, for a doubt of this sort.
func (c *call) likeness(sort doubtSort) id {
	switch {
	case sort == unrepeatable:
		return idOf(c.name(), "")
	case sort == conditional:
		return idOf(c.Target, "")
	case c.Digest == nil:
		return c.outline()
	}
	return idOf(c.name(), c.Digest())
}

// outline is all that is known of a request with no digest.
func (c *call) outline() id { return idOf(c.name(), strconv.FormatInt(c.Size, 10)) }

// binds reports whether doubts of this sort concern c in op, given that they do in the ops inside that.
func (c *call) binds(sort doubtSort, op *nest.Attempt) bool {
	switch sort {
	case unrepeatable:
		keyMayBeMadeUp := c.Kind == Keyed && c.Guarded && op.Kind() == nest.AtMostOnce
		return !op.Kind().Idempotent() && (c.Kind == Keyless || c.Kind == AtMostOnce || keyMayBeMadeUp)
	case underKey:
		return c.Kind == Keyless || c.Kind == AtMostOnce || c.Kind == Keyed && c.Digest != nil
	case conditional:
		return c.Condition != ""
	default:
		return c.Kind == Idempotent
	}
}

// findDoubt returns the doubt of this sort about a request like c, or nil.
func (c *call) findDoubt(sort doubtSort) *doubt {
	for op, m := range c.ops() {
		doubts := &m.doubts[sort]
		if !c.binds(sort, op) {
			break
		}
		if len(doubts.entries) > 0 { // or else no digest is needed
			if d := doubts.entries[c.likeness(sort)]; d != nil && !d.settled.Load() {
				return d
			}
		}
		if doubts.incomplete {
			return anyDoubt
		}
	}
	return nil
}

// inDoubt reports whether an earlier request like c may have taken effect.
func (c *call) inDoubt() bool {
	for sort := range doubtSorts {
		if c.findDoubt(sort) != nil {
			return true
		}
	}
	return false
}

// addDoubt records that c, which has ended in failure, may have taken effect.
func (c *call) addDoubt(failure error) {
	for sort := range doubtSorts {
		if sort == underKey && c.Kind != Keyed {
			continue
		}
		var d *doubt
		for op, m := range c.ops() {
			doubts := &m.doubts[sort]
			if !c.binds(sort, op) {
				break
			}
			if d == nil {
				d = &doubt{failure: failure, key: c.Key, condition: c.Condition}
				if len(doubts.entries) >= maxQuoted {
					d.failure = errUnquoted
				}
			}
			if doubts.put(c.likeness(sort), d); sort == underKey {
				doubts.put(c.outline(), d) // in case it comes again with no key, and so with no digest
			}
		}
	}
}

// settleDoubts forgets the doubts about earlier sends of c, which has succeeded.
func (c *call) settleDoubts() {
	for _, sort := range [...]doubtSort{underKey, conditional, repeatable} {
		d := c.findDoubt(sort)
		if d == nil || d == anyDoubt || d.key != c.Key && sort == underKey {
			continue
		}
		d.settled.Store(true)
		for _, m := range c.ops() {
			for _, name := range [...]id{c.likeness(sort), c.outline()} {
				if other := m.doubts[sort].entries[name]; other != nil && other.settled.Load() {
					delete(m.doubts[sort].entries, name)
				}
			}
		}
	}
}

func (d *doubt) refusal(why string) *Ending {
	return &Ending{Reason: retry.ErrUncertain, Why: "not sent: " + why, Last: retry.Failure{Err: d.failure}}
}
