package console

import (
	"context"
	"slices"
	"time"

	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

// summary heads the list. It follows the filter, but covers every state.
type summary struct {
	Headline string
	Oldest   string   // of those that need a person
	Overdue  bool     // work has long been due
	Notes    []anchor // what else an operator should know of
	Tiles    []tile
}

type tile struct {
	State               outbox.State
	Count, Oldest, Link string // Oldest is empty if there are none
	Current             bool
}

// totals adds up counts.
type totals struct {
	all, needPerson, unsettled int64
	oldest, overdue            time.Duration
}

func total(counts []outbox.Count) totals {
	t := totals{unsettled: operate.Unsettled(counts)}
	for _, c := range counts {
		t.all, t.overdue = t.all+c.Count, max(t.overdue, c.Overdue)
		if c.State.NeedsPerson() {
			t.needPerson, t.oldest = t.needPerson+c.Count, max(t.oldest, c.Oldest)
		}
	}
	return t
}

func (v *visit) summarize(ctx context.Context, f filter, which outbox.Filter) (s summary, _ error) {
	chosen := which.States
	which.States, which.After = nil, ""
	counts, err := v.box.CountMatching(ctx, v.scope(f.Account), which)
	if err != nil {
		return s, err
	}
	pauses, err := v.pausesOver(ctx, f)
	if err != nil {
		return s, err
	}
	stuckKeys, err := v.hasStuckKeys(ctx, f)
	if err != nil {
		return s, err
	}

	for _, c := range counts {
		t := tile{State: c.State, Count: operate.Count(c), Link: f.inState(c.State).link(), Current: slices.Contains(chosen, c.State)}
		if c.Count > 0 {
			t.Oldest = operate.Age(c.Oldest)
		}
		s.Tiles = append(s.Tiles, t)
	}
	t := total(counts)
	s.Headline, s.Overdue = t.headline(stuckKeys)+f.Within(), operate.Late(t.overdue) != ""
	if t.needPerson > 0 {
		s.Oldest = operate.Age(t.oldest)
	}
	if t.unsettled > 0 && f.Unsettled == "" {
		s.Notes = append(s.Notes, anchor{operate.Several(t.unsettled, "operation waits", "operations wait") + " for the OnSettle hook", f.unsettled().link()})
	}
	if n := int64(len(pauses)); n > 0 {
		s.Notes = append(s.Notes, anchor{operate.Several(n, "pause is", "pauses are") + " in force", pausesLink(f.Account, f.Action, f.Lane)})
	}
	if stuckKeys {
		s.Notes = append(s.Notes, anchor{"The inbox has uncertain keys", link("view", viewInbox, "account", f.Account)})
	}
	return s, nil
}

func (t totals) headline(stuckKeys bool) string {
	needPerson, late := operate.Several(t.needPerson, "operation needs", "operations need")+" a person", operate.Late(t.overdue)
	switch {
	case t.needPerson > 0 && late != "":
		return needPerson + ", and work is overdue by " + late
	case t.needPerson > 0:
		return needPerson
	case late != "":
		return "Work is overdue by " + late
	case stuckKeys:
		return "The inbox needs a person"
	case t.unsettled > 0:
		return operate.Several(t.unsettled, "operation has", "operations have") + " not settled"
	case t.all == 0:
		return "There are no operations to see"
	}
	return "Nothing needs a person"
}

// hasStuckKeys is false for a filter that only operations can match.
func (v *visit) hasStuckKeys(ctx context.Context, f filter) (bool, error) {
	if v.cfg.Inbox == nil || f.inState("") != (filter{Account: f.Account}) {
		return false, nil
	}
	page, err := v.keys(ctx, f.Account, inbox.Filter{Limit: 1})
	return len(page.Records) > 0, err
}
