package retryhttp

import (
	"context"
	"net/http/httptrace"
)

// A caller may make its next request under the context of a response's Request.
// A wire will not do for that, since it has the hooks and the budget of its own call.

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
	case sent.Value(wireKey{}) != &s.wire: // Base has put its own in place of ours
		return inner
	case streaming:
		ctx = afterWire{Context: sent, caller: ctx, sent: sent}
	case sent != &s.wire:
		ctx = afterWire{Context: ctx, caller: ctx, sent: sent}
	}
	resp.Request = resp.Request.WithContext(ctx)
	return inner
}

// afterWire has the values of the caller's context, and those that Base has added to a wire.
//
//nolint:containedctx // it is a derived context
type afterWire struct {
	context.Context // says when it ends
	caller, sent    context.Context
}

// Value implements context.Context.
func (c afterWire) Value(key any) any {
	switch v := c.sent.Value(key).(type) {
	case context.Context, *httptrace.ClientTrace: // these belong to the send
		return c.caller.Value(key)
	default:
		return v
	}
}
