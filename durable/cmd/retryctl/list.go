package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/retry/retry/durable/internal/wording"
	"github.com/retry/retry/durable/outbox"
)

type accountFlags struct {
	Account []string `sep:"none" placeholder:"NAME" help:"Only this account. Repeat it for more."`
}

// Validate is called by the parser. An unset variable in a script must not read as "all is well".
func (f accountFlags) Validate() error {
	if slices.ContainsFunc(f.Account, func(name string) bool { return strings.TrimSpace(name) == "" }) {
		return usage("--account is empty; give a name, or leave it out for every account")
	}
	return nil
}

func (f accountFlags) scope() outbox.Scope {
	if len(f.Account) == 0 {
		return outbox.AllAccounts()
	}
	return outbox.Accounts(f.Account...)
}

type pageFlags struct {
	Limit int    `default:"50" help:"Records on a page, up to 1000."`
	After string `placeholder:"CURSOR" help:"Go on from the page that gave this cursor."`
	All   bool   `help:"Print every page. With --json, each is one line."`
}

// Validate is called by the parser.
func (f pageFlags) Validate() error {
	if f.Limit < 1 || f.Limit > 1000 {
		return usage("--limit is %d; want 1 to 1000, and --all for every page", f.Limit)
	}
	return nil
}

// each calls page with the cursor of each page that was asked for.
func (f pageFlags) each(s *session, page func(after string, first bool) (next string, err error)) error {
	for after, first := strings.TrimSpace(f.After), true; ; first = false {
		var err error
		if after, err = page(after, first); err != nil {
			return err
		}
		if err := s.out.flush(); err != nil || after == "" {
			return err
		}
		if !f.All {
			if !s.json {
				s.note("There are more: add --all, or --after %s", after)
			}
			return nil
		}
	}
}

type listCommand struct {
	State []string `placeholder:"STATE" help:"Only these states: uncertain, blocked, sending, accepted, pending, failed, cancelled, succeeded."`
	accountFlags
	Action string `placeholder:"NAME" help:"Only this action."`
	pageFlags
}

// Validate is called by the parser.
func (c *listCommand) Validate() error {
	return errors.Join(c.accountFlags.Validate(), c.pageFlags.Validate())
}

func (c *listCommand) Run(ctx context.Context, s *session) error {
	states, err := stateFlag(c.State, outbox.States())
	if err != nil {
		return err
	}
	box, err := s.outbox(ctx)
	if err != nil {
		return err
	}
	return c.each(s, func(after string, first bool) (string, error) {
		page, err := box.List(ctx, c.scope(), outbox.Filter{States: states, Action: c.Action, Limit: c.Limit, After: after})
		switch {
		case err != nil:
			return "", err
		case s.json:
			return page.Next, s.out.json(operationPageJSON{each(page.Records, summaryOf), orNull(page.Next)})
		case !first: // the heading is out already
		case len(page.Records) == 0:
			s.noMatch("operation", len(c.Account) > 0 || c.Action != "")
		default:
			s.out.row("ID", "STATE", "REASON", "AGE", "ATTEMPTS", "ACCOUNT", "ACTION", "KEY")
		}
		for _, r := range page.Records {
			s.out.row(r.ID, r.State, r.Reason, ageOf(r.CreatedAt), r.Attempts, r.Account, r.Action, r.Key)
		}
		return page.Next, nil
	})
}

// stateFlag reads --state. An unset variable in a script must not widen it to every state.
func stateFlag[S ~string](values []string, known []S) ([]S, error) {
	states, err := wording.States(values, known)
	switch {
	case err != nil:
		return nil, usage("%v", err)
	case values != nil && len(states) == 0:
		return nil, usage("--state is empty; give a state, or leave it out for all")
	}
	return states, nil
}

func (s *session) noMatch(what string, named bool) {
	if named {
		s.note("No %s matches. Names must match exactly, in letter case and spaces too.", what)
	} else {
		s.note("No %s matches.", what)
	}
}

func ageOf(t time.Time) string { return wording.Age(time.Since(t)) }

type countsCommand struct{ accountFlags }

func (c *countsCommand) Run(ctx context.Context, s *session) error {
	box, err := s.outbox(ctx)
	if err != nil {
		return err
	}
	counts, err := box.Counts(ctx, c.scope())
	if err != nil {
		return err
	}
	if s.json {
		return s.out.json(countsOf(counts))
	}
	s.out.row("STATE", "COUNT", "OLDEST")
	for _, count := range counts {
		oldest := "-"
		if count.Count > 0 {
			oldest = wording.Age(count.Oldest)
		}
		s.out.row(count.State, wording.Count(count), oldest)
	}
	return nil
}
