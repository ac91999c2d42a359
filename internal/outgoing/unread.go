package outgoing

import (
	"slices"
	"sync/atomic"
)

// Unread follows how much of a request's body its sends leave unread. Any of them may
// have the caller's own reader, and the protocol's library may go on reading after a send has ended.
type Unread struct {
	size     int64
	reader   uintptr
	readings []*atomic.Int64 // of the first send, and of the latest ones
}

const (
	maxReadings = 8

	// maxFraming allows for what an SDK puts around the caller's bytes.
	maxFraming = 128 << 10
)

// NewUnread is for a body of this size. Reader is the address of its reader if that is plain memory, and otherwise 0.
func NewUnread(size int64, reader uintptr) *Unread { return &Unread{size: size, reader: reader} }

// NewReading returns the counter for the bytes that one send reads. U may be nil.
func (u *Unread) NewReading() *atomic.Int64 {
	read := new(atomic.Int64)
	if u != nil {
		if u.readings = append(u.readings, read); len(u.readings) > maxReadings {
			u.readings = slices.Delete(u.readings, 1, 2)
		}
	}
	return read
}

// remains are the end of a body that a send has not read.
type remains struct {
	Unread
	attempt int

	// exact is false where the reader may wrap the caller's, and frame it or read ahead in it. A
	// shorter body may then be anything up to the unread size. After "too large", it is meant to be shorter.
	exact bool
}

// left returns the remains of a request that has ended, if it has any. U may be nil.
func (u *Unread) left(tooLarge bool) (r remains, ok bool) {
	if u == nil {
		return r, false
	}
	r = remains{Unread: *u, exact: u.reader != 0 || tooLarge}
	r.readings = slices.DeleteFunc(slices.Clone(u.readings), func(read *atomic.Int64) bool { return read.Load() >= u.size })
	return r, len(r.readings) > 0
}

// couldBe reports whether next, the body of a later request, could be r.
func (r remains) couldBe(next *Unread) bool {
	return next.reader == r.reader && next.size < r.size && slices.ContainsFunc(r.readings, func(read *atomic.Int64) bool {
		unread := r.size - read.Load()
		return next.size == unread || !r.exact && unread < r.size && next.size <= unread+maxFraming
	})
}
