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
//	retry.wait.duration    histogram  by retry.failure.class
//	retry.call.attempts    histogram  by retry.outcome and error.type
//	retry.call.duration    histogram  by retry.outcome and error.type
//
// The outcome is "success", "failure" or "uncertain", and error.type is the
// reason for stopping. [MeasureOutbox] adds an outbox's depth and oldest age.
//
// Every attribute has a bounded set of values. No idempotency key, payload or
// error text is recorded.
package retryotel
