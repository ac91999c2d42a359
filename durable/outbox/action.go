package outbox

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/retry/retry"
)

// Action is one kind of operation, with payloads of type T. If it sets neither
// Idempotent nor KeyRetention, it is repeated only on proof that nothing happened.
//
// Its functions must pass their context on, and stop when it ends.
type Action[T any] struct {
	// Name is stored with each operation, and is part of its identity.
	Name string

	// Version is that of the payload's schema. A worker takes only the versions
	// that it has registered, so keep an old one registered until it has drained.
	Version int

	// Policy judges Send's errors and spaces the attempts, polls and lookups. Zero
	// fields are 25 attempts, FullJitter from 1s to 1h, a Timeout of 24h from the
	// first attempt, an AttemptTimeout of 30s, and any hint that fits the Timeout.
	//
	// Every attempt of a call nested in Send counts against MaxAttempts, even one
	// that succeeds. For a Send that makes many requests, set Budget to the total;
	// MaxAttempts then counts failures only, as it does in Policy.Do.
	// Throttle and ResetAfter must be zero: set them on the calls inside Send.
	Policy retry.Policy

	// Idempotent declares that sending twice is the same as sending once.
	Idempotent bool

	// KeyRetention is how long the receiver drops repeats that carry
	// Operation.ID; zero means that it does not. Repeats stop when nine tenths of
	// it have passed since the first attempt that may have had an effect.
	KeyRetention time.Duration

	// Send makes one attempt. With an error, the receipt is ignored. The error
	// speaks for all of Send: one that means "nothing happened", as a 429 does,
	// permits a repeat, unless an earlier write went through a retry.Policy or
	// retryhttp. A panic is a transient failure with an unknown effect.
	Send func(context.Context, Operation[T]) (Receipt, error)

	// Poll, if set, asks about an operation whose receipt was InProgress. It is
	// called until it returns another, or the deadline passes. It spends no
	// attempts, and its errors say nothing about the operation.
	Poll func(context.Context, Operation[T], Receipt) (Receipt, error)

	// Lookup, if set, finds out whether the operation happened, when doubt would
	// otherwise leave it to a person. With EffectApplied it returns the receipt,
	// which may be InProgress or Declined. EffectNone must mean that no part of
	// Send took effect. It spends no attempts, and is given up after 12 errors.
	// With no Poll, it also follows an InProgress receipt until the deadline.
	Lookup func(context.Context, Operation[T]) (retry.Effect, Receipt, error)

	// SettlingTime is how long the receiver may take to show an attempt's effect
	// once that attempt's timeout has passed. Only after both is Lookup believed
	// when it finds nothing. Zero is one minute.
	SettlingTime time.Duration

	// OnSettle, if set, runs in the transaction that settles the operation as
	// Succeeded, Failed or Cancelled, so its writes to tx commit exactly once. It
	// must use no other transaction, and not end this one. Tx is a pgx.Tx for a
	// store on a pgx pool, and otherwise a *sql.Tx. Keep it short: on SQLite it
	// holds the only write lock.
	//
	// If it fails, its writes are rolled back, the outcome is stored without them,
	// and it is tried again until it succeeds. After an operator's change from a
	// process that has not registered the action, a worker runs it.
	OnSettle func(ctx context.Context, tx Tx, op Operation[T], r Record) error
}

// Operation is one intent, as the functions of its action receive it.
type Operation[T any] struct {
	ID      retry.Key // goes downstream: a UUID-shaped digest of account, action and key
	Account string
	Key     retry.Key // the caller's name for this intent
	Payload T         // decoded afresh from what Enqueue stored
}

// Queue enqueues and reads the operations of one action.
type Queue[T any] struct {
	outbox *Outbox
	action *action
}

// action is an Action without its type parameter.
type action struct {
	rules
	name    string
	version int
	hooked  bool
	bind    func(*row) (calls, error) // checks and decodes the payload
}

// calls are an action's functions, bound to one operation.
type calls struct {
	send   func(context.Context) (Receipt, error)
	poll   func(context.Context, Receipt) (Receipt, error)
	lookup func(context.Context) (retry.Effect, Receipt, error)
	settle func(context.Context, Tx, Record) error
}

// Register adds an action to o, before or while it runs. One name may be
// registered once for each version.
func Register[T any](o *Outbox, a Action[T]) (*Queue[T], error) {
	if o == nil {
		return nil, invalid("the outbox is nil")
	}
	if err := a.validate(); err != nil {
		return nil, err
	}
	erased := &action{rules: a.rules(o.cfg.Clock), name: a.Name, version: a.Version, hooked: a.OnSettle != nil, bind: a.bind}

	o.mu.Lock()
	defer o.mu.Unlock()
	if find(o.actions, a.Name, a.Version) != nil {
		return nil, invalid("version %d of action %q is registered already", a.Version, a.Name)
	}
	o.actions = append(o.actions, erased)
	return &Queue[T]{o, erased}, nil
}

func (a *Action[T]) validate() error {
	switch {
	case a.Send == nil:
		return invalid("Action.Send is nil")
	case a.Idempotent && a.KeyRetention != 0:
		return invalid("Action declares both Idempotent and KeyRetention; an idempotent action needs no key")
	case a.Policy.Throttle != nil:
		return invalid("Action.Policy.Throttle is set; set it on the calls inside Send")
	case a.Policy.ResetAfter != 0:
		return invalid("Action.Policy.ResetAfter is set; an operation's attempts are never given back")
	case allHidden(reflect.TypeFor[T]()):
		return invalid("the payload type %v has no exported field, so nothing of it would be stored", reflect.TypeFor[T]())
	}
	return errors.Join(
		checkText("Action.Name", a.Name, maxName),
		notNegative("Action.Version", a.Version),
		notNegative("Action.KeyRetention", a.KeyRetention),
		notNegative("Action.SettlingTime", a.SettlingTime),
		a.Policy.Validate(),
	)
}

func (a *Action[T]) rules(clock retry.Clock) rules {
	p := a.Policy
	p.Name = cmp.Or(p.Name, a.Name)
	p.MaxAttempts = cmp.Or(p.MaxAttempts, 25)
	p.Timeout = cmp.Or(p.Timeout, 24*time.Hour)
	p.AttemptTimeout = cmp.Or(p.AttemptTimeout, 30*time.Second)
	p.RetryAfter.Max = cmp.Or(p.RetryAfter.Max, p.Timeout)
	if p.Backoff == nil {
		p.Backoff = retry.FullJitter{Base: time.Second, Cap: time.Hour}
	}
	if clock != nil {
		p.Clock = clock
	}
	return rules{
		policy: p, idempotent: a.Idempotent, retention: a.KeyRetention, settling: cmp.Or(a.SettlingTime, time.Minute),
		canPoll: a.Poll != nil, canLookup: a.Lookup != nil,
	}
}

func (a *Action[T]) bind(r *row) (calls, error) {
	op := Operation[T]{ID: r.id, Account: r.account, Key: r.key}
	if err := thaw(r.payload, r.digest, &op.Payload); err != nil {
		return calls{}, err
	}
	return calls{
		send:   func(ctx context.Context) (Receipt, error) { return a.Send(ctx, op) },
		poll:   func(ctx context.Context, last Receipt) (Receipt, error) { return a.Poll(ctx, op, last) },
		lookup: func(ctx context.Context) (retry.Effect, Receipt, error) { return a.Lookup(ctx, op) },
		settle: func(ctx context.Context, tx Tx, r Record) error { return a.OnSettle(ctx, tx, op, r) },
	}, nil
}
