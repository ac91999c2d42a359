package retry

import (
	"context"
	"errors"
	"log/slog"

	"github.com/retry/retry/internal/message"
)

// Log returns an observer, for [Policy.Observe], that writes to logger; nil is
// slog.Default. A healthy call logs only at debug level, even if it polls or hedges,
// or its answer is "not found". Retries, failovers, answers from Reconcile and successes
// after a retry are info, giving up is a warning, and an uncertain outcome is an error.
//
// A line has the call's name, host, method and key, and the failure's class, status and kind. What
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
	case e.Routine, e.Kind == EventGiveUp && errors.Is(e.Reason, ErrNotRetryable) && errorChain.IsMiss(e.Err):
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
	if e.Host != "" {
		attrs = append(attrs, slog.String("host", e.Host))
	}
	if e.Method != "" {
		attrs = append(attrs, slog.String("method", e.Method))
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
			attrs = append(attrs, slog.String("reason", message.Reason(e.Reason)))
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
		return wording.Kind(e.Err)
	case e.Kind == EventGiveUp:
		return e.Err.Error() // it is the call's own, advice and all
	}
	return wording.Quote(e.Err)
}

// LogValue implements [slog.LogValuer]. It gives the failure's class, status and kind,
// as [Log] does, and none of the error's text, which may hold anything.
func (f Failure) LogValue() slog.Value {
	var attrs []slog.Attr
	if f.Verdict.Class != ClassUnknown {
		attrs = append(attrs, slog.String("class", f.Verdict.Class.String()))
	}
	if status := lookUp(f.Err, false).status; status != 0 {
		attrs = append(attrs, slog.Int("status", status))
	}
	if kind := wording.Kind(f.Err); kind != "" {
		attrs = append(attrs, slog.String("error", kind))
	}
	return slog.GroupValue(attrs...)
}
