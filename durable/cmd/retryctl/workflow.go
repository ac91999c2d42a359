package main

import (
	"context"
	"fmt"
	"time"

	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

type workflowCommand struct {
	Workflow filled `arg:"" help:"The workflow's name."`
	Account  filled `required:"" placeholder:"NAME" help:"The workflow's account."`
	pageFlags
}

func (c *workflowCommand) Run(ctx context.Context, s *session) error {
	box, err := s.outbox(ctx, reading)
	if err != nil {
		return err
	}
	return c.each(s, func(after string, first bool) (string, error) {
		page, err := box.List(ctx, outbox.Accounts(string(c.Account)), outbox.Filter{Workflow: string(c.Workflow), Limit: c.Limit, After: after})
		switch {
		case err != nil:
			return "", err
		case first && len(page.Records) == 0:
			return "", fmt.Errorf("%w in exactly the workflow %q of the account %q", outbox.ErrNotFound, c.Workflow, c.Account)
		case s.json: // each operation has its workflow's budget
			return page.Next, s.out.json(s.pageOf(page))
		case first:
			s.out.line("Its budget: %s.", operate.Budget(page.Records[0], time.Now()))
			s.out.row()
		}
		s.out.operations(page.Records, first)
		return page.Next, nil
	})
}
