package message

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Kind names a failure in words that no receiver chose: those of the standard library,
// or else the outermost type that does more than wrap. It is "" if there is none.
func (r *Reader) Kind(err error) string {
	kind := ""
	for ; err != nil; err = r.Chain.Next(err) {
		if reply, ok := r.Chain.Reply(err); ok {
			return Status(reply.Status)
		}
		switch e := err.(type) { //nolint:errorlint // one link at a time
		case syscall.Errno, *net.DNSError:
			return e.Error()
		}
		if r.Chain.Next(err) == nil {
			if i := slices.IndexFunc(plain, func(p error) bool { return errors.Is(err, p) }); i >= 0 {
				return plain[i].Error()
			}
		}
		name := fmt.Sprintf("%T", err)
		if pkg, _, _ := strings.Cut(strings.TrimPrefix(name, "*"), "."); kind == "" && !slices.Contains(wrappers, pkg) {
			kind = name
		}
	}
	return kind
}

// wrappers are the packages whose error types say nothing of what failed.
var wrappers = []string{"errors", "fmt", "url", "retry", "adapter", "outgoing", "timer", "message", "retryhttp", "retrygrpc"}

// plain are the errors of the standard library whose text says all that there is to say.
var plain = []error{context.DeadlineExceeded, context.Canceled, os.ErrDeadlineExceeded, io.EOF, io.ErrUnexpectedEOF}

// Status returns an HTTP status in words, such as "503 Service Unavailable".
func Status(code int) string {
	return strings.TrimSpace(strconv.Itoa(code) + " " + http.StatusText(code))
}
