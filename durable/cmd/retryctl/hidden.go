package main

import (
	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

// visible returns what --hide-payloads leaves of r.
func (s *session) visible(r outbox.Record) outbox.Record {
	if s.hidden {
		return operate.WithoutPayload(r)
	}
	return r
}

// visibleKey is visible for an inbox key.
func (s *session) visibleKey(r inbox.Record) inbox.Record {
	if s.hidden {
		r = operate.WithoutResponse(r)
		r.BodyOmitted = true // so that a script does not take it for empty
	}
	return r
}
