package schedtest_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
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

const (
	// patience bounds a wait for something that should happen at once.
	patience = 60 * time.Second

	// forever is a lease that no test's clock outruns.
	forever = 1e5 * time.Hour
)

type (
	action    = outbox.Action[int]
	operation = outbox.Operation[int]
	item      = outbox.Item[int]
	queue     = outbox.Queue[int]
)

var (
	errLost    = retry.Transient(errors.New("the reply was lost"))
	errNotSent = retry.NotSent(errors.New("connection refused"))
	errRefused = retry.Rejected(errors.New("no such article"))
)

// rig is an outbox on a fake clock, with the action "publish". It notes each send.
type rig struct {
	*outbox.Outbox
	storetest.Backend
	t     *testing.T
	clock *retrytest.Clock
	queue *queue
	sent  keyLog
}

func newRig(t *testing.T, b storetest.Backend, cfg outbox.Config, a action) *rig {
	t.Helper()
	r := &rig{Backend: b, t: t}
	if r.clock, _ = cfg.Clock.(*retrytest.Clock); r.clock == nil {
		r.clock = retrytest.NewClock()
	}
	cfg.Clock, cfg.Lease, cfg.Logger = r.clock, cmp.Or(cfg.Lease, forever), slog.New(slog.DiscardHandler)
	var err error
	r.Outbox, err = outbox.New(b.Store, cfg)
	require.NoError(t, err)
	r.queue = r.register(a)
	return r
}

// register adds an action. With no Send, each send succeeds.
func (r *rig) register(a action) *queue {
	r.t.Helper()
	send := a.Send
	a.Name = cmp.Or(a.Name, "publish")
	a.Send = func(ctx context.Context, op operation) (outbox.Receipt, error) {
		if r.sent.add(op.Key); send == nil {
			return outbox.Receipt{}, nil
		}
		return send(ctx, op)
	}
	q, err := outbox.Register(r.Outbox, a)
	require.NoError(r.t, err)
	return q
}

