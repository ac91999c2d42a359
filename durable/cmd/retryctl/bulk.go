package main

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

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

type (
	resumeCommand struct{ oneOrMany }
	cancelCommand struct{ oneOrMany }
	replayCommand struct{ oneOrMany }
)

func (c *resumeCommand) Run(ctx context.Context, s *session) error {
	return c.run(ctx, s, outbox.StepResume, (*outbox.Outbox).Resume)
}

func (c *cancelCommand) Run(ctx context.Context, s *session) error {
	return c.run(ctx, s, outbox.StepCancel, (*outbox.Outbox).Cancel)
}

func (c *replayCommand) Run(ctx context.Context, s *session) error {
	return c.run(ctx, s, outbox.StepReplay, (*outbox.Outbox).Replay)
}

func (c *oneOrMany) run(ctx context.Context, s *session, step outbox.Step, single order) error {
	switch filtered := c.State != nil || c.Action != nil || c.named(); {
	case filtered == (c.ID != ""), filtered && c.Revision != 0:
		return usage("give either an ID and --revision, or filters such as --state and --account")
	case filtered:
		return c.changeAll(ctx, s, step)
	case c.Revision == 0:
		return usage("an ID needs --revision, which show gives")
	}
	one := operationChange{c.ID, changeFlags{c.Revision, c.reasonFlags, c.yesFlag}}
	return one.give(ctx, s, string(step), single)
}

// bulk returns the order that the flags give. It leaves the state unsaid only where there is no choice.
func (c *oneOrMany) bulk(step outbox.Step) (b outbox.Bulk, err error) {
	b = outbox.Bulk{Step: step, Accounts: c.scope(), Why: c.Why}
	var action oneName
	for _, name := range c.Action {
		if err := action.UnmarshalText([]byte(name)); err != nil {
			return b, usage("--action: %v", err)
		}
	}
	if b.Filter, err = c.filter(); err != nil {
		return b, err
	}
	if possible := b.States(); len(b.Filter.States) == 0 {
		if b.Filter.States = possible; len(possible) > 1 {
			return b, usage("give --state; you can %s operations that are %s", step, either(possible))
		}
	}
	if strings.TrimSpace(c.Why) == "" { // say so before asking
		return b, usage("--why is empty")
	}
	b.By, err = c.name()
	return b, err
}

func either(states []outbox.State) string {
	return strings.Join(each(states, func(s outbox.State) string { return string(s) }), " or ")
}

var consequences = map[outbox.Step]string{
	outbox.StepResume: "Each gets a new budget and deadline. One that may have happened is sent only if a repeat is safe.",
	outbox.StepCancel: "Nothing more is sent, for good. That does not stop the receiver, so one that may have happened is left uncertain. " +
		"Workers go on sending the rest meanwhile, unless you pause first.",
	outbox.StepReplay: "Each is sent, under the same ID, with a new budget and deadline.",
}

func (c *oneOrMany) changeAll(ctx context.Context, s *session, step outbox.Step) error {
	b, err := c.bulk(step)
	if err != nil {
		return err
	}
	box, err := s.outbox(ctx, writing)
	if err != nil {
		return err
	}
	if parts := c.apart(); len(parts) > 1 { // a mistyped account must not hide among the others
		for _, part := range parts {
			if _, err := s.anyOperation(ctx, box, part, b.Filter, "operation"); err != nil {
				return err
			}
		}
	}
	sum := bulkSum{leftOut: map[string]int64{}}
	for more := true; more; more = b.From != "" {
		if b.From, err = c.changePart(ctx, s, box, b, &sum); err != nil {
			if sum.Changed == 0 {
				return err
			}
			return fmt.Errorf("stopped after changing %s, which stay changed; run it again for the rest: %w", humanize.Comma(sum.Changed), cause(ctx, err))
		}
	}
	if sum.matched == 0 && len(sum.leftOut) == 0 {
		s.noMatch("operation", c.named())
	}
	return s.tally(step, sum)
}

// bulkSum is what all the parts of a change to many have done.
type bulkSum struct {
	outbox.Tally
	matched int64
	leftOut map[string]int64
}

// changePart counts, asks, and changes what it counted. It returns Match.Rest.
func (c *oneOrMany) changePart(ctx context.Context, s *session, box *outbox.Outbox, b outbox.Bulk, sum *bulkSum) (rest string, _ error) {
	m, err := box.Matching(ctx, b)
	if err != nil {
		return "", err
	}
	if m.Count > 0 {
		s.note("%s: %s, in %s%s%s%s.", operate.Several(m.Count, "operation matches", "operations match"), either(b.Filter.States),
			c.inWords(), oneName(b.Filter.Action).inWords("action"), c.Lane.inWords("lane"), c.Workflow.inWords("workflow"))
	}
	for _, left := range operate.Causes(m.LeftOut) {
		sum.leftOut[left.Because] += left.Count
		s.note("Left out: %s", left)
	}
	if m.Count == 0 {
		return m.Rest, nil
	}
	if m.Rest != "" {
		s.note("More match than one count covers. These are the oldest, and the next part is counted after them.")
	}
	s.note("%s", consequences[b.Step])
	if err := c.confirm(ctx, s, fmt.Sprintf("Go ahead and %s %s?", b.Step, operate.Several(m.Count, "operation", "operations"))); err != nil {
		return "", err
	}

	b.From = m.From
	reported := time.Now()
	tally, err := box.ChangeAll(ctx, b, func(so outbox.Tally) {
		if time.Since(reported) >= progressEvery {
			reported = time.Now()
			s.note("%s of %s so far.", humanize.Comma(so.Changed+so.Refused), humanize.Comma(m.Count))
		}
	})
	sum.Add(tally)
	sum.matched += m.Count
	return m.Rest, err
}

func (s *session) tally(step outbox.Step, sum bulkSum) error {
	if s.json {
		became := map[outbox.State]int64{} // never null
		maps.Copy(became, sum.Became)
		return s.out.json(tallyJSON{sum.matched, sum.Changed, became, sum.Refused, operate.Causes(sum.Reasons), operate.Causes(sum.leftOut)})
	}
	s.out.line("%s; %s refused.", operate.Outcome(step, sum.Tally), humanize.Comma(sum.Refused))
	for _, refusal := range operate.Causes(sum.Reasons) {
		s.out.line("  %s", refusal)
	}
	return nil
}
