package retryhttp

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/outgoing"
)

// A download is a response body that, when it is cut off, goes on with a request for the rest.
//
// Each cut starts a call of its own, whose first failure is that cut, and which
// succeeds as soon as it has one new byte. So progress restarts the count and
// the backoff, and an enclosing op hears only of the call that makes none.
type download struct {
	exchange *exchange
	call     *outgoing.Request // describes the latest call
	rest     remainder
	first    *http.Request // a copy of the caller's; nil until the first cut
	piece    io.Reader     // the latest piece
	toEnd    bool          // where it ends, so does the download
	cut      error         // what ended piece; the next Read deals with it
	err      error         // what ended the download

	mu     sync.Mutex // Close may run on any goroutine
	body   io.Closer  // of piece
	cancel context.CancelFunc
	closed bool
}

// resumedHeader is on a response that a proxy will resume. Later proxies then leave a cut to the final
// client, since each would otherwise add its own attempts to those of a download that cannot finish.
const resumedHeader = "Resumed-By-Proxy"

// resumeBody makes the body of a good response a download, and reports whether it could.
func (x *exchange) resumeBody() bool {
	resp := x.latest.resp
	rest, ok := remainderOf(x.req, resp)
	forwards := x.req.RequestURI != "" // only a server's requests have that, and a ReverseProxy keeps it
	if !ok || forwards && resp.Header.Get(resumedHeader) != "" {
		return false
	}
	if forwards {
		resp.Header.Set(resumedHeader, "true")
	}
	resp.Body = &download{exchange: x, call: &x.request, rest: rest, piece: resp.Body, toEnd: true, body: resp.Body}
	return true
}

func (d *download) Read(p []byte) (n int, err error) {
	if d.err != nil || len(p) == 0 {
		return 0, d.err
	}
	if d.cut == nil {
		n, d.cut = d.piece.Read(p)
	}
	if n == 0 && d.cut != nil && !d.complete() {
		n, d.err = d.resume(p)
	}
	if r := &d.rest; d.first != nil && r.end > 0 && int64(n) > r.end-r.start { // a later answer is longer than the first
		n, d.err = 0, d.exchange.readError(d.call.FirstFailure, d.exchange.broke(d.call, errChanged))
	}
	d.rest.advance(p[:n])
	if d.err == nil && d.complete() {
		d.err = io.EOF
	}
	return n, d.err
}

// complete reports whether the latest piece has ended cleanly, and was the last.
func (d *download) complete() bool {
	if d.cut != io.EOF { //nolint:errorlint // a reader's end is never wrapped
		return false
	}
	return d.first == nil || d.rest.done() || d.toEnd && d.rest.end == 0
}

// resume deals with d.cut. It reads at least one new byte into p, or finds the end, or fails.
func (d *download) resume(p []byte) (n int, err error) {
	x, cut := d.exchange, noEOF(d.cut)
	d.err = cut
	defer func() { // also after a callback's panic
		if closeBody(x.latest.resp); d.err != nil {
			_ = d.swap(nil)
		}
	}()
	switch transient := x.policy.Classify(retry.Op{}, cut).Class == retry.ClassTransient; {
	case d.isClosed():
		return 0, cut
	case transient && d.rest.done():
		return 0, io.EOF
	case !transient, x.req.Context().Err() != nil, d.rest.end > 0 && d.rest.start > d.rest.end:
		return 0, x.readError(cut, x.broke(d.call, cut))
	}
	x.latest.leaveIfSilent(x.req.Context(), cut)
	_ = d.swap(nil)
	if d.first == nil && !d.prepare() {
		return 0, http.ErrBodyReadAfterClose
	}

	d.call = d.nextCall(cut)
	ctx, policy := x.limits.withBudget(d.first.Context(), *x.policy)
	err = outgoing.Do(ctx, policy, *d.call, func(ctx context.Context) (err error) {
		n, err = d.attempt(ctx, p)
		return err
	})
	if failure, failed := errors.AsType[*retry.Error](err); failed {
		return 0, d.giveUp(failure)
	}
	d.err = nil
	return n, nil
}

// nextCall describes the call whose first failure is cut.
func (d *download) nextCall(cut error) *outgoing.Request {
	r := d.exchange.request
	r.Spent, r.Earlier, r.FirstFailure = 0, d.exchange.sent()-1, cut
	if d.rest.delivered.size == 0 { // no progress has restarted the count
		r.Spent = d.call.Spent + r.Earlier
	}
	return &r
}

// prepare gives all later pieces one context, which Close ends. It reports false if d is closed.
func (d *download) prepare() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.closed {
		req := d.exchange.req
		ctx, cancel := context.WithCancel(req.Context())
		d.first, d.cancel = req.Clone(ctx), cancel
	}
	return !d.closed
}

// attempt asks once for the rest, and reads its first bytes into p.
func (d *download) attempt(ctx context.Context, p []byte) (n int, err error) {
	x := d.exchange
	err = x.attempt(ctx, d.call, d.rest.ask(d.first))
	resp := x.latest.resp
	if err != nil && (resp == nil || resp.StatusCode != http.StatusRequestedRangeNotSatisfiable) {
		return 0, err
	}
	x.latest.resp = nil
	if !d.swap(resp.Body) {
		return 0, http.ErrBodyReadAfterClose
	}
	if d.piece, d.toEnd, err = d.rest.join(resp); err == nil {
		n, d.cut = io.ReadAtLeast(d.piece, p, 1)
		if d.cut == nil || d.complete() {
			return n, nil
		}
		err = noEOF(d.cut)
	}
	x.latest.leaveIfSilent(ctx, err)
	_ = d.swap(nil)
	return 0, &outgoing.SendError{Err: err, Resends: x.latest.resends()}
}

// giveUp returns the error of a download whose last call ended in failure.
// The observer and any enclosing op have been told of the failure.
func (d *download) giveUp(failure *retry.Error) error {
	x := d.exchange
	if d.isClosed() {
		return http.ErrBodyReadAfterClose
	}
	// An enclosing op can start again, and must hear of the sends that failed before the cut.
	if errors.Is(failure.Reason, retry.ErrNotRetryable) || d.call.Spent > 0 {
		failure = outgoing.Broke(x.req.Context(), *x.policy, *d.call, outgoing.Ending{
			Reason: retry.ErrNotRetryable, Why: "the download was cut off, and cannot be resumed",
			Attempts: x.cost(d.call), Last: retry.Failure{Err: retry.Transient(failure.Err)},
		})
	}
	return x.readError(cmp.Or(x.req.Context().Err(), d.call.FirstFailure), x.failRedirects(x.req.Response, failure, x.cost(d.call)))
}

// swap closes the body of the latest piece, and keeps next, which may be nil, for
// Close. If d is closed already, it closes next and reports false.
func (d *download) swap(next io.Closer) bool {
	d.mu.Lock()
	old, open := next, !d.closed
	if open {
		old, d.body = d.body, next
	}
	d.mu.Unlock()
	if old != nil {
		_ = old.Close()
	}
	return open
}

func (d *download) isClosed() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.closed
}

func (d *download) Close() error {
	d.mu.Lock()
	body, cancel := d.body, d.cancel
	d.body, d.closed = nil, true
	d.mu.Unlock()
	if cancel != nil {
		defer cancel()
	}
	if body == nil {
		return nil
	}
	return body.Close()
}

// noEOF is for the error of a piece that ended before the download did.
func noEOF(err error) error {
	if err == io.EOF { //nolint:errorlint // a reader's end is never wrapped
		return io.ErrUnexpectedEOF
	}
	return err
}
