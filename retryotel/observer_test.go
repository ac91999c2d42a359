package retryotel_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"

	"github.com/retry/retry"
	"github.com/retry/retry/retryotel"
	"github.com/retry/retry/retrytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newProvider() (*sdkmetric.MeterProvider, *sdkmetric.ManualReader) {
	reader := sdkmetric.NewManualReader()
	return sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), reader
}

func encode(s attribute.Set) string { return s.Encoded(attribute.DefaultEncoder()) }

// collect returns each series, as "name unit attributes", with its value or its histogram's sum.
func collect(reader sdkmetric.Reader) (map[string]float64, error) {
	var data metricdata.ResourceMetrics
	err := reader.Collect(context.Background(), &data)
	series := map[string]float64{}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			put := func(attrs attribute.Set, v float64) { series[m.Name+" "+m.Unit+" "+encode(attrs)] = v }
			putPoints[int64](m.Data, put)
			putPoints[float64](m.Data, put)
		}
	}
	return series, err
}

func putPoints[N int64 | float64](data metricdata.Aggregation, put func(attribute.Set, float64)) {
	var points []metricdata.DataPoint[N]
	switch d := data.(type) {
	case metricdata.Sum[N]:
		points = d.DataPoints
	case metricdata.Gauge[N]:
		points = d.DataPoints
	case metricdata.Histogram[N]:
		for _, p := range d.DataPoints {
			put(p.Attributes, float64(p.Sum))
		}
	}
	for _, p := range points {
		put(p.Attributes, float64(p.Value))
	}
}

func series(t *testing.T, reader sdkmetric.Reader) map[string]float64 {
	all, err := collect(reader)
	require.NoError(t, err)
	return all
}

var errLost = retry.Transient(errors.New("secret payload"))

// The comparisons are exact, so they also show that no key or error text is recorded.
func TestMetricsAndSpanEvents(t *testing.T) {
	provider, reader := newProvider()
	spans := tracetest.NewSpanRecorder()
	ctx, span := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)).Tracer("").Start(t.Context(), "checkout")
	passed := 0
	p := retry.Policy{Name: "pay", Clock: retrytest.NewClock(), Backoff: retry.Constant(2 * time.Second),
		Observe: retryotel.Observer(provider, nil, func(context.Context, retry.Event) { passed++ })}

	require.NoError(t, p.Do(ctx, retry.Idempotent(retrytest.NewScript().Run)))
	require.NoError(t, p.Do(ctx, retry.Op{Key: "secret-key", Run: retrytest.NewScript(errLost, nil).Run}))
	require.Error(t, p.Do(ctx, retry.Op{Key: "secret-key", Run: retrytest.NewScript(errLost).Run,
		Reconcile: func(context.Context) (retry.Effect, error) { return retry.EffectUnknown, errLost }}))
	span.End()

	assert.Equal(t, 13, passed)
	assert.Equal(t, map[string]float64{
		"retry.attempts {attempt} retry.attempt.repeat=false,retry.name=pay":                        3,
		"retry.attempts {attempt} retry.attempt.repeat=true,retry.name=pay":                         3,
		"retry.calls {call} retry.name=pay,retry.outcome=success":                                   2,
		"retry.calls {call} error.type=exhausted,retry.name=pay,retry.outcome=uncertain":            1,
		"retry.reconciliations {reconciliation} retry.effect=unknown,retry.name=pay":                1,
		"retry.wait.duration s retry.failure.class=transient,retry.name=pay":                        6,
		"retry.call.attempts {attempt} retry.name=pay,retry.outcome=success":                        3,
		"retry.call.attempts {attempt} error.type=exhausted,retry.name=pay,retry.outcome=uncertain": 3,
		"retry.call.duration s retry.name=pay,retry.outcome=success":                                2,
		"retry.call.duration s error.type=exhausted,retry.name=pay,retry.outcome=uncertain":         4,
	}, series(t, reader))

	var events []string
	for _, e := range spans.Ended()[0].Events() {
		events = append(events, e.Name+" "+encode(attribute.NewSet(e.Attributes...)))
	}
	const wait = "retry.wait retry.attempt.number=%d,retry.effect=unknown,retry.failure.class=transient,retry.name=pay,retry.wait.duration=2"
	assert.Equal(t, []string{
		fmt.Sprintf(wait, 1),
		"retry.success retry.attempt.number=2,retry.name=pay",
		fmt.Sprintf(wait, 1),
		fmt.Sprintf(wait, 2),
		"retry.reconcile retry.attempt.number=3,retry.effect=unknown,retry.name=pay",
		"retry.give_up error.type=exhausted,retry.attempt.number=3,retry.failure.class=transient,retry.name=pay,retry.outcome=uncertain",
	}, events)
	assert.Zero(t, spans.Ended()[0].Status())
}

