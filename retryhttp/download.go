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
	sender sender // of the latest piece
	rest   remainder
	first  *http.Request // a copy of the caller's; nil until the first cut
	piece  io.Reader     // the latest piece
	toEnd  bool          // where it ends, so does the download
	cut    error         // what ended piece; the next Read deals with it
	err    error         // what ended the download

	mu     sync.Mutex // Close may run on any goroutine
	body   io.Closer  // of piece
	cancel context.CancelFunc
	closed bool
}

// resumeBody makes the body of a good response a download, and reports whether it could.
func (s *sender) resumeBody() bool {
	rest, ok := remainderOf(s.req, s.resp)
	if ok {
		s.resp.Body = &download{sender: *s, rest: rest, piece: s.resp.Body, toEnd: true, body: s.resp.Body}
	}
	return ok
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
		n, d.err = 0, d.sender.readError(d.sender.request.FirstFailure, d.sender.broke(errChanged))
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
	s, cut := &d.sender, noEOF(d.cut)
	s.resp, d.err = nil, cut
	defer func() { // also after a callback's panic
		if closeBody(s.resp); d.err != nil {
			_ = d.swap(nil)
		}
	}()
	switch transient := s.policy.Classify(retry.Op{}, cut).Class == retry.ClassTransient; {
	case d.isClosed():
		return 0, cut
	case transient && d.rest.done():
		return 0, io.EOF
	case !transient, s.req.Context().Err() != nil, d.rest.end > 0 && d.rest.start > d.rest.end:
		return 0, s.cutOff(cut)
	}
	s.leaveIfSilent(s.req.Context(), cut)
	_ = d.swap(nil)
	if d.first == nil && !d.prepare() {
		return 0, http.ErrBodyReadAfterClose
	}

	if d.rest.delivered.size == 0 {
		s.request.Spent += s.attempts - 1
	} else {
		s.request.Spent = 0
	}
	s.request.Earlier, s.request.FirstFailure = s.attempts-1, cut
	err = outgoing.Do(s.req.Context(), s.policy, s.request, func(ctx context.Context) (err error) {
		n, err = d.attempt(ctx, p)
		return err
	})
	if failure, failed := errors.AsType[*retry.Error](err); failed {
		return 0, d.giveUp(failure)
	}
	d.err = nil
	return n, nil
}

// prepare gives all later pieces one context, which Close ends, and which holds what
// the first request left of the policy's budget. It reports false if d is closed.
func (d *download) prepare() bool {
	s := &d.sender
	ctx := s.req.Context()
	if s.policy.Budget > 0 {
		ctx, s.policy.Budget = retry.WithBudget(ctx, retry.NewBudget(max(s.policy.Budget-s.attempts, 0))), 0
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.closed {
		ctx, d.cancel = context.WithCancel(ctx)
		d.first = s.req.Clone(ctx)
		s.req = d.first
	}
	return !d.closed
}

// attempt asks once for the rest, and reads its first bytes into p.
func (d *download) attempt(ctx context.Context, p []byte) (n int, err error) {
	s := &d.sender
	s.req = d.rest.ask(d.first)
	before := s.attempts
	err = s.attempt(ctx)
	if err != nil && (s.resp == nil || s.resp.StatusCode != http.StatusRequestedRangeNotSatisfiable) {
		return 0, err
	}
	resp := s.resp
	s.resp = nil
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
	s.leaveIfSilent(ctx, err)
	_ = d.swap(nil)
	return 0, &outgoing.SendError{Err: err, Resends: s.attempts - before - 1}
}

// giveUp returns the error of a download whose last call ended in failure.
// The observer and any enclosing op have been told of the failure.
func (d *download) giveUp(failure *retry.Error) error {
	s := &d.sender
	if d.isClosed() {
		return http.ErrBodyReadAfterClose
	}
	// An enclosing op can start again, and must hear of the sends that failed before the cut.
	if errors.Is(failure.Reason, retry.ErrNotRetryable) || s.request.Spent > 0 {
		failure = outgoing.Broke(s.req.Context(), s.policy, s.request, outgoing.Ending{
			Reason: retry.ErrNotRetryable, Why: "the download was cut off, and cannot be resumed",
			Attempts: s.request.Spent + s.attempts - s.request.Earlier, Last: retry.Failure{Err: retry.Transient(failure.Err)},
		})
	}
	return s.readError(cmp.Or(s.req.Context().Err(), s.request.FirstFailure), s.failRedirects(s.req.Response, failure))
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
