package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

type showCommand struct {
	ID      operationID `arg:"" optional:"" help:"The operation's ID. Or give its account, action and key."`
	Account string      `and:"identity" placeholder:"NAME" help:"The operation's account."`
	Action  string      `and:"identity" placeholder:"NAME" help:"The operation's action."`
	Key     string      `and:"identity" placeholder:"KEY" help:"The application's key for it."`
}

func (c *showCommand) Run(ctx context.Context, s *session) error {
	id := retry.Key(c.ID)
	if (id == "") == (c.Key == "") {
		return usage("give either an ID, or --account, --action and --key")
	}
	if id == "" {
		id = outbox.ID(c.Account, c.Action, operate.Key(c.Key))
	}
	box, err := s.outbox(ctx, reading)
	if err != nil {
		return err
	}
	r, err := box.Inspect(ctx, outbox.AllAccounts(), id)
	if errors.Is(err, outbox.ErrNotFound) && c.ID == "" {
		return fmt.Errorf("%w with exactly the account %q, action %q and key %q", err, c.Account, c.Action, operate.Key(c.Key))
	}
	if err != nil {
		return err
	}
	r, now := operate.Shown(r, s.hidden), time.Now()
	if s.json {
		return s.out.json(detailOf(r, now))
	}

	s.out.answer(operate.AnswerFor(r, now))
	s.out.facts(operate.Facts(r, now))
	s.out.heading("Payload, version %d", r.Version)
	switch {
	case r.Erased:
		s.out.block("(erased)")
	case s.hidden:
		s.out.block(operate.Hidden)
	default:
		s.out.block(operate.Payload(r.Payload))
	}
	s.out.timeline(operate.Timeline(r))
	s.out.choices(r, now)
	return nil
}

func (p *printer) answer(a operate.Answer) {
	p.line("%s %s", operate.Question, a.Headline)
	p.row(a.Because)
	for _, unknown := range a.Unknown {
		p.row("Still unknown:", unknown)
	}
	p.row("What next:", a.Next)
}

func (p *printer) facts(facts []operate.Fact) {
	p.row()
	for _, f := range facts {
		p.row(f.Label, f.Value)
	}
}

func (p *printer) timeline(events []operate.Event) {
	p.heading("Timeline")
	for _, e := range events {
		if e.Took != "" {
			e.Title += "; took " + e.Took
		}
		if e.At.IsZero() {
			p.row("  now", e.Title)
		} else {
			p.row("  "+operate.Time(e.At), e.Title+"; then "+string(e.State))
		}
		for _, f := range e.Details {
			p.row("", "  "+f.Label+": "+f.Value)
		}
	}
}

const actionsHeading = "Actions (give the same database, and say in --why what you checked)"

// choices prints the commands that r allows, each ready but for its reason, so
// that one pasted by accident changes nothing.
func (p *printer) choices(r outbox.Record, now time.Time) {
	for i, c := range operate.Choices(r) {
		if i == 0 {
			p.heading(actionsHeading)
		}
		command := c.Name + " " + shellWord(string(r.ID))
		if c.Name == operate.Happened || c.Name == operate.NotHappened {
			command = "resolve " + shellWord(string(r.ID)) + " --" + c.Name
		}
		p.line("  retryctl %s --revision %d --why ''", command, r.Revision)
		p.line("      %s", c.Consequence)
		if objection := c.Objection(r, now); objection != "" {
			p.line("      %s Add --force to overrule that.", objection)
		}
	}
}
