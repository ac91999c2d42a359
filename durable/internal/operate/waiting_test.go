package operate_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

func TestAWaitIsNamedAndPromisesNoTimeThatNobodyKnows(t *testing.T) {
	for wait, want := range map[outbox.Wait]string{
		outbox.WaitPause:       "a pause to end. No worker",
		outbox.WaitPredecessor: "of its sequence (id-7). No worker",
		outbox.WaitLaneFull:    "room in its lane. No worker",
		outbox.WaitLaneHeld:    "asked to wait, until " + operate.Moment(soon, now),
		outbox.WaitNotBefore:   "application set, until " + operate.Moment(soon, now),
		outbox.WaitReport:      "report, until " + operate.Moment(soon, now),
	} {
		r := record{State: outbox.Pending, Effect: none, Next: outbox.StepSend, NextAt: soon, Deadline: soon, WaitsFor: wait}
		if wait == outbox.WaitPredecessor {
			r.Predecessor = "id-7"
		}
		assert.Contains(t, operate.AnswerFor(r, now).Next, want)
		assert.Contains(t, operate.Why(r), "it waits for")
	}
}

func TestAFinalStateThatIsNotTheWholeStory(t *testing.T) {
	replayable := operate.AnswerFor(record{State: outbox.Failed, Effect: none, Replayable: true}, now)
	assert.False(t, replayable.Safe)
	assert.Contains(t, replayable.Headline, "if anyone replays it")
	assert.Contains(t, replayable.Next, "replay it")

	contradicted := operate.AnswerFor(record{State: outbox.Succeeded, Effect: applied, Contradicted: true}, now)
	assert.Contains(t, contradicted.Because, "declined")
	assert.Contains(t, contradicted.Next, "Check the receiver")

	superseded := operate.AnswerFor(record{State: outbox.Cancelled, Effect: none, Reason: outbox.ReasonSuperseded}, now)
	assert.False(t, superseded.Safe)
	assert.Contains(t, superseded.Next, "could undo")

	for step, want := range map[outbox.Step]string{
		outbox.StepReplay: "ann replayed", outbox.StepErase: "ann erased", outbox.StepSupersede: "replaced it", outbox.StepReport: "receiver: it happened",
	} {
		assert.Contains(t, operate.Title(outbox.Entry{Step: step, By: "ann", Outcome: outbox.OutcomeCompleted}), want)
	}
}
