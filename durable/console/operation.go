package console

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

type operationPage struct {
	outbox.Record
	Notice, Setback, Alert string
	Form                   operate.Order // as it was posted, if it was refused

	Question, Payload string
	Link, Back        string

	Answer   operate.Answer
	Related  []anchor
	Timeline []operate.Event
	Facts    []operate.Fact
	Choices  []operate.Choice
}

// inspect returns the operation that the query names.
func (v *visit) inspect(ctx context.Context) (outbox.Record, error) {
	id, ok := operate.ID(v.param("id"))
	if !ok {
		return outbox.Record{}, outbox.ErrNotFound
	}
	return v.box.Inspect(ctx, v.operator.Accounts, id)
}

func (v *visit) show(ctx context.Context) error {
	r, err := v.inspect(ctx)
	if err != nil {
		return err
	}
	var p operationPage
	if order, _, ok := operate.LastOrder(r); ok && v.param("changed") != "" { // the words come from the history, so a link cannot forge them
		p.Notice, p.Setback = "Recorded: "+operate.Title(order)+".", operate.Setback(r)
	}
	v.operation(http.StatusOK, r, p)
	return nil
}

// operation fills in the rest of p from r, and sends it.
func (v *visit) operation(status int, r outbox.Record, p operationPage) {
	r, f, now := operate.Shown(r, v.operator.HidePayloads), v.filter(), time.Now()
	p.Record, p.Link, p.Back = r, f.link("id", string(r.ID)), f.link()
	p.Question, p.Answer, p.Related = operate.Question, operate.AnswerFor(r, now), related(r, f)
	p.Answer.Because = withoutPredecessor(p.Answer.Because, r)
	p.Timeline, p.Facts, p.Payload = operate.Timeline(r), operate.Facts(r, now), operate.Payload(r.Payload)
	p.Choices = operate.Choices(r)
	v.render(status, "operation.html", string(r.Key), p)
}

// awaited links to what r waits for, if that has a page.
func awaited(r outbox.Record, f filter) anchor {
	switch {
	case r.Predecessor != "":
		return anchor{"The operation that it waits for", f.link("id", string(r.Predecessor))}
	case r.WaitsFor == outbox.WaitPause:
		return anchor{"The pause that it waits for", pausesLink(r.Account, r.Action, r.Lane)}
	case r.WaitsFor == outbox.WaitLaneHeld, r.WaitsFor == outbox.WaitLaneFull:
		return anchor{"The lane that it waits for", link("view", viewLanes, "action", r.Action, "lane", r.Lane)}
	}
	return anchor{}
}

// withoutPredecessor takes out of text the ID of what r waits for, since a page has a link to it.
func withoutPredecessor(text string, r outbox.Record) string {
	return strings.Replace(text, " ("+string(r.Predecessor)+")", "", 1)
}

func related(r outbox.Record, f filter) []anchor {
	links := []anchor{awaited(r, f)}
	for _, e := range r.History {
		if e.Step == outbox.StepSupersede {
			links = append(links, anchor{"The operation that replaced it", f.link("id", e.Reference)})
		}
	}
	if r.Workflow.Name != "" {
		links = append(links, anchor{"Its workflow's operations", filter{Account: r.Account, Workflow: r.Workflow.Name}.link()})
	}
	if r.Lane != "" {
		links = append(links, anchor{"Its lane's operations", filter{Action: r.Action, Lane: r.Lane}.link()})
	}
	return slices.DeleteFunc(links, func(a anchor) bool { return a.Link == "" })
}
