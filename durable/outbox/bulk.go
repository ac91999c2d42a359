package outbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/retry/retry/durable/internal/counted"
	"github.com/retry/retry/durable/internal/store"
)

// Bulk is one order for all the operations that match a filter.
type Bulk struct {
	Step     Step  // StepResume, StepCancel or StepReplay
	Accounts Scope // required

	// Filter must name its States, and only such as can take Step, so that a
	// field that was left out never means everything. It has no Limit or After.
	Filter Filter

	By, Why string // as in Change; Matching does not need them

	// From is Match.From, to change only what was counted, or Tally.Next, to go on.
	// With none, ChangeAll makes its own count.
	From string

	// StopAfter is for a caller that cannot wait, such as a web request: after so long,
	// Matching and ChangeAll start no further batch. Zero is no limit.
	StopAfter time.Duration
}

// Tally is how far [Outbox.ChangeAll] has come. When all is done, Changed and Refused add up to Match.Count.
type Tally struct {
	Changed int64
	Refused int64 // these did not take the order when their turn came

	// Became counts the changed by their new state. One that is cancelled after it may have happened is Uncertain.
	Became map[State]int64

	// Reasons counts the refusals by their cause, in words.
	Reasons map[string]int64

	// Next is the Bulk.From that goes on where ChangeAll stopped. It is empty when all is done.
	Next string
}

// Add adds a later tally to t, and takes its Next.
func (t *Tally) Add(later Tally) {
	t.Changed, t.Next = t.Changed+later.Changed, later.Next
	for state, n := range later.Became {
		t.Became = plus(t.Became, state, n)
	}
	for reason, n := range later.Reasons {
		t.refuse(reason, n)
	}
}

func (t *Tally) refuse(reason string, n int64) {
	t.Refused, t.Reasons = t.Refused+n, plus(t.Reasons, reason, n)
}

// ChangeAll does what Resume, Cancel or Replay does to each operation that was counted
// for b, oldest first. It never touches another, whatever has entered the filter since.
// It refuses one that has left the filter, even if it is back, or that a person has
// changed meanwhile, so to repeat a call with the same Bulk.From is harmless.
//
// It works in short transactions, while workers go on, and after each it calls progress,
// if that is not nil. It may leave Action.OnSettle to a worker. Unlike Resume, it never
// undoes a cancellation.
//
// With an error, such as that of ctx, it returns what it has done so far, which stays
// done. Go on from Tally.Next, or count again to take up what matches then.
func (o *Outbox) ChangeAll(ctx context.Context, b Bulk, progress func(Tally)) (Tally, error) {
	if err := errors.Join(b.validate(), pkg.Name("Bulk.By", b.By), pkg.Note("Bulk.Why", b.Why), counted.List(b.From).Check()); err != nil {
		return Tally{Next: b.From}, err
	}
	s := bulkChange{outbox: o, bulk: b, order: order{step: b.Step, by: b.By, why: b.Why}, pace: o.db.Pace(), progress: progress}
	err := s.run(ctx)
	if s.tally.Next = s.next(); err != nil {
		err = fmt.Errorf("outbox: %s: %w", b.Step, errors.Join(err, unless(err, ctx.Err())))
	}
	return s.tally, err
}

// unless returns cause, or nil if err has it already. A driver need not say that a context ended its statement.
func unless(err, cause error) error {
	if errors.Is(err, cause) {
		return nil
	}
	return cause
}

// States returns those in which an operation may take b.Step. It returns none for
// a step that is taken only one by one.
func (b Bulk) States() []State {
	if !slices.Contains([]Step{StepResume, StepCancel, StepReplay}, b.Step) {
		return nil
	}
	return slices.DeleteFunc(States(), func(s State) bool { return !Record{State: s, Replayable: s == Failed}.Allows(b.Step) })
}

func (b *Bulk) timeIsUp(began time.Time) bool {
	return b.StopAfter > 0 && time.Since(began) >= b.StopAfter
}

