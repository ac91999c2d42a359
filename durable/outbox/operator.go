package outbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/retry/retry"
)

// Change names the record that an operator acts on, and says who does so and
// why. All its fields are required. By and Why go in the history.
type Change struct {
	Account  string    // Record.Account
	ID       retry.Key // Record.ID
	Revision int64     // Record.Revision as the operator saw it; any other is ErrChanged
	By       string    // up to 255 bytes
	Why      string    // up to 4096 bytes
}

const maxText = 4096

// Resolve tells an Uncertain or Blocked operation what a person has found out.
//
// With [retry.EffectApplied] it has Succeeded; reference, which may be empty,
// goes in its receipt. With [retry.EffectNone] it is sent again, with a new budget
// and deadline, unless it was cancelled, in which case it is now Cancelled. Mind
// [Record.InFlightUntil] before saying that nothing happened.
func (o *Outbox) Resolve(ctx context.Context, c Change, effect retry.Effect, reference string) (Record, error) {
	if effect != retry.EffectApplied && effect != retry.EffectNone {
		return Record{}, invalid("the effect is %v; want applied or none", effect)
	}
	if reference != "" {
		if err := checkText("the reference", reference, maxText); err != nil {
			return Record{}, err
		}
	}
	return o.command(ctx, c, order{step: StepResolve, happened: effect == retry.EffectApplied, reference: reference})
}

// Resume sets a Blocked or Uncertain operation going again, under the same ID,
// with a new budget and deadline. It clears no doubt: a worker still sends only
// if that is safe, and otherwise polls, looks up, or hands the operation back.
func (o *Outbox) Resume(ctx context.Context, c Change) (Record, error) {
	return o.command(ctx, c, order{step: StepResume})
}

// Cancel stops an operation that is not final. It becomes Cancelled if nothing
// can have happened. Otherwise it becomes Uncertain, because stopping here does
// not stop the receiver. A running step's context ends within a quarter of a lease.
func (o *Outbox) Cancel(ctx context.Context, c Change) (Record, error) {
	return o.command(ctx, c, order{step: StepCancel})
}

func (o *Outbox) command(ctx context.Context, to Change, what order) (Record, error) {
	if err := errors.Join(
		checkText("Change.Account", to.Account, maxName),
		checkText("Change.ID", string(to.ID), maxName),
		checkText("Change.By", to.By, maxName),
		checkText("Change.Why", to.Why, maxText),
	); err != nil {
		return Record{}, err
	}
	if to.Revision <= 0 {
		return Record{}, invalid("Change.Revision is %d; want the record's", to.Revision)
	}
	what.by, what.why = to.By, to.Why

	c, err := o.amend(ctx, "WHERE o.id = $1", tidyID(to.ID), func(c *change, now moment) error {
		switch seen := c.revision - 1; {
		case c.account != to.Account:
			return ErrNotFound
		case seen != to.Revision:
			return fmt.Errorf("%w: it is at revision %d, not %d, and is %s", ErrChanged, seen, to.Revision, c.State)
		case c.Cancelled && what.step == StepCancel:
			return fmt.Errorf("%w: it was cancelled already", ErrNotAllowed)
		case !allows(c.State, c.Cancelled, what.step):
			return fmt.Errorf("%w: cannot %s an operation that is %s", ErrNotAllowed, what.step, c.State)
		}
		c.apply(event{kind: ordered, now: now.store, order: what})
		return nil
	})
	if err != nil {
		return Record{}, err
	}
	o.nudge()
	return c.fullRecord(ctx, o.db.Conn)
}
