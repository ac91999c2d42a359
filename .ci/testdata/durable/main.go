// This program uses the durable module alone: an operation fails once, then succeeds.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/durable/sqlite"
)

func main() {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()

	store, err := sqlite.Open(ctx, "app.db")
	check(err)
	box, err := outbox.New(store, outbox.Config{})
	check(err)
	sends := 0
	queue, err := outbox.Register(box, outbox.Action[string]{
		Name:   "greet",
		Policy: retry.Policy{Backoff: retry.Constant(time.Millisecond)},
		Send: func(context.Context, outbox.Operation[string]) (outbox.Receipt, error) {
			if sends++; sends == 1 {
				return outbox.Receipt{}, retry.NotSent(errors.New("no route"))
			}
			return outbox.Receipt{}, nil
		},
	})
	check(err)

	tx, err := store.DB().BeginTx(ctx, nil)
	check(err)
	_, err = queue.Enqueue(ctx, tx, "acme", "greeting-1", "hello")
	check(err)
	check(tx.Commit())

	go func() { check(box.Run(ctx)) }()
	record, err := queue.Wait(ctx, "acme", "greeting-1")
	check(err)
	if record.State != outbox.Succeeded || record.Attempts != 2 {
		log.Panicf("%v after %d attempts", record.State, record.Attempts)
	}
	fmt.Println("durable:", record.State, "after", record.Attempts, "attempts")
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