// names reports whether r has the account, action, lane and workflow that b asks for.
func (b *Bulk) names(r *row) bool {
	is := func(name, want string) bool { return want == "" || name == want }
	return b.Accounts.Includes(r.account) && is(r.action, b.Filter.Action) && is(r.lane, b.Filter.Lane) && is(r.workflow, b.Filter.Workflow)
}

func (b *Bulk) validate() error {
	f, possible := &b.Filter, b.States()
	switch err := f.validate(); {
	case err != nil:
		return err
	case possible == nil:
		return pkg.Invalid("Bulk.Step is %q; want resume, cancel or replay", b.Step)
	case b.Accounts.empty():
		return pkg.Invalid("Bulk.Accounts names no account; want Accounts(…) or AllAccounts()")
	case f.Limit != 0 || f.After != "" || f.Unsettled:
		return pkg.Invalid("Bulk.Filter takes no Limit, After or Unsettled")
	case len(f.States) == 0:
		return pkg.Invalid("Bulk.Filter names no state; to %s, want some of %v", b.Step, possible)
	}
	for _, state := range f.States {
		if !slices.Contains(possible, state) {
			return pkg.Invalid("cannot %s operations that are %s; want some of %v", b.Step, state, possible)
		}
	}
	return nil
}

// A bulkChange is one call of ChangeAll.
type bulkChange struct {
	outbox   *Outbox
	bulk     Bulk
	order    order
	pace     func(context.Context)
	progress func(Tally)
	tally    Tally

	batch map[int64]int64 // what is left of the current one: the revision that was counted, by number
	rest  counted.List
}

var (
	errGone    = fmt.Errorf("%w: it is no longer stored", ErrNotAllowed)
	errMovedOn = fmt.Errorf("%w: it changed after it was counted", ErrNotAllowed)
)

func (s *bulkChange) run(ctx context.Context) error {
	s.rest = counted.List(s.bulk.From)
	for began, timeIsUp := time.Now(), false; !timeIsUp && !s.done(); {
		s.tally.Next = string(s.rest)
		marks, rest, err := s.rest.Next()
		switch {
		case err != nil:
		case marks == nil:
			err = s.count(ctx)
		default:
			s.rest = rest
			err = s.change(ctx, marks)
		}
		if err != nil {
			return err
		}
		timeIsUp = s.bulk.timeIsUp(began)
	}
	return nil
}

func (s *bulkChange) done() bool { return len(s.batch) == 0 && s.rest == counted.Range{}.List() }

// next returns Tally.Next.
func (s *bulkChange) next() string {
	if s.done() {
		return ""
	}
	var left counted.Writer
	for _, seq := range s.numbers() {
		left.Add(counted.Mark{Seq: seq, Revision: s.batch[seq]})
	}
	return string(left.Then(s.rest))
}

func (s *bulkChange) numbers() []int64 { return slices.Sorted(maps.Keys(s.batch)) }

// count counts on, for a caller that has not.
func (s *bulkChange) count(ctx context.Context) error {
	m, err := s.outbox.match(ctx, &s.bulk, s.rest)
	if err != nil {
		return err
	}
	for reason, n := range m.leftOut {
		s.tally.refuse(reason, n)
	}
	s.rest = m.marks.Then(m.rest.List())
	return nil
}

// change takes what it can of a batch in one transaction, and then the rest one by one.
func (s *bulkChange) change(ctx context.Context, marks []counted.Mark) error {
	s.batch = make(map[int64]int64, len(marks))
	for _, m := range marks {
		s.batch[m.Seq] = m.Revision
	}
	s.pace(ctx)
	if err := s.changeTogether(ctx); err != nil || len(s.batch) == 0 {
		return err
	}
	rows, err := allRows(s.outbox.db.Outbox().Numbered(ctx, s.numbers()))
	if err != nil {
		return err
	}
	for _, r := range rows {
		if err := s.changeOne(ctx, r); err != nil {
			return err
		}
	}
	for seq := range s.batch {
		s.note(nil, map[int64]error{seq: errGone})
	}
	return nil
}

