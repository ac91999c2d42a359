package retryotel

import (
	"context"
	"errors"
	"slices"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/retry/retry"
)

// Observer returns a function for Policy.Observe, or an outbox's Config.Observe,
// that records each event and then passes it to the others, of which any may be
// nil. A nil provider is the global one, even if that is set later. Make one
// observer and share it; it is safe for concurrent use.
//
// A span that is recording in the caller's context gets the events retry.wait,
// retry.not_yet, retry.hedge, retry.failover, retry.reconcile, retry.give_up and,
// after a retry, retry.success. Its status is left to its owner, who may yet
// recover from the failure.
//
// Past 256 distinct policy names, new ones are recorded as "_OTHER".
func Observer(provider metric.MeterProvider, others ...func(context.Context, retry.Event)) func(context.Context, retry.Event) {
	o := newObserver(meter(provider))
	others = slices.Clone(others)
	return func(ctx context.Context, e retry.Event) {
		name := o.names.attribute(e.Name)
		o.measure(ctx, e, name)
		if span := trace.SpanFromContext(ctx); span.IsRecording() {
			annotate(span, e, name)
		}
		for _, observe := range others {
			if observe != nil {
				observe(ctx, e)
			}
		}
	}
}

const scope = "github.com/retry/retry/retryotel"

func meter(provider metric.MeterProvider) metric.Meter {
	if provider == nil {
		provider = otel.GetMeterProvider()
	}
	return provider.Meter(scope)
}

type observer struct {
	names names

	attempts, calls, reconciliations metric.Int64Counter
	notYet, hedges, failovers        metric.Int64Counter
	callAttempts                     metric.Int64Histogram
	waits, callDuration              metric.Float64Histogram
}

// The SDK's default buckets suit milliseconds. These reach an outbox's hours.
var (
	secondBuckets = metric.WithExplicitBucketBoundaries(
		0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800, 3600, 21600, 86400)
	attemptBuckets = metric.WithExplicitBucketBoundaries(0, 1, 2, 3, 4, 5, 7, 10, 20, 50, 100)
)

func newObserver(m metric.Meter) *observer {
	o := &observer{names: names{seen: make(map[string]struct{})}}
	var errs [9]error
	o.attempts, errs[0] = m.Int64Counter("retry.attempts", metric.WithUnit("{attempt}"),
		metric.WithDescription("Attempts started, first ones included."))
	o.calls, errs[1] = m.Int64Counter("retry.calls", metric.WithUnit("{call}"),
		metric.WithDescription("Calls that ended, by outcome and reason for stopping."))
	o.reconciliations, errs[2] = m.Int64Counter("retry.reconciliations", metric.WithUnit("{reconciliation}"),
		metric.WithDescription("Times a receiver was asked whether an effect happened."))
	o.callAttempts, errs[3] = m.Int64Histogram("retry.call.attempts", metric.WithUnit("{attempt}"), attemptBuckets,
		metric.WithDescription("Attempts made by a call."))
	o.waits, errs[4] = m.Float64Histogram("retry.wait.duration", metric.WithUnit("s"), secondBuckets,
		metric.WithDescription("Duration of the wait planned before a retry."))
	o.callDuration, errs[5] = m.Float64Histogram("retry.call.duration", metric.WithUnit("s"), secondBuckets,
		metric.WithDescription("Duration of a call, waits included."))
	o.notYet, errs[6] = m.Int64Counter("retry.not_yet", metric.WithUnit("{round}"),
		metric.WithDescription("Rounds of a poll that were not done, and led to another."))
	o.hedges, errs[7] = m.Int64Counter("retry.hedges", metric.WithUnit("{attempt}"),
		metric.WithDescription("Attempts started beside a slow one."))
	o.failovers, errs[8] = m.Int64Counter("retry.failovers", metric.WithUnit("{failover}"),
		metric.WithDescription("Times a call moved to another receiver."))
	if err := errors.Join(errs[:]...); err != nil {
		otel.Handle(err) // telemetry must not stop the program, and the SDK's instruments work regardless
	}
	return o
}

func (o *observer) measure(ctx context.Context, e retry.Event, name attribute.KeyValue) {
	switch e.Kind {
	case retry.EventAttempt:
		o.attempts.Add(ctx, 1, metric.WithAttributes(name, repeatKey.Bool(e.Attempt > 1 && !e.Routine)))
	case retry.EventNotYet:
		o.notYet.Add(ctx, 1, metric.WithAttributes(name))
	case retry.EventHedge:
		o.hedges.Add(ctx, 1, metric.WithAttributes(name))
	case retry.EventFailover:
		o.failovers.Add(ctx, 1, metric.WithAttributes(name))
	case retry.EventRetry:
		o.waits.Record(ctx, e.Wait.Seconds(), metric.WithAttributes(name, classKey.String(e.Verdict.Class.String())))
	case retry.EventReconcile:
		o.reconciliations.Add(ctx, 1, metric.WithAttributes(name, effectKey.String(e.Verdict.Effect.String())))
	case retry.EventSuccess, retry.EventGiveUp:
		attrs := []attribute.KeyValue{name, outcome(e)}
		if e.Kind == retry.EventGiveUp && !e.Routine {
			attrs = append(attrs, errorType(e.Reason))
		}
		ended := metric.WithAttributes(attrs...)
		o.callAttempts.Record(ctx, int64(e.Attempt), ended)
		o.callDuration.Record(ctx, e.Elapsed.Seconds(), ended)
		o.calls.Add(ctx, 1, ended)
	}
}

// annotate adds e to span, unless it is part of a call that succeeds at once, or is routine.
func annotate(span trace.Span, e retry.Event, name attribute.KeyValue) {
	add := func(event string, attrs ...attribute.KeyValue) {
		if e.Host != "" {
			attrs = append(attrs, hostKey.String(e.Host))
		}
		if e.Method != "" {
			attrs = append(attrs, methodKey.String(e.Method))
		}
		span.AddEvent(event, trace.WithAttributes(append(attrs, name, numberKey.Int(e.Attempt))...))
	}
	class, effect := classKey.String(e.Verdict.Class.String()), effectKey.String(e.Verdict.Effect.String())
	switch {
	case e.Routine:
	case e.Kind == retry.EventNotYet:
		add("retry.not_yet", waitKey.Float64(e.Wait.Seconds()))
	case e.Kind == retry.EventHedge:
		add("retry.hedge")
	case e.Kind == retry.EventFailover:
		add("retry.failover")
	case e.Kind == retry.EventRetry:
		add("retry.wait", class, effect, waitKey.Float64(e.Wait.Seconds()))
	case e.Kind == retry.EventReconcile:
		add("retry.reconcile", effect)
	case e.Kind == retry.EventGiveUp:
		add("retry.give_up", class, outcome(e), errorType(e.Reason))
	case e.Kind == retry.EventSuccess && e.Attempt > 1:
		add("retry.success")
	}
}
