package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/durable/postgres"
	"github.com/retry/retry/durable/sqlite"
)

// database is an empty SQLite file or PostgreSQL schema.
type database struct {
	path  string
	std   *sql.DB // set by the contender that opens path
	pool  *pgxpool.Pool
	close func()
}

func openDatabase(ctx context.Context, store string) *database {
	db := new(database)
	if store == "sqlite" {
		dir := must(os.MkdirTemp("", "outboxbench"))
		db.path = filepath.Join(dir, "bench.db")
		db.close = func() { check(db.std.Close()); check(os.RemoveAll(dir)) }
		return db
	}
	schema := "bench_" + strings.ToLower(rand.Text())
	config := must(pgxpool.ParseConfig(os.Getenv("RETRY_TEST_POSTGRES")))
	config.MaxConns, config.ConnConfig.RuntimeParams["search_path"] = 16, schema
	db.pool = must(pgxpool.NewWithConfig(ctx, config))
	db.exec(ctx, "CREATE SCHEMA "+schema)
	db.close = func() { db.exec(ctx, "DROP SCHEMA "+schema+" CASCADE"); db.pool.Close() }
	return db
}

func (db *database) exec(ctx context.Context, query string) {
	if db.pool != nil {
		must(db.pool.Exec(ctx, query))
	} else {
		must(db.std.ExecContext(ctx, query))
	}
}

func (db *database) holds(ctx context.Context, condition string) (yes bool) {
	if db.pool != nil {
		check(db.pool.QueryRow(ctx, "SELECT "+condition).Scan(&yes))
	} else {
		check(db.std.QueryRowContext(ctx, "SELECT "+condition).Scan(&yes))
	}
	return yes
}

func (db *database) transact(ctx context.Context, run func(tx any)) {
	if db.pool != nil {
		check(pgx.BeginFunc(ctx, db.pool, func(tx pgx.Tx) error { run(tx); return nil }))
		return
	}
	tx := must(db.std.BeginTx(ctx, nil))
	run(tx)
	check(tx.Commit())
}

// pollInterval is both contenders'.
const pollInterval = 20 * time.Millisecond

type noop struct{ N int }

func (noop) Kind() string { return "noop" }

// enqueuer adds the operation numbered n.
type enqueuer func(tx any, n int)

// contender is a queue under measurement.
type contender struct {
	*database
	enqueue enqueuer                   // with the settings that are quickest for enqueueing
	beside  enqueuer                   // through the client that runs the workers
	apart   enqueuer                   // through another, as another process would
	load    func(tx any, from, to int) // the quickest way to a backlog; not timed
	start   func(work func()) (stop func())
	idle    string // the SQL condition that every result is stored
	outbox  *outbox.Outbox
}

func openOutbox(ctx context.Context, db *database) contender {
	var store outbox.Store
	if db.pool != nil {
		store = must(postgres.Open(ctx, db.pool))
	} else {
		file := must(sqlite.Open(ctx, db.path))
		store, db.std = file, file.DB()
	}
	var work func()
	client := func() (*outbox.Outbox, enqueuer) {
		o := must(outbox.New(store, outbox.Config{Workers: *workers, PollInterval: pollInterval}))
		queue := must(outbox.Register(o, outbox.Action[noop]{
			Name: "noop", KeyRetention: 24 * time.Hour,
			Send: func(context.Context, outbox.Operation[noop]) (outbox.Receipt, error) {
				work()
				return outbox.Receipt{}, nil
			},
		}))
		return o, func(tx any, n int) {
			must(queue.Enqueue(ctx, tx, fmt.Sprint("account-", n%100), retry.Key(fmt.Sprint("key-", n)), noop{n}))
		}
	}
	o, beside := client()
	_, apart := client()

	c := contender{
		database: db, outbox: o, enqueue: apart, beside: beside, apart: apart,
		idle: "(SELECT min(seq) FROM retry_outbox_status WHERE state = 'sending') IS NULL",
	}
	c.load = func(tx any, from, to int) {
		for n := from; n < to; n++ {
			c.enqueue(tx, n)
		}
	}
	c.start = func(w func()) func() {
		work = w
		ctx, cancel := context.WithCancel(ctx)
		stopped := make(chan error)
		go func() { stopped <- o.Run(ctx) }()
		return func() { cancel(); check(<-stopped) }
	}
	return c
}

func openRiver(ctx context.Context, db *database) contender {
	if db.pool != nil {
		return newRiver(ctx, db, riverpgxv5.New(db.pool))
	}
	db.std = must(sql.Open("sqlite", "file:"+db.path+"?_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"))
	db.std.SetMaxOpenConns(1) // as River advises
	return newRiver(ctx, db, riversqlite.New(db.std))
}

func newRiver[Tx any](ctx context.Context, db *database, driver riverdriver.Driver[Tx]) contender {
	quiet := slog.New(slog.DiscardHandler)
	must(must(rivermigrate.New(driver, &rivermigrate.Config{Logger: quiet})).Migrate(ctx, rivermigrate.DirectionUp, nil))

	var work func()
	kinds := river.NewWorkers()
	river.AddWorker(kinds, river.WorkFunc(func(context.Context, *river.Job[noop]) error { work(); return nil }))
	client := must(river.NewClient(driver, &river.Config{
		Logger: quiet, Workers: kinds, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: *workers}},
		// Its default cooldown of 100ms would cap both its rate and its promptness.
		FetchCooldown: river.FetchCooldownMin, FetchPollInterval: pollInterval,
	}))
	through := func(client *river.Client[Tx]) enqueuer {
		return func(tx any, n int) { must(client.InsertTx(ctx, tx.(Tx), noop{n}, nil)) }
	}
	return contender{
		database: db,
		idle:     "(SELECT min(priority) FROM river_job WHERE state = 'running') IS NULL",
		// The cooldown also spaces its notifications, so the default enqueues faster.
		enqueue: through(must(river.NewClient(driver, &river.Config{Logger: quiet}))),
		beside:  through(client),
		apart:   through(must(river.NewClient(driver, &river.Config{Logger: quiet, FetchCooldown: river.FetchCooldownMin}))),
		load: func(tx any, from, to int) {
			var jobs []river.InsertManyParams
			for n := from; n < to; n++ {
				jobs = append(jobs, river.InsertManyParams{Args: noop{n}})
			}
			must(client.InsertManyFastTx(ctx, tx.(Tx), jobs))
		},
		start: func(w func()) func() {
			work = w
			check(client.Start(ctx))
			return func() { check(client.Stop(ctx)) }
		},
	}
}
