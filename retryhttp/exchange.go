package retryhttp

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/nest"
)

// exchange is one RoundTrip of a Transport or a Guard.
type exchange struct {
	options *Transport
	guard   bool
	req     *http.Request // the caller's; never modified
	scope   nest.Scope    // of its context

	kind   kind
	key    retry.Key
	addKey string      // the header value to add, if any
	timed  bool        // the policy has a timeout
	streak nest.Streak // for a Guard, the failed sends that this one follows

	unsent    io.ReadCloser // the caller's body, until Base takes it
	getBody   func() (io.ReadCloser, error)
	peeked    bool // getBody has been read, and may share its reader with unsent
	singleUse bool // there would be retries, but for the body

	resp    *http.Response // of the latest attempt
	verdict retry.Verdict  // on resp, from Transport.ClassifyResponse
	doubted bool           // an earlier attempt of a keyed write may have had an effect
}

// do runs the exchange under p, and returns the call's failure, or nil. It
// leaves the response for the caller, if there is one, in x.resp.
func (x *exchange) do(p *retry.Policy) *retry.Error {
	ctx := x.req.Context()
	x.timed = p.Timeout > 0 || p.AttemptTimeout > 0

	err := x.run(ctx, p)
	if err == nil {
		x.succeeded()
		return nil
	}
	if x.resp != nil && x.resp.Body == nil { // drain could not keep it
		x.resp = nil
	}
	failure, _ := errors.AsType[*retry.Error](err)
	failure = x.failed(failure)
	switch {
	case x.resp == nil:
	case ctx.Err() != nil:
		_ = x.resp.Body.Close()
		x.resp = nil
	default:
		note(x.resp, footnote{failure: failure})
	}
	return failure
}

// run declares the request to the core, whose loop makes the attempts.
func (x *exchange) run(ctx context.Context, p *retry.Policy) error {
	if x.kind == read || x.kind == idempotentWrite {
		_, err := retry.Get(ctx, *p, func(ctx context.Context) (struct{}, error) { return struct{}{}, x.attempt(ctx) })
		return err
	}
	write := *x // an Op would move x to the heap, for reads too
	defer func() { *x = write }()
	if x.kind == keyedWrite {
		return p.Do(ctx, retry.Op{Run: write.attempt, Key: x.key, KeyRetention: x.options.KeyRetention})
	}
	return p.Do(ctx, retry.AdapterWrite(write.attempt))
}

// attempt sends the request once, and returns nil if the response is a success.
func (x *exchange) attempt(ctx context.Context) error {
	x.resp = nil
	switch x.kind {
	case idempotentWrite:
		nest.From(ctx).Attempt.Mutates()
	case keyedWrite:
		previous := nest.From(ctx).Attempt.Previous
		x.doubted = x.doubted || previous != nil && retry.Classify(previous).Effect != retry.EffectNone
	case read, keylessWrite:
	}
	resp, err := x.send(ctx)
	if err != nil {
		return err
	}
	x.resp = resp
	if resp.StatusCode < http.StatusBadRequest && x.verdict.Class == retry.ClassUnknown {
		return nil
	}

	scope := nest.From(ctx)
	scope.Attempt.Amend(func(r *nest.Report) {
		r.Halted = r.Halted || saysExhausted(resp)
		r.Release = func() { drain(resp) }
	})
	if err = statusError(resp, now(scope)); x.verdict != (retry.Verdict{}) {
		err = retry.Mark(err, x.verdict)
	}
	return err
}

// send is one RoundTrip of Base. Its error says whether the request left.
func (x *exchange) send(attemptCtx context.Context) (*http.Response, error) {
	w := x.newWire(attemptCtx)
	out, err := x.outgoing(w.context(attemptCtx))
	if err != nil {
		w.close()
		return nil, retry.Mark(err, retry.Verdict{Effect: retry.EffectNone})
	}
	w.seal(out)

	base := x.options.Base
	if base == nil {
		base = http.DefaultTransport
	}
	resp, err := base.RoundTrip(out)
	switch {
	case err != nil:
		resp = nil
	case resp == nil:
		err = errors.New("retryhttp: Base returned neither a response nor an error")
	default:
		if resp.Body == nil {
			resp.Body = http.NoBody
		}
		if resp.Request == nil {
			resp.Request = out
		}
		if x.options.ClassifyResponse != nil { // while the timeouts apply, as it may read the body
			x.verdict = x.options.ClassifyResponse(resp)
		}
	}
	return w.finish(attemptCtx, resp, err)
}

// outgoing returns the request for one attempt.
func (x *exchange) outgoing(ctx context.Context) (*http.Request, error) {
	var out *http.Request
	if x.addKey == "" && x.options.Prepare == nil {
		out = x.req.WithContext(ctx)
	} else if out = x.req.Clone(ctx); out.Header == nil {
		out.Header = http.Header{}
	}
	if x.addKey != "" {
		out.Header.Set(x.options.keyHeader(), x.addKey)
	}

	out.GetBody = x.getBody
	if x.unsent != nil && !x.peeked {
		out.Body, x.unsent = x.unsent, nil
	} else if hasBody(x.req) {
		body, err := x.getBody()
		if err != nil {
			return nil, err
		}
		out.Body = body
	}

	if x.options.Prepare != nil {
		if err := x.options.Prepare(out); err != nil {
			if out.Body != nil {
				_ = out.Body.Close()
			}
			return nil, err
		}
	}
	return out, nil
}
