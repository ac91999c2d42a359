package operate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/retry/retry/durable/outbox"
)

// Filter chooses operations, as a person typed it. Names are taken exactly, since
// "acme " is an account of its own. The zero Filter keeps every operation.
type Filter struct {
	States                 []string // for [States]
	Accounts               []string
	Action, Lane, Workflow string
	Unsettled              bool
}

// Read returns f without its accounts, which are for [Operator.Scope].
func (f Filter) Read() (outbox.Filter, error) {
	states, err := States(f.States, outbox.States())
	if err != nil && strings.Contains(strings.ToLower(strings.Join(f.States, ",")), "unsettled") { // listings show it like one
		err = fmt.Errorf("%w; for those that wait for OnSettle, use Filter.Unsettled", err)
	}
	return outbox.Filter{States: states, Action: f.Action, Lane: f.Lane, Workflow: f.Workflow, Unsettled: f.Unsettled}, err
}

// Within gives the names in f, as in " in account acme, action publish", or "" if it has none.
func (f Filter) Within() string { return f.within(nil) }

// Reach is [Filter.Within] for an order, which must also say when it is for every account.
func (o Operator) Reach(f Filter) string {
	switch _, all := o.Accounts.Names(); {
	case len(f.Accounts) > 0:
		return f.Within()
	case all:
		return f.within([]string{"every account"})
	}
	return f.within([]string{"each of your accounts"})
}

func (f Filter) within(parts []string) string {
	if len(f.Accounts) > 0 {
		parts = append(parts, "account "+either(f.accounts()))
	}
	for _, part := range [][2]string{{"action", f.Action}, {"lane", f.Lane}, {"workflow", f.Workflow}} {
		if part[1] != "" {
			parts = append(parts, part[0]+" "+quote(part[1]))
		}
	}
	if parts == nil {
		return ""
	}
	return " in " + strings.Join(parts, ", ")
}

func (f Filter) accounts() []string { return slices.Compact(slices.Sorted(slices.Values(f.Accounts))) }

// NoMatch says that f keeps no operation, lane or the like, and that a name may be mistyped.
func (f Filter) NoMatch(what string) string {
	if f.Within() == "" {
		return "No " + what + " matches."
	}
	return "No " + what + " matches" + f.Within() + ". Names must match exactly, in letter case and spaces too."
}

// apart returns f once for each of its accounts, or f itself if it names none.
func (f Filter) apart() (parts []Filter) {
	if len(f.Accounts) == 0 {
		return []Filter{f}
	}
	for _, name := range f.accounts() {
		f.Accounts = []string{name}
		parts = append(parts, f)
	}
	return parts
}

// Unmatched returns the parts of f that keep no operation. It tries each account
// alone, so that a mistyped one does not hide among the others.
func (o Operator) Unmatched(ctx context.Context, f Filter) (parts []Filter, _ error) {
	which, err := f.Read()
	if err != nil {
		return nil, err
	}
	which.Limit = 1
	for _, part := range f.apart() {
		switch page, err := o.Box.List(ctx, o.Scope(part.Accounts...), which); {
		case err != nil:
			return nil, err
		case len(page.Records) == 0:
			parts = append(parts, part)
		}
	}
	return parts, nil
}
