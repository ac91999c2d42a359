package retry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/retry/retry/internal/mask"
)

// Log returns an observer, for [Policy.Observe], that writes to logger; nil is
// slog.Default. A healthy call logs only at debug level, even if it polls or hedges.
// Retries, failovers, answers from Reconcile and successes after a retry are info,
// giving up is a warning, and an uncertain outcome is an error.
//
// A line has the call's name and key, and the failure's class, status and kind. What
// a receiver or an SDK wrote may hold anything, such as a customer's address, so an
// error's own text is written only if logger is enabled for debug, and then masked.
func Log(logger *slog.Logger) func(context.Context, Event) {
	return func(ctx context.Context, e Event) {
		l := logger
		if l == nil {
			l = slog.Default()
		}
		if level := e.level(); l.Enabled(ctx, level) {
			l.LogAttrs(ctx, level, "retry: "+e.Kind.String(), e.attrs(l.Enabled(ctx, slog.LevelDebug))...)
		}
	}
}

func (e *Event) level() slog.Level {
	switch {
	case e.Uncertain:
		return slog.LevelError
	case e.Routine:
		return slog.LevelDebug
	case e.Kind == EventGiveUp:
		return slog.LevelWarn
	case e.Kind == EventAttempt, e.Kind == EventNotYet, e.Kind == EventHedge, e.Kind == EventSuccess && e.Attempt == 1:
		return slog.LevelDebug
	}
	return slog.LevelInfo
}

func (e *Event) attrs(withText bool) []slog.Attr {
	var attrs []slog.Attr
	if e.Name != "" {
		attrs = append(attrs, slog.String("name", e.Name))
	}
	if e.Key != "" {
		attrs = append(attrs, slog.String("key", string(e.Key)))
	}
	attrs = append(attrs, slog.Int("attempt", e.Attempt))
	switch e.Kind {
	case EventAttempt, EventHedge, EventFailover:
	case EventNotYet:
		attrs = append(attrs, slog.Duration("wait", e.Wait))
	case EventRetry:
		attrs = append(attrs, slog.Duration("wait", e.Wait), slog.String("class", e.Verdict.Class.String()))
	case EventReconcile:
		attrs = append(attrs, slog.String("effect", e.Verdict.Effect.String()))
	case EventSuccess:
		attrs = append(attrs, slog.Duration("elapsed", e.Elapsed))
	case EventGiveUp:
		attrs = append(attrs, slog.Duration("elapsed", e.Elapsed), slog.Bool("uncertain", e.Uncertain))
		if e.Reason != nil {
			attrs = append(attrs, slog.String("reason", mask.Text(strings.TrimPrefix(e.Reason.Error(), "retry: "))))
		}
		if e.Verdict != (Verdict{}) {
			attrs = append(attrs, slog.String("class", e.Verdict.Class.String()))
		}
	}
	if e.Err == nil {
		return attrs
	}
	if status := lookUp(e.Err, false).status; status != 0 {
		attrs = append(attrs, slog.Int("status", status))
	}
	if text := e.errorText(withText); text != "" {
		attrs = append(attrs, slog.String("error", text))
	}
	return attrs
}

func (e *Event) errorText(withText bool) string {
	switch {
	case !withText:
		return kindOf(e.Err)
	case e.Kind == EventGiveUp:
		return e.Err.Error() // it is the call's own, advice and all
	}
	return oneLine(quote(e.Err, nil))
}

// kindOf names a failure in words that no receiver chose: those of the standard library,
// or else the outermost type that does more than wrap. It is "" if there is none.
func kindOf(err error) string {
	kind := ""
	for ; err != nil; err = cause(err) {
		switch e := err.(type) { //nolint:errorlint // one link at a time
		case *StatusError:
			return (&StatusError{Code: e.Code}).Error()
		case syscall.Errno, *net.DNSError:
			return e.Error()
		}
		plain := []error{context.DeadlineExceeded, context.Canceled, os.ErrDeadlineExceeded, io.EOF, io.ErrUnexpectedEOF}
		if i := slices.IndexFunc(plain, func(p error) bool { return errors.Is(err, p) }); i >= 0 && cause(err) == nil {
			return plain[i].Error()
		}
		name := fmt.Sprintf("%T", err)
		if pkg, _, _ := strings.Cut(strings.TrimPrefix(name, "*"), "."); kind == "" && !slices.Contains(wrappers, pkg) {
			kind = name
		}
	}
	return kind
}

// wrappers are the packages whose error types say nothing of what failed.
var wrappers = []string{"errors", "fmt", "url", "retry", "adapter", "outgoing", "message", "retryhttp", "retrygrpc"}
