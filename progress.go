package retry

import (
	"context"
	"errors"

	"github.com/retry/retry/internal/nest"
)

// Checkpoint says, from inside an op, that what the op has done so far is done,
// and that another attempt goes on from here. It is for an op that keeps its own
// position, such as in a batch or a stream.
//
// The count of attempts and the backoff start again. Writes that have succeeded
// no longer stop this op from running again; uncertain and later ones still do,
// and enclosing calls still see them all. A keyed or at-most-once op that fails
// after a checkpoint matches [ErrUncertain], since part of it has happened.
//
// It does nothing outside an op, or in an outbox's Send, whose next attempt starts from the top.
func Checkpoint(ctx context.Context) { nest.Checkpoint(ctx) }

// Commit says, from inside an op, that output is about to leave, so that the op
// cannot be run again: call it before passing on the first token of a stream.
// A later failure ends this call and every enclosing one. Commit also stops
// Policy.CommitTimeout. Calling it again is harmless, and outside an op it does nothing.
//
// If the attempt has ended, another attempt of a [Hedge] committed first, or an outbox
// cannot store the fact, Commit returns an error. The op must then return that error,
// and send no output.
func Commit(ctx context.Context) error {
	return Transient(nest.Commit(ctx))
}

var errCommitted = errors.New("stopped by Commit")

// afterCommit returns v, for a failure that follows a Commit.
func afterCommit(v Verdict) Verdict {
	if v.Class != ClassDenied {
		v.Class = ClassPermanent
	}
	if v.Effect == EffectNone {
		v.Effect = EffectUnknown // its output is an effect
	}
	return v
}
