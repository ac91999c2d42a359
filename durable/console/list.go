package console

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/wording"
	"github.com/retry/retry/durable/outbox"
)

type listPage struct {
	Headline, Oldest string // of those that need a person
	Alert            string

	Find, State, Account, Action string // as the form has them

	Tiles            []tile
	Rows             []row
	All, First, Next string // links; empty where there is no use for them
}

type tile struct {
	State               outbox.State
	Count, Oldest, Link string
	Current             bool
}

type row struct {
	State                     outbox.State
	Key, Account, Action      string
	Link, Why, Error, Age, At string
	Overdue                   string
	Attempts                  int
}

func (v *visit) list(status int, alert string) {
	p := listPage{
		Alert: alert, Find: v.param("find"), Account: v.param("account"), Action: v.param("action"),
		State: strings.Join(v.query["state"], ","),
	}
	states, err := wording.States([]string{p.State}, outbox.States())
	if err != nil {
		v.problem(http.StatusBadRequest, "In this link, "+err.Error()+".")
		return
	}
	scope := v.scope(p.Account)
	page, err := v.box.List(v.r.Context(), scope, outbox.Filter{States: states, Action: p.Action, After: v.param("after")})
	if err != nil {
		v.fail(err)
		return
	}
	counts, err := v.box.Counts(v.r.Context(), scope)
	if err != nil {
		v.fail(err)
		return
	}

	p.summarize(counts, states)
	now := time.Now()
	for _, r := range page.Records {
		p.Rows = append(p.Rows, rowFor(r, now))
	}
	if len(states) > 0 || p.Account != "" || p.Action != "" {
		p.All = link()
	}
	if v.param("after") != "" {
		p.First = p.link(p.State, "")
	}
	if page.Next != "" {
		p.Next = p.link(p.State, page.Next)
	}
	v.render(status, "list.html", p.Headline, p)
}

// scope narrows the operator's accounts to one, if one is named. It never widens them.
func (v *visit) scope(account string) outbox.Scope {
	switch {
	case account == "":
		return v.operator.Accounts
	case v.operator.Accounts.Includes(account):
		return outbox.Accounts(account)
	}
	return outbox.Accounts()
}

func (p *listPage) link(state, after string) string {
	return link("state", state, "account", p.Account, "action", p.Action, "after", after)
}

func (p *listPage) summarize(counts []outbox.Count, chosen []outbox.State) {
	var waiting, total int64
	var oldest time.Duration
	for _, c := range counts {
		t := tile{State: c.State, Count: wording.Count(c), Link: p.link(string(c.State), ""), Current: slices.Contains(chosen, c.State)}
		if total += c.Count; c.Count > 0 {
			t.Oldest = wording.Age(c.Oldest)
		}
		if c.State.NeedsPerson() {
			waiting, oldest = waiting+c.Count, max(oldest, c.Oldest)
		}
		p.Tiles = append(p.Tiles, t)
	}
	switch {
	case total == 0:
		p.Headline = "There are no operations to see"
	case waiting == 0:
		p.Headline = "Nothing needs a person"
	case waiting == 1:
		p.Headline = "1 operation needs a person"
	default:
		p.Headline = humanize.Comma(waiting) + " operations need a person"
	}
	if waiting > 0 {
		p.Oldest = wording.Age(oldest)
	}
	if p.Account != "" {
		p.Headline += " in account " + p.Account
	}
}

func rowFor(r outbox.Record, now time.Time) row {
	return row{
		State: r.State, Key: string(r.Key), Account: r.Account, Action: r.Action, Attempts: r.Attempts,
		Link: link("id", string(r.ID)), Why: wording.Why(r), Overdue: wording.Overdue(r, now), Error: wording.HidePasswords(r.LastError),
		Age: wording.Age(now.Sub(r.CreatedAt)), At: wording.Time(r.CreatedAt),
	}
}

// find goes to the operation that has this ID or, in an account and action, this key.
func (v *visit) find(text string) {
	var ids []retry.Key
	alert := "That is not an operation's ID. To find one by its key, give its account and action too."
	if id, ok := wording.ID(text); ok {
		ids = append(ids, id)
		alert = "No operation that you may see has that ID. To find one by its key, give its account and action too. " + mayBePruned
	}
	if account, action := v.param("account"), v.param("action"); account != "" && action != "" {
		ids = append(ids, outbox.ID(account, action, retry.Key(text)))
		alert = "No operation that you may see has that ID, or that key in this account and action; letter case counts. " + mayBePruned
	}
	for _, id := range ids {
		switch r, err := v.box.Inspect(v.r.Context(), v.operator.Accounts, id); {
		case err == nil:
			v.redirect(link("id", string(r.ID)))
			return
		case !errors.Is(err, outbox.ErrNotFound):
			v.fail(err)
			return
		}
	}
	v.list(http.StatusNotFound, alert)
}
