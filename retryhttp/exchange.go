package retryhttp

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/outgoing"
)

// An exchange is one RoundTrip of a Transport or a Guard. It makes a [send] for each attempt,
// overlapping ones for a hedge, and further ones for a download. Each hop of a redirect
// is an exchange of its own, which the [trail] joins to the one before.
type exchange struct {
	// These are fixed before the first send, but for the body, which each send reads anew.
	owner    http.RoundTripper // the Transport or Guard
	settings *Transport
	base     http.RoundTripper
	policy   *retry.Policy  // that of settings, or a copy; see ownPolicy
	hedger   *retry.Hedger  // nil unless sends may overlap
	req      *http.Request  // the caller's; never modified
	from     *trail         // nil unless req follows a redirect
	limits   *limits        // nil for none
	scope    outgoing.Scope // of req's context
	request  outgoing.Request
	addedKey string // the header value to add, if any
	body     requestBody

	// These are what has come of the sends. Only sends is shared with those that overlap.
	sends      atomic.Int64 // net/http's own re-sends too
	mayHaveRun bool         // a failed send of a write may have had an effect, in this call or an earlier one
	latest     *send        // the one that speaks for the exchange; an empty one before any is made
	first      send
}

// newExchange takes over the body of req. Call release when RoundTrip returns.
func newExchange(owner http.RoundTripper, settings *Transport, base http.RoundTripper, req *http.Request) *exchange {
	x := &exchange{owner: owner, settings: settings, base: base, policy: &settings.Policy, req: req, from: trailTo(req, owner)}
	x.latest = &x.first
	x.body.init(req, x.from)
	return x
}

// ownPolicy returns the policy of x in a form that can be changed for this request alone.
func (x *exchange) ownPolicy() *retry.Policy {
	if x.policy == &x.settings.Policy {
		x.policy = new(*x.policy)
	}
	return x.policy
}

// release closes the bodies that x has not passed on. It is deferred, since a callback may panic.
func (x *exchange) release() {
	closeBody(x.latest.resp)
	x.body.closeUnsent()
}

// newSend returns the send of req for the attempt whose context is ctx.
func (x *exchange) newSend(ctx context.Context, call *outgoing.Request, req *http.Request) *send {
	s := &x.first
	if x.sends.Add(1) > 1 {
		s = new(send)
	}
	s.exchange, s.call, s.req, s.attempt = x, call, req, ctx
	return s
}

// sent returns how many sends there have been.
func (x *exchange) sent() int { return int(x.sends.Load()) }

// do makes the call, and returns its failure, or nil.
func (x *exchange) do() *retry.Error {
	ctx, policy := x.limits.withBudget(x.req.Context(), *x.policy)
	if x.limits != nil {
		policy.Timeout = x.limits.left
	}
	var err error
	if x.hedger != nil {
		err = x.hedge(ctx, policy)
	} else {
		err = x.call(ctx, policy)
	}
	if err == nil {
		return nil
	}
	failure, _ := errors.AsType[*retry.Error](err)
	return x.failRedirects(x.req.Response, failure, x.cost(&x.request))
}

// call is outgoing.Do for x. A Guard has no retries to stand in for the re-sends of a write that
// net/http would have made. So it makes those as an SDK's loop would, and under the same rules.
func (x *exchange) call(ctx context.Context, p retry.Policy) error {
	attempt := func(ctx context.Context) error { return x.attempt(ctx, &x.request, x.req) }
	err := outgoing.Do(ctx, p, x.request, attempt)
	for resends := 0; err != nil && resends < maxResends && x.owesResend(); resends++ {
		x.request.Resent, x.request.InDoubt = true, x.mayHaveRun
		before := x.latest
		again := outgoing.Do(ctx, p, x.request, attempt)
		if x.latest == before { // it was refused
			break
		}
		err = again
	}
	return err
}

// owesResend reports whether x is a Guard's, and has lost a write that net/http would have sent again, and safely.
func (x *exchange) owesResend() bool {
	r, fate := &x.request, x.latest.fate
	safe := fate == ignored || fate == dropped && r.Kind != outgoing.Keyless
	return r.Guarded && r.Kind != outgoing.Read && safe && !x.body.spent(x.req)
}

// attempt makes a send that overlaps no other.
func (x *exchange) attempt(ctx context.Context, call *outgoing.Request, req *http.Request) (err error) {
	lostAt := x.latest.lostAt
	x.latest = x.newSend(ctx, call, req)
	x.latest.lostAt = lostAt
	x.latest, err = x.latest.do()
	return err
}

// cost returns how many sends count against a call of x, in all hops, once the latest has failed.
func (x *exchange) cost(call *outgoing.Request) int { return call.Spent + x.sent() - call.Earlier }

// response returns the response for the caller, or nil if it gets the failure instead.
func (x *exchange) response(failure *retry.Error) *http.Response {
	resp := x.latest.resp
	if resp == nil || resp.Body == nil || failure != nil && x.req.Context().Err() != nil { // drain may have left no body
		return nil
	}
	inner := x.latest.handBack()
	switch {
	case isRedirect(resp):
		x.redirected(failure, inner)
	case failure != nil:
		(&trail{failure: failure}).attachTo(resp)
	case inner != noTrail:
		inner.attachTo(resp)
	}
	x.watchBody(failure)
	x.latest.resp = nil
	return resp
}

// refuse reports a request that is not sent.
func (x *exchange) refuse(end *outgoing.Ending) error {
	return stoppingSDK(x.failRedirects(x.req.Response, outgoing.Refuse(x.req.Context(), *x.policy, x.request, *end), x.request.Spent))
}

// stoppingSDK returns e in a form that, if it is a refusal, stops the retry loop of the AWS SDK.
func stoppingSDK(e *retry.Error) error {
	if e.Attempts > 0 || errors.Is(e.Reason, context.Canceled) || errors.Is(e.Reason, context.DeadlineExceeded) {
		return e
	}
	return refusalError{e}
}

type refusalError struct{ error }

func (r refusalError) Unwrap() error      { return r.error }
func (refusalError) RetryableError() bool { return false }
