package inbox

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/sqldb"
)

// Filter narrows a listing. It needs either Account or AllAccounts, so that an
// account that is empty by mistake does not see every other.
type Filter struct {
	Account     string
	AllAccounts bool

	States []State // empty is all
	Limit  int     // records on a page; 0 is 50, and the most is 1000
	After  string  // Page.Next of the page before
}

// Page is part of a listing.
type Page struct {
	Records []Record // without the Header and Body of their Response
	Next    string   // for Filter.After; empty on the last page
}

// cursor is the last record of a page.
type cursor struct {
	State   State
	Updated int64
	Account string
	Key     retry.Key
}

// List returns a page of keys in the order of [States], so that those that need
// a person come first. Within a state the oldest come first, but in a settled
// state the newest. A key that changes between two pages may be missed, or seen twice.
func (in *Inbox) List(ctx context.Context, f Filter) (Page, error) {
	states, after, err := f.plan()
	if err != nil {
		return Page{}, err
	}
	limit := cmp.Or(f.Limit, 50)
	var page Page
	err = in.db.Read(ctx, func(tx sqldb.Conn) error {
		for i := 0; i < len(states) && len(page.Records) <= limit; i++ {
			rows, err := in.listState(ctx, tx, states[i], f.Account, after, limit+1-len(page.Records))
			if err != nil {
				return err
			}
			for _, r := range rows {
				page.Records = append(page.Records, r.Record)
			}
		}
		return nil
	})
	if err != nil {
		return Page{}, fmt.Errorf("inbox: list: %w", err)
	}
	if len(page.Records) > limit {
		last := page.Records[limit-1]
		text, _ := json.Marshal(cursor{last.State, sqldb.Micros(last.UpdatedAt), last.Account, last.Key}) // text and numbers always encode
		page.Records, page.Next = page.Records[:limit], base64.RawURLEncoding.EncodeToString(text)
	}
	return page, nil
}

// plan returns the states that remain to be listed, and where the listing resumes.
func (f *Filter) plan() (states []State, after cursor, _ error) {
	states = States()
	if f.Limit < 0 || f.Limit > 1000 {
		return nil, after, invalid("Filter.Limit is %d; want 1 to 1000, or 0 for the default", f.Limit)
	}
	if f.AllAccounts == (f.Account != "") {
		return nil, after, invalid("Filter needs either Account or AllAccounts")
	}
	if f.Account != "" {
		if err := checkText("Filter.Account", f.Account, maxName); err != nil {
			return nil, after, err
		}
	}
	if i := slices.IndexFunc(f.States, func(s State) bool { return !slices.Contains(states, s) }); i >= 0 {
		return nil, after, invalid("there is no state %q; want one of %v", f.States[i], states)
	}
	if f.After != "" {
		text, err := base64.RawURLEncoding.DecodeString(f.After)
		if err != nil || json.Unmarshal(text, &after) != nil ||
			!slices.Contains(states, after.State) || (identity{after.Account, after.Key}).validate() != nil {
			return nil, after, invalid("Filter.After is not the Next of a page")
		}
		states = states[slices.Index(states, after.State):]
	}
	return slices.DeleteFunc(states, func(s State) bool { return len(f.States) > 0 && !slices.Contains(f.States, s) }), after, nil
}

// listState returns the first rows of one state that lie beyond after.
func (in *Inbox) listState(ctx context.Context, tx sqldb.Conn, state State, account string, after cursor, limit int) ([]*row, error) {
	where, beyond, order := "state = $2", ">", "updated_at, account, key"
	switch state {
	case Uncertain:
		where += " AND lease_until <= now"
	case Running:
		where += " AND lease_until > now"
	default:
		beyond, order = "<", "updated_at DESC, account DESC, key DESC"
	}
	// The OR also keeps the planner off the primary key, which would read all of an account.
	where += " AND ($4 = '' OR account = $4)"
	args := []any{state.column(), limit, account}
	if after.State == state {
		where += " AND updated_at " + beyond + "= $5 AND (updated_at, account, key) " + beyond + " ($5, $6, $7)"
		args = append(args, after.Updated, after.Account, string(after.Key))
	}
	return in.selectRows(ctx, tx, withoutResponse, "WHERE "+where+" ORDER BY "+order+" LIMIT $3", args...)
}
