package retryotel

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/retry/retry/adapter"
)

// Outbox is what [MeasureOutbox] needs of an *outbox.Outbox, or of any other queue.
type Outbox interface {
	// Measure reports, for each state, how many operations are in it and the age of the oldest.
	Measure(ctx context.Context, report func(state string, count int64, oldest time.Duration)) error
}

// MeasureOutbox queries o at each collection, for the gauges retry.outbox.depth
// and retry.outbox.oldest.age, by retry.outbox.state and with name as
// retry.outbox.name. A nil provider is the global one. Unregister the result
// before closing the outbox's store.
//
// A query that fails, or takes over five seconds or half the time left for the
// collection, goes to [otel.Handle] and leaves a gap in these two gauges only.
//
// The figures are those of the database, so every process that shares it reports
// the same ones: take their maximum, not their sum.
func MeasureOutbox(provider metric.MeterProvider, name string, o Outbox) (metric.Registration, error) {
	if o == nil {
		return nil, errors.New("retryotel: the outbox is nil")
	}
	return gauges{box: "outbox", record: "operation", records: "Operations", nameKey: outboxKey, stateKey: stateKey}.register(provider, name, o)
}

// gauges words the two gauges of an outbox or an inbox.
type gauges struct {
	box, record, records string
	nameKey, stateKey    attribute.Key
}

func (g gauges) register(provider metric.MeterProvider, name string, o Outbox) (metric.Registration, error) {
	m := meter(provider)
	depth, depthErr := m.Int64ObservableGauge("retry."+g.box+".depth", metric.WithUnit("{"+g.record+"}"),
		metric.WithDescription(g.records+" in a state."))
	age, ageErr := m.Float64ObservableGauge("retry."+g.box+".oldest.age", metric.WithUnit("s"),
		metric.WithDescription("Age of the oldest "+g.record+" in a state."))
	if err := errors.Join(depthErr, ageErr); err != nil {
		return nil, err
	}
	return m.RegisterCallback(collect(g.box, name, func(ctx context.Context, observer metric.Observer) error {
		return o.Measure(ctx, func(state string, count int64, oldest time.Duration) {
			attrs := metric.WithAttributes(text(g.nameKey, name), text(g.stateKey, state))
			observer.ObserveInt64(depth, count, attrs)
			observer.ObserveFloat64(age, oldest.Seconds(), attrs)
		})
	}), depth, age)
}

// collect bounds the time of a query, and keeps its failure from the other metrics.
func collect(box, name string, query metric.Callback) metric.Callback {
	return func(ctx context.Context, observer metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, patience(ctx))
		defer cancel()
		if err := query(ctx, observer); err != nil {
			otel.Handle(fmt.Errorf("retryotel: measure %s %q: %w", box, name, maskedError{err}))
		}
		return nil // an error would make the SDK drop every metric of the process
	}
}

// patience is how long a query may take, so that the export still has time.
func patience(ctx context.Context) time.Duration {
	const longest = 5 * time.Second
	if deadline, ok := ctx.Deadline(); ok {
		return min(longest, time.Until(deadline)/2)
	}
	return longest
}

// maskedError is an error whose text holds no secret, such as the DSN that a driver may quote.
type maskedError struct{ error }

func (m maskedError) Error() string { return adapter.Describe(m.error) }
func (m maskedError) Unwrap() error { return m.error }
