package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry/durable/internal/scenetest"
	"github.com/retry/retry/durable/outbox"
)

func TestAChangeToOneOperationIsAskedAtATerminal(t *testing.T) {
	d := atSQLite(t)
	lost, failed := d.Add("acme", "lost", scenetest.ErrLost), d.Deliver(scenetest.Item{Account: "acme", Key: "failed"}, scenetest.ErrInvalid)
	d.HookError = assert.AnError
	unsettled := d.Deliver(scenetest.Item{Account: "acme", Key: "unsettled"}, nil)
	line := func(command string, r outbox.Record) string {
		return fmt.Sprintf("%s %s --revision %d --why checked", command, r.ID, r.Revision)
	}
	for command, r := range map[string]outbox.Record{
		"resolve --happened": lost, "resolve --not-happened": lost, "drop": lost, "resume": lost, "cancel": lost,
		"replay": failed, "erase": failed, "settle": unsettled,
	} {
		asked := d.atTerminal(t.Context(), strings.NewReader("no\n"), line(command, r))
		asked.fails(5, "the answer was not yes")
		assert.Contains(t, asked.stderr, fmt.Sprintf(`The key %q of action %q, in account "acme", is %s.`, r.Key, r.Action, r.State))
		assert.Equal(t, r.Revision, d.Get(r).Revision, command)
	}
	d.run(line("erase", failed)).fails(2, "add --yes")
	assert.False(t, d.Get(failed).Erased)

	d.atTerminal(t.Context(), strings.NewReader("yes\n"), line("erase", failed)).ok()
	d.atTerminal(t.Context(), strings.NewReader(""), line("drop --yes", lost)).ok()
	assert.True(t, d.Get(failed).Erased)
	assert.Equal(t, outbox.Cancelled, d.Get(lost).State)
}

func TestResolvingAKeyIsAskedAtATerminal(t *testing.T) {
	d := atSQLite(t)
	d.receive("acme", "stuck", 500, "")
	line := fmt.Sprintf("inbox resolve stuck --account acme --why checked --happened --revision %.0f", d.run("inbox show stuck --account acme --json").json()["revision"])
	d.atTerminal(t.Context(), strings.NewReader("no\n"), line).fails(5, "cannot be corrected")
	assert.Contains(t, d.atTerminal(t.Context(), strings.NewReader("yes\n"), line).ok(), "The key is completed.")
}
