package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

// pauseFlags name a pause.
type pauseFlags struct {
	Action oneName `required:"" placeholder:"NAME" help:"The action, in all its versions."`
	Lane   oneName `placeholder:"NAME" help:"Only this lane."`
	accountFlags
	reasonFlags
}

func (f *pauseFlags) open(ctx context.Context, s *session) (*outbox.Outbox, outbox.Pause, error) {
	by, err := f.name()
	if err != nil {
		return nil, outbox.Pause{}, err
	}
	box, err := s.outbox(ctx, writing)
	return box, outbox.Pause{Action: string(f.Action), Accounts: f.scope(), Lane: string(f.Lane), By: by, Why: f.Why}, err
}

func (f *pauseFlags) inWords() string {
	return fmt.Sprintf("action %q%s, in %s", f.Action, f.Lane.inWords("lane"), f.accountFlags.inWords())
}

// inForce returns the pauses that the action has.
func (f *pauseFlags) inForce(ctx context.Context, box *outbox.Outbox) ([]outbox.Paused, error) {
	pauses, err := box.Pauses(ctx, outbox.AllAccounts())
	return slices.DeleteFunc(pauses, func(p outbox.Paused) bool { return p.Action != string(f.Action) }), err
}

// report prints what was done, and the action's pauses.
func (f *pauseFlags) report(s *session, done string, pauses []outbox.Paused) error {
	if s.json {
		return s.out.json(pausesJSON{each(pauses, pauseOf)})
	}
	s.out.line("%s %s.", done, s.secrets.hide(f.inWords()))
	if len(pauses) > 0 {
		s.out.heading("The action's pauses in force")
		s.out.pauses(pauses)
	}
	return nil
}

type pauseCommand struct{ pauseFlags }

func (c *pauseCommand) Run(ctx context.Context, s *session) error {
	box, pause, err := c.open(ctx, s)
	if err != nil {
		return err
	}
	// A pause may come before its operations, but a mistyped name would stop nothing, unseen.
	for _, part := range c.apart() {
		switch found, err := s.anyOperation(ctx, box, part, outbox.Filter{Action: pause.Action, Lane: pause.Lane}, "stored operation"); {
		case err != nil:
			return err
		case !found && slices.ContainsFunc(append([]string{pause.Action, pause.Lane}, part.Account...), connectionString.MatchString):
			return usage("nothing was paused, because a name that no operation has looks like a connection string, which would be stored")
		}
	}
	before, err := c.inForce(ctx, box)
	if err != nil {
		return err
	}
	if err := box.Pause(ctx, pause); err != nil {
		return err
	}
	after, err := c.inForce(ctx, box)
	if err != nil {
		return fmt.Errorf("it is done, but: %w", err)
	}
	done := "Nothing was changed. There is already a pause of"
	for _, p := range after {
		switch {
		case !c.names(p):
		case p.By == pause.By && p.Why == pause.Why && !slices.Contains(before, p):
			done = "Paused"
		default:
			s.note("The pause that %s began at %s stays as it is, with its reason.", p.By, operate.Time(p.Since))
		}
	}
	return c.report(s, done, after)
}

var errNoPause = errors.New("there is no such pause")

type unpauseCommand struct{ pauseFlags }

func (c *unpauseCommand) Run(ctx context.Context, s *session) error {
	box, pause, err := c.open(ctx, s)
	if err != nil {
		return err
	}
	pauses, err := c.inForce(ctx, box)
	if err != nil {
		return err
	}
	for _, part := range c.apart() {
		one := pauseFlags{Action: c.Action, Lane: c.Lane, accountFlags: part}
		if !slices.ContainsFunc(pauses, one.names) {
			return fmt.Errorf("%w of exactly %s, so none was ended; give --action, --account and --lane as retryctl pauses lists them", errNoPause, one.inWords())
		}
	}
	if err := box.Unpause(ctx, pause); err != nil {
		return err
	}
	if pauses, err = c.inForce(ctx, box); err != nil {
		return fmt.Errorf("it is done, but: %w", err)
	}
	return c.report(s, "Ended the pause of", pauses)
}

// names reports whether p is one of the pauses that the flags name.
func (f *pauseFlags) names(p outbox.Paused) bool {
	return p.Action == string(f.Action) && p.Lane == string(f.Lane) && (len(f.Account) == 0 && p.Account == "" || slices.Contains(f.Account, p.Account))
}

type pausesCommand struct{ accountFlags }

func (c *pausesCommand) Run(ctx context.Context, s *session) error {
	box, err := s.outbox(ctx, reading)
	if err != nil {
		return err
	}
	switch pauses, err := box.Pauses(ctx, c.scope()); {
	case err != nil:
		return err
	case s.json:
		return s.out.json(pausesJSON{each(pauses, pauseOf)})
	case len(pauses) == 0:
		s.noMatch("pause", len(c.Account) > 0)
	default:
		s.out.pauses(pauses)
	}
	return nil
}

func (p *printer) pauses(pauses []outbox.Paused) {
	name := func(text string) string {
		if text == "" {
			return "(all)"
		}
		return shellWord(text)
	}
	p.row("ACTION", "ACCOUNT", "LANE", "AGE", "BY", "WHY")
	for _, pause := range pauses {
		p.row(name(pause.Action), name(pause.Account), name(pause.Lane), ageOf(pause.Since), pause.By, operate.Shorten(pause.Why, 200))
	}
}
