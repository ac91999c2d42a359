package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/upkeep"
)

// Get returns an operation of this action, in any version, or [ErrNotFound].
func (q *Queue[T]) Get(ctx context.Context, account string, key retry.Key) (Record, error) {
	id, err := q.identify(account, key)
	if err != nil {
		return Record{}, err
	}
	return q.outbox.Inspect(ctx, Accounts(account), id)
}

// Wait returns an operation once it is settled or needs a person, whichever
// process brings that about. If ctx ends first, Wait returns the latest record
// with the context's error, and the operation goes on.
func (q *Queue[T]) Wait(ctx context.Context, account string, key retry.Key) (Record, error) {
	var (
		latest  Record
		failure error
	)
	waits := retry.FullJitter{Base: min(2*time.Millisecond, q.outbox.cfg.PollInterval), Cap: q.outbox.cfg.PollInterval}
	unfinished := upkeep.Repeat(ctx, waits, func() error {
		var record Record
		if record, failure = q.Get(ctx, account, key); failure != nil {
			return nil //nolint:nilerr // it ends the wait
		}
		if latest = record; latest.Next != "" {
			return errUnchanged
		}
		return nil
	})
	if failure != nil {
		return latest, errors.Join(failure, ctx.Err())
	}
	if unfinished != nil {
		return latest, ctx.Err()
	}
	return latest, nil
}

// Step takes the operation's next step if it is due, in place of [Outbox.Run],
// so that another system can do the scheduling. Call it again at the record's
// NextAt, until Next is empty. Calling it early, twice or beside Run is safe.
// It minds all that Run does: see Record.WaitsFor. Call it too after [Queue.Report]
// or an operator's change, which may bring the next step, such as OnSettle, forward.
//
// The step's own failure is in the record. An error means that the step could
// not be taken or stored. If ctx ends, the step is recorded as interrupted.
func (q *Queue[T]) Step(ctx context.Context, account string, key retry.Key) (Record, error) {
	id, err := q.identify(account, key)
	if err != nil {
		return Record{}, err
	}
	if err := q.outbox.step(ctx, id); err != nil {
		return Record{}, fmt.Errorf("outbox: step %s: %w", id, err)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWrite)
	defer cancel()
	return q.Get(ctx, account, key)
}

func (q *Queue[T]) identify(account string, key retry.Key) (retry.Key, error) {
	if err := errors.Join(pkg.Name("the account", account), key.Validate()); err != nil {
		return "", err
	}
	return ID(account, q.action.name, key), nil
}
