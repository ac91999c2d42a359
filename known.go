package retry

import (
	"fmt"
	"net/http"
	"time"

	"github.com/retry/retry/internal/known"
)

// ClassifyStatus judges an HTTP status that comes with no headers:
//
//	408, 502 to 504, 520 to 524, 529   transient  effect unknown
//	429                                throttled  no effect
//	401, 403, 407                      denied     no effect
//	400, 402, 404 to 406, 410 to 418   permanent  no effect
//	421, 422, 426, 428, 431, 451       permanent  no effect
//	409, 500, other 4xx and 5xx        permanent  effect unknown
//
// Any other code gives the zero Verdict. For a keyed op, Do takes 409 as
// transient, because the first attempt may still be running. [Classify] also
// reads a response's headers, and retries a 500 in an SDK's own error.
func ClassifyStatus(code int) Verdict { return verdictOn(known.Reply{Status: code}.Judge()) }

// classes is what each kind of known failure means for a retry.
var classes = [...]Class{
	known.Unknown:    ClassUnknown,
	known.Passing:    ClassTransient,
	known.Overloaded: ClassThrottled,
	known.Lasting:    ClassPermanent,
	known.Denied:     ClassDenied,
	known.Conflict:   ClassPermanent,
}

func verdictOn(f known.Failure) Verdict {
	v := Verdict{Class: classes[f.Kind]}
	if f.Effect == known.DidNotRun {
		v.Effect = EffectNone
	}
	return v
}

// knownFailure is what an error says of itself, with no marker or classifier.
type knownFailure struct {
	Verdict        // Class and Effect; hintIn gives the wait
	status  int    // the outermost HTTP status, or 0
	partial bool   // it speaks only for an SDK's last send, so what a Guard saw may give the effect
	advice  string // what to do, where the general advice for the class would mislead
}

// leftToGuard reports whether f is retried anyway, and a classifier's verdict on it
// would only shut out what a Guard saw.
func (f knownFailure) leftToGuard() bool { return f.partial && f.Class.retryable() }

// sameReply reports whether err could be an SDK's account of the failure that a nested call saw.
func sameReply(err, seen error) bool {
	return errorChain.LookUp(err).SameReply(errorChain.LookUp(seen))
}

// mayBeInsideSuccess reports whether an SDK may have found f in the body of a
// 2xx reply. The S3 client reports such a failure as a 500.
func (f knownFailure) mayBeInsideSuccess() bool {
	return f.status/100 == 2 || f.status == http.StatusInternalServerError && f.Class.retryable()
}

var errorChain = known.Chain{
	Next: cause,
	Reply: func(err error) (known.Reply, bool) {
		if e, ok := err.(*StatusError); ok { //nolint:errorlint // one link at a time
			return known.Reply{Status: e.Code, Header: e.Header}, true
		}
		return known.Reply{}, false
	},
}

// lookUp follows err's chain, and enters no join.
func lookUp(err error, keyed bool) knownFailure {
	f := errorChain.LookUp(err)
	if keyed && f.Kind == known.Conflict {
		f.Kind = known.Passing
	}
	return knownFailure{Verdict: verdictOn(f), status: f.Status, partial: f.Effect == known.LastSendOnly, advice: f.Advice}
}

// hintIn returns the longest wait that err's chain asks for. With a zero now, a
// date counts only if its response has a Date header to measure it from.
func hintIn(err error, now time.Time) time.Duration { return errorChain.Wait(err, now) }

// isMiss reports whether the error at the end of err's chain is a lookup that found nothing.
func isMiss(err error) bool {
	if next := cause(err); next != nil {
		return isMiss(next)
	}
	return err != nil && known.IsMiss(textOf(err))
}

// readable returns err, unless to follow its chain would panic or never end. An
// error that names its type then takes its place, so that errors.Is stays safe.
func readable(err error) error {
	if errorChain.Ends(err) {
		return err
	}
	return fmt.Errorf("a %T whose chain of errors has a nil pointer or a cycle", err)
}

// textOf is err.Error(), even if that panics on a nil pointer.
func textOf(err error) (text string) {
	defer func() {
		if recover() != nil {
			text = fmt.Sprintf("a %T with a nil pointer", err)
		}
	}()
	return err.Error()
}

func isTimeout(err error) bool { return known.IsTimeout(err) }