// begin returns a transaction that lasts until the test ends, at most.
func (r *rig) begin() *sql.Tx {
	r.t.Helper()
	tx, err := r.DB.BeginTx(context.Background(), nil)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

func (r *rig) add(items ...item) { r.t.Helper(); r.addTo(r.queue, items...) }

func (r *rig) addTo(q *queue, items ...item) {
	r.t.Helper()
	tx := r.begin()
	_, err := q.EnqueueMany(r.t.Context(), tx, items...)
	require.NoError(r.t, err)
	require.NoError(r.t, tx.Commit())
}

func (r *rig) get(it item) outbox.Record {
	r.t.Helper()
	record, err := r.queue.Get(r.t.Context(), it.Account, it.Key)
	require.NoError(r.t, err)
	return record
}

func (r *rig) step(it item) outbox.Record {
	r.t.Helper()
	record, err := r.queue.Step(r.t.Context(), it.Account, it.Key)
	require.NoError(r.t, err)
	return record
}

// wait returns an operation's record once it has no next step.
func (r *rig) wait(it item) outbox.Record {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	record, err := r.queue.Wait(ctx, it.Account, it.Key)
	require.NoError(r.t, err, "%+v", record)
	return record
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

// awaitSends returns once there have been n sends in all. It reads no row.
func (r *rig) awaitSends(n int) {
	r.t.Helper()
	for seen := r.sent.len(); seen < n; seen = r.sent.len() {
		eventually(r.t, fmt.Sprint("send ", seen+1, " of ", n), func() bool { return r.sent.len() > seen })
	}
}

// settle runs until the claimer has looked at all that is enqueued, and has set aside what must wait.
func (r *rig) settle() {
	r.t.Helper()
	r.clock.Advance(time.Second)
	last := item{Account: "last in turn", Key: "last"}
	r.add(last)
	defer r.run()()
	r.wait(last)
}

func (r *rig) pause(scope outbox.Scope) { require.NoError(r.t, r.Pause(r.t.Context(), pauseOf(scope))) }
func (r *rig) unpause(scope outbox.Scope) {
	require.NoError(r.t, r.Unpause(r.t.Context(), pauseOf(scope)))
}

func (r *rig) checkTickets() {
	r.t.Helper()
	storetest.CheckTickets(r.t, r.Backend, r.clock.Now())
}

func pauseOf(scope outbox.Scope) outbox.Pause {
	return outbox.Pause{Action: "publish", Accounts: scope, By: "on-call", Why: "maintenance"}
}

func changeTo(r outbox.Record) outbox.Change {
	return outbox.Change{Account: r.Account, ID: r.ID, Revision: r.Revision, By: "on-call", Why: "checked the receiver"}
}

func count(t *testing.T, db *sql.DB, rows string, args ...any) (n int) {
	t.Helper()
	require.NoError(t, db.QueryRowContext(t.Context(), "SELECT count(*) FROM "+rows, args...).Scan(&n))
	return n
}

// byPrefix puts the key "a-1" in lane "a".
func byPrefix(op operation) string {
	lane, _, _ := strings.Cut(string(op.Key), "-")
	return lane
}

// backlog returns n items with the keys prefix-0, prefix-1 and so on.
func backlog(account, prefix string, n int) []item {
	items := make([]item, n)
	for i := range items {
		items[i] = item{Account: account, Key: retry.Key(fmt.Sprint(prefix, "-", i))}
	}
	return items
}

// crowd returns n items, each in an account of its own, with names all over the alphabet.
func crowd(prefix string, n int) ([]item, outbox.Scope) {
	items, names := backlog("", prefix, n), make([]string, n)
	for i := range items {
		names[i] = fmt.Sprintf("%c%d", 'a'+i%26, i)
		items[i].Account = names[i]
	}
	return items, outbox.Accounts(names...)
}

func inSequence(name string, items []item) []item {
	for i := range items {
		items[i].Sequence = name
	}
	return items
}

// A keyLog is a list of keys that is safe for concurrent use.
type keyLog struct {
	mu   sync.Mutex
	keys []retry.Key
}

func (l *keyLog) add(key retry.Key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.keys = append(l.keys, key)
}

func (l *keyLog) list() []retry.Key {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.keys)
}

func (l *keyLog) len() int { return len(l.list()) }

func (l *keyLog) times(key retry.Key) int {
	return len(slices.DeleteFunc(l.list(), func(k retry.Key) bool { return k != key }))
}

// failOnce returns a Send that fails the first attempt at each key with a prefix.
func failOnce(prefix string, err error) func(context.Context, operation) (outbox.Receipt, error) {
	var seen sync.Map
	return func(_ context.Context, op operation) (outbox.Receipt, error) {
		if _, again := seen.LoadOrStore(op.ID, true); !again && strings.HasPrefix(string(op.Key), prefix) {
			return outbox.Receipt{}, err
		}
		return outbox.Receipt{}, nil
	}
}

// A gate holds each call until the test lets one pass, or ends.
type gate struct {
	t       *testing.T
	entered chan operation
	passes  chan struct{}
}

func newGate(t *testing.T) gate { return gate{t, make(chan operation, 100), make(chan struct{}, 100)} }

func (g gate) hold(op operation) {
	g.entered <- op
	select {
	case <-g.passes:
	case <-g.t.Context().Done():
	}
}

func (g gate) pass() { g.passes <- struct{}{} }

// holding returns a Send that succeeds, and first holds the keys with a prefix.
func (g gate) holding(prefix string) func(context.Context, operation) (outbox.Receipt, error) {
	return func(_ context.Context, op operation) (outbox.Receipt, error) {
		if strings.HasPrefix(string(op.Key), prefix) {
			g.hold(op)
		}
		return outbox.Receipt{}, nil
	}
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

// inBackground calls Step on a goroutine of its own.
func (r *rig) inBackground(it item) <-chan error {
	stepped := make(chan error, 1)
	go func() {
		_, err := r.queue.Step(r.t.Context(), it.Account, it.Key)
		stepped <- err
	}()
	return stepped
}
