package retryotel

import (
	"context"
	"errors"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"

	"github.com/retry/retry"
)

const (
	nameKey    = attribute.Key("retry.name")
	repeatKey  = attribute.Key("retry.attempt.repeat")
	outcomeKey = attribute.Key("retry.outcome")
	classKey   = attribute.Key("retry.failure.class")
	effectKey  = attribute.Key("retry.effect")
	numberKey  = attribute.Key("retry.attempt.number") // on span events only
	waitKey    = attribute.Key("retry.wait.duration")  // on span events only
	outboxKey  = attribute.Key("retry.outbox.name")
	actionKey  = attribute.Key("retry.outbox.action")
	stateKey   = attribute.Key("retry.outbox.state")

	hostKey   = attribute.Key("retry.dependency.host")   // on span events only
	methodKey = attribute.Key("retry.dependency.method") // on span events only

	errorTypeKey = attribute.Key("error.type")
	other        = "_OTHER" // the semantic conventions' value for the rest
)

func outcome(e retry.Event) attribute.KeyValue {
	switch {
	case e.Kind == retry.EventSuccess:
		return outcomeKey.String("success")
	case e.Uncertain:
		return outcomeKey.String("uncertain")
	case e.Routine:
		return outcomeKey.String("superseded")
	}
	return outcomeKey.String("failure")
}

var reasons = []struct {
	err  error
	name string
}{
	{retry.ErrNotRetryable, "not_retryable"},
	{retry.ErrExhausted, "exhausted"},
	{retry.ErrBudget, "budget_spent"},
	{retry.ErrSuppressed, "suppressed"},
	{retry.ErrOpen, "breaker_open"},
	{retry.ErrHintTooLong, "hint_too_long"},
	{retry.ErrUncertain, "unsafe_to_repeat"},
	{retry.ErrKeyRequired, "key_required"},
	{retry.ErrKeyConflict, "key_conflict"},
	{retry.ErrInvalid, "invalid"},
	{context.DeadlineExceeded, "deadline_exceeded"},
	{context.Canceled, "canceled"},
}

func errorType(reason error) attribute.KeyValue {
	for _, r := range reasons {
		if errors.Is(reason, r.err) {
			return errorTypeKey.String(r.name)
		}
	}
	return errorTypeKey.String(other)
}

// maxNames keeps a Policy.Name that holds an id from making series without end.
const maxNames = 256

// names admits the first maxNames values of retry.name.
type names struct {
	mu   sync.Mutex
	seen map[string]struct{}
}

func (n *names) attribute(name string) attribute.KeyValue {
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, ok := n.seen[name]; !ok {
		if len(n.seen) == maxNames {
			return nameKey.String(other)
		}
		n.seen[name] = struct{}{}
	}
	return text(nameKey, name)
}

// text returns an attribute for a caller's string. One that is not UTF-8 would fail a whole OTLP export.
func text(key attribute.Key, value string) attribute.KeyValue {
	return key.String(strings.ToValidUTF8(value, "\uFFFD"))
}
