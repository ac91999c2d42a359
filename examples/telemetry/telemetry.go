// Package telemetry shows how to put an outbox's attempts, outcomes and backlog
// into OpenTelemetry metrics.
package telemetry

import (
	"go.opentelemetry.io/otel/metric"

	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/retryotel"
)

// NewOutbox returns an outbox that reports to provider. Unregister the gauges
// before closing store.
func NewOutbox(store outbox.Store, provider metric.MeterProvider) (*outbox.Outbox, metric.Registration, error) {
	box, err := outbox.New(store, outbox.Config{Observe: retryotel.Observer(provider)})
	if err != nil {
		return nil, nil, err
	}
	gauges, err := retryotel.MeasureOutbox(provider, "main", box)
	return box, gauges, err
}
