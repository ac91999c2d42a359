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
// If the receiver can be asked, [Op.Reconcile] finds out which it was.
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
// The context that an op receives links nested calls to this one, with
// no other wiring. Three layers of three attempts make three calls to a dead
// dependency, not 27: the largest limit applies, not the product. A write that
// must not be repeated stops the calls around it, too. A [Budget] sets a hard
// total for a whole workflow, and a [Throttle] limits retries across workflows.
//
// A failed attempt counts as many attempts as the nested call that failed most often.
// A nested call may use what the calls around it have left, and its first attempt is
// never refused. A call that has returned no longer limits the goroutines that it left.
//
// If an op returns an unknown error, and its last nested call failed, that failure is
// classified in its place, hint included. It proves that nothing happened only if it
// was a write's: the op may have ignored a read's 429, and gone on to write.
//
// A nested [Idempotent] op counts as a read. A keyless write inside one may be repeated,
// but is still an effect for a keyed op further out. A keyed write that is in doubt may
// go again only under the same key, and within its [Op.KeyRetention].
//
// A loop inside a keyed or at-most-once op cannot repeat an uncertain keyless write
// either. An op that has more writes in doubt than it can remember refuses their like.
//
// An error that matches [ErrUncertain] stops the same ops as the context would have,
// so an op that does not pass its context on still does not repeat the write.
//
// # More ways to call
//
//	Poll         ask until a job is done
//	Checkpoint   go on from where a batch stopped
//	Commit       never repeat a stream whose output has begun
//	Failover     try one receiver after another
//	Hedge        start a second read beside a slow one
//
// A [Breaker] fails calls at once while a dependency is down, and
// [Policy.NoRetries] turns retries off by hand. A [Config] takes a policy's
// settings from a flag, the environment or a file. Package retrysql retries a
// database transaction whole.
//
// # Watching and testing
//
// [Policy.Observe] receives an [Event] for each attempt, wait and outcome, and
// [Log] sends those to log/slog. Package retrytest has fake clocks and a
// scripted op. [Policy.Decide] is the loop's decision as a pure function, for
// job queues that keep their own state.
package retry
