// Package retry repeats a failed operation only when that is useful and safe,
// keeps one budget across every layer, and says "uncertain" when nobody can know
// whether an effect happened.
//
//	user, err := retry.Get(ctx, retry.Policy{}, func(ctx context.Context) (User, error) {
//		return api.User(ctx, id)
//	})
//
// A [Policy] is a plain value. The zero one makes three attempts, with full
// jitter from 100ms to 2s, within the context's deadline.
//
// # Is a retry safe?
//
// A failed request may still have been carried out: the reply can be what was
// lost. So every [Op] says when it may run again, and one that does not is refused.
//
//	Idempotent, Get        twice is the same as once
//	Keyed, Send            the receiver drops repeats that carry the key
//	AtMostOnce, SendOnce   repeat only on proof that nothing happened
//
// When a keyed or at-most-once op fails after any attempt that may have had an
// effect, the error matches [ErrUncertain]. Treat that as a third outcome:
//
//	switch {
//	case err == nil:                         // it happened
//	case errors.Is(err, retry.ErrUncertain): // it may have happened
//	default:                                 // it did not happen
//	}
//
// If the receiver can be asked, [Op.Reconcile] turns the doubt into an answer.
//
// # Is a retry useful?
//
// [Classify] knows network errors, HTTP statuses, and the error types of common
// SDKs and SQL drivers. It does not retry an error that it does not know. Mark
// your own with [Transient], [NotSent], [Permanent], [Rejected] or [After], or
// set [Policy.Classifier].
//
// # How long to wait
//
// A [Backoff] gives the wait, and a server's hint is a floor under it; see
// [RetryAfter]. A wait that cannot fit the deadline ends the call at once.
//
// # Layers
//
// The context that an op receives links the calls beneath it to this one, with
// no other wiring. Three layers of three attempts make three calls to a dead
// dependency, not 27: the largest limit applies, not the product. A write that
// must not be repeated stops the layers above it, too. A [Budget] sets a hard
// total for a whole workflow, and a [Throttle] limits retries across workflows.
//
// # Watching and testing
//
// [Policy.Observe] receives an [Event] for each attempt, wait and outcome, and
// [Log] sends those to log/slog. Package retrytest has fake clocks and a
// scripted op. [Policy.Decide] is the loop's decision as a pure function, for
// job queues that keep their own state.
package retry
