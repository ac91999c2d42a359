package schedtest_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

func TestALeaseInAVersionThatNobodyRunsFreesItsLaneWhenItLapses(t *testing.T) {
	t.Parallel()
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		g, cfg := newGate(t), outbox.Config{Lease: time.Hour} // renewed in real time, so never
		old := newRig(t, b, cfg, action{Version: 1, Lane: byPrefix, LaneLimit: 1, Send: g.holding("")})
		dead := item{Account: "acme", Key: "a-dead"}
		old.add(dead)
		stepped := old.inBackground(dead)
		receive(t, g.entered)

		cfg.Clock = old.clock
		r := newRig(t, b, cfg, action{Version: 2, Lane: byPrefix, LaneLimit: 1})
		next, elsewhere := item{Account: "acme", Key: "a-next"}, item{Account: "acme", Key: "b-0"}
		r.add(next, elsewhere)
		r.run()
		r.wait(elsewhere)
		assert.Equal(t, outbox.WaitLaneFull, r.step(next).WaitsFor)
		r.checkTickets()

		r.clock.Advance(time.Hour + time.Second)
		assert.Equal(t, outbox.Succeeded, r.wait(next).State)
		g.pass()
		require.NoError(t, receive(t, stepped))
	})
}
