package retryhttp

import (
	"time"

	"github.com/retry/retry/internal/nest"
)

// A send is the context of the request that Base gets: that of its attempt, with a [wire]
// on top. The wire takes ten allocations, so it is made when something first asks for it.

// Deadline implements context.Context.
func (s *send) Deadline() (time.Time, bool) { return s.attempt.Deadline() }

// Done implements context.Context.
func (s *send) Done() <-chan struct{} { return s.wire().Done() }

// Err implements context.Context.
func (s *send) Err() error { return s.wire().Err() }

// Value implements context.Context.
func (s *send) Value(key any) any {
	if _, ok := key.(sendKey); ok {
		return s
	}
	value := s.wire().Value(key)
	if _, isAttempt := value.(*nest.Attempt); isAttempt && s.ended.Load() {
		return s.req.Context().Value(key) // work that Base has left behind no longer draws on the request's budget
	}
	return value
}

type sendKey struct{}

// wire returns the wire of s. Any goroutine may ask, also after the send has ended.
func (s *send) wire() *wire {
	if s.wired.Load() == nil {
		if w := newWire(s); !s.wired.CompareAndSwap(nil, w) || s.ended.Load() {
			w.cancel(nil)
		}
	}
	return s.wired.Load()
}

// end ends the context of s, and that of its attempt if that was kept for the response's body.
func (s *send) end() {
	if s.release != nil {
		s.release(nil)
	}
	s.ended.Store(true)
	if w := s.wired.Load(); w != nil {
		w.cancel(nil)
	}
}

// resends returns how often net/http has sent the request again.
func (s *send) resends() int {
	if w := s.wired.Load(); w != nil {
		return w.resent()
	}
	return s.resent // net/http has not seen it
}
