package console

import (
	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

// visible returns what the operator may see of r.
func (v *visit) visible(r outbox.Record) outbox.Record {
	if v.operator.HidePayloads {
		return operate.WithoutPayload(r)
	}
	return r
}

// visibleKey is visible for an inbox key.
func (v *visit) visibleKey(r inbox.Record) inbox.Record {
	if v.operator.HidePayloads {
		return operate.WithoutResponse(r)
	}
	return r
}
