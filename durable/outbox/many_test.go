package outbox_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

type item = outbox.Item[article]

// add enqueues items, by default in account "acme".
func (r *rig) add(items ...item) (records []outbox.Record) {
	r.t.Helper()
	for i := range items {
		if items[i].Account == "" {
			items[i].Account = "acme"
		}
	}
	inTx(r.t, r.Backend, func(tx outbox.Tx) {
		var err error
		records, err = r.queue.EnqueueMany(r.t.Context(), tx, items...)
		require.NoError(r.t, err)
	})
	return records
}

// try calls Step, and leaves the time as it is.
func (r *rig) try(key retry.Key) outbox.Record {
	r.t.Helper()
	record, err := r.queue.Step(r.t.Context(), "acme", key)
	require.NoError(r.t, err)
	return record
}

// assertWaits checks that an operation has spent nothing, and would keep a scheduler coming back.
func (r *rig) assertWaits(record outbox.Record, what outbox.Wait) {
	r.t.Helper()
	assert.Equal(r.t, what, record.WaitsFor)
	assert.Equal(r.t, outbox.StepSend, record.Next)
	assert.True(r.t, record.NextAt.After(r.clock.Now()), "NextAt is %v", record.NextAt)
	assert.Zero(r.t, record.Attempts)
	assert.Zero(r.t, record.Deadline)
}

func (r *rig) awaitSucceeded(n int) {
	r.t.Helper()
	eventually(r.t, "the successes", func() bool { return r.count("retry_outbox_status WHERE state = 'succeeded'") == n })
}

func (s *sender) keys() (keys []retry.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, op := range s.seen {
		keys = append(keys, op.Key)
	}
	return keys
}

func TestEnqueueManyReturnsRecordsInOrder(t *testing.T) {
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, fakeTime(), action{})
		r.enqueue("old")
		r.step("old")
		odd := "a \"quoted\", {braced} \\ name é <&>"
		records := r.add(item{Key: "a", Sequence: odd, Account: odd}, item{Key: "old", Payload: article{84, 12}},
			item{Key: "b", Payload: article{ID: 7}}, item{Key: "a", Sequence: odd, Account: odd})
		require.Len(t, records, 4)
		assert.Equal(t, records[0], records[3])
		assert.Equal(t, odd, records[0].Sequence)
		assert.Empty(t, records[0].WaitsFor)
		assert.Equal(t, outbox.Succeeded, records[1].State)
		assert.Equal(t, r.get("b"), records[2])
		assert.Equal(t, 3, r.count("retry_outbox"))
		assert.Equal(t, 1, r.count("retry_outbox_sequence"))
		assert.Empty(t, r.add())
	})
}

func TestOneBadItemStoresNoneOfItsBatch(t *testing.T) {
	long := strings.Repeat("x", 256)
	cases := map[string]item{
		"another payload":        {Key: "old"},
		"has another payload":    {Key: "good", Payload: article{ID: 1}},
		"Item.Sequence is 256":   {Key: "k", Sequence: long},
		"Item.Sequence holds":    {Key: "k", Sequence: "a\x00"},
		"Item.Supersede":         {Key: "k", Supersede: true},
		"no Name":                {Key: "k", Workflow: outbox.Workflow{Attempts: 3}},
		"Workflow.Name":          {Key: "k", Workflow: outbox.Workflow{Name: long}},
		"Workflow.Attempts":      {Key: "k", Workflow: outbox.Workflow{Name: "w", Attempts: -1}},
		"Workflow.Deadline":      {Key: "k", Workflow: outbox.Workflow{Name: "w", Deadline: time.UnixMilli(1.7e9)}},
		"Item.NotBefore":         {Key: "k", NotBefore: time.Unix(1.7e12, 0)},
		"Action.Lane is 256":     {Key: "long"},
		"Action.Lane: panic: no": {Key: "panic"},
	}
	storetest.Each(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, fakeTime(), action{Lane: func(op operation) string {
			if op.Key == "panic" {
				panic("no")
			}
			return map[retry.Key]string{"long": long}[op.Key]
		}})
		r.add(item{Key: "old", Payload: article{ID: 1}, Sequence: "s"})
		inTx(t, b, func(tx outbox.Tx) {
			for want, bad := range cases {
				bad.Account = "acme"
				_, err := r.queue.EnqueueMany(t.Context(), tx,
					item{Account: "acme", Key: "good", Sequence: "s", Supersede: true},
					item{Account: "acme", Key: "fine", Sequence: "new", Workflow: outbox.Workflow{Name: "w"}}, bad)
				require.ErrorContains(t, err, want)
				require.ErrorContains(t, err, fmt.Sprintf("item 2, with key %q", bad.Key))
				if strings.Contains(want, "payload") {
					require.ErrorIs(t, err, retry.ErrKeyConflict)
				} else {
					require.ErrorIs(t, err, retry.ErrInvalid)
				}
			}
			_, err := r.queue.EnqueueMany(t.Context(), tx, make([]item, 10_001)...)
			require.ErrorContains(t, err, "the limit is 10000")
			_, err = r.queue.Enqueue(t.Context(), tx, "acme", "after", article{})
			require.NoError(t, err)
		})
		assert.Equal(t, 2, r.count("retry_outbox"))
		assert.Equal(t, 2, r.count("retry_outbox_status WHERE state = 'pending'"))
		assert.Equal(t, 1, r.count("retry_outbox_sequence"))
		assert.Zero(t, r.count("retry_outbox_workflow"))
	})
}

