package schedtest_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

// A swamp is a default outbox whose receivers all hang, but for "well". A call
// times out only when the test moves the clock.
type swamp struct {
	*rig
	byLane bool // receivers are the lanes of one account, and not accounts

	mu       sync.Mutex
	hanging  int
	timedOut map[string]bool
}

func eachSwamp(t *testing.T, test func(*testing.T, *swamp)) {
	t.Helper()
	for name, lane := range map[string]func(operation) string{"accounts": nil, "lanes": byPrefix} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			storetest.Both(t, func(t *testing.T, b storetest.Backend) {
				s := &swamp{byLane: lane != nil, timedOut: map[string]bool{}}
				s.rig = newRig(t, b, outbox.Config{}, action{Idempotent: true, Lane: lane, Send: s.send})
				test(t, s)
			})
		})
	}
}

func (s *swamp) send(ctx context.Context, op operation) (outbox.Receipt, error) {
	if byPrefix(op) == "well" {
		return outbox.Receipt{}, nil
	}
	s.mu.Lock()
	s.hanging++
	s.mu.Unlock()
	select {
	case <-ctx.Done():
	case <-s.t.Context().Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hanging--
	s.timedOut[byPrefix(op)] = true
	return outbox.Receipt{}, ctx.Err()
}

func (s *swamp) counts() (hanging, timedOut int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hanging, len(s.timedOut)
}

func (s *swamp) backlog(receiver string, n int) []item {
	if s.byLane {
		return backlog("acme", receiver, n)
	}
	return backlog(receiver, receiver, n)
}

func (s *swamp) fill(receivers, each int) {
	var items []item
	for i := range receivers {
		items = append(items, s.backlog(fmt.Sprint("hangs", i), each)...)
	}
	s.add(items...)
}

// awaitHanging returns once so many calls hang, and two polls have added none.
func (s *swamp) awaitHanging(least int) {
	s.t.Helper()
	eventually(s.t, "calls to hang", func() bool {
		before := s.sent.len()
		time.Sleep(200 * time.Millisecond)
		hanging, _ := s.counts()
		return hanging >= least && s.sent.len() == before
	})
}

func (s *swamp) assertHealthySendsLeave() {
	s.t.Helper()
	well := s.backlog("well", 3)
	s.add(well...)
	for _, it := range well {
		assert.Equal(s.t, outbox.Succeeded, s.wait(it).State)
	}
	s.checkTickets()
}

func TestAHealthySendLeavesBesideReceiversThatHang(t *testing.T) {
	for _, receivers := range []int{1, 4, 10} {
		t.Run(fmt.Sprint(receivers), func(t *testing.T) {
			eachSwamp(t, func(t *testing.T, s *swamp) {
				s.fill(receivers, 100/receivers)
				s.run()
				s.awaitHanging(min(8*receivers, 32))
				s.assertHealthySendsLeave()
				_, timedOut := s.counts()
				assert.Zero(t, timedOut)
			})
		})
	}
}

func TestAHealthySendLeavesBesideAHundredReceiversThatHaveTimedOut(t *testing.T) {
	const receivers = 100
	eachSwamp(t, func(t *testing.T, s *swamp) {
		s.fill(receivers, 3)
		s.run()
		s.awaitHanging(32)
		for round, timedOut := 0, 0; timedOut < receivers; round++ {
			require.Less(t, round, 20, "only %d receivers have had a turn", timedOut)
			sent := s.sent.len()
			s.clock.Advance(30 * time.Second)
			s.awaitSends(sent + 1)
			s.awaitHanging(32)
			_, timedOut = s.counts()
		}
		s.assertHealthySendsLeave()
	})
}
