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

// A Note puts an adapter's own words into the message of a retry.Error.
// It reads and unwraps as Err does.
type Note struct { //nolint:errname // it only adds words to an error
	Err    error  // may be nil
	Why    string // why the call stopped, if the note is the Error's own Err
	Advice string // what to do next

	// Also, if not nil, is retry.ErrUncertain, which the note then matches. Doubt is the evidence for it.
	Also  error
	Doubt nest.Doubt
}

func (n *Note) Error() string {
	if n.Err == nil {
		return n.Why
	}
	return n.Err.Error()
}

func (n *Note) Unwrap() error { return n.Err }

// Is lets errors.Is find n.Also.
func (n *Note) Is(target error) bool { return n.Also != nil && n.Also == target }

// Timeout is for *url.Error and os.IsTimeout, which do not unwrap.
func (n *Note) Timeout() bool {
	e, ok := n.Err.(interface{ Timeout() bool })
	return ok && e.Timeout()
}
