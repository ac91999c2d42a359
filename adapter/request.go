package adapter

import (
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/nest"
)

// Kind says when a request may be repeated.
type Kind uint8

// The zero Kind is the cautious one.
const (
	Keyless    Kind = iota // a write that declares nothing: repeated only on proof that it had no effect
	Read                   // it has no effect
	Idempotent             // a write for which twice is the same as once
	Keyed                  // a write whose receiver drops repeats of its key
	AtMostOnce             // as Keyless, but not even an idempotent op around it may repeat it
)

func (k Kind) inTree() nest.Kind {
	switch k {
	case Read:
		return nest.Idempotent
	case Idempotent:
		return nest.IdempotentWrite
	case Keyed:
		return nest.Keyed
	case AtMostOnce:
		return nest.AtMostOnce
	default:
		return nest.Keyless
	}
}

// A Request describes what an adapter is about to send. Most need only Kind,
// Method and Target. Nothing in it but the key ever shows in an error or an event.
type Request struct {
	Kind Kind

	// Method and Target say what is done, and to what, as "POST" and a URL do.
	// Two requests with the same pair count as one request sent again.
	// They are read only where [Scope.Nested] is true, or Guarded is.
	Method, Target string

	// Key and KeyRetention are as in retry.Op, for a Keyed request.
	Key          retry.Key
	KeyRetention time.Duration

	// NewKey says that the adapter has made Key up, and would make another for a repeat of
	// the call. The call's uncertain error then stops every op that gets it.
	NewKey bool

	// Digest, if set, identifies the request's content, without its key. With it, Do refuses
	// an op's key that another request has carried, and a request that is in doubt under
	// another key. It is called only when needed, and then may be called often.
	Digest func() string

	// Size is the length of the body, or -1 if that is not known. With it, Do refuses
	// the empty body that an op sends when it runs again and has not rewound its reader.
	Size int64

	// Condition is the request's precondition, such as the version that it expects.
	// Once the request may have been applied, Do refuses a write to the same
	// Target, in the same op, under another.
	Condition string

	// Guarded says that a retry loop which is not ours may be above the adapter.
	// Failed requests that follow one another then count as one call.
	// Call, if that loop has a name for all the sends of one call, is the name.
	Guarded bool
	Call    string

	// Streaming says that the reply is read after the send has returned; see [Keep].
	// The policy's timeouts then cancel the send's context, with context.DeadlineExceeded as its cause.
	Streaming bool

	// Earlier and Previous are for a queue that goes on from stored state: the number
	// of attempts so far, and the failure of the last. They show in retry.AttemptFrom.
	Earlier  int
	Previous error

	// Spent is how many sends of the same call have failed as other requests, such as the
	// earlier hops of a redirect. They count against the attempt limits.
	Spent int

	// FirstFailure is for a Read that goes on where a reply broke off, and is what broke it.
	// Do takes it as the failure of a first attempt that is already paid for, and
	// so waits before it sends anything.
	FirstFailure error

	// BeforeUnsafe is for a queue that must know, after a crash, whether the request may be
	// repeated. It is called before each thing inside a send that would forbid that: a
	// retry.Commit, or a write that Kind and Key do not cover. If it returns an error,
	// the Commit fails or the write is refused. It may be called from several goroutines.
	// After a Commit, not even a lookup that finds nothing permits a repeat.
	BeforeUnsafe func(commit bool) error
}

func (r *Request) writer() nest.Writer { return nest.Writer{Kind: r.Kind.inTree(), Key: string(r.Key)} }

// name is the same for two requests that do the same to the same thing.
func (r *Request) name() string { return r.Method + " " + r.Target }

// A SendError is the error of a send whose reply says more than an error can.
// Return it from the function that [Do] calls.
type SendError struct {
	Err error // classified as any error is, so mark it; must not be nil

	Partial         bool // the send ended before all of the body had been read
	ConditionFailed bool // the target is not as the request expects: its Condition does not hold, or it has been deleted
	Signals

	// Resends is how often the protocol's own library sent the request again, within this
	// send. Each counts as an attempt; see [Resends].
	Resends int

	// Advice says what to do if the failure is not retried, where the general advice would mislead.
	Advice string

	// Release, if set, frees what the reply holds, such as a connection. It runs
	// before the wait for another attempt, and so not for the last one.
	Release func()
}

func (e *SendError) Error() string { return e.Err.Error() }
func (e *SendError) Unwrap() error { return e.Err }

// Signals are what a failing server tells its caller. None makes a caller repeat more.
type Signals struct {
	Exhausted bool // the server has used up its own retries, so the caller's would only multiply them
	Uncertain bool // the request may have had an effect, whatever the status says; a read ignores it
	Final     bool // and a repeat could have that effect again, whatever its key or its method
}