// fuse is a context that ends when it has been looked at so many times.
type fuse struct {
	context.Context //nolint:containedctx // it is one
	cancel          context.CancelFunc
	looks           atomic.Int32
}

func newFuse(t *testing.T, looks int32) *fuse {
	t.Helper()
	f := new(fuse)
	f.Context, f.cancel = context.WithCancel(t.Context())
	f.looks.Store(looks)
	return f
}

func (f *fuse) Done() <-chan struct{} {
	if f.looks.Add(-1) < 0 {
		f.cancel()
	}
	return f.Context.Done()
}

func TestAContextThatEndsLeavesNoHalfOfAChange(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, fakeTime(), action{})
		for looks := range int32(30) {
			name := fmt.Sprint(looks)
			first, second := item{Account: "acme", Key: retry.Key("a" + name), Sequence: name}, item{Key: retry.Key("b" + name), Sequence: name}
			first.Workflow.Name = name
			tx, err := b.DB.BeginTx(t.Context(), nil)
			require.NoError(t, err)
			_, _ = r.queue.EnqueueMany(newFuse(t, looks), tx, first)
			_ = tx.Commit() // as a caller may who only logs the error

			id := r.add(first, second)[0].ID
			tx, err = b.DB.BeginTx(t.Context(), nil)
			require.NoError(t, err)
			_, _ = r.queue.Report(newFuse(t, looks), tx, outbox.AllAccounts(), id, done)
			_ = tx.Commit()

			r.try(first.Key)
			require.Equal(t, outbox.Succeeded, r.try(second.Key).State, "after %d looks", looks)
		}
	})
}

func TestNotBefore(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, fakeTime(), action{})
		at := r.clock.Now().Add(48 * time.Hour)
		r.assertWaits(r.add(item{Key: "k", NotBefore: at}, item{Key: "past", NotBefore: at.Add(-72 * time.Hour)})[0], outbox.WaitNotBefore)
		r.run()
		assert.Equal(t, outbox.Succeeded, r.wait("past").State)
		r.assertWaits(r.try("k"), outbox.WaitNotBefore)
		assert.True(t, at.Equal(r.get("k").NextAt))
		r.clock.Advance(48 * time.Hour)
		assert.True(t, at.Add(24*time.Hour).Equal(r.wait("k").Deadline))
	})
}

type traceKey struct{}

// tracer takes a trace from a context's value, and notes the steps that start.
type tracer struct {
	mu    sync.Mutex
	steps []string
}

func (*tracer) Capture(ctx context.Context) string {
	trace, _ := ctx.Value(traceKey{}).(string)
	return trace
}

func (tr *tracer) Start(ctx context.Context, captured, action, step string) (context.Context, func(error)) {
	return context.WithValue(ctx, traceKey{}, "linked to "+captured), func(err error) {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		tr.steps = append(tr.steps, fmt.Sprint(action, " ", step, " ", captured, " ", err != nil))
	}
}

func TestEachStepIsLinkedToTheTraceOfEnqueue(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		cfg, tr := fakeTime(), new(tracer)
		cfg.Tracer = tr
		r := newRig(t, b, cfg, action{
			Send:     newSender(errNotSent, func(ctx context.Context) any { return outbox.Receipt{Reference: tr.Capture(ctx)} }).send,
			OnSettle: func(context.Context, outbox.Tx, operation, outbox.Record) error { return nil },
		})
		for _, trace := range []string{"first", "repeat"} {
			inTx(t, b, func(tx outbox.Tx) {
				_, err := r.queue.Enqueue(context.WithValue(t.Context(), traceKey{}, trace), tx, "acme", "k", article{})
				require.NoError(t, err)
			})
		}
		assert.Equal(t, "linked to first", r.drive("k").Receipt.Reference)
		assert.Equal(t, []string{"publish send first true", "publish send first false", "publish settle first false"}, tr.steps)
	})
}
