package retryhttp

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/nest"
)

// This file passes what an exchange learns to the enclosing op, and refuses the
// requests that it rules out.

// streakGap is the longest pause between two sends of one SDK call. After it, a
// request to the same target is a new call, which is never refused.
const streakGap = time.Minute

func target(req *http.Request) string { return req.Method + " " + req.URL.String() }

// sdkCall returns the name that an AWS SDK gives to all the sends of one call, or "".
func sdkCall(req *http.Request) string { return req.Header.Get("Amz-Sdk-Invocation-Id") }

// errDisowned is the doubt when an SDK retries a success, as for a bad checksum.
var errDisowned = retry.Transient(errors.New("the server accepted the request, but the SDK did not accept its response"))

// mustNotRepeat reports whether the enclosing op forbids a second request of
// this kind to one target, while the first has an unknown outcome.
func (x *exchange) mustNotRepeat(k kind) bool {
	switch x.scope.Kind() {
	case nest.AtMostOnce:
		return k == keylessWrite || k == keyedWrite && x.guard // whose key the SDK may have made up
	case nest.Keyed, nest.Unkeyed:
		return k == keylessWrite
	default:
		return false
	}
}

func (x *exchange) checkDoubt() error {
	if !x.mustNotRepeat(x.kind) {
		return nil
	}
	journal := x.scope.Journal()
	if doubt := cmp.Or(journal.Doubt(target(x.req)), journal.Doubt(sdkCall(x.req))); doubt != nil {
		return refuse(retry.ErrUncertain, "an earlier write to this URL may have taken effect, and could do so twice", doubt)
	}
	return nil
}

// checkStreak holds an SDK's own loop to what the calls around it have left.
func (x *exchange) checkStreak() error {
	if x.scope.Attempt == nil {
		return nil
	}
	streak := x.scope.Attempt.Streak(target(x.req))
	if streak.Count == 0 || now(x.scope).Sub(streak.At) > streakGap {
		return nil
	}
	switch {
	case streak.Call != "" && streak.Call == sdkCall(x.req):
		streak.Last = retry.After(streak.Last, 0) // the SDK has read more than the status: AWS throttles with 400
	case !mayBeRetried(streak.Last):
		streak.Count = 0 // that call is over, and this is another
	}
	x.streak = streak

	// The SDK's own limit is unknown, so it gets the first attempt to itself.
	limit, spent := x.scope.Allowance()
	switch {
	case streak.Halted:
		return refuse(retry.ErrExhausted, "the server has used up its own retries", streak.Last)
	case spent > 0 && streak.Count >= max(limit-spent, 1):
		return refuse(retry.ErrExhausted, "the enclosing call has no attempts left", streak.Last)
	}
	return nil
}

// mayBeRetried reports whether a request that follows failure could be a retry of it.
func mayBeRetried(failure error) bool {
	v := retry.Classify(failure)
	return v.Effect != retry.EffectNone || v.Class == retry.ClassTransient || v.Class == retry.ClassThrottled
}

// succeeded records a good response, and watches for its body to be cut off.
func (x *exchange) succeeded() {
	if x.guard {
		x.recordSend(nil)
		if call := sdkCall(x.req); call != "" && x.mustNotRepeat(x.kind) {
			x.scope.Journal().AddDoubt(call, errDisowned)
		}
	}
	if x.doubted && forwards(x.resp) {
		note(x.resp, footnote{doubted: true})
	}
	if x.scope.Attempt == nil || x.resp.Body == http.NoBody || x.resp.StatusCode == http.StatusSwitchingProtocols {
		return
	}
	later := *x // which lets x stay on the stack
	wrapBody(x.resp).cutOff = later.cutOff
}

func (x *exchange) cutOff(err error) {
	failure := retry.Transient(err)
	x.scope.Attempt.Amend(func(r *nest.Report) { r.Last, r.LastWrote = failure, x.kind != read })
	x.recordFailure(failure, retry.EffectUnknown)
}

// failed records the call's failure, and returns it as the caller should see it.
func (x *exchange) failed(failure *retry.Error) *retry.Error {
	if failure.Attempts > 0 {
		x.recordFailure(failure, failure.Effect)
	}
	told := *failure // the original is in the enclosing call's hands
	if x.singleUse && errors.Is(told.Reason, retry.ErrExhausted) {
		told.Err = fmt.Errorf("%w (the body can be sent only once; set the request's GetBody to allow a retry)", told.Err)
	}
	if origin, _ := x.redirectedWrite(); origin != nil {
		told.Effect, told.Err = retry.EffectUnknown, redirectError{told.Err}
	}
	return &told
}

func (x *exchange) recordFailure(failure error, effect retry.Effect) {
	if effect != retry.EffectNone && x.mustNotRepeat(x.kind) {
		x.scope.Journal().AddDoubt(target(x.req), failure)
	}
	if origin, k := x.redirectedWrite(); origin != nil && x.mustNotRepeat(k) {
		x.scope.Journal().AddDoubt(target(origin), redirectError{failure})
	}
	if x.guard {
		x.recordSend(failure)
	}
}

// recordSend extends the streak of a Guard's failed sends, or with nil ends it.
func (x *exchange) recordSend(failure error) {
	switch attempt := x.scope.Attempt; {
	case attempt == nil:
		if journal := x.scope.Journal(); journal != nil {
			journal.SetLast(failure)
		}
	case failure == nil:
		attempt.EndStreak(target(x.req), sdkCall(x.req))
	default:
		attempt.SetStreak(target(x.req), nest.Streak{
			Count: x.streak.Count + 1, Call: sdkCall(x.req),
			Last: failure, At: now(x.scope), Halted: x.resp != nil && saysExhausted(x.resp),
		})
	}
}

// lastFailure returns the failure that a Guard's send follows, or nil.
func (x *exchange) lastFailure() error {
	if journal := x.scope.Journal(); x.scope.Attempt == nil && journal != nil {
		return journal.Last()
	}
	return x.streak.Last
}

// redirectedWrite returns the write that was redirected to this request, if
// there was one and no answer speaks for it. A server that redirects a write
// may well have carried it out.
func (x *exchange) redirectedWrite() (*http.Request, kind) {
	for hop := x.req.Response; hop != nil && hop.Request != nil; hop = hop.Request.Response {
		answered := forwards(hop) && x.resp != nil && !noteOn(hop).doubted
		if k, _ := x.options.kindOf(hop.Request); k >= keyedWrite && !answered {
			return hop.Request, k
		}
	}
	return nil, read
}

// forwards reports whether resp asks for the same request to be sent elsewhere.
func forwards(resp *http.Response) bool {
	return resp.StatusCode == http.StatusTemporaryRedirect || resp.StatusCode == http.StatusPermanentRedirect
}

func now(s nest.Scope) time.Time {
	if s.Clock != nil {
		return s.Clock.Now()
	}
	return time.Now()
}