func TestStopReasons(t *testing.T) {
	failing := func(err error) retry.Op { return retry.Idempotent(retrytest.NewScript(err).Run) }
	for want, c := range map[string]struct {
		policy  retry.Policy
		op      retry.Op
		outcome string
	}{
		"not_retryable":     {retry.Policy{}, failing(retry.Permanent(errLost)), "failure"},
		"budget_spent":      {retry.Policy{Budget: 1}, failing(errLost), "failure"},
		"suppressed":        {retry.Policy{Throttle: retry.NewThrottle(1, 0.1)}, failing(errLost), "failure"},
		"hint_too_long":     {retry.Policy{}, failing(retry.After(errLost, time.Hour)), "failure"},
		"deadline_exceeded": {retry.Policy{Timeout: time.Second}, failing(retrytest.Hang), "failure"},
		"invalid":           {retry.Policy{Budget: -1}, failing(errLost), "failure"},
		"key_required":      {retry.Policy{}, retry.Op{Run: retrytest.NewScript().Run}, "failure"},
		"unsafe_to_repeat":  {retry.Policy{}, retry.AtMostOnce(retrytest.NewScript(errLost).Run), "uncertain"},
	} {
		provider, reader := newProvider()
		c.policy.Clock, c.policy.Observe = retrytest.NewClock(), retryotel.Observer(provider)
		require.Error(t, c.policy.Do(t.Context(), c.op))
		assert.Contains(t, series(t, reader), "retry.calls {call} error.type="+want+",retry.name=,retry.outcome="+c.outcome)
	}
}

func TestCardinalityIsBounded(t *testing.T) {
	provider, reader := newProvider()
	observe := retryotel.Observer(provider)
	var group sync.WaitGroup
	for i := range 1000 {
		group.Go(func() {
			observe(t.Context(), retry.Event{Kind: retry.EventGiveUp, Name: "user " + strconv.Itoa(i), Reason: fmt.Errorf("reason %d", i)})
		})
	}
	group.Wait()
	all := series(t, reader)
	assert.Len(t, all, 3*257)
	assert.InDelta(t, 1000-256, all["retry.calls {call} error.type=_OTHER,retry.name=_OTHER,retry.outcome=failure"], 0)
}

func TestNilIsTheGlobalProvider(t *testing.T) {
	provider, reader := newProvider()
	otel.SetMeterProvider(provider)
	retryotel.Observer(nil)(t.Context(), retry.Event{Name: "a\xffb", Attempt: 1})
	assert.Contains(t, series(t, reader), "retry.attempts {attempt} retry.attempt.repeat=false,retry.name=a\uFFFDb")
}

func TestCancelledCallIsCounted(t *testing.T) {
	provider, reader := newProvider()
	ctx, cancel := context.WithCancel(t.Context())
	require.Error(t, retry.Policy{Name: "pay", Observe: retryotel.Observer(provider)}.Do(ctx, retry.Keyed("k",
		func(context.Context, retry.Key) error { cancel(); return errLost })))
	assert.Contains(t, series(t, reader), "retry.calls {call} error.type=canceled,retry.name=pay,retry.outcome=uncertain")
}

func TestSpanEventsNameTheDependency(t *testing.T) {
	provider, reader := newProvider()
	spans := tracetest.NewSpanRecorder()
	ctx, span := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)).Tracer("").Start(t.Context(), "checkout")
	retryotel.Observer(provider)(ctx, retry.Event{Kind: retry.EventRetry, Host: "api.example.com", Method: "POST"})
	span.End()

	assert.Contains(t, encode(attribute.NewSet(spans.Ended()[0].Events()[0].Attributes...)),
		"retry.dependency.host=api.example.com,retry.dependency.method=POST")
	assert.NotContains(t, fmt.Sprint(series(t, reader)), "api.example.com", "hosts have no bound")
}
