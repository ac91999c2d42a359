package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/durable/postgres"
	"github.com/retry/retry/durable/sqlite"
)

// A shape changes the operation numbered n, which is otherwise in one of 100 accounts.
type shape func(n int, item *outbox.Item[noop])

func inAccounts(accounts int) shape {
	return func(n int, item *outbox.Item[noop]) { item.Account = fmt.Sprint("account-", n%accounts) }
}

func (s shape) item(n int) outbox.Item[noop] {
	item := outbox.Item[noop]{Account: fmt.Sprint("account-", n%100), Key: retry.Key(fmt.Sprint("key-", n)), Payload: noop{N: n}}
	s(n, &item)
	return item
}

func (s shape) loader(ctx context.Context, queue *outbox.Queue[noop]) loader {
	return func(tx any, from, to int) {
		items := make([]outbox.Item[noop], 0, to-from)
		for n := from; n < to; n++ {
			items = append(items, s.item(n))
		}
		must(queue.EnqueueMany(ctx, tx, items...))
	}
}

// hangs begins the accounts whose receivers never answer. Their sends do not count as work.
const hangs = "hangs"

// outboxSetup describes an outbox and its operations.
type outboxSetup struct {
	shape  shape
	config outbox.Config
	policy retry.Policy
}

func tuned(workers int, s shape) outboxSetup {
	return outboxSetup{shape: s, config: outbox.Config{Workers: workers, PollInterval: *poll}}
}

// openedOutbox is a contender, with what only the outbox has.
type openedOutbox struct {
	contender
	outbox   *outbox.Outbox
	queue    *outbox.Queue[noop]
	work     func()
	stopping <-chan struct{}
	timedOut sync.Map // its keys are accounts
}

// openStore brings the schema up to date.
func openStore(ctx context.Context, db *database) outbox.Store {
	if db.pool != nil {
		return must(postgres.Open(ctx, db.pool))
	}
	file := must(sqlite.Open(ctx, db.path))
	db.std = file.DB()
	return file
}

func (s outboxSetup) contender(ctx context.Context, db *database) contender {
	return s.open(ctx, db).contender
}

func (s outboxSetup) open(ctx context.Context, db *database) *openedOutbox {
	store, c := openStore(ctx, db), new(openedOutbox)
	action := outbox.Action[noop]{
		Name: "noop", KeyRetention: 24 * time.Hour, Policy: s.policy, Send: c.send,
		Lane: func(op outbox.Operation[noop]) string { return op.Payload.Lane },
	}
	client := func() (*outbox.Outbox, *outbox.Queue[noop], enqueuer) {
		o := must(outbox.New(store, s.config))
		queue := must(outbox.Register(o, action))
		return o, queue, func(tx any, n int) {
			item := s.shape.item(n)
			must(queue.Enqueue(ctx, tx, item.Account, item.Key, item.Payload))
		}
	}
	o, queue, beside := client()
	_, _, apart := client()
	load := s.shape.loader(ctx, queue)
	c.outbox, c.queue, c.contender = o, queue, contender{
		database: db, enqueue: apart, beside: beside, apart: apart, batch: load, load: load,
		idle: func() bool {
			return db.holds(ctx, "(SELECT min(seq) FROM retry_outbox_status WHERE state = 'sending') IS NULL")
		},
		start: func(work func()) func() {
			ctx, cancel := context.WithCancel(ctx)
			c.work, c.stopping = work, ctx.Done()
			stopped := make(chan error)
			go func() { stopped <- o.Run(ctx) }()
			return func() { cancel(); check(<-stopped) }
		},
	}
	return c
}

func (c *openedOutbox) send(ctx context.Context, op outbox.Operation[noop]) (outbox.Receipt, error) {
	if !strings.HasPrefix(op.Account, hangs) {
		c.work()
		return outbox.Receipt{}, nil
	}
	select {
	case <-c.stopping:
	case <-ctx.Done():
		c.timedOut.Store(op.Account, true)
	}
	return outbox.Receipt{}, ctx.Err()
}

// stepped opens an outbox that has no Run: goroutines call Step for each of n operations.
func (s outboxSetup) stepped(goroutines, n int) opener {
	return func(ctx context.Context, db *database) contender {
		c := s.open(ctx, db)
		c.start = func(work func()) func() {
			c.work = work
			var group sync.WaitGroup
			var taken atomic.Int64
			for range goroutines {
				group.Go(func() {
					for i := int(taken.Add(1)); i <= n; i = int(taken.Add(1)) {
						item := s.shape.item(i - 1)
						for must(c.queue.Step(ctx, item.Account, item.Key)).Next != "" {
							time.Sleep(time.Millisecond)
						}
					}
				})
			}
			return group.Wait
		}
		return c.contender
	}
}
