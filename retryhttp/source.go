package retryhttp

import (
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// A source is a request's body in the hands of Base. It learns how much of it was read, and
// whether it failed. One that can be read only once is not closed before its first Read,
// so that another send can have it.
type source struct {
	body io.ReadCloser
	read *atomic.Int64

	mu      sync.Mutex
	kept    bool // Close leaves body open while it is untouched
	touched bool
	closed  bool
	failure error // of a Read before Close
}

func (s *source) Read(p []byte) (int, error) {
	if !s.touch() {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := s.body.Read(p)
	s.read.Add(int64(n))
	if err != nil && err != io.EOF {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.closed {
			s.failure = err
		}
	}
	return n, err
}

// touch reports whether the body may be used.
func (s *source) touch() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.touched = s.touched || !s.closed
	return s.touched
}

func (s *source) Close() error {
	s.mu.Lock()
	s.closed = true
	kept := s.kept && !s.touched
	s.mu.Unlock()
	if kept {
		return nil
	}
	return s.body.Close()
}

// takeBack ends the use of s, and reports true, if its body is kept and untouched.
func (s *source) takeBack() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	untouched := s.kept && !s.touched
	s.closed = s.closed || untouched
	return untouched
}

// giveUp leaves the body to Base.
func (s *source) giveUp() {
	s.mu.Lock()
	due := s.kept && !s.touched && s.closed
	s.kept = false
	s.mu.Unlock()
	if due {
		_ = s.body.Close()
	}
}

// caused reports whether err is the failure of s, which may be nil.
func (s *source) caused(err error) bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure != nil && errors.Is(err, s.failure)
}

// A seekingSource lets a Transport inside Base repeat the body.
type seekingSource struct{ *source }

func (s seekingSource) Seek(offset int64, whence int) (int64, error) {
	if !s.touch() {
		return 0, http.ErrBodyReadAfterClose
	}
	body := s.body.(io.Seeker)
	from, _ := body.Seek(0, io.SeekCurrent)
	to, err := body.Seek(offset, whence)
	if err == nil {
		s.read.Add(to - from)
	}
	return to, err
}

// smallBody is the longest body that gains much by going out in one write with its
// headers, which net/http does only for the readers that it knows to be in memory.
const smallBody = 4 << 10

// lendBody puts a source around the body of s.out, where that can tell anything.
func (s *send) lendBody() {
	x, out := s.exchange, &s.out
	s.given = out.Body
	if !hasBody(out) || inMemory(out.Body) != nil && out.ContentLength > 0 && (out.ContentLength <= smallBody || !x.mayLeaveRemains()) {
		return
	}
	s.source = &source{body: out.Body, read: new(atomic.Int64), kept: x.body.get == nil}
	out.Body = s.source
	if _, seeks := s.given.(io.Seeker); seeks {
		out.Body = seekingSource{s.source}
	}
}

// settleBody is for when Base has returned. If it has failed, and has not touched a body that can be read only once, the next send gets that.
func (s *send) settleBody(failed bool) {
	switch {
	case s.source == nil:
	case failed && s.source.takeBack():
		s.exchange.body.unsent = s.source.body
	default:
		s.source.giveUp()
	}
}

// bodyIsClosed reports whether net/http, if it tried another connection, would read the body that it has closed.
func (s *send) bodyIsClosed() bool { return s.source != nil && s.out.GetBody == nil }

// mayLeaveRemains reports whether an op around x could go on to send the unread end of its body.
func (x *exchange) mayLeaveRemains() bool {
	return x.scope.Nested() && x.request.Size > 0 && x.hedger == nil && !x.body.buffered
}

const (
	maxReadings = 8

	// maxFraming allows for what an SDK adds to the caller's bytes, and for what it reads ahead.
	maxFraming = 128 << 10
)

// remains is for a send that has failed. It returns outgoing.SendError.Remains.
func (s *send) remains() func(size int64) bool {
	x := s.exchange
	if !x.mayLeaveRemains() {
		return nil
	}
	// Any of the sends may have had the caller's own reader, and net/http may still be reading.
	if s.source != nil {
		x.body.readings = append(x.body.readings, s.source.read)
	} else if s.wire().carrier().over {
		if view, ok := inMemory(s.given).(interface{ Len() int }); ok && view.Len() > 0 {
			x.body.readings = append(x.body.readings, new(atomic.Int64))
			x.body.readings[len(x.body.readings)-1].Store(x.request.Size - int64(view.Len()))
		}
	}
	if len(x.body.readings) > maxReadings {
		x.body.readings = slices.Delete(x.body.readings, 1, 2)
	}
	whole, slack := x.request.Size, int64(0)
	readings := slices.DeleteFunc(slices.Clone(x.body.readings), func(read *atomic.Int64) bool { return read.Load() >= whole })
	if len(readings) == 0 {
		return nil
	}
	if x.request.Reader == 0 && isFramed(x.req.Header) {
		slack = maxFraming
	}
	return func(size int64) bool {
		return size < whole && slices.ContainsFunc(readings, func(read *atomic.Int64) bool {
			unread := whole - read.Load()
			return unread-slack <= size && size <= unread+slack
		})
	}
}

// isFramed reports whether a body with these headers is the caller's bytes inside others.
func isFramed(h http.Header) bool {
	return strings.Contains(encodingOf(h), "aws-chunked") || strings.HasPrefix(strings.ToLower(h.Get("Content-Type")), "multipart/")
}

// readerOf returns outgoing.Request.Reader for body.
func readerOf(body io.ReadCloser) uintptr {
	if reflect.TypeOf(body) != nopCloser || inMemory(body) == nil {
		return 0
	}
	return reflect.ValueOf(body).Field(0).Elem().Pointer()
}
