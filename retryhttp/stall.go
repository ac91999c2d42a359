package retryhttp

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/outgoing"
)

// stallError ends a send that has stopped moving. As a timeout, it is transient.
type stallError time.Duration

func (e stallError) Error() string {
	return "the transfer stalled: nothing moved for " + time.Duration(e).String()
}

func (stallError) Timeout() bool { return true }

// slowUploadError is a policy's timeout that came while the request's body was being sent.
type slowUploadError struct{}

func (e slowUploadError) Error() string {
	return e.Unwrap().Error() + " (the body was still being sent; to let a long upload finish, use Transport.StallTimeout in place of the policy's timeouts)"
}

func (slowUploadError) Unwrap() error { return context.DeadlineExceeded }
func (slowUploadError) Timeout() bool { return true }

// roundTripOrStall is roundTrip under the StallTimeout, which stays on for the response's body.
// With none, the policy's timeout has bounded the wait for the response, and takes its place for the body.
func (s *send) roundTripOrStall() (*http.Response, error) {
	out, timeout := &s.out, s.exchange.settings.StallTimeout
	explicit := timeout != 0
	if p := s.exchange.policy; !explicit {
		timeout = min(cmp.Or(p.AttemptTimeout, p.Timeout), cmp.Or(p.Timeout, p.AttemptTimeout))
	}
	if timeout <= 0 {
		return s.roundTrip(out)
	}
	w := &stallWatch{timeout: timeout, send: s, scope: outgoing.ScopeOf(s.attempt)}
	if hasBody(out) && (explicit || inMemory(out.Body) == nil) { // net/http sends those in fewer packets
		out.Body = watchedUpload{out.Body, w}
	}

	w.set(&w.callerWaits, explicit)
	defer w.set(&w.callerWaits, false)
	asking := askForGzip(s.exchange.base, out)
	resp, err := s.roundTrip(cmp.Or(asking, out))
	if err != nil {
		return nil, w.explain(err)
	}
	if resp.Body != http.NoBody && !isUpgrade(out, resp) && (explicit || !isEventStream(resp)) {
		resp.Body = &watchedDownload{ReadCloser: resp.Body, watch: w, chunked: len(resp.TransferEncoding) > 0 && !resp.Uncompressed}
	}
	if asking != nil {
		resp.Request = out
		unpack(resp)
	}
	return resp, nil
}

func isUpgrade(req *http.Request, resp *http.Response) bool {
	return resp.StatusCode == http.StatusSwitchingProtocols || req.Method == http.MethodConnect && resp.StatusCode/100 == 2
}

// eventStreams begin the content types of bodies that are silent for as long as nothing happens.
var eventStreams = []string{
	"text/event-stream", "application/vnd.amazon.eventstream", "application/grpc", "application/connect+", "multipart/x-mixed-replace",
}

func isEventStream(resp *http.Response) bool {
	kind := strings.ToLower(resp.Header.Get("Content-Type"))
	return strings.Contains(kind, "stream=watch") || // Kubernetes
		slices.ContainsFunc(eventStreams, func(stream string) bool { return strings.HasPrefix(kind, stream) })
}

// A stallWatch ends one send if the network keeps the caller waiting for too long.
// Time that the caller takes, to produce a body or between reads of one, does not count.
type stallWatch struct {
	timeout time.Duration
	send    *send
	scope   outgoing.Scope // for its clock

	mu           sync.Mutex
	callerWaits  bool        // for the response, or in a Read of its body
	networkWaits bool        // in a Read of the request's body
	timer        *time.Timer // of real time; it serves every Read
	stop         func() bool // stops the wait on any other clock; may be nil
}

// set changes who is waiting. Any change is movement, and so the time starts again.
func (w *stallWatch) set(waits *bool, to bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
	} else if w.stop != nil {
		w.stop()
	}
	if *waits = to; !w.callerWaits || w.networkWaits {
		return
	}
	switch clock := w.scope.Clock(); {
	case clock != nil:
		w.stop = afterFunc(clock, w.timeout, w.expire)
	case w.timer == nil:
		w.timer = time.AfterFunc(w.timeout, w.expire)
	default:
		w.timer.Reset(w.timeout)
	}
}

func (w *stallWatch) expire() { w.send.wire().cancel(stallError(w.timeout)) }

// explain puts the stall in the place of the cancellation that it caused.
func (w *stallWatch) explain(err error) error {
	if stall, ok := errors.AsType[stallError](context.Cause(w.send)); ok {
		return stall
	}
	return err
}

// afterFunc is time.AfterFunc on a clock.
func afterFunc(clock retry.Clock, d time.Duration, f func()) (stop func() bool) {
	timed, release := clock.WithTimeout(context.Background(), d)
	unhook := context.AfterFunc(timed, f)
	return func() bool {
		defer release()
		return unhook()
	}
}

type watchedUpload struct {
	io.ReadCloser
	watch *stallWatch
}

func (b watchedUpload) Read(p []byte) (int, error) {
	b.watch.set(&b.watch.networkWaits, true)
	defer b.watch.set(&b.watch.networkWaits, false)
	return b.ReadCloser.Read(p)
}

// A watchedDownload is a response's body under a stallWatch.
//
// Within a chunk, net/http's Read returns only when the buffer is full, however many bytes
// arrive meanwhile. So a Read of a chunked body asks for no more than half of what has
// come in the last quarter of the timeout.
type watchedDownload struct {
	io.ReadCloser
	watch   *stallWatch
	chunked bool

	since  time.Time
	recent int // the bytes since then
}

const (
	minChunkedRead = 512      // one TCP segment brings this much, and a short message still takes one Read
	maxChunkedRead = 32 << 10 // bounds the rate that a fast body must keep up if it slows down all at once
)

func (b *watchedDownload) Read(p []byte) (int, error) {
	if b.chunked {
		if now := b.watch.scope.Now(); now.Sub(b.since) > b.watch.timeout/4 {
			b.since, b.recent = now, 0
		}
		p = p[:min(len(p), max(b.recent/2, minChunkedRead))]
	}
	b.watch.set(&b.watch.callerWaits, true)
	defer b.watch.set(&b.watch.callerWaits, false)
	n, err := b.ReadCloser.Read(p)
	b.recent = min(b.recent+n, 2*maxChunkedRead)
	if err != nil && err != io.EOF { //nolint:errorlint // a reader's end is never wrapped
		err = b.watch.explain(err)
	}
	return n, err
}
