package schedtest_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

// complaints keeps a check's failures from its test.
type complaints struct {
	testing.TB
	text string
}

func (c *complaints) Errorf(format string, args ...any) { c.text += fmt.Sprintf(format, args...) }

func TestTheCheckOfTicketsFindsAStrandedStep(t *testing.T) {
	t.Parallel()
	const set, plain = "UPDATE retry_outbox_ticket SET ", " WHERE account = 'plain'"
	cases := map[string]struct{ damage, want string }{
		"no ticket":              {"DELETE FROM retry_outbox_ticket" + plain, "account:plain"},
		"a later time":           {set + "at = at + 60000000" + plain, "account:plain"},
		"a later due time":       {set + "from_due = 9000000000000000" + plain, "account:plain"},
		"a later operation":      {set + "from_due = (SELECT due_at FROM retry_outbox_status" + plain + "), from_seq = 1000" + plain, "account:plain"},
		"another track":          {set + "track = 2" + plain, "account:plain"},
		"another version":        {set + "version = 7" + plain, "account:plain"},
		"parked with no pause":   {set + "at = 9223372036854775807" + plain, "account:plain"},
		"an idle lane, as full":  {set + "at = at + 60000000, lane_full = 1" + plain, "account:plain"},
		"no track":               {"UPDATE retry_outbox_status SET track = NULL" + plain, "in no line"},
		"a pause that has ended": {"UPDATE retry_outbox_pause SET ended_at = started_at WHERE ended_at IS NULL", "account:paused"},
		"a shorter hold":         {"UPDATE retry_outbox_pause SET ended_at = ended_at - 1 WHERE started_by = ''", "account:held"},
		"a sequence's ticket":    {"DELETE FROM retry_outbox_ticket WHERE track = 5", "has no first operation"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			storetest.Both(t, func(t *testing.T, b storetest.Backend) {
				r := newRig(t, b, outbox.Config{}, action{Lane: byPrefix, Send: failOnce("held", tooMany(10))})
				held := backlog("held", "held", 2)
				r.add(held...)
				r.step(held[0])
				r.pause(outbox.Accounts("paused"))
				r.add(item{Account: "paused", Key: "k"})
				r.settle()
				r.add(item{Account: "plain", Key: "k"})
				ordered := inSequence("s", backlog("ordered", "k", 2))
				r.add(ordered...)
				_, err := r.Cancel(t.Context(), changeTo(r.get(ordered[0])))
				require.NoError(t, err)
				r.checkTickets()

				_, err = b.DB.ExecContext(t.Context(), c.damage)
				require.NoError(t, err)
				heard := &complaints{TB: t}
				assert.False(t, storetest.CheckTickets(heard, b, r.clock.Now().Add(time.Second)))
				assert.Contains(t, heard.text, c.want)
			})
		})
	}
}
