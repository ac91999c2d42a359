package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/retry/retry/durable/internal/operate"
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

// apart returns one accountFlags for each account, or f itself if it names none.
func (f accountFlags) apart() []accountFlags {
	if len(f.Account) == 0 {
		return []accountFlags{f}
	}
	names := slices.Compact(slices.Sorted(slices.Values(f.Account)))
	return each(names, func(name string) accountFlags { return accountFlags{[]string{name}} })
}

// inWords names the accounts, in quotes that show a stray space.
func (f accountFlags) inWords() string {
	if len(f.Account) == 0 {
		return "every account"
	}
	return "account " + strings.Join(each(f.Account, func(name string) string { return fmt.Sprintf("%q", name) }), ", ")
}

// oneName is the value of a flag that narrows a command to one name.
type oneName string

// UnmarshalText keeps an unset variable in a script from widening the command, and a second name from replacing the first.
func (n *oneName) UnmarshalText(text []byte) error {
	switch {
	case strings.TrimSpace(string(text)) == "":
		return errors.New("it is empty; give a name")
	case *n != "" && *n != oneName(text):
		return errors.New("it takes one name; run the command once for each")
	}
	*n = oneName(text)
	return nil
}

// inWords returns a clause such as `, lane "eu"`, or "" for no name.
func (n oneName) inWords(what string) string {
	if n == "" {
		return ""
	}
	return fmt.Sprintf(", %s %q", what, n)
}

// filterFlags choose operations.
type filterFlags struct {
	State []string `placeholder:"STATE" help:"Only these states: uncertain, blocked, sending, accepted, pending, failed, cancelled, succeeded."`
	accountFlags
	Action   []string `sep:"none" placeholder:"NAME" help:"Only this action."` // a list, so that a change can refuse an empty or a second one
	Lane     oneName  `placeholder:"NAME" help:"Only this lane."`
	Workflow oneName  `placeholder:"NAME" help:"Only this workflow."`
}

func (f *filterFlags) filter() (outbox.Filter, error) {
	states, err := stateFlag(f.State, outbox.States())
	if err != nil && strings.Contains(strings.ToLower(strings.Join(f.State, ",")), "unsettled") { // list and actions print it like one
		err = fmt.Errorf("%w; for those that wait for OnSettle, use list --unsettled", err)
	}
	filter := outbox.Filter{States: states, Lane: string(f.Lane), Workflow: string(f.Workflow)}
	if len(f.Action) > 0 {
		filter.Action = f.Action[len(f.Action)-1]
	}
	return filter, err
}

// toShow is filter for a command that changes nothing. The last --action counts.
func (f *filterFlags) toShow(s *session) (outbox.Filter, error) {
	filter, err := f.filter()
	if slices.ContainsFunc(f.Action, func(name string) bool { return name != filter.Action }) {
		s.note("--action takes one name, so only the last counts: %q.", filter.Action)
	}
	return filter, err
}

// named reports whether any flag holds a name, which may be mistyped.
func (f *filterFlags) named() bool {
	return len(f.Account) > 0 || cmp.Or(f.Action...) != "" || f.Lane != "" || f.Workflow != ""
}

// stateFlag reads --state. An unset variable in a script must not widen it to every state.
func stateFlag[S ~string](values []string, known []S) ([]S, error) {
	states, err := operate.States(values, known)
	switch {
	case err != nil:
		return nil, usage("%v", err)
	case values != nil && len(states) == 0:
		return nil, usage("--state is empty; give a state, or leave it out for all")
	}
	return states, nil
}
