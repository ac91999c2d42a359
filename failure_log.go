package retry

import "log/slog"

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
	if kind := kindOf(f.Err); kind != "" {
		attrs = append(attrs, slog.String("error", kind))
	}
	return slog.GroupValue(attrs...)
}
