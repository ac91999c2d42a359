package main

import (
	"fmt"
	"os/user"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/scenetest"
	"github.com/retry/retry/durable/outbox"
)

func TestChanges(t *testing.T) {
	t.Setenv("RETRYCTL_OPERATOR", "on-call")
	atBoth(t, func(t *testing.T, d desk) {
		cases := []struct {
			command string
			reply   error
			state   outbox.State
			sends   int // when a worker next comes to it
		}{
			{"resolve --happened --reference post-9", scenetest.ErrLost, outbox.Succeeded, 0},
			{"resolve --not-happened", scenetest.ErrLost, outbox.Pending, 1},
			{"resume", scenetest.ErrLost, outbox.Pending, 0},
			{"resume", scenetest.ErrDenied, outbox.Pending, 1},
			{"cancel", scenetest.ErrLost, outbox.Uncertain, 0},
			{"cancel", scenetest.ErrThrottled, outbox.Cancelled, 0},
		}
		var records []outbox.Record // all made long ago, so that no attempt is in flight
		for i, c := range cases {
			records = append(records, d.Add("acme", retry.Key(fmt.Sprint("key-", i)), c.reply))
		}
		for i, c := range cases {
			r := records[i]
			assert.Contains(t, d.change(c.command, r).ok(), fmt.Sprintf("Recorded. %s is %s, at revision %d.", r.ID, c.state, r.Revision+1))
			d.change(c.command, r).fails(4, "show it again")

			entry := d.Get(r).History[len(r.History)]
			assert.Equal(t, [2]string{"on-call", "checked"}, [2]string{entry.By, entry.Why})
			assert.Equal(t, i == 0, entry.Reference == "post-9")
			before := d.Sends
			d.Step(r, nil)
			assert.Equal(t, c.sends, d.Sends-before, c.command)
		}
	})
}

func TestRefusalsChangeNothing(t *testing.T) {
	d := atSQLite(t)
	done := d.Add("acme", "done", nil)
	d.Ago(-time.Hour) // the next attempt stays in flight
	r := d.Add("acme", "lost", scenetest.ErrLost)

	d.change("resolve", r).fails(2, "either --happened or --not-happened")
	d.change("resolve --happened=false", r).fails(2, "either --happened or --not-happened")
	d.change("resolve --happened --not-happened", r).fails(2, "--not-happened")
	d.change("resolve --not-happened --reference x", r).fails(2, "only with --happened")
	d.run(fmt.Sprint("resolve --happened --why= ", r.ID, " --revision ", r.Revision)).fails(2, "retryctl: --why is empty")
	d.run("resolve --happened --why checked", string(r.ID)).fails(2, "--revision")
	d.change("cancel", outbox.Record{ID: outbox.ID("acme", "publish", "absent"), Revision: 1}).fails(3, "no such operation")
	d.change("resolve --happened", outbox.Record{ID: r.ID}).fails(4, "not 0")
	d.change("resume", done).fails(5, "cannot resume an operation that is succeeded")
	d.change("resolve --not-happened", r).fails(5, "an attempt could still reach the receiver; if you are sure that it did not happen, add --force")
	d.atTerminal(t.Context(), strings.NewReader("no\n"), fmt.Sprintf("drop %s --revision %d --why checked --force", r.ID, r.Revision)).fails(5, "An attempt may still arrive until")
	assert.Equal(t, r, d.Get(r))
	assert.Contains(t, d.run("show", string(r.ID)).ok(), "Add --force")

	assert.Equal(t, "pending", d.change("resolve --not-happened --force --json", r).json()["state"])
	login, err := user.Current()
	require.NoError(t, err)
	assert.Equal(t, login.Username, d.Get(r).History[len(r.History)].By)
}

func TestUsage(t *testing.T) {
	for _, args := range [][]string{nil, {"help"}, {"--help"}} {
		assert.Contains(t, retryctl(t, args...).ok(), "Exit codes")
	}
	assert.Contains(t, retryctl(t, "help", "inbox", "resolve").ok(), "--content-type")
	assert.Regexp(t, `^retryctl \S*\n$`, retryctl(t, "--version").ok())

	d := atSQLite(t)
	r := d.Add("acme", "waiting")
	assert.Contains(t, d.change("cancel", r, "--help").ok(), "Usage")
	assert.Equal(t, r, d.Get(r), "asking for help runs nothing")
	for line, message := range map[string]string{
		"lsit":                                `did you mean "list"`,
		"list --state stuck":                  `there is no state "stuck"`,
		"list --state=":                       "--state is empty",
		"inbox list --state=,":                "--state is empty",
		"list --limit 0":                      "want 1 to 1000",
		"list --limit 1001":                   "want 1 to 1000",
		"list --account=":                     "--account: it is empty",
		"counts --account=":                   "--account: it is empty",
		"serve --listen 0 --account=":         "--account: it is empty",
		"inbox list --limit 0":                "want 1 to 1000",
		"inbox show --account acme -- \u200b": "visible ASCII",
		"list --after 7":                      "--after is not the cursor of a page",
		"show":                                "give either an ID",
		"show --key k":                        "--account",
		"prune":                               "--older-than",
	} {
		d.run(line).fails(2, message)
	}
}

func TestAnOperationThatNoWorkerSettlesIsShownAndCanBeSettled(t *testing.T) {
	atBoth(t, func(t *testing.T, d desk) {
		d.Add("acme", "sent", nil)
		r := d.Add("acme", "orphan")
		d.change("settle", r).fails(5, "cannot settle")
		d.change("cancel", r).ok()
		assert.Equal(t, []string{"cancelled,unsettled"}, d.run("list --unsettled").column(1))
		assert.Contains(t, d.run("counts").stderr, "1 operation waits for the OnSettle hook")

		d.change("settle", d.Get(r), "--operator", "ada").ok()
		assert.Equal(t, []string{"cancelled", "succeeded"}, d.run("list").column(1))
		assert.Contains(t, d.run("show", string(r.ID)).ok(), "ada settled it without the OnSettle hook")
	})
}
