// Package operate holds what retryctl and the console have in common: how what a
// person typed is read, which orders are offered and how they are checked and given,
// and the words for all of it. The stored text in its answers, facts and events has
// been through [Visible]; pass a record through [Shown] or [ShownKey] first.
//
// Its errors name the libraries' fields, as the libraries' own do. [InFlags] and
// [OnPage] put those in a person's terms.
package operate

import (
	"errors"
	"slices"
	"strings"

	"github.com/retry/retry/durable/outbox"
)

// Operator is a person who gives orders to an outbox.
type Operator struct {
	Box      *outbox.Outbox
	Name     string
	Accounts outbox.Scope // those that they may see
}

// ErrNotYours refuses an order that names an account which the operator may not see.
var ErrNotYours = errors.New("that is not one of your accounts; letter case counts")

// Scope narrows the operator's accounts to those named, if any are. It never widens them.
func (o Operator) Scope(accounts ...string) outbox.Scope {
	if len(accounts) == 0 {
		return o.Accounts
	}
	return outbox.Accounts(slices.DeleteFunc(slices.Clone(accounts), o.lacks)...)
}

func (o Operator) lacks(account string) bool { return !o.Accounts.Includes(account) }

// Reason returns an operator's reason as it is stored, and refuses a blank one.
func Reason(why string) (string, error) {
	if why = strings.TrimSpace(why); why == "" {
		return "", Invalid("Change.Why is empty; say why, for whoever reads this next")
	}
	return why, nil
}
