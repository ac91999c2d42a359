// Package seam holds what package adapter and package retry say to each other
// beyond the public API. A [Request] goes into Policy.Do as its context, a
// [Failure] comes back from an attempt as its error, and a [Note] rides in an
// error's chain.
package seam

import (
	"context"
	"time"

	"github.com/retry/retry/internal/nest"
)

// A Request tells the call that it is passed to what an Op cannot say.
type Request struct {
	context.Context //nolint:containedctx // the caller's, which the call takes back out

	// These replace what the op declares.
	Kind         nest.Kind
	Key          string
	KeyRetention time.Duration

	NewKey bool // as in nest.Doubt

	// Streaming makes the timeouts an attempt's Timer, which the adapter can stop.
	Streaming bool

	// Guarded says that a retry loop which is not ours may be above the call.
	// Spent is what that loop, or earlier requests of the same call, have used of the call's limit.
	Guarded bool
	Spent   int

	// Earlier and Previous go on from the attempts of another process.
	Earlier  int
	Previous error

	// FirstFailure is the failure of an attempt that is already over, and that the call starts from.
	FirstFailure error

	BeforeUnsafe func(commit bool) error // as in nest.Terms
}

// A Failure is the error of an attempt, with what the call needs to know beside it.
// The call keeps only Err.
type Failure struct { //nolint:errname // it is taken apart at once
	Err     error
	Release func() // runs before the wait for another attempt; may be nil
}

func (f *Failure) Error() string { return f.Err.Error() }
