package retryhttp

import (
	"context"
	"net/http"
	"net/url"
	"sync/atomic"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/outgoing"
)

// A trail is what an exchange leaves on a redirect for the next hop, and on a failure for [Check].
// A RoundTripper can return only the response, so it travels in the context of the response's Request.
type trail struct {
	// What it was left on. A later request may inherit the context, and a wrapper may copy either.
	resp *http.Response
	req  *http.Request

	failure *retry.Error // nil if the call succeeded

	// The rest is only for a redirect.
	owner http.RoundTripper // the Transport or Guard that left it
	inner *trail            // of one inside that one's Base

	// Of this hop, in case a later one fails:
	request    *outgoing.Request
	sends      int
	mayHaveRun bool // a failed send may have had an effect

	// Of all hops so far:
	failed int // sends
	limits atomic.Pointer[limits]
	body   *sentBytes // may be nil

	// Of the first hop:
	origin *url.URL    // as the client named it, whatever Prepare or Base made of that
	header http.Header // as the client gave it
	signed http.Header // and as it was given to Base; may be nil
}

type trailKey struct{}

// leaveTrail prepares for a client to follow the latest response, which is a redirect.
func (x *exchange) leaveTrail(failure *retry.Error, inner *trail) {
	t := &trail{
		failure: failure, owner: x.owner, inner: inner,
		request: &x.request, sends: x.sent(), mayHaveRun: x.mayHaveRun || signalsOf(x.latest.resp).Uncertain,
		failed: x.request.Spent + inner.failed + x.sent() - 1, body: x.body.sent,
		origin: x.req.URL, header: x.req.Header, signed: x.latest.out.Header,
	}
	if from := x.from; from != nil {
		t.origin, t.header, t.signed, t.body = from.origin, from.header, from.signed, from.body
	}
	t.limits.Store(x.limits)
	t.attachTo(x.latest.resp)
}

func (t *trail) attachTo(resp *http.Response) {
	resp.Request = resp.Request.WithContext(context.WithValue(resp.Request.Context(), trailKey{}, t))
	t.resp, t.req = resp, resp.Request
}

// takeLimits hands the limits, if any, to the next hop. T may be nil. Only one exchange is
// that hop: whoever sends its request again, as from resp.Request, makes a new call.
func (t *trail) takeLimits() *limits {
	if t == nil {
		return nil
	}
	return t.limits.Swap(nil)
}

// trailIn returns the trail in req's context, whichever response it was left on, or nil.
func trailIn(req *http.Request) *trail {
	t, _ := req.Context().Value(trailKey{}).(*trail)
	return t
}

// trailOn returns what the outermost Transport or Guard left on resp, or noTrail. Resp may be nil.
func trailOn(resp *http.Response) *trail {
	if resp != nil && resp.Request != nil {
		if t := trailIn(resp.Request); t != nil && (t.resp == resp || t.req == resp.Request) {
			return t
		}
	}
	return noTrail
}

// noTrail is empty, and is never changed.
var noTrail = new(trail)

// trailTo returns owner's own trail of the redirects that led to req, or nil if none did.
func trailTo(req *http.Request, owner http.RoundTripper) *trail {
	if req.Response == nil || req.Response.Request == nil {
		return nil
	}
	for t := trailIn(req.Response.Request); t != nil; t = t.inner {
		if t.owner == owner {
			return t
		}
	}
	first, _ := firstOf(req) // a transport above has replaced the response's Request
	return &trail{origin: first.URL, header: first.Header}
}
