package retryhttp

import (
	"context"
	"net/http/httptrace"
)

// A caller may make its next request under the context of a response's Request.
// A send will not do for that, since it has the hooks and the budget of its own call.

// handBack gives the Request of s.resp the caller's context; under a timeout, one that ends with the body.
// It returns the trail that a Transport or Guard inside Base had left on the response.
func (s *send) handBack() (inner *trail) {
	resp, streaming := s.resp, s.exchange.request.Streaming
	// The caller's own request will do if ours has no edits to show, and it has no old trail to pass for a new one.
	if resp.Request == &s.out && s.out.URL == s.req.URL && !streaming && trailIn(s.req) == nil {
		resp.Request = s.req
		return noTrail
	}

	inner = trailOn(resp)
	ctx := s.req.Context()
	switch sent := resp.Request.Context(); {
	case sent.Value(sendKey{}) != s: // Base has put its own in place of ours
		return inner
	case streaming:
		ctx = afterSend{Context: sent, caller: ctx, sent: sent}
	case sent != s:
		ctx = afterSend{Context: ctx, caller: ctx, sent: sent}
	}
	resp.Request = resp.Request.WithContext(ctx)
	return inner
}

// afterSend has the values of the caller's context, and those that Base has added to a send.
//
//nolint:containedctx // it is a derived context
type afterSend struct {
	context.Context // says when it ends
	caller, sent    context.Context
}

// Value implements context.Context.
func (c afterSend) Value(key any) any {
	switch v := c.sent.Value(key).(type) {
	case context.Context, *httptrace.ClientTrace: // these belong to the send
		return c.caller.Value(key)
	default:
		return v
	}
}
