package console

import (
	"net/http"
	"strings"

	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

// filter is the operator's place in the list, as the query has it. Every link
// that leads away from the list carries it, so that the way back is the same.
type filter struct {
	State, Account, Action, Lane, Workflow, Unsettled string

	After string
}

func (v *visit) filter() filter {
	return filter{
		State: strings.Join(v.query["state"], ","), Account: v.param("account"), Action: v.param("action"),
		Lane: v.param("lane"), Workflow: v.param("workflow"), Unsettled: v.param("unsettled"), After: v.param("after"),
	}
}

// link returns the link to the list or, with more names and values, to another page.
func (f filter) link(more ...string) string {
	return link(append(more, "state", f.State, "account", f.Account, "action", f.Action,
		"lane", f.Lane, "workflow", f.Workflow, "unsettled", f.Unsettled, "after", f.After)...)
}

func (f filter) from(after string) filter {
	f.After = after
	return f
}

// inState returns the first page of f in another state.
func (f filter) inState(state outbox.State) filter {
	f.State = string(state)
	return f.from("")
}

// unsettled returns the first page of what in f waits for OnSettle, in any state.
func (f filter) unsettled() filter {
	f.Unsettled = "yes"
	return f.inState("")
}

// narrows reports whether f leaves any operation out.
func (f filter) narrows() bool { return f.from("") != filter{} }

// parse returns f without its account, which belongs in a scope.
func (f filter) parse() (outbox.Filter, error) {
	states, err := operate.States([]string{f.State}, outbox.States())
	switch {
	case err != nil:
		return outbox.Filter{}, &problemError{http.StatusBadRequest, "In this link, " + err.Error() + "."}
	case f.Unsettled != "" && !strings.EqualFold(f.Unsettled, "yes"):
		return outbox.Filter{}, &problemError{http.StatusBadRequest, "In this link, unsettled must be yes, or left out."}
	}
	return outbox.Filter{States: states, Action: f.Action, Lane: f.Lane, Workflow: f.Workflow, Unsettled: f.Unsettled != "", After: f.After}, nil
}

// Within names what f keeps to, other than states, as in " in account acme, action publish".
func (f filter) Within() string {
	var parts []string
	for _, part := range [][2]string{{"account", f.Account}, {"action", f.Action}, {"lane", f.Lane}, {"workflow", f.Workflow}} {
		if part[1] != "" {
			parts = append(parts, part[0]+" "+part[1])
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return " in " + strings.Join(parts, ", ")
}
