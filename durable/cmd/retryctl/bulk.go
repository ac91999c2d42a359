package main

import (
	"context"
	"fmt"
	"maps"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"

	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

// oneOrMany is the command line of an order for one operation, or for all that match a filter.
type oneOrMany struct {
	ID       operationID `arg:"" optional:"" help:"The operation's ID. Or choose many with --state and the other filters."`
	Revision int64       `placeholder:"N" help:"With an ID: the revision that show gave. If the record has moved on, nothing is changed."`
	reasonFlags
	filterFlags
	yesFlag
}

// Run takes the choice from the name of the command.
func (c *oneOrMany) Run(ctx context.Context, s *session, line *kong.Context) error {
	choice := line.Selected().Name
	switch filtered := c.State != nil || c.filter().Within() != ""; {
	case filtered == (c.ID != ""), filtered && c.Revision != 0:
		return usage("give either an ID and --revision, or filters such as --state and --account")
	case filtered:
		return c.changeAll(ctx, s, choice)
	case c.Revision == 0:
		return usage("an ID needs --revision, which show gives")
	}
	one := operationChange{c.ID, changeFlags{c.Revision, c.reasonFlags, c.yesFlag}}
	return one.give(ctx, s, operate.Order{Choice: choice})
}

func (c *oneOrMany) changeAll(ctx context.Context, s *session, step string) error {
	o, err := c.operator(ctx, s)
	if err != nil {
		return err
	}
	b, err := o.Bulk(step, c.filter())
	if err != nil {
		return err
	}
	if c.State == nil && len(b.Order.Filter.States) > 1 { // with --yes, nobody reads which they were
		return usage("give --state; you can %s operations that are %s", step, b.Which)
	}
	if b.Order.Why, err = operate.Reason(c.Why); err != nil {
		return err
	}
	unmatched, err := o.Unmatched(ctx, c.filter())
	if err != nil {
		return err
	}
	for _, part := range unmatched {
		s.noMatch("operation", part)
	}
	sum := bulkSum{leftOut: map[string]int64{}}
	for more := true; more; more = b.Order.From != "" {
		if b.Order.From, err = c.changePart(ctx, s, o.Box, b, &sum); err != nil {
			if sum.Changed == 0 {
				return err
			}
			return fmt.Errorf("stopped after changing %s, which stay changed; run it again for the rest: %w", humanize.Comma(sum.Changed), cause(ctx, err))
		}
	}
	return s.tally(b.BulkStep, sum)
}

// bulkSum is what all the parts of a change to many have done.
type bulkSum struct {
	outbox.Tally
	matched int64
	leftOut map[string]int64
}

// changePart counts, asks, and changes what it counted. It returns Match.Rest.
func (c *oneOrMany) changePart(ctx context.Context, s *session, box *outbox.Outbox, b operate.Bulk, sum *bulkSum) (rest string, _ error) {
	m, err := box.Matching(ctx, b.Order)
	if err != nil {
		return "", err
	}
	if m.Count > 0 {
		s.note("%s: %s.", operate.Several(m.Count, "operation matches", "operations match"), b.Which)
	}
	for _, left := range operate.Causes(m.LeftOut) {
		sum.leftOut[left.Because] += left.Count
		s.note("Left out: %s", left)
	}
	if m.Count == 0 {
		return m.Rest, nil
	}
	if m.Rest != "" {
		s.note("%s", operate.MoreToCount)
	}
	s.note("%s", b.Consequence)
	if err := c.confirm(ctx, s, b.Question(m)); err != nil {
		return "", err
	}

	b.Order.From = m.From
	report := s.progress()
	tally, err := box.ChangeAll(ctx, b.Order, func(so outbox.Tally) {
		report("%s of %s so far.", humanize.Comma(so.Changed+so.Refused), humanize.Comma(m.Count))
	})
	sum.Add(tally)
	sum.matched += m.Count
	return m.Rest, err
}

func (s *session) tally(step operate.BulkStep, sum bulkSum) error {
	if s.json {
		became := map[outbox.State]int64{} // never null
		maps.Copy(became, sum.Became)
		return s.out.json(tallyJSON{sum.matched, sum.Changed, became, sum.Refused, operate.Causes(sum.Reasons), operate.Causes(sum.leftOut)})
	}
	s.out.line("%s; %s refused.", step.Outcome(sum.Tally), humanize.Comma(sum.Refused))
	for _, refusal := range operate.Causes(sum.Reasons) {
		s.out.line("  %s", refusal)
	}
	return nil
}
