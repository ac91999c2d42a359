package retryhttp

import (
	"errors"

	"github.com/retry/retry"
)

// refusal is a request that was not sent. It matches its reason, and unwraps to
// the real failure before it, by which it is also classified.
type refusal struct {
	reason error
	why    string
	last   error
}

func refuse(reason error, why string, last error) error {
	r := &refusal{reason: reason, why: why, last: last}
	if last == nil {
		return retry.Rejected(r)
	}
	return r
}

func (r *refusal) Error() string {
	text := "retryhttp: not sent: " + r.why
	if last := r.last; last != nil {
		if e, ok := errors.AsType[*retry.Error](last); ok && e.Err != nil {
			last = e.Err
		}
		text += "; last failure: " + last.Error()
	}
	return text
}

func (r *refusal) Is(target error) bool { return errors.Is(r.reason, target) }
func (r *refusal) Unwrap() error        { return r.last }

// RetryableError stops the retry loop of the AWS SDK.
func (r *refusal) RetryableError() bool { return false }

// redirectError is the failure of a request that a write was redirected to.
type redirectError struct{ failure error }

func (a redirectError) Error() string {
	const doubt = "outcome uncertain: this request followed a redirect from a write, which may have taken effect"
	if a.failure == nil {
		return doubt
	}
	return a.failure.Error() + "; " + doubt
}

func (a redirectError) Is(target error) bool { return target == retry.ErrUncertain }
func (a redirectError) Unwrap() error        { return a.failure }
