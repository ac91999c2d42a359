package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/operate"
)

type inboxCommands struct {
	List    inboxListCommand    `cmd:"" help:"List keys, those that need a person first."`
	Show    inboxShowCommand    `cmd:"" help:"Show a key, its stored response and its history."`
	Resolve inboxResolveCommand `cmd:"" help:"Record whether an uncertain key's work happened. If not, its next request runs."`
	Prune   inboxPruneCommand   `cmd:"" help:"Delete keys that settled long ago."`
}

type inboxListCommand struct {
	State []string `placeholder:"STATE" help:"Only these states: uncertain, running, released, completed."`
	accountFlags
	pageFlags
}

func (c *inboxListCommand) Run(ctx context.Context, s *session) error {
	states, err := operate.States(c.State, inbox.States())
	if err != nil {
		return err
	}
	box, err := s.inbox(ctx, reading)
	if err != nil {
		return err
	}
	return c.each(s, func(after string, first bool) (string, error) {
		page, err := box.List(ctx, inbox.Filter{States: states, Accounts: c.accounts(), AllAccounts: len(c.Account) == 0, Limit: c.Limit, After: after})
		switch {
		case err != nil:
			return "", err
		case s.json:
			return page.Next, s.out.json(keyPageJSON{each(page.Records, keyOf), orNull(page.Next)})
		case !first: // the heading is out already
		case len(page.Records) == 0:
			s.noMatch("key", c.filter())
		default:
			s.out.row("KEY", "STATE", "AGE", "ACCOUNT", "ACTION")
		}
		for _, r := range page.Records {
			s.out.row(r.Key, r.State, ageOf(r.CreatedAt), r.Account, r.Action)
		}
		return page.Next, nil
	})
}

type keyFlags struct {
	Key     string `arg:"" help:"The key, as inbox list gives it."`
	Account string `required:"" placeholder:"NAME" help:"The key's account."`
}

// inspect opens the inbox, and returns the key that the flags name.
func (f keyFlags) inspect(ctx context.Context, s *session, a access) (box *inbox.Inbox, r inbox.Record, err error) {
	if box, err = s.inbox(ctx, a); err != nil {
		return nil, r, err
	}
	r, err = box.Inspect(ctx, f.Account, operate.Key(f.Key))
	if errors.Is(err, inbox.ErrNotFound) { // show any quotes that came along from a header
		err = fmt.Errorf("%w as exactly %q in the account %q", err, operate.Key(f.Key), f.Account)
	}
	return box, r, err
}

type inboxShowCommand struct{ keyFlags }

func (c *inboxShowCommand) Run(ctx context.Context, s *session) error {
	_, r, err := c.inspect(ctx, s, reading)
	if err != nil {
		return err
	}
	if r = operate.ShownKey(r, s.hidden); s.json {
		return s.out.json(keyDetailOf(r))
	}
	s.out.line("The key is %s. %s", r.State, operate.KeyMeaning(r.State))
	s.out.facts(operate.KeyFacts(r, time.Now()))
	if r.State == inbox.Completed {
		s.out.response(r, s.hidden)
	}
	s.out.timeline(operate.KeyTimeline(r))
	for i, choice := range operate.KeyChoices(r) {
		if i == 0 {
			s.out.heading(actionsHeading)
		}
		s.out.line("  retryctl inbox resolve --%s --revision %d --why '' --account=%s -- %s", choice.Name, r.Revision, shellWord(r.Account), shellWord(string(r.Key)))
		s.out.line("      %s", choice.Consequence)
		if choice.Name == operate.Happened {
			s.out.line("      Give it with --status and --body.")
		}
	}
	return nil
}

func (p *printer) response(r inbox.Record, hidden bool) {
	p.heading("Stored response")
	if r.Response.Status != 0 {
		p.line("  %d %s", r.Response.Status, http.StatusText(r.Response.Status))
	}
	for _, name := range slices.Sorted(maps.Keys(r.Response.Header)) {
		p.line("  %s: %s", name, strings.Join(r.Response.Header[name], ", "))
	}
	if hidden {
		p.block(operate.Hidden)
	} else if body := operate.KeyBody(r); body != "" {
		p.block(body)
	}
}

type inboxResolveCommand struct {
	keyFlags
	verdictFlags
	changeFlags
	Status      filled `placeholder:"CODE" help:"With --happened: the status that repeats get. The default is 200."`
	Body        filled `placeholder:"TEXT" help:"With --happened: the body that repeats get; for a key of inbox.Do, the result as JSON."`
	ContentType filled `placeholder:"TYPE" help:"The type of --body. The default is application/json."`
}

func (c *inboxResolveCommand) Run(ctx context.Context, s *session) error {
	switch {
	case c.NotHappened && cmp.Or(c.Status, c.Body, c.ContentType) != "":
		return usage("--status, --body and --content-type go only with --happened")
	case c.Body == "" && c.ContentType != "":
		return usage("--content-type goes only with --body")
	}
	by, err := c.name()
	if err != nil {
		return err
	}
	box, r, err := c.inspect(ctx, s, writing)
	if err != nil {
		return err
	}
	f := operate.Finding{Choice: c.choice(), Revision: c.Revision, Why: c.Why, Status: string(c.Status), Body: string(c.Body), ContentType: string(c.ContentType)}
	question, err := f.Check(r)
	if err == nil && question != "" {
		err = c.confirmAtTerminal(ctx, s, question)
	}
	if err != nil {
		return err
	}
	if r, err = f.Record(ctx, box, r, by); err != nil {
		return err
	}
	if r = operate.ShownKey(r, s.hidden); s.json {
		return s.out.json(keyDetailOf(r))
	}
	s.out.line("Recorded. The key is %s. %s", r.State, operate.KeyMeaning(r.State))
	return nil
}

type inboxPruneCommand struct{ pruneFlags }

func (c *inboxPruneCommand) Run(ctx context.Context, s *session) error {
	box, err := s.inbox(ctx, writing)
	if err != nil {
		return err
	}
	return c.prune(ctx, s, "key", box)
}
