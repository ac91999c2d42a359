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
	offered  bool            // a send has had a connection
	readings []*atomic.Int64 // of the first send, and of the latest ones
}

const (
	maxReadings = 8

	// maxFraming allows for what an SDK puts around the caller's bytes.
	maxFraming = 128 << 10

	bufferUnit = 512 // the usual buffers are multiples of it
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

// Offer records that a send has had a connection.
func (u *Unread) Offer() { u.offered = true }

// remains are the end of a body that a send has not read.
type remains struct {
	Unread
	attempt int
	failed  bool

	// A reader that is not plain memory may wrap the caller's, and frame it or read ahead in
	// it. Wraps says that the rest may therefore differ in size from what is unread.
	wraps bool
}

// left returns the remains of a request that has ended, if it has any. U may be nil.
func (u *Unread) left() (r remains, ok bool) {
	if u == nil {
		return r, false
	}
	r = remains{Unread: *u, wraps: u.reader == 0}
	r.readings = slices.DeleteFunc(slices.Clone(u.readings), func(read *atomic.Int64) bool { return read.Load() >= u.size })
	return r, len(r.readings) > 0
}

// couldBe reports whether next, the body of a later request, could be r.
func (r remains) couldBe(next *Unread) bool {
	otherMemory := r.reader != 0 && next.reader != r.reader
	return !otherMemory && next.size < r.size && slices.ContainsFunc(r.readings, func(read *atomic.Int64) bool {
		unread := r.size - read.Load()
		switch {
		case !r.wraps:
			return next.size == unread
		case unread == r.size && !r.offered: // only a buffer can have been filled
			return (r.size-next.size)%bufferUnit == 0
		}
		return next.size <= unread+maxFraming
	})
}
