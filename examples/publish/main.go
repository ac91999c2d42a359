// Command publish shows an operation outliving a lost reply and a restart, on
// SQLite and a receiver on loopback.
//
//	go run ./examples/publish
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/outbox"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "publish")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "app.db")

	remote := newReceiver()
	server := httptest.NewServer(remote)
	defer server.Close()

	fmt.Println("1. The reply is lost, and the worker restarts")
	if err := withApp(ctx, path, server.URL, func(a *app) error { return loseTheReply(ctx, a) }); err != nil {
		return err
	}
	fmt.Println("   the worker stops; a new one opens the same file")
	return withApp(ctx, path, server.URL, func(a *app) error {
		ctx, stop := context.WithCancel(ctx)
		stopped := make(chan error)
		go func() { stopped <- a.outbox.Run(ctx) }()
		err := errors.Join(finishPublishing(ctx, a, remote), pollToTheEnd(ctx, a), reconcile(ctx, a, remote))
		stop()
		return errors.Join(err, <-stopped)
	})
}

func loseTheReply(ctx context.Context, a *app) error {
	if err := a.saveDraft(ctx, 84, 12); err != nil {
		return err
	}
	if err := a.publish(ctx, 84); err != nil {
		return err
	}
	fmt.Println("   enqueued:", a.describe(ctx, 84))
	if err := a.saveDraft(ctx, 84, 13); err != nil {
		return err
	}
	fmt.Println("   edited:  ", a.describe(ctx, 84))

	record, err := a.posts.Step(ctx, account, "article-84-revision-12") // one attempt, and no more
	fmt.Printf("   attempt 1 gets no reply: %s, effect %s\n", record.State, record.Effect)
	return err
}

func finishPublishing(ctx context.Context, a *app, remote *receiver) error {
	record, err := a.posts.Wait(ctx, account, "article-84-revision-12")
	if err != nil {
		return err
	}
	fmt.Printf("   attempt %d carries the same key: %s, as %s\n", record.Attempts, record.State, record.Receipt.Reference)
	fmt.Println("   settled: ", a.describe(ctx, 84))
	fmt.Println("   the receiver published:", remote.done("post"))
	return nil
}

func pollToTheEnd(ctx context.Context, a *app) error {
	fmt.Println("2. A 202 is polled to its end")
	record, err := a.submit(ctx, a.exports, "export-84-12", revision{84, 12})
	for _, entry := range record.History {
		fmt.Printf("   %s: %s, %s\n", entry.Step, entry.State, entry.Reference)
	}
	return err
}

func reconcile(ctx context.Context, a *app, remote *receiver) error {
	fmt.Println("3. A receiver with no keys loses its reply")
	record, err := a.submit(ctx, a.newsletters, "newsletter-84-12", revision{84, 12})
	if err != nil {
		return err
	}
	fmt.Printf("   %s, because %s\n", record.State, record.Reason.Explain())

	record, err = a.outbox.Resolve(ctx, outbox.Change{
		Account: account, ID: record.ID, Revision: record.Revision,
		By: "on-call", Why: "it is in the mailer's log",
	}, retry.EffectApplied, "")
	fmt.Printf("   an operator finds it in the mailer's log: %s, after %d attempt\n", record.State, record.Attempts)
	fmt.Println("   the receiver mailed:", remote.done("newsletter"))
	return err
}
