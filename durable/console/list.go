package console

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

// maxRowError is how much of an error a row shows, in characters.
const maxRowError = 180

type listPage struct {
	summary
	Alert, Find string
	Filter      filter
	Budget      string // of the workflow that the filter names
	Bulk        []anchor
	Rows        []row
	All         string // a link, if the list is narrowed
	Paging      paging
}

// paging has the links to other pages of a listing, each empty if there is no use for it.
type paging struct{ First, Next string }

// pagingOf takes a listing's own filter, the start of its next page, and the names and values of its view.
func pagingOf(f filter, next string, view ...string) (p paging) {
	if f.After != "" {
		p.First = f.from("").link(view...)
	}
	if next != "" {
		p.Next = f.from(next).link(view...)
	}
	return p
}

type row struct {
	outbox.Record
	Link, Why, Error, Overdue string
	Awaited                   anchor
}

func (v *visit) list(ctx context.Context, status int, alert string) error {
	f := v.filter()
	which, err := f.typed().Read()
	if err != nil {
		return err
	}
	which.After = f.After
	page, err := v.box.List(ctx, v.scope(f), which)
	if err != nil {
		return err
	}
	p := listPage{Alert: alert, Find: v.param("find"), Filter: f, Paging: pagingOf(f, page.Next)}
	if p.summary, err = v.summarize(ctx, f, which); err != nil {
		return err
	}
	now := time.Now()
	for _, r := range page.Records {
		p.Rows = append(p.Rows, rowFor(operate.Shown(r, v.operator.HidePayloads), f, now))
	}
	if f.Workflow != "" && f.Account != "" && len(page.Records) > 0 {
		p.Budget = operate.Budget(page.Records[0], now)
	}
	if f.narrows() {
		p.All = link()
	}
	if f.narrows() && !v.operator.ReadOnly {
		p.Bulk = bulkOffers(f, p.Tiles)
	}
	v.render(status, "list.html", p.Title, p)
	return nil
}

func rowFor(r outbox.Record, f filter, now time.Time) row {
	return row{
		Record: r, Link: f.link("id", string(r.ID)), Why: withoutPredecessor(operate.Why(r), r), Overdue: operate.Overdue(r, now),
		Awaited: awaited(r, f), Error: operate.Shorten(r.LastError, maxRowError),
	}
}

// find goes to the operation that has this ID or, in an account and action, this key.
func (v *visit) find(ctx context.Context, text string) error {
	var ids []retry.Key
	alert := "That is not an operation's ID. To find one by its key, give its account and action too."
	if id, ok := operate.ID(text); ok {
		ids = append(ids, id)
		alert = "No operation that you may see has that ID. To find one by its key, give its account and action too. " + operate.MayBePruned
	}
	if f := v.filter(); f.Account != "" && f.Action != "" {
		ids = append(ids, outbox.ID(f.Account, f.Action, operate.Key(text)))
		alert = "No operation that you may see has that ID, or that key in this account and action; letter case counts. " + operate.MayBePruned
	}
	for _, id := range ids {
		switch r, err := v.box.Inspect(ctx, v.operator.Accounts, id); {
		case err == nil:
			v.redirect(link("id", string(r.ID)))
			return nil
		case !errors.Is(err, outbox.ErrNotFound):
			return err
		}
	}
	return v.list(ctx, http.StatusNotFound, alert)
}
