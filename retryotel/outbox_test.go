package retryotel_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/retry/retry"
	"github.com/retry/retry/retryotel"
)

// A backlog has four pending operations, if its query succeeds.
type backlog func(context.Context) error

func (query backlog) Measure(ctx context.Context, report func(string, int64, time.Duration)) error {
	err := query(ctx)
	if err == nil {
		report("pending", 4, 90*time.Second)
	}
	return err
}

func TestMeasureOutbox(t *testing.T) {
	provider, reader := newProvider()
	_, err := retryotel.MeasureOutbox(provider, "main", nil)
	require.ErrorContains(t, err, "nil")

	gauges, err := retryotel.MeasureOutbox(provider, "caf\xe9", backlog(func(context.Context) error { return nil }))
	require.NoError(t, err)
	assert.Equal(t, map[string]float64{
		"retry.outbox.depth {operation} retry.outbox.name=caf\uFFFD,retry.outbox.state=pending": 4,
		"retry.outbox.oldest.age s retry.outbox.name=caf\uFFFD,retry.outbox.state=pending":      90,
	}, series(t, reader))

	require.NoError(t, gauges.Unregister())
	assert.Empty(t, series(t, reader))
}

// exporter keeps the names of the metrics that reach it in time.
type exporter struct{ names []string }

func (e *exporter) Export(ctx context.Context, data *metricdata.ResourceMetrics) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			e.names = append(e.names, m.Name)
		}
	}
	return nil
}

func (*exporter) Temporality(k sdkmetric.InstrumentKind) metricdata.Temporality {
	return sdkmetric.DefaultTemporalitySelector(k)
}

func (*exporter) Aggregation(k sdkmetric.InstrumentKind) sdkmetric.Aggregation {
	return sdkmetric.DefaultAggregationSelector(k)
}

func (*exporter) ForceFlush(context.Context) error { return nil }
func (*exporter) Shutdown(context.Context) error   { return nil }

func TestDatabaseOutageCostsNoOtherMetric(t *testing.T) {
	var handled error
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { handled = err }))
	down := errors.New("postgres://ann:s3cret@db/shop is down")
	hang := func(ctx context.Context) error { <-ctx.Done(); return down }

	for name, c := range map[string]struct {
		query         backlog
		timeout, took time.Duration
	}{
		"it fails":              {func(context.Context) error { return down }, time.Minute, 0},
		"it hangs":              {hang, time.Minute, 5 * time.Second},
		"the reader is hurried": {hang, 2 * time.Second, time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			var exported exporter
			provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewPeriodicReader(&exported, sdkmetric.WithTimeout(c.timeout))))
			_, err := retryotel.MeasureOutbox(provider, "main", c.query)
			require.NoError(t, err)
			retryotel.Observer(provider)(t.Context(), retry.Event{Kind: retry.EventAttempt, Attempt: 1})

			handled = nil
			start := time.Now()
			assert.NoError(t, provider.Shutdown(t.Context()), name) // which exports once
			assert.Equal(t, []string{"retry.attempts"}, exported.names, name)
			assert.ErrorIs(t, handled, down, name)
			assert.ErrorContains(t, handled, ": postgres://db is down", name)
			assert.Equal(t, c.took, time.Since(start), name)
		})
	}
}
