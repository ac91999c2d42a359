package retryhttp

import (
	"errors"
	"io"
	"net/http"
	"reflect"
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
	if !hasBody(out) || inMemory(out.Body) != nil && out.ContentLength > 0 && (out.ContentLength <= smallBody || x.request.Unread == nil || x.body.buffered) {
		return
	}
	s.source = &source{body: out.Body, read: x.request.Unread.NewReading(), kept: x.body.get == nil}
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

// noteReading is for a send that has ended. It counts what was read of a small body in memory, which has no source.
func (s *send) noteReading() {
	unread := s.exchange.request.Unread
	if unread == nil {
		return
	}
	c := s.wire().carrier()
	if c.conn != nil {
		unread.Offer()
	}
	if s.source == nil && c.over && !c.wrote {
		if view, ok := inMemory(s.given).(interface{ Len() int }); ok {
			unread.NewReading().Store(s.exchange.request.Size - int64(view.Len()))
		}
	}
}

// readerOf returns the address of the reader in body, if that is in memory, and otherwise 0.
func readerOf(body io.ReadCloser) uintptr {
	if reflect.TypeOf(body) != nopCloser || inMemory(body) == nil {
		return 0
	}
	return reflect.ValueOf(body).Field(0).Elem().Pointer()
}
