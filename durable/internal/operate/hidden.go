package operate

import (
	"slices"

	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/outbox"
)

// Hidden stands for a text that the operator may not see.
const Hidden = "(hidden)"

// WithoutPayload returns r without its payload, or the texts of errors, which may quote it.
func WithoutPayload(r outbox.Record) outbox.Record {
	r.Payload, r.LastError, r.History = nil, hide(r.LastError), slices.Clone(r.History)
	for i := range r.History {
		r.History[i].Error = hide(r.History[i].Error)
	}
	return r
}

// WithoutResponse is WithoutPayload for an inbox key. Of its response it leaves the status.
func WithoutResponse(r inbox.Record) inbox.Record {
	r.Response, r.History = inbox.Response{Status: r.Response.Status}, slices.Clone(r.History)
	for i, e := range r.History {
		if e.Source != inbox.SourceOperator {
			r.History[i].Why = hide(e.Why)
		}
	}
	return r
}

func hide(text string) string {
	if text == "" {
		return ""
	}
	return Hidden
}
