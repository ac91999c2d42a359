package operate_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

func TestSecretsInURLsAreMasked(t *testing.T) {
	for stored, want := range map[string]string{
		`Get "https://api.example/v1?api_key=s3cret&page=2": EOF`: `Get "https://api.example": EOF`,
		`POST /hook?X-Amz-Signature=a:b%2F: 403`:                  `POST /hook?X-Amz-Signature=xxxxx: 403`,
		`sent to https://id.example/#access_token=s3cret, twice`:  `sent to https://id.example, twice`,
		`clone https://s3cret@git.example/a failed`:               `clone https://git.example failed`,
		`dial amqp://app:p@ss@mq/x`:                               `dial amqp://mq`,
		`dial amqp://app:p&a=ss@mq/x`:                             `dial amqp://mq`,
		`is limit=5 right? ask ann@example.com`:                   `is limit=5 right? ask ann@example.com`,
	} {
		assert.Equal(t, want, operate.Shown(outbox.Record{LastError: stored}, false).LastError)
	}
}

func TestShortenKeepsTheCause(t *testing.T) {
	assert.Equal(t, "short", operate.Shorten("short", 5))
	assert.Equal(t, "Post: éé…éééééé: refused", operate.Shorten("Post: "+strings.Repeat("é", 99)+": refused", 24))
}

func TestAnOperatorsWordIsNotTheReceivers(t *testing.T) {
	r := record{
		State: outbox.Succeeded, Effect: applied, Reason: outbox.ReasonResolved, HasReceipt: true, Receipt: outbox.Receipt{Reference: "post-9"},
		History: []outbox.Entry{
			{Step: outbox.StepSend, Outcome: outbox.OutcomeAccepted, Reference: "job-7"},
			{Step: outbox.StepResolve, Outcome: outbox.OutcomeCompleted, By: "ann", Reference: "post-9"},
		},
	}
	assert.Equal(t, "Its state is succeeded: an operator marked it as happened. That rests on the word of ann.", operate.AnswerFor(r, now).Because)
	assert.Subset(t, operate.Facts(r, now), []operate.Fact{
		{Label: "Last receipt", Value: "in progress: job-7", Literal: true},
		{Label: "Finding", Value: "ann marked it as happened, and gave the reference post-9"},
	})
	assert.Equal(t, "an operator marked it as not happened", operate.Why(record{State: outbox.Pending, Effect: none, Reason: outbox.ReasonResolved}))
}

func TestASpentWorkflowPromisesNoSend(t *testing.T) {
	for budget, workflow := range map[string]outbox.Workflow{
		"0 of 3 attempts left; no deadline":                       {Name: "checkout", Attempts: 3},
		"0 of 3 attempts left; time until 2026-03-01 03:05":       {Name: "checkout", Attempts: 3, Deadline: soon},
		"3 attempts used, with no limit; its time ran out at 202": {Name: "checkout", Deadline: past},
	} {
		for _, c := range []struct {
			record record
			safe   bool
			next   string
		}{
			{record{State: outbox.Pending, Next: outbox.StepSend, NextAt: soon}, false, "without sending it"},
			{record{State: outbox.Blocked, Reason: outbox.ReasonDenied}, false, "with nothing sent"},
			{record{State: outbox.Failed, Replayable: true}, false, "A replay would fail again"},
			{record{State: outbox.Failed}, true, "in a new workflow"},
		} {
			c.record.Effect, c.record.Workflow, c.record.WorkflowUsed = none, workflow, 3
			a := operate.AnswerFor(c.record, now)
			assert.Equal(t, c.safe, a.Safe, a.Headline)
			assert.NotRegexp(t, "going to be sent|will if", a.Headline)
			assert.Contains(t, a.Because, "Its workflow has no attempts or no time left")
			assert.Contains(t, a.Next, c.next)
			assert.Contains(t, operate.Budget(c.record, now), budget)
		}
	}
}

func TestSetback(t *testing.T) {
	var (
		resumed  = outbox.Entry{Step: outbox.StepResume, By: "ann", State: outbox.Pending}
		sent     = outbox.Entry{Step: outbox.StepSend, Outcome: outbox.OutcomeNoEffect}
		withheld = outbox.Entry{Step: outbox.StepSend, Outcome: outbox.OutcomeNotRun, Reason: outbox.ReasonKeyExpired}
	)
	for _, c := range []struct {
		record record
		want   string
	}{
		{record{State: outbox.Pending, Effect: none, History: []outbox.Entry{resumed}}, "^$"},
		{record{State: outbox.Pending, History: []outbox.Entry{resumed}}, "has not been sent"},
		{record{State: outbox.Uncertain, History: []outbox.Entry{sent, resumed, withheld}}, "not sent after ann resumed it, because .* forgotten the key"},
		{record{State: outbox.Uncertain, History: []outbox.Entry{resumed, sent, withheld}}, "^$"},
		{record{State: outbox.Blocked, Effect: none, History: []outbox.Entry{resumed, sent}}, "blocked again"},
		{record{State: outbox.Blocked, Effect: none, History: []outbox.Entry{sent}}, "^$"},
	} {
		assert.Regexp(t, c.want, operate.Setback(c.record))
	}
}

func TestAKeysTimelineSaysWhoFoundWhat(t *testing.T) {
	var titles []string
	events := operate.KeyTimeline(operate.ShownKey(inbox.Record{History: []inbox.Entry{
		{Source: inbox.SourceHandler, State: inbox.Uncertain, Why: "GET /stock?token=s3cret failed"},
		{Source: inbox.SourceReconcile, State: inbox.Released},
		{Source: inbox.SourceLease, State: inbox.Uncertain},
		{Source: inbox.SourceOperator, State: inbox.Released, By: "ann"},
		{Source: inbox.SourceHandler, State: inbox.Completed, Late: true},
	}}, false))
	for _, e := range events {
		titles = append(titles, e.Title)
	}
	assert.Equal(t, []string{
		"First seen", "The handler left the outcome unknown", "The Reconcile hook marked it as not happened",
		"Its handler died or stalled", "ann marked it as not happened", "The handler, too late, marked it as happened",
	}, titles)
	assert.Equal(t, "GET /stock?token=xxxxx failed", events[1].Details[0].Value)
	assert.Contains(t, operate.KeyFacts(inbox.Record{LeaseUntil: soon}, now), operate.Fact{Label: "Lease ends", Value: operate.Moment(soon, now)})
}
