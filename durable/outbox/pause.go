package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/retry/retry/durable/internal/store"
)

// maxPauseAccounts bounds the accounts that one call names.
const maxPauseAccounts = 10_000

// Pause names the operations of an action, in all its versions, that are to stop
// or go on, and says who decided so and why. All its fields but Lane are required.
type Pause struct {
	Action   string
	Accounts Scope  // up to 10,000; AllAccounts also covers those yet to come
	Lane     string // empty is every lane, and the operations that have none
	By       string // up to 255 bytes
	Why      string // up to 4096 bytes
}

// Paused is a pause that is in force.
type Paused struct {
	Action  string
	Account string // empty for all accounts
	Lane    string // empty for every lane
	By, Why string
	Since   time.Time
}

// Pause keeps the sends, polls and lookups that p covers from starting, in every
// process, until [Outbox.Unpause]. Steps that are running or being claimed go on, as
// do Enqueue, Report and OnSettle. It costs the same however many operations wait.
//
// The pause is not counted against a deadline that has started. It does not stop a
// workflow's deadline, or the time for which the receiver remembers a key. Pausing
// again changes nothing.
func (o *Outbox) Pause(ctx context.Context, p Pause) error {
	return o.changePauses(ctx, "pause", p, store.Outbox.StartPauses)
}

// Unpause ends the pauses of p's action and lane, for each of its accounts or, with
// [AllAccounts], the one for all of them. Any other pause that covers the same
// operations, wider or narrower, stays: see [Outbox.Pauses]. With none to end it does nothing.
func (o *Outbox) Unpause(ctx context.Context, p Pause) error {
	defer o.enqueued.raise()
	return o.changePauses(ctx, "unpause", p, store.Outbox.EndPauses)
}

// Pauses returns the pauses in force for the accounts of scope, with those for all
// accounts, in the order of action, account and lane. One for all accounts that names
// a lane is left out if scope has no unfinished operation there, since the name may be another's.
func (o *Outbox) Pauses(ctx context.Context, scope Scope) ([]Paused, error) {
	stored, err := o.db.Outbox().PausesInForce(ctx)
	if err != nil {
		return nil, fmt.Errorf("outbox: list pauses: %w", err)
	}
	var list []Paused
	for _, p := range stored {
		seen, err := o.maySee(ctx, scope, p)
		if err != nil {
			return nil, err
		}
		if seen {
			list = append(list, inForce(p))
		}
	}
	return list, nil
}

func (o *Outbox) maySee(ctx context.Context, scope Scope, p store.Pause) (bool, error) {
	switch {
	case scope.all, p.Account != "":
		return scope.Includes(p.Account), nil
	case p.Lane == "":
		return !scope.empty(), nil
	}
	page, err := o.List(ctx, scope, Filter{States: openStates(), Action: p.Action, Lane: p.Lane, Limit: 1})
	return len(page.Records) > 0, err
}

func inForce(p store.Pause) Paused {
	return Paused{Action: p.Action, Account: p.Account, Lane: p.Lane, By: p.By, Why: p.Why, Since: p.Start}
}

func (o *Outbox) changePauses(ctx context.Context, verb string, p Pause, write func(store.Outbox, context.Context, []store.Pause) error) error {
	if err := p.validate(); err != nil {
		return err
	}
	accounts := p.Accounts.accounts
	if p.Accounts.all {
		accounts = []string{""}
	}
	err := o.transact(ctx, func(ctx context.Context, tx store.Session, now time.Time) error {
		pauses := make([]store.Pause, len(accounts))
		for i, account := range accounts {
			pauses[i] = store.Pause{Subject: store.Subject{Action: p.Action, Account: account, Lane: p.Lane}, By: p.By, Why: p.Why, Start: now, End: now}
		}
		return write(tx.Outbox(), ctx, pauses)
	})
	if err != nil {
		return fmt.Errorf("outbox: %s %q: %w", verb, p.Action, err)
	}
	return nil
}

func (p *Pause) validate() error {
	switch n := len(p.Accounts.accounts); {
	case p.Accounts.empty():
		return pkg.Invalid("Pause.Accounts names no account; want Accounts(…) or AllAccounts()")
	case n > maxPauseAccounts:
		return pkg.Invalid("Pause.Accounts names %d accounts; the limit is %d", n, maxPauseAccounts)
	}
	return errors.Join(pkg.Name("Pause.Action", p.Action), optionalName("Pause.Lane", p.Lane), pkg.Name("Pause.By", p.By), pkg.Note("Pause.Why", p.Why))
}

// pauses holds the pauses and holds that some operations have met since they last changed.
type pauses map[store.Subject][]store.Pause

// subjects returns those of the pauses that cover r.
func (r *row) subjects() []store.Subject {
	subjects := []store.Subject{{Action: r.action}, {Action: r.action, Account: r.account}}
	if r.lane == "" {
		return subjects
	}
	return append(subjects, store.Subject{Action: r.action, Lane: r.lane}, store.Subject{Action: r.action, Account: r.account, Lane: r.lane})
}

func readPauses(ctx context.Context, tx store.Session, rows []*row, matters func(*row) bool) (pauses, error) {
	since := map[store.Subject]time.Time{}
	for _, r := range rows {
		if !matters(r) {
			continue
		}
		for _, s := range r.subjects() {
			since[s] = earlier(cmp.Or(since[s], r.changed()), r.changed())
		}
	}
	list, err := tx.Outbox().PausesOf(ctx, since)
	return bySubject(list), err
}

func bySubject(list []store.Pause) pauses {
	found := pauses{}
	for _, p := range list {
		found[p.Subject] = append(found[p.Subject], p)
	}
	return found
}

func (r *row) changed() time.Time { return later(r.created, r.Updated) }

func (ps pauses) covering(r *row) (list []store.Pause) {
	if len(ps) == 0 {
		return nil
	}
	for _, s := range r.subjects() {
		list = append(list, ps[s]...)
	}
	return list
}

// stop reports whether a pause that covers r is in force.
func (ps pauses) stop(r *row) bool {
	return slices.ContainsFunc(ps.covering(r), func(p store.Pause) bool { return p.End.IsZero() })
}

// held returns how long any pause has covered r since it last changed, or any hold since it fell due.
func (ps pauses) held(r *row, now time.Time) (total time.Duration) {
	covering := ps.covering(r)
	for i, p := range covering {
		if p.By == "" {
			covering[i].Start = later(p.Start, r.Due)
		}
	}
	slices.SortFunc(covering, func(a, b store.Pause) int { return a.Start.Compare(b.Start) })
	counted := r.changed()
	for _, p := range covering {
		end := now
		if !p.End.IsZero() {
			end = earlier(p.End, now)
		}
		if start := later(p.Start, counted); end.After(start) {
			total, counted = total+end.Sub(start), end
		}
	}
	return total
}
