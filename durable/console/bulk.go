package console

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

// bulkWords is how the pages speak of a step for many operations.
type bulkWords struct {
	Step              outbox.Step
	Verb, Consequence string
}

var bulkSteps = []bulkWords{
	{outbox.StepResume, "Resume", "Each gets a new budget and deadline, and keeps its ID. One that may have happened is sent only " +
		"if a repeat is safe, and otherwise comes back unsent. If the cause is not fixed, they are blocked again."},
	{outbox.StepReplay, "Replay", "Each is sent, under the same ID, with a new budget and deadline."},
	{outbox.StepCancel, "Cancel", "Nothing more is sent. Each that cannot have happened is cancelled, for good. Any other is uncertain until " +
		"someone says whether it happened, because cancelling here does not stop the receiver."},
}

type bulkPage struct {
	bulkWords
	Headline, Alert string
	Link, Back      string
	Which           string // the filter, in words
	Matching        int64  // before it starts
	LeftOut         []operate.Cause
	Rest, NextPart  string // Match.Rest, and the link that counts it
	Why, Round      string
	From            string // where the next round starts

	Started  bool
	Tally    outbox.Tally // of all the rounds so far
	Refusals []operate.Cause
	Encoded  string // Tally, for the next round
	Finished bool
}

// bulkOffers links to the steps that some of the listed operations may take.
func bulkOffers(f filter, tiles []tile) (offers []anchor) {
	for _, words := range bulkSteps {
		if f.Unsettled == "" && slices.ContainsFunc(tiles, func(t tile) bool {
			return t.Oldest != "" && (t.Current || f.State == "") && slices.Contains(outbox.Bulk{Step: words.Step}.States(), t.State)
		}) {
			offers = append(offers, anchor{words.Verb + " all that match…", f.from("").link("view", viewBulk, "step", string(words.Step))})
		}
	}
	return offers
}

// bulk reads the order from the query. Of the filter's states it keeps those that can take the step.
func (v *visit) bulk() (b outbox.Bulk, p bulkPage, err error) {
	f := v.filter().from("")
	i := slices.IndexFunc(bulkSteps, func(w bulkWords) bool { return strings.EqualFold(string(w.Step), v.param("step")) })
	switch {
	case v.operator.ReadOnly:
		return b, p, errReadOnly
	case i < 0:
		return b, p, &problemError{http.StatusBadRequest, "Only resume, replay and cancel can be done to many operations at once."}
	case f.Account != "" && !v.operator.Accounts.Includes(f.Account):
		return b, p, &problemError{http.StatusNotFound, notYourAccount}
	}
	b = outbox.Bulk{Step: bulkSteps[i].Step, Accounts: v.scope(f.Account), By: v.operator.Name, Why: v.field("why")}
	if b.Filter, err = f.parse(); err != nil {
		return b, p, err
	}
	chosen := b.Filter.States
	b.Filter.States = slices.DeleteFunc(b.States(), func(s outbox.State) bool { return len(chosen) > 0 && !slices.Contains(chosen, s) })
	if len(b.Filter.States) == 0 || b.Filter.Unsettled {
		return b, p, &problemError{http.StatusBadRequest, "No operation that this filter matches can be " + operate.Done(b.Step) + "."}
	}
	var states []string
	for _, s := range b.Filter.States {
		states = append(states, string(s))
	}
	return b, bulkPage{
		bulkWords: bulkSteps[i], Link: v.bulkLink(b.Step, v.param("part")), Back: f.link(),
		Which: strings.Join(states, " or ") + f.Within(), Why: b.Why, Round: rand.Text(),
	}, nil
}

// bulkLink leads to the count of a Match.Rest or, with none, to the first count.
func (v *visit) bulkLink(step outbox.Step, part string) string {
	return v.filter().from("").link("view", viewBulk, "step", string(step), "part", part)
}

func (v *visit) askBulk(ctx context.Context) error {
	b, p, err := v.bulk()
	if err != nil {
		return err
	}
	return v.confirmBulk(ctx, http.StatusOK, b, p)
}

func (v *visit) confirmBulk(ctx context.Context, status int, b outbox.Bulk, p bulkPage) error {
	b.From, b.StopAfter = v.param("part"), v.cfg.Timeout/2
	m, err := v.box.Matching(ctx, b)
	if err != nil {
		return err
	}
	p.Matching, p.LeftOut, p.From, p.Rest = m.Count, operate.Causes(m.LeftOut), m.From, m.Rest
	switch {
	case m.Count > 0:
		p.Headline = p.Verb + " " + operate.Several(m.Count, "operation", "operations") + "?"
	case m.Rest != "":
		p.Headline = "No operation in this part can be " + operate.Done(b.Step)
	case len(m.LeftOut) > 0:
		p.Headline = "No operation can be " + operate.Done(b.Step)
	default:
		p.Headline = "No operation matches"
	}
	v.renderBulk(status, p)
	return nil
}

func (v *visit) renderBulk(status int, p bulkPage) {
	if p.Rest != "" {
		p.NextPart = v.bulkLink(p.Step, p.Rest)
	}
	v.render(status, "bulk.html", p.Headline, p)
}

// runBulk does one round. What the next needs goes in its form, so any process can take it.
func (v *visit) runBulk(ctx context.Context) error {
	b, p, err := v.bulk()
	if err != nil {
		return err
	}
	b.From, b.StopAfter = v.field("from"), v.cfg.Timeout/2
	switch {
	case v.field("round") == "", b.From == "", v.field("tally") != "" && json.Unmarshal([]byte(v.field("tally")), &p.Tally) != nil:
		return errDamagedForm
	case b.Why == "":
		p.Alert = unchanged + sayWhy
		return v.confirmBulk(ctx, http.StatusUnprocessableEntity, b, p)
	}
	r := v.rounds.once([]string{v.operator.Name, p.Link, v.r.PostForm.Encode()}, func() (r round) {
		// A second click drops the first request, and the tally must not go with it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), v.cfg.Timeout)
		defer cancel()
		r.tally, r.err = v.box.ChangeAll(ctx, b, nil)
		return r
	})

	status := http.StatusOK
	switch {
	case errors.Is(r.err, retry.ErrInvalid):
		p.Alert = unchanged + complaint(r.err)
		return v.confirmBulk(ctx, http.StatusUnprocessableEntity, b, p)
	case r.err != nil:
		status, p.Alert = v.databaseFailed(r.err)
	}
	p.Tally.Add(r.tally)
	p.From, p.Tally.Next = p.Tally.Next, "" // the form has it once
	p.Started, p.Finished, p.Rest, p.Refusals = true, p.From == "", v.field("rest"), operate.Causes(p.Tally.Reasons)
	encoded, _ := json.Marshal(p.Tally) // text and numbers always encode
	p.Encoded, p.Headline = string(encoded), operate.Outcome(b.Step, p.Tally)
	if !p.Finished {
		p.Headline = "So far, " + strings.ToLower(p.Headline)
	}
	v.renderBulk(status, p)
	return nil
}
