package main

import (
	"context"
	"os/user"
	"strings"
	"time"

	"github.com/alecthomas/kong"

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

// operator opens the outbox for the person who gave the flags.
func (f reasonFlags) operator(ctx context.Context, s *session) (o operate.Operator, err error) {
	if o.Name, err = f.name(); err != nil {
		return o, err
	}
	o.Accounts = outbox.AllAccounts()
	o.Box, err = s.outbox(ctx, writing)
	return o, err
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

func (f verdictFlags) choice() string {
	if f.Happened {
		return operate.Happened
	}
	return operate.NotHappened
}

// operationChange is what the changes to one operation share.
type operationChange struct {
	ID operationID `arg:"" help:"The operation's ID."`
	changeFlags
}

// Run takes the choice from the name of the command.
func (c *operationChange) Run(ctx context.Context, s *session, line *kong.Context) error {
	return c.give(ctx, s, operate.Order{Choice: line.Selected().Name})
}

// give completes an order from the flags, asks about it, gives it, and prints the result.
func (c *operationChange) give(ctx context.Context, s *session, order operate.Order) error {
	order.Revision, order.Why = c.Revision, c.Why
	o, err := c.operator(ctx, s)
	if err != nil {
		return err
	}
	r, err := o.Box.Inspect(ctx, o.Accounts, retry.Key(c.ID))
	if err != nil {
		return err
	}
	question, err := order.Check(r, time.Now())
	switch {
	case err != nil, question == "":
	case order.Choice == operate.Erase:
		s.note("%s", question)
		err = c.confirm(ctx, s, "Go ahead and erase it?")
	default:
		err = c.confirmAtTerminal(ctx, s, question)
	}
	if err != nil {
		return err
	}
	if r, err = o.Give(ctx, r, order); err != nil {
		return err
	}
	if r = operate.Shown(r, s.hidden); s.json {
		return s.out.json(detailOf(r, time.Now()))
	}
	s.out.line("Recorded. %s is %s, at revision %d.", r.ID, r.State, r.Revision)
	s.out.answer(operate.AnswerFor(r, time.Now()))
	return nil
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
	return c.give(ctx, s, operate.Order{Choice: c.choice(), Reference: c.Reference, Force: c.Force})
}

type dropCommand struct {
	operationChange
	Force bool `help:"Overrule evidence that it happened, or still may."`
}

func (c *dropCommand) Run(ctx context.Context, s *session) error {
	return c.give(ctx, s, operate.Order{Choice: operate.Drop, Force: c.Force})
}
