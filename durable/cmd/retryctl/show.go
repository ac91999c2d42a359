package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

// operationID is an ID in its stored form.
type operationID retry.Key

// UnmarshalText refuses a key or part of an ID, for which "not found" would mislead.
func (id *operationID) UnmarshalText(text []byte) error {
	key, ok := operate.ID(string(text))
	if !ok {
		return errors.New("that is not an operation's ID, which is a UUID; to find one by its key, use show --account --action --key")
	}
	*id = operationID(key)
	return nil
}

// pasted is a key, perhaps with the space that came along when it was copied.
type pasted string

func (p pasted) key() retry.Key { return retry.Key(strings.TrimSpace(string(p))) }

type showCommand struct {
	ID      operationID `arg:"" optional:"" help:"The operation's ID. Or give its account, action and key."`
	Account string      `and:"identity" placeholder:"NAME" help:"The operation's account."`
	Action  string      `and:"identity" placeholder:"NAME" help:"The operation's action."`
	Key     pasted      `and:"identity" placeholder:"KEY" help:"The application's key for it."`
}

func (c *showCommand) Run(ctx context.Context, s *session) error {
	id := retry.Key(c.ID)
	if (id == "") == (c.Key == "") {
		return usage("give either an ID, or --account, --action and --key")
	}
	if id == "" {
		id = outbox.ID(c.Account, c.Action, c.Key.key())
	}
	box, err := s.outbox(ctx, reading)
	if err != nil {
		return err
	}
	r, err := box.Inspect(ctx, outbox.AllAccounts(), id)
	if errors.Is(err, outbox.ErrNotFound) && c.ID == "" {
		return fmt.Errorf("%w with exactly the account %q, action %q and key %q", err, c.Account, c.Action, c.Key.key())
	}
	if err != nil {
		return err
	}
	r, now := s.visible(r), time.Now()
	if s.json {
		return s.out.json(detailOf(r, now))
	}

	s.out.answer(operate.AnswerFor(r, now))
	s.out.row()
	for _, f := range operate.Facts(r, now) {
		s.out.row(f.Label, f.Value)
	}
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
		if objection := operate.Objection(r, now); c.DeniesEffect() && objection != "" {
			p.line("      %s Add --force to overrule that.", objection)
		}
	}
}
