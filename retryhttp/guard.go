package retryhttp

import (
	"errors"
	"net/http"

	"github.com/retry/retry"
)

// Guard is an http.RoundTripper to put under an SDK that has a retry loop of its
// own. It never retries. For the op that the request's context belongs to, it
//
//   - counts each send against the budgets and the attempt limits;
//   - refuses a send that is over them, or that could repeat a write's effect;
//   - reports statuses, hints and effects, so that the SDK's errors need no classifier.
//
// A refusal wraps the last real failure. The zero value works. It is safe for
// concurrent use; do not change its fields while it is in use.
type Guard struct {
	// Base sends the requests. Nil is http.DefaultTransport.
	Base http.RoundTripper

	// Idempotent reports whether a request is safe to repeat although its method
	// does not say so: a read sent as a POST, or a write whose key travels in the
	// body. It must not consume the body.
	Idempotent func(*http.Request) bool

	// AddKey declares that the service honours idempotency keys. A write that has
	// none then gets the enclosing op's key. A Guard never makes one up.
	AddKey bool

	// KeyHeader and QuoteKey are as in Transport.
	KeyHeader string
	QuoteKey  bool
}

// RoundTrip implements http.RoundTripper.
func (g *Guard) RoundTrip(req *http.Request) (*http.Response, error) {
	x := exchange{guard: true, options: &Transport{
		Base: g.Base, Idempotent: g.Idempotent, AddKey: g.AddKey, KeyHeader: g.KeyHeader, QuoteKey: g.QuoteKey,
	}}
	defer x.closeUnsent()
	if err := x.plan(req); err != nil {
		return nil, err
	}

	failure := x.do(&retry.Policy{MaxAttempts: 1})
	switch {
	case x.resp != nil:
		return x.resp, nil
	case errors.Is(failure.Reason, retry.ErrBudget):
		if last := x.lastFailure(); last != nil {
			return nil, refuse(retry.ErrBudget, "the budget is spent", last)
		}
		return nil, refuse(retry.ErrBudget, "the budget is spent", failure)
	case failure.Err == nil && errors.Is(failure.Reason, retry.ErrUncertain):
		return nil, refuse(retry.ErrUncertain, "the receiver would have forgotten the key", failure)
	case failure.Err == nil || req.Context().Err() != nil:
		return nil, failure
	}
	return nil, failure.Err // the SDK's loop is not over, so this is no time to say we gave up
}

// CloseIdleConnections passes the call on to Base.
func (g *Guard) CloseIdleConnections() {
	(&http.Client{Transport: g.Base}).CloseIdleConnections()
}
