package main

import (
	"context"
	"database/sql"
	"log/slog"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
)

// riverSetup describes a River client and its jobs.
type riverSetup struct {
	workers int
	unique  bool // by their arguments, as the outbox's operations are by their keys
}

func (s riverSetup) contender(ctx context.Context, db *database) contender {
	if db.pool != nil {
		return newRiver(ctx, s, db, riverpgxv5.New(db.pool))
	}
	db.std = must(sql.Open("sqlite", "file:"+db.path+"?_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"))
	db.std.SetMaxOpenConns(1) // as River advises
	return newRiver(ctx, s, db, riversqlite.New(db.std))
}

func newRiver[Tx any](ctx context.Context, s riverSetup, db *database, driver riverdriver.Driver[Tx]) contender {
	quiet := slog.New(slog.DiscardHandler)
	must(must(rivermigrate.New(driver, &rivermigrate.Config{Logger: quiet})).Migrate(ctx, rivermigrate.DirectionUp, nil))

	var work func()
	kinds := river.NewWorkers()
	river.AddWorker(kinds, river.WorkFunc(func(context.Context, *river.Job[noop]) error { work(); return nil }))
	client := must(river.NewClient(driver, &river.Config{
		Logger: quiet, Workers: kinds, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: s.workers}},
		// Its default cooldown of 100ms would cap both its rate and its promptness.
		FetchCooldown: river.FetchCooldownMin, FetchPollInterval: *poll,
	}))
	// The cooldown also spaces its notifications, so the default enqueues faster.
	inserter := must(river.NewClient(driver, &river.Config{Logger: quiet}))
	opts := &river.InsertOpts{UniqueOpts: river.UniqueOpts{ByArgs: s.unique}}
	through := func(client *river.Client[Tx]) enqueuer {
		return func(tx any, n int) { must(client.InsertTx(ctx, tx.(Tx), noop{N: n}, opts)) }
	}
	return contender{
		database: db,
		enqueue:  through(inserter),
		beside:   through(client),
		apart:    through(must(river.NewClient(driver, &river.Config{Logger: quiet, FetchCooldown: river.FetchCooldownMin}))),
		batch:    func(tx any, from, to int) { must(inserter.InsertManyTx(ctx, tx.(Tx), jobs(from, to, opts))) },
		load:     func(tx any, from, to int) { must(client.InsertManyFastTx(ctx, tx.(Tx), jobs(from, to, opts))) },
		idle: func() bool {
			return db.holds(ctx, "(SELECT min(priority) FROM river_job WHERE state = 'running') IS NULL")
		},
		start: func(w func()) func() {
			work = w
			check(client.Start(ctx))
			return func() { check(client.Stop(ctx)) }
		},
	}
}

func jobs(from, to int, opts *river.InsertOpts) []river.InsertManyParams {
	list := make([]river.InsertManyParams, 0, to-from)
	for n := from; n < to; n++ {
		list = append(list, river.InsertManyParams{Args: noop{N: n}, InsertOpts: opts})
	}
	return list
}
