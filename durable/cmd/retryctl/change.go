package main

import (
	"context"
	"fmt"
	"os/user"
	"slices"
	"strings"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

type operatorFlag struct {
	Operator string `env:"RETRYCTL_OPERATOR" placeholder:"NAME" help:"Your name, for the history. The default is your login."`
}

func (f operatorFlag) name() (string, error) {
	if name := strings.TrimSpace(f.Operator); name != "" {
		return name, nil
	}
	login, err := user.Current()
	if err != nil {
		return "", usage("give your name with --operator: %v", err)
	}
	return login.Username, nil
}

// reasonFlags say who makes a change, and why.
type reasonFlags struct {
	Why string `required:"" placeholder:"REASON" help:"What you checked, for the history."`
	operatorFlag
}

// changeFlags are those of every change to one operation or key.
type changeFlags struct {
	Revision int64 `required:"" placeholder:"N" help:"The revision that show gave. If the record has moved on, nothing is changed."`
	reasonFlags
	yesFlag
}

type verdictFlags struct {
	Happened    bool `xor:"verdict" help:"It took effect."`
	NotHappened bool `xor:"verdict" help:"It had no effect, so let it run again."`
}

// Validate is called by the parser. It looks at the values, so that
// --happened=false cannot pass for --not-happened.
func (f verdictFlags) Validate() error {
	if f.Happened == f.NotHappened {
		return usage("give either --happened or --not-happened")
	}
	return nil
}

func (f verdictFlags) effect() retry.Effect {
	switch {
	case f.Happened:
		return retry.EffectApplied
	case f.NotHappened:
		return retry.EffectNone
	}
	return retry.EffectUnknown
}

// operationChange is what the changes to one operation share.
type operationChange struct {
	ID operationID `arg:"" help:"The operation's ID."`
	changeFlags
}

// apply asks about the named choice, calls change to make it, and prints the result.
func (c *operationChange) apply(ctx context.Context, s *session, choice string, change func(*outbox.Outbox, outbox.Change) (outbox.Record, error)) error {
	by, err := c.name()
	if err != nil {
		return err
	}
	box, err := s.outbox(ctx, writing)
	if err != nil {
		return err
	}
	r, err := box.Inspect(ctx, outbox.AllAccounts(), retry.Key(c.ID))
	if err != nil {
		return err
	}
	if err := c.ask(ctx, s, r, choice); err != nil {
		return err
	}
	if r, err = change(box, outbox.Change{Account: r.Account, ID: r.ID, Revision: c.Revision, By: by, Why: c.Why}); err != nil {
		return err
	}
	if r = s.visible(r); s.json {
		return s.out.json(detailOf(r, time.Now()))
	}
	s.out.line("Recorded. %s is %s, at revision %d.", r.ID, r.State, r.Revision)
	s.out.answer(operate.AnswerFor(r, time.Now()))
	return nil
}

// ask says what follows from a choice, and asks. It leaves to the outbox what that will refuse.
func (c *operationChange) ask(ctx context.Context, s *session, r outbox.Record, choice string) error {
	choices := operate.Choices(r)
	if choice == operate.Drop && r.CancelRequested { // they are then one choice
		choice = operate.NotHappened
	}
	i := slices.IndexFunc(choices, func(c operate.Choice) bool { return c.Name == choice })
	switch {
	case r.Revision != c.Revision:
		return fmt.Errorf("%w: it is at revision %d, not %d, and is %s", outbox.ErrChanged, r.Revision, c.Revision, r.State)
	case i < 0:
		return nil
	}
	what := fmt.Sprintf("The key %q of action %q, in account %q, is %s. %s", r.Key, r.Action, r.Account, r.State, choices[i].Consequence)
	if objection := operate.Objection(r, time.Now()); objection != "" && choices[i].DeniesEffect() {
		what += " " + objection
	}
	if choice != operate.Erase {
		return c.confirmAtTerminal(ctx, s, what)
	}
	s.note("%s", what)
	return c.confirm(ctx, s, "Go ahead and erase it?")
}

type resolveCommand struct {
	verdictFlags
	operationChange
	Reference string `placeholder:"TEXT" help:"With --happened: the receiver's name for it."`
	Force     bool   `help:"With --not-happened: overrule evidence that it happened, or still may."`
}

func (c *resolveCommand) Run(ctx context.Context, s *session) error {
	if c.NotHappened && c.Reference != "" {
		return usage("--reference goes only with --happened")
	}
	choice := operate.NotHappened
	if c.Happened {
		choice = operate.Happened
	}
	return c.apply(ctx, s, choice, func(box *outbox.Outbox, change outbox.Change) (outbox.Record, error) {
		change.Force = c.Force
		return box.Resolve(ctx, change, c.effect(), strings.TrimSpace(c.Reference))
	})
}

type dropCommand struct {
	operationChange
	Force bool `help:"Overrule evidence that it happened, or still may."`
}

func (c *dropCommand) Run(ctx context.Context, s *session) error {
	return c.apply(ctx, s, operate.Drop, func(box *outbox.Outbox, change outbox.Change) (outbox.Record, error) {
		change.Force = c.Force
		return box.Drop(ctx, change)
	})
}

// An order is a method of the outbox that needs nothing but a Change.
type order func(*outbox.Outbox, context.Context, outbox.Change) (outbox.Record, error)

func (c *operationChange) give(ctx context.Context, s *session, choice string, o order) error {
	return c.apply(ctx, s, choice, func(box *outbox.Outbox, change outbox.Change) (outbox.Record, error) {
		return o(box, ctx, change)
	})
}

type settleCommand struct{ operationChange }

func (c *settleCommand) Run(ctx context.Context, s *session) error {
	return c.give(ctx, s, operate.Settle, (*outbox.Outbox).Settle)
}

type eraseCommand struct{ operationChange }

func (c *eraseCommand) Run(ctx context.Context, s *session) error {
	return c.give(ctx, s, operate.Erase, (*outbox.Outbox).Erase)
}
