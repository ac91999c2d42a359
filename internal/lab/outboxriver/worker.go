// Package outboxriver shows River scheduling the outbox's steps, in place of
// Outbox.Run. River decides when and where; the outbox decides whether.
package outboxriver

import (
	"context"
	"time"

	"github.com/riverqueue/river"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/outbox"
)

// StepArgs names an operation. The payload stays in the outbox.
type StepArgs struct {
	Account string
	Key     retry.Key
}

// Kind implements river.JobArgs.
func (StepArgs) Kind() string { return "publish_step" }

// StepWorker takes one step of an operation each time that River runs its job.
type StepWorker struct {
	river.WorkerDefaults[StepArgs]
	Queue *outbox.Queue[string]
}

// Work implements river.Worker.
func (w *StepWorker) Work(ctx context.Context, job *river.Job[StepArgs]) error {
	record, err := w.Queue.Step(ctx, job.Args.Account, job.Args.Key)
	if err != nil || record.Next == "" {
		return err // it is settled or needs a person, or the database failed
	}
	return river.JobSnooze(max(time.Until(record.NextAt), 0))
}
