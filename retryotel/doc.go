// Package retryotel reports retries to OpenTelemetry, as metrics and as events
// on the caller's span. It uses the API alone; the program chooses the SDK.
//
//	policy.Observe = retryotel.Observer(nil)
//
// [Observer] records these instruments, each with the attribute retry.name:
//
//	retry.attempts         counter    by retry.attempt.repeat
//	retry.calls            counter    by retry.outcome and error.type
//	retry.reconciliations  counter    by retry.effect
//	retry.not_yet          counter
//	retry.hedges           counter
//	retry.failovers        counter
//	retry.wait.duration    histogram  by retry.failure.class
//	retry.call.attempts    histogram  by retry.outcome and error.type
//	retry.call.duration    histogram  by retry.outcome and error.type
//
// Durations are in seconds. The attributes have these values:
//
//	retry.name            Policy.Name, so keep identifiers out of it
//	retry.attempt.repeat  false for a first attempt, a hedge, and a poll's next round
//	retry.outcome         success, failure, uncertain; superseded within a hedge that lost
//	retry.failure.class   transient, throttled, permanent, denied, unknown
//	retry.effect          none, applied, unknown
//	error.type            why the call stopped: not_retryable, exhausted, budget_spent,
//	                      suppressed, breaker_open, hint_too_long, unsafe_to_repeat,
//	                      key_required, key_conflict, invalid, deadline_exceeded,
//	                      canceled, _OTHER
//
// Alert on retry.calls with the outcome "uncertain": each is a write that may have
// happened. No idempotency key, payload or error text is recorded.
//
// Each layer reports for itself, so do not add up the series of nested policies. A wait
// is recorded as planned, even if it is cut short. A call ends when its op returns, so a
// body or a stream that breaks later counts as a further call, which failed.
//
// Span events also have retry.dependency.host and retry.dependency.method, where those are known.
//
// # The outbox and the inbox
//
// An observer takes each operation of an outbox as one call, which lasts from its
// enqueueing. Set it on the outbox or on an action's policy: on both, it counts twice.
//
// [MeasureOutbox] adds gauges of an outbox's depth and oldest age. [MeasureActions] adds
// them by action, with how long work is overdue. [OutboxTracer] links its steps to the
// trace that enqueued them. [InboxObserver] and [MeasureInbox] serve an inbox.
package retryotel
