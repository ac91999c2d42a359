package outbox

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/store"
	"github.com/retry/retry/durable/internal/upkeep"
)

// An edit applies events to an operation that tx has locked, or returns errUnchanged.
type edit func(ctx context.Context, tx store.Session, c *change, now moment) error

// errUnchanged ends an amend that finds nothing to do.
var errUnchanged = errors.New("nothing to change")

// amend changes one operation, in a transaction of its own.
//
// If that leaves the hook to run and the action is known, it runs in the same
// transaction. Should that fail, the change is made again without it.
func (o *Outbox) amend(ctx context.Context, id retry.Key, e edit) (*change, error) {
	var h hookCall
	c, err := o.amendOnce(ctx, id, e, &h)
	if err != nil && h.of != nil { // the commit may be what failed, on a deferred constraint
		h.failure = o.logHookFailure(ctx, h.of, cmp.Or(h.err, err))
		c, err = o.amendOnce(ctx, id, e, &h)
	}
	if err != nil {
		return nil, err
	}
	o.tellObservers(ctx, c)
	return c, nil
}

// A hookCall is what became of the hook during one amend.
type hookCall struct {
	of      *change // for which it was called, if it was
	err     error   // its own
	failure string  // to store, in place of calling it again
}

var errHookFailed = errors.New("the hook failed")

func (o *Outbox) amendOnce(ctx context.Context, id retry.Key, e edit, h *hookCall) (*change, error) {
	limit := o.patience() + o.longestHook()
	txCtx, abandon := context.WithCancel(ctx)
	defer abandon()
	saved, err := o.commit(txCtx, limit, func(ctx context.Context, tx store.Session) ([]*change, error) {
		c, now, err := o.lock(ctx, tx, id, limit)
		if err != nil {
			return nil, err
		}
		if err := e(ctx, tx, c, now); err != nil {
			return nil, err
		}
		settles := c.Next == StepSettle && c.action != nil
		if settles {
			c.apply(event{kind: hookEnded, now: now.store, result: result{text: h.failure}})
		}
		// The hook may use the outbox, and must find its own operation settled. The sequence
		// moves on after it, so that it holds no lock that the application's Enqueue waits for.
		saved, err := saveRows(ctx, tx, []*change{c})
		if err != nil || len(saved) == 0 {
			return nil, cmp.Or(err, ErrChanged)
		}
		if settles && h.failure == "" {
			if h.of, h.err = c, o.runHook(ctx, tx, c); h.err != nil {
				abandon() // the hook may still be running, and a rollback would wait for it
				return nil, errHookFailed
			}
		}
		return saved, saveConsequences(ctx, tx, saved)
	})
	if err != nil {
		asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWrite)
		defer cancel()
		if saved = o.confirm(asking, saved); len(saved) == 0 {
			return nil, err
		}
	}
	return saved[0], nil
}

// lock begins a change of one operation. The time is read once the lock is held.
func (o *Outbox) lock(ctx context.Context, tx store.Session, id retry.Key, idle time.Duration) (*change, moment, error) {
	if err := tx.LimitIdle(ctx, idle); err != nil {
		return nil, moment{}, err
	}
	return o.lockIn(ctx, tx, id)
}

// lockIn is lock, and leaves the transaction's settings alone.
func (o *Outbox) lockIn(ctx context.Context, tx store.Session, id retry.Key) (*change, moment, error) {
	r, err := oneRow(tx.Outbox().Lock(ctx, string(id)))
	if err != nil {
		return nil, moment{}, err
	}
	local := time.Now()
	now, err := o.now(ctx, tx)
	if err != nil {
		return nil, moment{}, err
	}
	changes, err := prepare(ctx, tx, []*row{r}, find(o.registered(), r.action, r.version), now, store.NoLock)
	if err != nil {
		return nil, moment{}, err
	}
	return changes.list[0], moment{now, local}, nil
}

// prepared is changes that are about to get their first event.
type prepared struct {
	list      []*change
	workflows workflows
}

// prepare begins a change of each of rows, with what it must know of its workflow and its pauses.
func prepare(ctx context.Context, tx store.Session, rows []*row, a *action, now time.Time, lock store.WorkflowLock) (prepared, error) {
	shared, err := readWorkflows(ctx, tx, rows, lock)
	if err != nil {
		return prepared{}, err
	}
	pauses, err := readPauses(ctx, tx, rows, func(r *row) bool { return r.idle() && !r.Deadline.IsZero() })
	p := prepared{make([]*change, len(rows)), shared}
	for i, r := range rows {
		c := newChange(r, a)
		c.Shared, c.paused = shared.allowance(r), pauses.held(r, now)
		p.list[i] = c
	}
	return p, err
}

// record stores j's result by itself, against the row as it now is. It keeps
// trying until ctx ends.
func (o *Outbox) record(ctx context.Context, j *job) error {
	addResult := func(_ context.Context, _ store.Session, c *change, now moment) error {
		switch {
		case c.seq != j.seq: // it was pruned, and its key used again
			return errUnchanged
		case j.Next != StepSettle:
			c.apply(event{kind: stepEnded, now: now.store, result: j.result})
		case !c.heldAt(j.Epoch) || c.Next != StepSettle:
			return errUnchanged
		}
		return nil
	}
	return upkeep.Persist(ctx, func() error {
		_, err := o.amend(ctx, j.id, addResult)
		if err == nil || errors.Is(err, errUnchanged) || errors.Is(err, ErrNotFound) {
			return nil
		}
		o.logFailure(ctx, "store a result", err)
		return err
	})
}
