// Package message puts a call's failure into words.
package message

import "github.com/retry/retry/internal/nest"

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
