package main

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/scenetest"
)

const day = 24 * time.Hour

func TestPruneTakesOnlyWhatSettledLongAgo(t *testing.T) {
	atBoth(t, func(t *testing.T, d desk) {
		d.Add("acme", "old", nil)
		d.Add("acme", "lost", scenetest.ErrLost)
		d.Ago(29 * day)
		d.Add("acme", "recent", scenetest.ErrInvalid)

		d.run("prune --older-than 6m").fails(2, "minutes or months")
		assert.Equal(t, "Deleted 1 operation that settled more than 30d ago.\n", d.run("prune --yes --older-than", "30 days").ok())
		assert.Equal(t, []string{"lost", "recent"}, d.run("list").column(keyColumn))
		assert.JSONEq(t, `{"deleted": 1}`, d.run("prune --older-than 4w --json --yes").ok())
		assert.Equal(t, []string{"lost"}, d.run("list").column(keyColumn))
	})
}

func TestPruneShowsHowManyAndAsks(t *testing.T) {
	atBoth(t, func(t *testing.T, d desk) {
		d.Ago(time.Hour)
		d.Add("acme", "sent", nil)
		d.receive("acme", "done", 201, "")
		for what, box := range map[string]string{"operation": "", "key": "inbox "} {
			prune := box + "prune --older-than 30s"
			d.run(prune).fails(2, "add --yes")
			d.atTerminal(t.Context(), strings.NewReader("\n"), prune).fails(5, "Go ahead and delete 1 "+what+"? [y/N]")
			assert.Len(t, d.run(box+"list").column(0), 1)

			assert.Contains(t, d.run(box+"prune --older-than 30d").ok(), "Nothing was deleted")
			assert.Contains(t, d.atTerminal(t.Context(), strings.NewReader("y\n"), prune).ok(), "Deleted 1 ")
			assert.Empty(t, d.run(box+"list").column(0))
		}
	})
}

func TestAPruneDoesNotReachWhatCameOfAgeAfterTheQuestion(t *testing.T) {
	for _, box := range []string{"", "inbox "} {
		synctest.Test(t, func(t *testing.T) {
			d := atSQLite(t)
			for _, key := range []string{"old", "young"} {
				time.Sleep(time.Until(d.Clock.Now().Add(time.Hour)))
				d.Ago(0)
				d.Add("acme", retry.Key(key), nil)
				d.receive("acme", key, 201, "")
			}
			d.atTerminal(t.Context(), readerFunc(func() string {
				time.Sleep(time.Hour)
				return "yes\n"
			}), box+"prune --older-than 30s").ok()
			left := d.run(box + "list")
			assert.Len(t, left.column(0), 1)
			assert.Contains(t, left.stdout, "young")
		})
	}
}

// slowPruner deletes five batches in three seconds, and is then interrupted.
type slowPruner struct{}

func (p slowPruner) Prunable(context.Context, time.Duration) (int, func(context.Context, func(int)) (int, error), error) {
	return 5000, p.prune, nil
}

func (slowPruner) prune(_ context.Context, progress func(int)) (int, error) {
	for batch := range 5 {
		time.Sleep(600 * time.Millisecond)
		progress(500 * (batch + 1))
	}
	return 2500, context.Canceled
}

func TestALongPruneReportsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stderr strings.Builder
		err := pruneFlags{age(day), yesFlag{true}}.prune(t.Context(), &session{stderr: &stderr}, "key", slowPruner{})
		assert.Regexp(t, "^5,000 keys settled .*\nDeleted 1,000 so far.\nDeleted 2,000 so far.\n$", stderr.String())
		assert.ErrorContains(t, err, "stopped after deleting 2500")
	})
}

func TestAnInterruptHasItsOwnExitCode(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.Equal(t, 130, run(ctx, []string{"prune", "--older-than", "1d", "--db", atSQLite(t).Source}, nil, io.Discard, io.Discard))
}