// changeTogether leaves the operations that are locked, and replays in a sequence,
// where a refusal must counted.List back a transaction.
func (s *bulkChange) changeTogether(ctx context.Context) error {
	o, refusals := s.outbox, map[int64]error{}
	saved, err := o.commit(ctx, o.patience(), o.ours(o.patience()), func(ctx context.Context, tx store.Session) ([]*change, error) {
		rows, err := allRows(tx.Outbox().LockEach(ctx, s.numbers()))
		if err != nil {
			return nil, err
		}
		rows = slices.DeleteFunc(rows, func(r *row) bool { return s.order.step == StepReplay && r.sequence != "" })
		now, err := o.now(ctx, tx)
		if err != nil {
			return nil, err
		}
		batch, _, err := o.prepare(ctx, tx, rows, now, store.NoLock)
		if err != nil {
			return nil, err
		}
		var changes []*change
		for _, c := range batch {
			switch err := s.carryOut(ctx, tx, c, now); {
			case err == nil:
				changes = append(changes, c)
			case errors.Is(err, ErrNotAllowed):
				refusals[c.seq] = err
			default:
				return nil, err
			}
		}
		return changes, save(ctx, tx, changes)
	})
	if err != nil {
		asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWrite)
		defer cancel()
		if saved = o.confirm(asking, saved); len(saved) == 0 {
			return err
		}
	}
	for _, c := range saved {
		o.tellObservers(ctx, c)
	}
	s.note(saved, refusals)
	return nil
}

func (s *bulkChange) changeOne(ctx context.Context, r *row) error {
	s.pace(ctx)
	changed, err := s.outbox.update(ctx, r.id, store.Outbox.Lock, func(ctx context.Context, tx store.Session, c *change, now moment) error {
		if c.seq != r.seq { // it was pruned, and its key used again
			return errGone
		}
		return s.carryOut(ctx, tx, c, now.store)
	})
	switch {
	case err == nil:
		s.note([]*change{changed}, nil)
	case errors.Is(err, ErrNotAllowed):
		s.note(nil, map[int64]error{r.seq: err})
	case !errors.Is(err, ErrNotFound):
		return err
	}
	return nil
}

// carryOut gives the order to an operation that has matched ever since it was counted.
func (s *bulkChange) carryOut(ctx context.Context, tx store.Session, c *change, now time.Time) error {
	switch {
	case !s.bulk.names(&c.row): // Bulk.From may have been through a browser, and grants nothing
		return errGone
	case !slices.Contains(s.bulk.Filter.States, c.State):
		return fmt.Errorf("%w: it had become %s", ErrNotAllowed, c.State)
	}
	if err := s.checkStayed(ctx, tx, c); err != nil {
		return err
	}
	if err := s.bulk.refusal(c); err != nil {
		return err
	}
	return s.order.carryOut(ctx, tx, c, now)
}

// checkStayed refuses an operation that has left the filter and come back, or that a
// person has decided on. An attempt that left it where it was does not matter.
func (s *bulkChange) checkStayed(ctx context.Context, tx store.Session, c *change) error {
	seen, stored := s.batch[c.seq], c.revision-1
	if seen == stored {
		return nil
	}
	lines, err := tx.Outbox().History(ctx, c.seq, seen+1, stored)
	movedOn := func(e Entry) bool { return e.By != "" || !slices.Contains(s.bulk.Filter.States, e.State) }
	for _, line := range lines {
		var entries []Entry
		if json.Unmarshal([]byte(line), &entries) != nil || slices.ContainsFunc(entries, movedOn) {
			return errMovedOn
		}
	}
	return err
}

// note counts what a transaction did, and tells the workers and the caller.
func (s *bulkChange) note(changed []*change, refusals map[int64]error) {
	for _, c := range changed {
		delete(s.batch, c.seq)
		s.tally.Changed, s.tally.Became = s.tally.Changed+1, plus(s.tally.Became, c.State, 1)
	}
	for seq, err := range refusals {
		delete(s.batch, seq)
		s.tally.refuse(inWords(err), 1)
	}
	s.outbox.enqueued.raise()
	if s.progress != nil {
		tally := s.tally
		tally.Became, tally.Reasons = maps.Clone(tally.Became), maps.Clone(tally.Reasons)
		s.progress(tally)
	}
}
