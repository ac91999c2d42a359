package main

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/retry/retry/durable/internal/operate"
)

type pruneFlags struct {
	OlderThan age `required:"" placeholder:"AGE" help:"How long a record must have been settled, such as 30d. A pruned key runs again, so cover the latest possible repeat."`
	yesFlag
}

// pruner is an outbox or an inbox.
type pruner interface {
	Prunable(ctx context.Context, age time.Duration) (int, func(context.Context, func(deleted int)) (int, error), error)
}

// prune takes the word for one of box's records.
func (f pruneFlags) prune(ctx context.Context, s *session, record string, box pruner) error {
	n, prune, err := box.Prunable(ctx, time.Duration(f.OlderThan))
	if err != nil {
		return err
	}
	several, old := operate.Several(int64(n), record, record+"s"), "settled more than "+operate.Span(time.Duration(f.OlderThan))+" ago"
	deleted := 0
	if n > 0 {
		s.note("%s %s, counting every account. There is no undo, and a key that is deleted runs again if anyone repeats it.", several, old)
		if err := f.confirm(ctx, s, "Go ahead and delete "+several+"?"); err != nil {
			return err
		}
		report := s.progress()
		deleted, err = prune(ctx, func(deleted int) { report("Deleted %s so far.", humanize.Comma(int64(deleted))) })
	}
	switch {
	case err != nil:
		return fmt.Errorf("stopped after deleting %d; it is safe to run again: %w", deleted, err)
	case s.json:
		return s.out.json(pruneJSON{deleted})
	case n == 0:
		s.out.line("Nothing was deleted: no %s %s.", record, old)
	default:
		s.out.line("Deleted %s that %s.", operate.Several(int64(deleted), record, record+"s"), old)
	}
	return nil
}

type pruneCommand struct{ pruneFlags }

func (c *pruneCommand) Run(ctx context.Context, s *session) error {
	box, err := s.outbox(ctx, writing)
	if err != nil {
		return err
	}
	return c.prune(ctx, s, "operation", box)
}
