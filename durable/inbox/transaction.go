package inbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/durable/internal/store"
)

// errNothingHappened is the word of a handler that has called NothingHappened.
var errNothingHappened = errors.New("inbox: nothing happened")

// transact takes c's key, calls work, and stores its response, all in one
// transaction. An error or a panic leaves nothing behind, unless work has strayed:
// made a write that no rollback undoes, and that is not safe to repeat. The key is
// then Uncertain.
//
// The key is written before the work and checked after it. So if work commits
// the transaction itself, the key is Uncertain and not free; and if work rolls
// it back, no outcome is stored for writes that are gone.
func (in *Inbox) transact(ctx context.Context, c *claim, work func(context.Context, store.Session) (Response, error)) (strayed bool, err error) {
	var completed bool
	defer func() {
		if strayed = strayed && !completed; strayed {
			why := "its transaction failed after a write outside it that may have taken effect"
			in.report(ctx, c, outcome{state: Uncertain, why: why, retake: true}, func() {})
		}
	}()
	var failure error
	err = in.db.Transact(ctx, func(tx store.Session) error {
		if err := in.take(ctx, tx, c, 0); err != nil {
			return err
		}
		if err := tx.Inbox().Savepoint(ctx); err != nil {
			return err
		}
		var response Response
		failure = watchWrites(ctx, &strayed, func(ctx context.Context) (err error) {
			response, err = work(ctx, tx)
			return err
		})
		switch {
		case failure == nil:
			return in.complete(ctx, tx, c, response)
		case strayed:
			return in.keep(ctx, tx, c)
		}
		return failure
	})
	completed = err == nil && failure == nil
	return strayed, cmp.Or(failure, err)
}

// watchWrites calls work and, even if that panics, sets strayed if it made a write
// that a refusal would have to own up to.
func watchWrites(ctx context.Context, strayed *bool, work func(context.Context) error) (err error) {
	ctx, incoming := adapter.Serve(ctx)
	defer incoming.End()
	defer func() {
		*strayed = !errors.Is(err, errNothingHappened) && (incoming.Wrote() || errors.Is(err, retry.ErrUncertain))
	}()
	return work(ctx)
}

func (in *Inbox) complete(ctx context.Context, tx store.Session, c *claim, response Response) error {
	if response.Status >= http.StatusBadRequest { // which callers take to mean that nothing happened
		if err := tx.Inbox().Undo(ctx); err != nil {
			return err
		}
	}
	stored, err := tx.Inbox().Complete(ctx, in.now(), c.stored(), c.run, encodeResponse(in.toStore(response)))
	if err == nil && !stored {
		err = errors.New("the transaction was rolled back")
	}
	if err != nil {
		return fmt.Errorf("store the outcome: %w", err)
	}
	return nil
}

// keep undoes the work and holds on to the key, under a lease, so that no duplicate
// finds it free before the outcome is stored.
func (in *Inbox) keep(ctx context.Context, tx store.Session, c *claim) error {
	if err := tx.Inbox().Undo(ctx); err != nil {
		return err
	}
	_, err := tx.Inbox().Renew(ctx, in.now(), c.stored(), c.run, in.cfg.Lease)
	return err
}
