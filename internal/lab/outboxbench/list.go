package main

import (
	"context"
	"fmt"
	"time"

	"github.com/retry/retry/durable/outbox"
)

// listing times an operator's queries on many records.
func (b bench) listing(ctx context.Context) {
	db := openDatabase(ctx, b.store)
	defer db.close()
	fill(ctx, db, 2, *stored, 100, "false")
	o := must(outbox.New(openStore(ctx, db), outbox.Config{}))
	must(outbox.Register(o, outbox.Action[noop]{Name: "noop", Send: new(openedOutbox).send}))
	db.vacuum(ctx)

	all, few := outbox.AllAccounts(), outbox.Accounts("account-1", "account-2", "account-3")
	deep := outbox.Filter{After: fmt.Sprint("succeeded.", *stored/2)}
	for _, query := range []struct {
		name string
		run  func()
	}{
		{"first page", func() { must(o.List(ctx, all, outbox.Filter{})) }},
		{"a page halfway, 3 accounts", func() { must(o.List(ctx, few, deep)) }},
		{"an action with no records", func() { must(o.List(ctx, all, outbox.Filter{Action: "other"})) }},
		{"counts", func() { must(o.Counts(ctx, all)) }},
		{"counts, 3 accounts", func() { must(o.Counts(ctx, few)) }},
		{"Measure", func() { check(o.Measure(ctx, func(string, int64, time.Duration) {})) }},
	} {
		if !wanted(query.name, ours) {
			continue
		}
		var times sample
		for range 9 {
			began := time.Now()
			query.run()
			times = append(times, time.Since(began).Seconds()*1000)
		}
		b.printf(query.name, "%v ms on %d records", times, *stored)
	}
}
