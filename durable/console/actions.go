package console

import (
	"context"
	"net/http"
	"slices"

	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

type actionsPage struct {
	Filter filter
	Rows   []actionRow
}

type actionRow struct {
	Action                string
	Version               int
	Link, Overdue, Pauses string
	Paused                bool
	Cells                 []cell
}

// cell is a count, with the link to what it counts.
type cell struct {
	outbox.Count
	Link string
}

func (v *visit) listActions(ctx context.Context) error {
	f := filter{Account: v.filter().Account}
	actions, err := v.box.Actions(ctx, v.scope(f))
	if err != nil {
		return err
	}
	pauses, err := v.pausesOver(ctx, f)
	if err != nil {
		return err
	}
	p := actionsPage{Filter: f}
	for _, a := range actions {
		its := filter{Account: f.Account, Action: a.Action}
		row := actionRow{
			Action: a.Action, Version: a.Version, Link: its.link(), Overdue: operate.Total(a.Counts).Overdue,
			Pauses: pausesLink(f.Account, a.Action, ""), Paused: slices.ContainsFunc(pauses, func(p pause) bool { return p.Action == a.Action }),
		}
		for _, c := range a.Counts {
			counted := its.inState(c.State)
			if !slices.Contains(outbox.States(), c.State) {
				counted = its.unsettled()
			}
			row.Cells = append(row.Cells, cell{c, counted.link()})
		}
		p.Rows = append(p.Rows, row)
	}
	v.render(http.StatusOK, "actions.html", "Actions", p)
	return nil
}
