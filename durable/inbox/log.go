package inbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/durable/internal/contain"
)

// The log quotes the database and the inbox itself. Of what the application's
// functions return or panic with, it has only the type, the class and the status.

func (in *Inbox) log(ctx context.Context, level slog.Level, what string, attrs ...any) {
	_ = contain.Run(func() { in.cfg.Logger.Log(ctx, level, "inbox: "+what, attrs...) }) // there is nobody else to tell
}

func (id identity) attrs(more ...any) []any {
	return append([]any{"account", id.account, "key", string(id.key)}, more...)
}

func (o outcome) attrs() []any { return []any{"outcome", string(o.state), "why", o.why} }

// logFailure logs an error of the database's, or of the inbox's own.
func (in *Inbox) logFailure(ctx context.Context, id identity, what string, err error) {
	in.log(ctx, slog.LevelError, what, id.attrs("error", adapter.Describe(err))...)
}

// logHookFailure logs an error of the application's.
func (in *Inbox) logHookFailure(ctx context.Context, id identity, what string, err error) {
	attrs := id.attrs("type", fmt.Sprintf("%T", err), "class", retry.Classify(err).Class.String())
	if e, ok := errors.AsType[*retry.StatusError](err); ok {
		attrs = append(attrs, "status", e.Code)
	}
	in.log(ctx, slog.LevelError, what, attrs...)
}

// protect calls a function of the application's. If that panics, it logs where, and returns the panic.
func (in *Inbox) protect(ctx context.Context, function string, call func()) error {
	p := contain.Run(call)
	if p == nil {
		return nil
	}
	in.log(ctx, slog.LevelError, "a function panicked", "function", function, "panic", p.Summary(), "stack", p.Stack)
	return p
}
