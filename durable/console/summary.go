package console

import (
	"context"
	"slices"

	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

// summary heads the list. It follows the filter, but covers every state.
type summary struct {
	operate.Totals
	Title string
	Notes []anchor // what else an operator should know of
	Tiles []tile
}

type tile struct {
	State               outbox.State
	Count, Oldest, Link string // Oldest is empty if there are none
	Current             bool
}

func (v *visit) summarize(ctx context.Context, f filter, which outbox.Filter) (s summary, _ error) {
	chosen := which.States
	which.States, which.After = nil, ""
	counts, err := v.box.CountMatching(ctx, v.scope(f), which)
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
	s.Totals = operate.Total(counts)
	s.Title = s.Headline(stuckKeys) + f.Within()
	if s.Unsettled > 0 && f.Unsettled == "" {
		s.Notes = append(s.Notes, anchor{s.Waiting(), f.unsettled().link()})
	}
	if n := int64(len(pauses)); n > 0 {
		s.Notes = append(s.Notes, anchor{operate.Several(n, "pause is", "pauses are") + " in force", pausesLink(f.Account, f.Action, f.Lane)})
	}
	if stuckKeys {
		s.Notes = append(s.Notes, anchor{"The inbox has uncertain keys", link("view", viewInbox, "account", f.Account)})
	}
	return s, nil
}

// hasStuckKeys is false for a filter that only operations can match.
func (v *visit) hasStuckKeys(ctx context.Context, f filter) (bool, error) {
	if v.cfg.Inbox == nil || f.inState("") != (filter{Account: f.Account}) {
		return false, nil
	}
	page, err := v.keys(ctx, f, inbox.Filter{Limit: 1})
	return len(page.Records) > 0, err
}
