package outbox_test

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/retrytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds a wait for something that should happen at once.
const patience = 60 * time.Second

type article struct {
	ID       int64
	Revision int
}

type (
	action    = outbox.Action[article]
	operation = outbox.Operation[article]
)

// rig is an outbox with one action, "publish", whose operations are in account "acme".
type rig struct {
	*outbox.Outbox
	storetest.Backend
	t     *testing.T
	queue *outbox.Queue[article]
	clock *retrytest.Clock // nil for real time
}

func newRig(t *testing.T, b storetest.Backend, cfg outbox.Config, a action) *rig {
	t.Helper()
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	cfg.PollInterval = cmp.Or(cfg.PollInterval, 10*time.Millisecond)
	a.Name = cmp.Or(a.Name, "publish")
	if a.Send == nil {
		a.Send = newSender().send
	}
	o, err := outbox.New(b.Store, cfg)
	require.NoError(t, err)
	queue, err := outbox.Register(o, a)
	require.NoError(t, err)
	clock, _ := cfg.Clock.(*retrytest.Clock)
	return &rig{Outbox: o, Backend: b, t: t, queue: queue, clock: clock}
}

// fakeTime is the configuration of a test that steps through time.
func fakeTime() outbox.Config { return outbox.Config{Clock: retrytest.NewClock()} }

// inTx commits what run does, in the kind of transaction that the store's pool makes.
func inTx(t *testing.T, b storetest.Backend, run func(outbox.Tx)) {
	t.Helper()
	if b.Pool != nil {
		tx, err := b.Pool.Begin(t.Context())
		require.NoError(t, err)
		defer tx.Rollback(context.Background()) //nolint:errcheck // for a failed test
		run(tx)
		require.NoError(t, tx.Commit(t.Context()))
		return
	}
	tx, err := b.DB.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer tx.Rollback() //nolint:errcheck // for a failed test
	run(tx)
	require.NoError(t, tx.Commit())
}

func (r *rig) enqueue(keys ...retry.Key) (last outbox.Record) {
	r.t.Helper()
	return r.enqueueFor("acme", keys...)
}

func (r *rig) enqueueFor(account string, keys ...retry.Key) (last outbox.Record) {
	r.t.Helper()
	inTx(r.t, r.Backend, func(tx outbox.Tx) {
		for _, key := range keys {
			var err error
			last, err = r.queue.Enqueue(r.t.Context(), tx, account, key, article{84, 12})
			require.NoError(r.t, err)
		}
	})
	return last
}

func (r *rig) get(key retry.Key) outbox.Record {
	r.t.Helper()
	record, err := r.queue.Get(r.t.Context(), "acme", key)
	require.NoError(r.t, err)
	return record
}

// step moves fake time on to the operation's next step, and takes it.
func (r *rig) step(key retry.Key) outbox.Record {
	r.t.Helper()
	r.clock.Advance(r.get(key).NextAt.Sub(r.clock.Now()))
	record, err := r.queue.Step(r.t.Context(), "acme", key)
	require.NoError(r.t, err)
	return record
}

// drive takes steps until there are none.
func (r *rig) drive(key retry.Key) outbox.Record {
	r.t.Helper()
	for range 200 {
		if record := r.step(key); record.Next == "" {
			return record
		}
	}
	require.FailNow(r.t, "the operation never ends", "%+v", r.get(key))
	return outbox.Record{}
}

// run starts Run, and returns a function that stops it. The test's end does too.
func (r *rig) run() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- r.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(r.t, <-done)
	})
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) wait(key retry.Key) outbox.Record {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	record, err := r.queue.Wait(ctx, "acme", key)
	require.NoError(r.t, err, "%+v", record)
	return record
}

// console is an outbox that knows no action, as an operator's tool has.
func (r *rig) console() *outbox.Outbox {
	cfg := outbox.Config{Logger: slog.New(slog.DiscardHandler)}
	if r.clock != nil {
		cfg.Clock = r.clock
	}
	o, err := outbox.New(r.Store, cfg)
	require.NoError(r.t, err)
	return o
}

func (r *rig) exec(query string, args ...any) {
	r.t.Helper()
	_, err := r.DB.ExecContext(r.t.Context(), query, args...)
	require.NoError(r.t, err)
}

func (r *rig) count(table string) (n int) {
	r.t.Helper()
	require.NoError(r.t, r.DB.QueryRowContext(r.t.Context(), "SELECT count(*) FROM "+table).Scan(&n))
	return n
}

func changeTo(r outbox.Record) outbox.Change {
	return outbox.Change{Account: r.Account, ID: r.ID, Revision: r.Revision, By: "on-call", Why: "checked the receiver"}
}

func forceOn(r outbox.Record) outbox.Change {
	change := changeTo(r)
	change.Force = true
	return change
}

// outcomes returns a history as "step:outcome".
func outcomes(r outbox.Record) (lines []string) {
	for _, e := range r.History {
		line := string(e.Step) + ":" + string(e.Outcome)
		if e.Late {
			line += " (late)"
		}
		lines = append(lines, line)
	}
	return lines
}

// sender gives its replies in turn, and then repeats the last. Each is an error,
// a Receipt, a retry.Effect for a lookup, or a function to call.
type sender struct {
	mu      sync.Mutex
	replies []any
	seen    []operation
}

func newSender(replies ...any) *sender { return &sender{replies: replies} }

func (s *sender) lookup(ctx context.Context, op operation) (retry.Effect, outbox.Receipt, error) {
	s.mu.Lock()
	var reply any = outbox.Receipt{}
	if len(s.replies) > 0 {
		reply = s.replies[min(len(s.seen), len(s.replies)-1)]
	}
	s.seen = append(s.seen, op)
	s.mu.Unlock()

	if run, ok := reply.(func(context.Context) any); ok {
		reply = run(ctx)
	}
	switch reply := reply.(type) {
	case error:
		return retry.EffectUnknown, outbox.Receipt{}, reply
	case retry.Effect:
		return reply, outbox.Receipt{}, nil
	}
	return retry.EffectApplied, reply.(outbox.Receipt), nil
}

func (s *sender) send(ctx context.Context, op operation) (outbox.Receipt, error) {
	_, receipt, err := s.lookup(ctx, op)
	return receipt, err
}

func (s *sender) poll(ctx context.Context, op operation, _ outbox.Receipt) (outbox.Receipt, error) {
	return s.send(ctx, op)
}

func (s *sender) calls() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.seen)
}

// gate is a reply that holds its step, whatever the context says, until it is opened.
type gate struct {
	entered chan context.Context
	replies chan any
}

func newGate() gate { return gate{make(chan context.Context, 64), make(chan any, 64)} }

func (g gate) reply(ctx context.Context) any {
	g.entered <- ctx
	return <-g.replies
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		require.FailNow(t, "nothing arrived")
	}
	return value
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		require.Less(t, time.Since(began), patience, "still waiting for %s", what)
	}
}

func logTo(cfg *outbox.Config) *storetest.Log {
	log := new(storetest.Log)
	cfg.Logger = slog.New(slog.NewTextHandler(log, nil))
	return log
}
