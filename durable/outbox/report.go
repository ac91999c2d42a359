package outbox

import (
	"context"
	"fmt"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/store"
)

// Report stores in tx the receiver's own word on the operation with this ID, such as
// a webhook brings. The reference may be up to 4096 bytes long. The action need not be Callback.
//
// An operation of another action, or outside the scope, is [ErrNotFound], so take the
// scope from the authenticated caller. One that was never sent is [ErrNotAllowed]. Those
// errors, like any for a bad argument, leave tx usable.
//
// Completed makes the operation Succeeded, and Declined makes it Failed, also if it was
// Uncertain or Blocked; after InProgress it is Accepted. In no case is it sent again.
// If a step is running, the report is stored at once and decides the state when the step
// ends. Run, or [Queue.Step], runs OnSettle after tx has committed. A report that is no news,
// such as a repeat or an InProgress that was overtaken, changes nothing.
//
// A final state is never overturned. A report against it goes in the history, and sets
// Record.Contradicted and, if it says that something happened, Record.Effect.
//
// The operation stays locked until tx ends. A running step's result is stored only then.
func (q *Queue[T]) Report(ctx context.Context, tx Tx, scope Scope, id retry.Key, r Receipt) (Record, error) {
	o := q.outbox
	if r.Progress > Declined {
		return Record{}, pkg.Invalid("the receipt has the invalid Progress %d", r.Progress)
	}
	if r.Reference != "" {
		if err := pkg.Note("the reference", r.Reference); err != nil {
			return Record{}, err
		}
	}
	session, err := o.db.Join(tx)
	if err != nil {
		return Record{}, pkg.Invalid("%v", err)
	}
	if id = tidyID(id); id.Validate() != nil {
		return Record{}, ErrNotFound
	}
	if err := ctx.Err(); err != nil {
		return Record{}, err
	}
	// Look first, so that a stranger's report locks nothing.
	stored, err := oneRow(session.Outbox().Get(ctx, string(id)))
	if err == nil && (stored.action != q.action.name || !scope.Includes(stored.account)) {
		err = ErrNotFound
	}
	if err != nil {
		return Record{}, err
	}

	c, now, err := o.lock(ctx, session, id, store.Outbox.Lock)
	if err != nil {
		return Record{}, err
	}
	if c.neverSent() {
		return Record{}, fmt.Errorf("%w: cannot report on an operation that was never sent", ErrNotAllowed)
	}
	if !c.isNews(r) {
		c.revision-- // as it is stored
		return o.fullRecord(ctx, session, &c.row)
	}
	ctx, cancel := untilLastWrite(ctx) // or a step could be left with no ticket
	defer cancel()
	o.applyForCaller(c, event{kind: reported, now: now.store, receipt: r})
	if err := save(ctx, session, []*change{c}); err != nil {
		return Record{}, fmt.Errorf("outbox: report on %s: %w", id, err)
	}
	o.enqueued.raise()
	return o.fullRecord(ctx, session, &c.row)
}
