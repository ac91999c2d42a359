package outbox

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/retry/retry/durable/internal/store"
)

// A change is a row on its way from one revision to the next.
type change struct {
	row     // as it will be
	was     ledger
	entries []Entry
	action  *action // nil if it is not registered here
	result  result  // of the step that brought it about, if one did

	paused     time.Duration // for the first event
	hookFailed bool          // in this change
}

func newChange(r *row, a *action) *change {
	c := &change{row: *r, was: r.ledger, action: a}
	c.revision++
	return c
}

// apply feeds e to the state machine. An action with no hook is settled at once.
func (c *change) apply(e event) {
	var r *rules
	if c.action != nil {
		r = &c.action.rules
		e.random = c.action.random()
	}
	switch e.kind {
	case fellDue:
		e.claim = rand.Uint32() //nolint:gosec // it needs no secrecy
	case stepEnded:
		c.result = e.result
	case hookEnded:
		c.hookFailed = e.result.text != ""
	default:
	}
	e.paused, c.paused = c.paused, 0
	var entries []Entry
	c.ledger, entries = advance(c.ledger, r, e)
	c.entries = append(c.entries, entries...)
	if c.Next == StepSettle && c.action != nil && !c.action.hooked {
		c.ledger, _ = advance(c.ledger, r, event{kind: hookEnded, now: e.now})
	}
}

// applyForCaller is apply in a transaction of the application's, which may yet roll
// back. It leaves the hook, and telling the observers, to a worker.
func (o *Outbox) applyForCaller(c *change, e event) {
	if c.action != nil && !o.observed(c.action) {
		c.apply(e)
		return
	}
	c.action = nil
	if c.apply(e); !c.was.State.Final() && c.State.Final() {
		c.Notes.Unobserved = true
	}
}

// encoded returns c as it is stored.
func (c *change) encoded() (store.Change, error) {
	ledger, err := encode(&c.ledger)
	var history []byte
	if err == nil && len(c.entries) > 0 {
		history, err = encode(c.entries)
	}
	if err != nil {
		return store.Change{}, fmt.Errorf("encode operation %s: %w", c.id, err)
	}
	status := store.Status{
		Seq: c.seq, Revision: c.revision, State: string(c.State), Due: c.Due, Cost: c.Cost, StepUnsafe: c.StepUnsafe, Ledger: string(ledger),
		Place: c.Place, Running: c.calling(), Ready: c.idle() && c.Place != store.Behind && !c.Due.After(c.Updated),
	}
	if c.lane != "" {
		status.HoldsUntil = c.HoldsUntil
	}
	moves := c.Place != c.was.Place || !c.HoldsUntil.Equal(c.was.HoldsUntil)
	return store.Change{Status: status, History: string(history), Moves: moves}, nil
}

// encodeOptional is encode, but the zero value takes no room.
func encodeOptional[T comparable](value T) (string, error) {
	if value == *new(T) {
		return "", nil
	}
	text, err := encode(value)
	return string(text), err
}

// encode is a quicker json.Marshal for our own types. A receiver's
// reference need not be valid UTF-8, and must not fail a batch.
func encode(v any) ([]byte, error) { return jsonv2.Marshal(v, jsontext.AllowInvalidUTF8(true)) }

// save stores changes, each only if its row is still at the revision that it
// was made from, and returns those that were stored. As every change of epoch is
// a change of revision, this is the fence that keeps a stale worker out.
//
// It also stores what they mean for their workflows and sequences.
func save(ctx context.Context, tx store.Session, changes []*change) ([]*change, error) {
	changes, err := saveRows(ctx, tx, changes)
	if err == nil {
		err = saveConsequences(ctx, tx, changes)
	}
	if err != nil {
		return nil, err
	}
	return changes, nil
}

// saveRows is the half of save that writes only the operations' own rows.
func saveRows(ctx context.Context, tx store.Session, changes []*change) ([]*change, error) {
	if len(changes) == 0 {
		return nil, nil
	}
	batch := make([]store.Change, len(changes))
	for i, c := range changes {
		var err error
		if batch[i], err = c.encoded(); err != nil {
			return nil, err
		}
	}
	saved, err := tx.Outbox().Save(ctx, batch)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(changes, func(c *change) bool { return !saved[c.seq] }), nil
}

func saveConsequences(ctx context.Context, tx store.Session, saved []*change) error {
	if len(saved) == 0 {
		return nil
	}
	if err := chargeWorkflows(ctx, tx, saved); err != nil {
		return err
	}
	return startSuccessors(ctx, tx, saved)
}

// isStored reports whether c has been committed. It knows c by its ledger or,
// once the row has moved on, by the history that c added.
func (c *change) isStored(ctx context.Context, tx store.Session) (bool, error) {
	want, err := c.encoded()
	if err != nil {
		return false, err
	}
	got, err := tx.Outbox().Lock(ctx, string(c.id)) // which waits for a commit that is still on its way
	if err != nil || got == nil {
		return false, err
	}
	if got.Revision == c.revision {
		return got.Ledger == want.Ledger, nil
	}
	lines, err := tx.Outbox().History(ctx, c.seq, c.revision, c.revision)
	return slices.Contains(lines, want.History), err
}
