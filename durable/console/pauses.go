package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

type pausesPage struct {
	Headline, Notice, Alert string
	Link, All               string
	Pauses                  []pause
	Form                    pauseForm
}

// pause is what one operator paused at one time. The outbox stores it for each account.
type pause struct {
	outbox.Paused
	Accounts []string // nil for all
	Since    string
	Name     string // for the form that ends it
	Link     string // to its operations
	MayEnd   bool
}

type pauseForm struct {
	Ends                       string // the Name of a pause; empty to start one
	Account, Action, Lane, Why string
	Unmatched                  bool // no operation matches, so the operator must insist
}

func pausesLink(account, action, lane string) string {
	return filter{Account: account, Action: action, Lane: lane}.link("view", viewPauses)
}

// pausesOver returns the pauses that may hold an operation that matches f.
func (v *visit) pausesOver(ctx context.Context, f filter) ([]pause, error) {
	stored, err := v.box.Pauses(ctx, v.scope(f.Account))
	if err != nil {
		return nil, err
	}
	_, seesAll := v.operator.Accounts.Names()
	var pauses []pause
	index := map[string]int{}
	for _, p := range stored {
		if f.Action != "" && p.Action != f.Action || f.Lane != "" && p.Lane != "" && p.Lane != f.Lane {
			continue
		}
		name := fmt.Sprintf("%d.%t.%x.%x", p.Since.UnixMicro(), p.Account == "", p.Action, p.Lane)
		if i, ok := index[name]; ok {
			pauses[i].Accounts = append(pauses[i].Accounts, p.Account)
			pauses[i].Link = filter{Action: p.Action, Lane: p.Lane}.link()
			continue
		}
		group := pause{
			Paused: p, Since: operate.Moment(p.Since, time.Now()), Name: name, MayEnd: p.Account != "" || seesAll,
			Link: filter{Account: p.Account, Action: p.Action, Lane: p.Lane}.link(),
		}
		if p.Account != "" {
			group.Accounts = []string{p.Account}
		}
		index[name], pauses = len(pauses), append(pauses, group)
	}
	return pauses, nil
}

func (v *visit) listPauses(ctx context.Context) error {
	f := v.filter()
	return v.pauses(ctx, http.StatusOK, f, pausesPage{Form: pauseForm{Account: f.Account, Action: f.Action, Lane: f.Lane}})
}

func (v *visit) pauses(ctx context.Context, status int, f filter, p pausesPage) (err error) {
	if p.Pauses, err = v.pausesOver(ctx, f); err != nil {
		return err
	}
	p.Headline, p.Link = "There are no pauses to see"+f.Within(), pausesLink(f.Account, f.Action, f.Lane)
	if n := int64(len(p.Pauses)); n > 0 {
		p.Headline = operate.Several(n, "pause is", "pauses are") + " in force" + f.Within()
	}
	if f.narrows() {
		p.All = pausesLink("", "", "")
	}
	if v.param("changed") != "" && p.Alert == "" {
		p.Notice = "Recorded. Here is what is paused now."
	}
	v.render(status, "pauses.html", "Pauses", p)
	return nil
}

func (v *visit) changePauses(ctx context.Context) error {
	f := pauseForm{Ends: v.field("ends"), Account: v.field("account"), Action: v.field("action"), Lane: v.field("lane"), Why: v.field("why")}
	var (
		refusal string
		err     error
	)
	switch {
	case f.Why == "":
		refusal = sayWhy
	case f.Ends != "":
		refusal, err = v.unpause(ctx, f)
	default:
		refusal, err = v.pause(ctx, &f)
	}
	switch idle, isProblem := errors.AsType[*problemError](err); {
	case errors.Is(err, retry.ErrInvalid):
		refusal = complaint(err)
	case isProblem:
		return v.pauses(ctx, idle.status, filter{}, pausesPage{Alert: unchanged + idle.message})
	case err != nil:
		return err
	case refusal == "":
		v.redirect(link("view", viewPauses, "changed", "1"))
		return nil
	}
	return v.pauses(ctx, http.StatusUnprocessableEntity, v.filter(), pausesPage{Form: f, Alert: unchanged + refusal})
}

func (v *visit) pause(ctx context.Context, f *pauseForm) (refusal string, _ error) {
	switch {
	case f.Action == "":
		return "Name the action to pause.", nil
	case f.Account != "" && !v.operator.Accounts.Includes(f.Account):
		return notYourAccount, nil
	}
	scope := v.scope(f.Account)
	if v.field("insist") != "yes" { // a slip would otherwise pause nothing, and say that it had
		page, err := v.box.List(ctx, scope, outbox.Filter{Action: f.Action, Lane: f.Lane, Limit: 1})
		if err != nil {
			return "", err
		}
		if f.Unmatched = len(page.Records) == 0; f.Unmatched {
			return "No operation has those names; letter case counts. Correct them, or tick the box.", nil
		}
	}
	p := outbox.Pause{Action: f.Action, Accounts: scope, Lane: f.Lane, By: v.operator.Name, Why: f.Why}
	if err := v.box.Pause(ctx, p); err != nil {
		return "", err
	}
	return "", v.checkRecorded(ctx, p)
}

// checkRecorded returns a problem if p gave way to another's pause. An earlier post of the same form is no other.
func (v *visit) checkRecorded(ctx context.Context, p outbox.Pause) error {
	inForce, err := v.box.Pauses(ctx, p.Accounts)
	_, forAll := p.Accounts.Names()
	inForce = slices.DeleteFunc(inForce, func(q outbox.Paused) bool {
		return q.Action != p.Action || q.Lane != p.Lane || forAll != (q.Account == "")
	})
	if len(inForce) == 0 || slices.ContainsFunc(inForce, func(q outbox.Paused) bool { return q.By == p.By && q.Why == p.Why }) {
		return err
	}
	return &problemError{http.StatusConflict, inForce[0].By + " has paused that already. That pause stays, with its reason."}
}

// unpause ends the pause that the page showed, and never one that has taken its place.
func (v *visit) unpause(ctx context.Context, f pauseForm) (refusal string, _ error) {
	shown, err := v.pausesOver(ctx, v.filter())
	if err != nil {
		return "", err
	}
	// A lane's pause for all accounts leaves one account's page when that has no more work there.
	wider, err := v.pausesOver(ctx, filter{})
	pauses := slices.Concat(shown, slices.DeleteFunc(wider, func(p pause) bool { return p.Account != "" }))
	i := slices.IndexFunc(pauses, func(p pause) bool { return p.Name == f.Ends })
	switch {
	case err != nil:
		return "", err
	case i < 0:
		return "", &problemError{http.StatusConflict, "That pause had ended already. Here is what is paused now."}
	}
	p, scope := pauses[i], outbox.AllAccounts()
	if !p.MayEnd {
		return "That pause is for all accounts, so only an operator who has all of them may end it.", nil
	}
	if p.Accounts != nil {
		scope = outbox.Accounts(p.Accounts...)
	}
	return "", v.box.Unpause(ctx, outbox.Pause{Action: p.Action, Accounts: scope, Lane: p.Lane, By: v.operator.Name, Why: f.Why})
}
