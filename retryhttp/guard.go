package retryhttp

import (
	"net/http"

	"github.com/retry/retry"
)

// Guard is an http.RoundTripper to put under an SDK that has a retry loop of its own. It adds
// no retries to the re-sends that net/http would make, and allows only those that are safe.
// For the op that the request's context belongs to, it
//
//   - counts each send against the budgets and the attempt limits;
//   - refuses a send that is over them, or that could repeat a write's effect;
//   - reports statuses, hints and effects, so that the SDK's errors need no classifier.
//
// Failed sends to one method and URL that follow one another, within a minute, count as
// one call nested in the op. The SDK's own limit applies in the op's first attempt; in
// later ones it gets what the op has left. A 500 is transient, as it is to SDKs.
//
// Inside a keyed or at-most-once op, once a keyless write has an unknown outcome, another
// to that method and URL is refused. Inside an at-most-once op, so is a keyed one. So is
// an AWS SDK's retry of a write that succeeded, which it makes after a bad checksum.
// A refusal wraps the last real failure.
//
// A plain http.Client around it will do. Credentials do not follow a redirect to another
// origin, and a request of the AWS SDK follows only a 307 or 308, as in that SDK's own client.
//
// The zero value works. It is safe for concurrent use; do not change its fields while it is in use.
type Guard struct {
	// Base sends the requests. Nil is as in Transport.
	Base http.RoundTripper

	// Idempotent reports whether a request is safe to repeat although its method
	// does not say so: a read sent as a POST, or a write whose key travels in the
	// body. What it reads of the body is kept in memory, and still sent. Reads and writes
	// look alike here, so after one has succeeded, a failure of the op around it is uncertain.
	Idempotent func(*http.Request) bool

	// AddKey declares that the service honours idempotency keys. A write that has
	// none then gets the enclosing op's key. A Guard never makes one up.
	AddKey bool

	// KeyHeader and QuoteKey are as in Transport.
	KeyHeader string
	QuoteKey  bool
}

// asSDKsDo takes a 500 to be transient, so that an op survives what its SDK did alone.
var asSDKsDo = retry.RetryStatuses(http.StatusInternalServerError)

// RoundTrip implements http.RoundTripper.
func (g *Guard) RoundTrip(req *http.Request) (*http.Response, error) {
	base, again := baseOf(g, g.Base, req)
	if again {
		return base.RoundTrip(req)
	}
	settings := &Transport{
		Policy: retry.Policy{MaxAttempts: 1, Classifier: asSDKsDo}, NoResume: true,
		Idempotent: g.Idempotent, AddKey: g.AddKey, KeyHeader: g.KeyHeader, QuoteKey: g.QuoteKey,
	}
	x := newExchange(g, settings, base, req)
	x.request.Guarded = true
	defer x.release()
	if refusal := x.describe(); refusal != nil {
		return nil, x.refuse(refusal)
	}

	failure := x.do()
	if resp := x.response(failure); resp != nil {
		return resp, nil
	}
	if failure.Attempts == 0 || req.Context().Err() != nil || x.request.InDoubt { // the last error alone could pass for "not sent"
		return nil, stoppingSDK(failure)
	}
	return nil, failure.Err // as the SDK would get it from Base
}

// CloseIdleConnections passes the call on to Base.
func (g *Guard) CloseIdleConnections() { closeIdle(g.Base) }
