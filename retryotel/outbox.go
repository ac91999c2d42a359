package retryotel

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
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
	m := meter(provider)
	depth, depthErr := m.Int64ObservableGauge("retry.outbox.depth", metric.WithUnit("{operation}"),
		metric.WithDescription("Operations in a state."))
	age, ageErr := m.Float64ObservableGauge("retry.outbox.oldest.age", metric.WithUnit("s"),
		metric.WithDescription("Age of the oldest operation in a state."))
	if err := errors.Join(depthErr, ageErr); err != nil {
		return nil, err
	}
	return m.RegisterCallback(func(ctx context.Context, observer metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, patience(ctx))
		defer cancel()
		err := o.Measure(ctx, func(state string, count int64, oldest time.Duration) {
			attrs := metric.WithAttributes(text(outboxKey, name), text(stateKey, state))
			observer.ObserveInt64(depth, count, attrs)
			observer.ObserveFloat64(age, oldest.Seconds(), attrs)
		})
		if err != nil {
			otel.Handle(fmt.Errorf("retryotel: measure outbox %q: %w", name, err))
		}
		return nil // an error would make the SDK drop every metric of the process
	}, depth, age)
}

// patience is how long a query may take, so that the export still has time.
func patience(ctx context.Context) time.Duration {
	const longest = 5 * time.Second
	if deadline, ok := ctx.Deadline(); ok {
		return min(longest, time.Until(deadline)/2)
	}
	return longest
}
