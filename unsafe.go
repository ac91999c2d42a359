package retry

import (
	"errors"

	"github.com/retry/retry/internal/known"
	"github.com/retry/retry/internal/message"
	"github.com/retry/retry/internal/nest"
)

// This file has the writes that forbid running an op again. An op learns of them
// through its context, and from the error that it returns.

// unsafeWrites says, worst first, why a nested write stops an op.
var unsafeWrites = [...]struct {
	write nest.Write
	why   error
}{
	{nest.Once, errors.New("a nested at-most-once op did or may have run")},
	{nest.Conditional, errors.New("a conditional write may already have been applied")},
	{nest.FailedOver, errors.New("a nested Failover sent a keyed write, and could now choose a receiver that does not know the key")},
	{nest.Rekeyed, errors.New("a nested write that may have taken effect would be sent again under another key")},
	{nest.Final, errors.New("a write further down did or may have taken effect, and must not be made again")},
	{nest.NoKey, errors.New("a nested write carried no idempotency key")},
	{nest.ForeignKey, errors.New("a nested write carried an idempotency key that does not come from this op, perhaps one that an SDK made up")},
}

// whyUnsafe returns why these nested writes stop an op of this kind, or nil.
func whyUnsafe(writes nest.Write, kind nest.Kind) error {
	for _, unsafe := range unsafeWrites {
		if writes&unsafe.write&kind.StoppedBy() != 0 {
			return unsafe.why
		}
	}
	return nil
}

// writesIn returns the writes that err says may have happened, as the op with this
// key sees them. The op's call may be nil.
//
//nolint:errorlint // it visits each link by itself
func writesIn(err error, op *nest.Call, key Key) (w nest.Write) {
	for err != nil {
		next := errors.Unwrap(err)
		switch e := err.(type) {
		case *Error:
			if e.doubt != nil { // which covers all that is inside e
				return w | e.doubt.To(op, string(key))
			}
			if !errors.Is(e, ErrUncertain) {
				return w
			}
			if next = e.Err; w == 0 && !errors.Is(e.Err, ErrUncertain) {
				return nest.Final
			}
		case *message.Note:
			w |= e.Doubt.To(op, string(key))
		case interface{ Unwrap() []error }:
			for _, part := range e.Unwrap() {
				w |= writesIn(part, op, key)
			}
		default:
			// Neither a bare ErrUncertain nor a server's header says what was written.
			if next == nil && errors.Is(err, ErrUncertain) || errorChain.DoubtOf(err) == known.FinalDoubt {
				w |= nest.Final
			}
			// Nor does a mere text, but an op that has seen a write knows what that is about.
			if next == nil && known.QuotesDoubt(err) && (op == nil || op.NestedWrites().Any() == 0) {
				w |= nest.Final
			}
		}
		err = next
	}
	return w
}
