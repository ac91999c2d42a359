package known

import (
	"errors"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
)

// lostWords are in the errors of net/http and grpc-go for a connection that is gone, as opposed to one stream.
var lostWords = []string{
	"GOAWAY", "http2: client conn", ClosedIdle, cannotRewind,
	"error reading from server", "transport is closing",
}

const cannotRewind = "net/http: cannot rewind body after connection loss"

// ClosedIdle is the error of a connection that net/http closed before it had handed it the request.
const ClosedIdle = "http: server closed idle connection"

// ErrLost stands for the cause of a re-send that was stopped, which net/http does not give.
var ErrLost = errors.New("the connection or stream was lost before a reply came")

// IsLostConnection reports whether err is the end of a connection that had been made,
// which other requests may have shared. A timeout is none.
//
//nolint:errorlint // one link at a time
func (c Chain) IsLostConnection(err error) (lost bool) {
	defer func() { _ = recover() }() // a method of err has panicked

	for _, l := range c.appendLinks(nil, err) {
		switch e := l.err.(type) {
		case LoneError:
			return false
		case *net.OpError:
			return (e.Op == "read" || e.Op == "write" || e.Op == "readfrom") && !e.Timeout()
		case *url.Error:
			lost = errors.Is(e.Err, io.EOF)
		}
		if lost || l.err == ErrLost || l.err == io.ErrUnexpectedEOF || l.err == io.ErrClosedPipe || l.err == net.ErrClosed ||
			slices.ContainsFunc(lostWords, func(words string) bool { return strings.Contains(l.text, words) }) {
			return true
		}
	}
	return false
}

// An OwnError is one of the caller's making, such as a body that cannot be read.
// Whatever it looks like, it says nothing about the server.
type OwnError struct{ Err error }

func (e OwnError) Error() string { return e.Err.Error() }
func (e OwnError) Unwrap() error { return e.Err }

// A LoneError is the loss of a connection that carried no other request.
type LoneError struct{ Err error }

func (e LoneError) Error() string { return e.Err.Error() }
func (e LoneError) Unwrap() error { return e.Err }
