package outbox

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/sqldb"
)

// Scope is the accounts that a call may see. The zero Scope sees none.
type Scope struct {
	all      bool
	accounts []string // sorted
}

// Accounts returns the scope of these accounts alone.
func Accounts(names ...string) Scope {
	names = slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool {
		return checkText("", name, maxName) != nil // no record can have it
	})
	return Scope{accounts: slices.Compact(names)}
}

// AllAccounts returns the scope of every account.
func AllAccounts() Scope { return Scope{all: true} }

// Includes reports whether s sees account.
func (s Scope) Includes(account string) bool {
	_, found := slices.BinarySearch(s.accounts, account)
	return s.all || found
}

// each calls query for every part of s in state, with a condition that is one
// range of one index. The condition's arguments come after those given.
func (s Scope) each(state State, args []any, query func(where string, args []any) error) error {
	args = append(slices.Clip(args), string(state))
	where := fmt.Sprintf("state = $%d", len(args))
	if s.all {
		return query(where, args)
	}
	for _, account := range s.accounts {
		if err := query(fmt.Sprintf("%s AND account = $%d", where, len(args)+1), append(slices.Clip(args), account)); err != nil {
			return err
		}
	}
	return nil
}

// Inspect returns the operation with this ID, with its payload and history.
// Outside the scope it is [ErrNotFound], as if it did not exist.
func (o *Outbox) Inspect(ctx context.Context, scope Scope, id retry.Key) (Record, error) {
	if retry.Key(tidyID(id)).Validate() != nil {
		return Record{}, ErrNotFound
	}
	r, err := selectRow(ctx, o.db.Conn, "WHERE o.id = $1", tidyID(id))
	if err != nil {
		return Record{}, err
	}
	if !scope.Includes(r.account) {
		return Record{}, ErrNotFound
	}
	return r.fullRecord(ctx, o.db.Conn)
}

// tidyID undoes what copying and pasting does to a UUID.
func tidyID(id retry.Key) string { return strings.ToLower(strings.TrimSpace(string(id))) }

// Filter narrows a listing. The zero Filter gives the first page of everything.
type Filter struct {
	States []State // empty is all
	Action string  // empty is all
	Limit  int     // records on a page; 0 is 50, and the most is 1000
	After  string  // Page.Next of the page before
}

// Page is part of a listing.
type Page struct {
	Records []Record // without Payload and History
	Next    string   // for Filter.After; empty on the last page
}

// List returns a page of operations in the order of [States], so that those that
// need a person come first. Within a state the oldest come first, but in a final
// state the newest. An operation that changes state between two pages may be
// missed, or seen twice.
func (o *Outbox) List(ctx context.Context, scope Scope, f Filter) (Page, error) {
	states, after, err := f.plan()
	if err != nil {
		return Page{}, err
	}
	limit := cmp.Or(f.Limit, 50)
	var rows []*row
	err = o.db.Read(ctx, func(tx sqldb.Conn) error {
		for _, state := range states {
			more, err := listState(ctx, tx, scope, state, f.Action, after[state], limit+1-len(rows))
			if rows = append(rows, more...); err != nil || len(rows) > limit {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return Page{}, fmt.Errorf("outbox: list: %w", err)
	}

	var page Page
	if len(rows) > limit {
		rows = rows[:limit]
		page.Next = fmt.Sprintf("%s.%d", rows[limit-1].State, rows[limit-1].seq)
	}
	for _, r := range rows {
		page.Records = append(page.Records, r.record())
	}
	return page, nil
}

// plan returns the states that remain to be listed, and where the first resumes.
func (f *Filter) plan() (states []State, after map[State]int64, err error) {
	states = States()
	if f.Limit < 0 || f.Limit > 1000 {
		return nil, nil, invalid("Filter.Limit is %d; want 1 to 1000, or 0 for the default", f.Limit)
	}
	if f.Action != "" {
		if err := checkText("Filter.Action", f.Action, maxName); err != nil {
			return nil, nil, err
		}
	}
	for _, s := range f.States {
		if !slices.Contains(states, s) {
			return nil, nil, invalid("there is no state %q; want one of %v", s, states)
		}
	}
	if f.After != "" {
		state, number, _ := strings.Cut(f.After, ".")
		seq, err := strconv.ParseInt(number, 10, 64)
		first := slices.Index(states, State(state))
		if err != nil || seq <= 0 || first < 0 {
			return nil, nil, invalid("Filter.After is not the Next of a page")
		}
		states, after = states[first:], map[State]int64{State(state): seq}
	}
	if len(f.States) > 0 {
		states = slices.DeleteFunc(states, func(s State) bool { return !slices.Contains(f.States, s) })
	}
	return states, after, nil
}

// listState returns the first rows of one state beyond after, which may be zero.
func listState(ctx context.Context, tx sqldb.Conn, scope Scope, state State, action string, after int64, limit int) ([]*row, error) {
	beyond, direction := "seq > $1", ""
	if state.Final() {
		beyond, direction, after = "seq < $1", " DESC", cmp.Or(after, math.MaxInt64)
	}
	args := []any{after, limit}
	if action != "" {
		beyond, args = beyond+" AND action = $3", append(args, action)
	}
	var seqs []int64
	err := scope.each(state, args, func(where string, args []any) error {
		return tx.Each(ctx, func(source sqldb.Row) error {
			seqs = append(seqs, 0)
			return source.Scan(&seqs[len(seqs)-1])
		}, "SELECT seq FROM retry_outbox_status WHERE "+beyond+" AND "+where+" ORDER BY seq"+direction+" LIMIT $2", args...)
	})
	if err != nil || len(seqs) == 0 {
		return nil, err
	}

	if slices.Sort(seqs); state.Final() {
		slices.Reverse(seqs)
	}
	rows, err := selectRows(ctx, tx, withoutPayload, "WHERE "+tx.In("s.seq", "$1"), tx.List(seqs[:min(len(seqs), limit)]))
	if slices.SortFunc(rows, func(a, b *row) int { return cmp.Compare(a.seq, b.seq) }); state.Final() {
		slices.Reverse(rows)
	}
	return rows, err
}
