package main

import (
	"context"
	"time"

	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

type countsCommand struct{ filterFlags }

func (c *countsCommand) Run(ctx context.Context, s *session) error {
	filter, err := c.toShow(s)
	if err != nil {
		return err
	}
	box, err := s.outbox(ctx, reading)
	if err != nil {
		return err
	}
	counts, err := box.CountMatching(ctx, c.scope(), filter)
	if err != nil {
		return err
	}
	if s.json {
		return s.out.json(countsJSON{countsOf(counts)})
	}
	var total int64
	s.out.row("STATE", "COUNT", "OLDEST")
	for _, count := range counts {
		oldest := "-"
		if total += count.Count; count.Count > 0 {
			oldest = operate.Age(count.Oldest)
		}
		s.out.row(count.State, operate.Count(count), oldest)
	}
	if err := s.out.flush(); err != nil { // the notes go below the table
		return err
	}
	if total == 0 && c.named() {
		s.noMatch("operation", true)
	}
	if n := operate.Unsettled(counts); n > 0 {
		s.note("Of those in a final state, %d still wait for OnSettle: see list --unsettled.", n)
	}
	if late := operate.Late(overdue(counts)); late != "" {
		s.note("Work is overdue by %s. Check that a worker is running for each version in retryctl actions.", late)
	}
	return nil
}

func overdue(counts []outbox.Count) (longest time.Duration) {
	for _, c := range counts {
		longest = max(longest, c.Overdue)
	}
	return longest
}

type actionsCommand struct{ accountFlags }

func (c *actionsCommand) Run(ctx context.Context, s *session) error {
	box, err := s.outbox(ctx, reading)
	if err != nil {
		return err
	}
	actions, err := box.Actions(ctx, c.scope())
	switch {
	case err != nil:
		return err
	case s.json:
		return s.out.json(actionsJSON{each(actions, actionOf)})
	case len(actions) == 0:
		s.noMatch("unsettled operation", len(c.Account) > 0)
		return nil
	}
	s.out.row("VERSION", "UNCERTAIN", "BLOCKED", "SENDING", "ACCEPTED", "PENDING", "UNSETTLED", "OVERDUE", "ACTION")
	for _, a := range actions {
		cells := []any{a.Version}
		for _, count := range a.Counts {
			cells = append(cells, operate.Count(count))
		}
		s.out.row(append(cells, orDash(operate.Late(overdue(a.Counts))), a.Action)...)
	}
	return nil
}

func orDash(cell string) string {
	if cell == "" {
		return "-"
	}
	return cell
}
