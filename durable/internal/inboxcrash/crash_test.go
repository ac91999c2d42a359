//go:build unix

package inboxcrash_test

import (
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/storetest"
)

func TestAHundredDuplicatesAcrossTwoServersHaveOneEffect(t *testing.T) {
	const duplicates = 100
	for name, p := range map[string]plan{"leased": {}, "transactional": {Transactional: true}} {
		t.Run(name, func(t *testing.T) {
			storetest.Both(t, func(t *testing.T, b storetest.Backend) {
				// The handler stays open until the others are answered. On SQLite, one
				// request at the other server may be waiting for its write lock.
				var runs, answered atomic.Int32
				overlapped := make(chan struct{})
				c := newCluster(t, b, p, func(_ *server, point string) {
					if point == afterWrite {
						runs.Add(1)
						select {
						case <-overlapped:
						case <-t.Context().Done():
						}
					}
				})

				var all sync.WaitGroup
				var first, last [duplicates]reply
				start := make(chan struct{})
				for i := range duplicates {
					all.Go(func() {
						<-start
						if first[i] = c.post(i % 2); answered.Add(1) == duplicates-2 {
							close(overlapped)
						}
					})
				}
				close(start)
				all.Wait()
				for i := range duplicates {
					all.Go(func() { last[i] = c.post(i % 2) })
				}
				all.Wait()

				ids := c.effects()["order"]
				require.Len(t, ids, 1)
				assert.EqualValues(t, 1, runs.Load())
				statuses, fresh := map[int]int{}, 0
				for i := range duplicates {
					if statuses[first[i].status]++; first[i] == (reply{http.StatusCreated, false, ids[0]}) {
						fresh++
					}
					assert.Equal(t, reply{http.StatusCreated, true, ids[0]}, last[i])
				}
				assert.Equal(t, 1, fresh)
				assert.GreaterOrEqual(t, statuses[http.StatusConflict], duplicates-3, "%v", statuses)
			})
		})
	}
}

// killedAt returns a cluster whose first server has died at point, in the middle of the order.
func killedAt(t *testing.T, b storetest.Backend, p plan, point string) *cluster {
	var kill sync.Once
	c := newCluster(t, b, p, func(s *server, reached string) {
		if reached == point {
			kill.Do(s.restart)
		}
	})
	require.Zero(t, c.post(0).status)
	return c
}

func TestAServerKilledInATransaction(t *testing.T) {
	for _, point := range []string{beforeWrite, afterWrite, beforeReply} {
		t.Run(point, func(t *testing.T) {
			storetest.Both(t, func(t *testing.T, b storetest.Backend) {
				c := killedAt(t, b, plan{Transactional: true}, point)
				got := c.postPatiently(1)
				assert.Equal(t, http.StatusCreated, got.status)
				assert.Equal(t, point == beforeReply, got.replayed)
				assert.Equal(t, reply{http.StatusCreated, true, got.body}, c.post(0))
				assert.Equal(t, []string{got.body}, c.effects()["order"])
			})
		})
	}
}

func TestAServerKilledUnderALease(t *testing.T) {
	for point, effect := range map[string]retry.Effect{beforeWrite: retry.EffectNone, afterWrite: retry.EffectApplied} {
		t.Run(point, func(t *testing.T) {
			storetest.Both(t, func(t *testing.T, b storetest.Backend) {
				c := killedAt(t, b, plan{Lease: 300 * time.Millisecond}, point)
				for to := range c.servers {
					got := c.postPatiently(to)
					assert.Equal(t, http.StatusInternalServerError, got.status, "it is neither locked nor run again")
					assert.Contains(t, got.body, "outcome_unknown")
				}

				var response inbox.Response
				if ids := c.effects()["order"]; effect == retry.EffectApplied {
					require.Len(t, ids, 1)
					response = inbox.Response{Status: http.StatusCreated, Body: []byte(ids[0])}
				} else {
					require.Empty(t, ids)
				}
				operator, err := inbox.New(b.Store, inbox.Config{})
				require.NoError(t, err)
				page, err := operator.List(t.Context(), inbox.Filter{AllAccounts: true, States: []inbox.State{inbox.Uncertain}})
				require.NoError(t, err)
				require.Len(t, page.Records, 1)
				change := inbox.Change{Account: "acme", Key: "k", Revision: page.Records[0].Revision, By: "on-call", Why: "looked at the table"}
				_, err = operator.Resolve(t.Context(), change, effect, response)
				require.NoError(t, err)

				got := c.post(1)
				assert.Equal(t, http.StatusCreated, got.status)
				assert.Equal(t, []string{got.body}, c.effects()["order"])
			})
		})
	}
}

// A frozen process looks like a machine that is gone: its connection stays open.
func TestPostgreSQLFreesTheKeyOfAFrozenServer(t *testing.T) {
	var freeze sync.Once
	frozen := make(chan struct{})
	c := newCluster(t, storetest.Postgres(t), plan{Transactional: true, Timeout: 2 * time.Second}, func(s *server, point string) {
		if point == beforeWrite || point == beforeReply { // the second only if a slow machine ran out of time
			freeze.Do(func() { s.signal(syscall.SIGSTOP); close(frozen) })
		}
	})
	stale := make(chan reply, 1)
	go func() { stale <- c.post(0) }()
	<-frozen

	got := c.postPatiently(1)
	assert.Equal(t, http.StatusCreated, got.status)
	c.servers[0].signal(syscall.SIGCONT)
	assert.Equal(t, http.StatusServiceUnavailable, (<-stale).status)
	assert.Equal(t, []string{got.body}, c.effects()["order"])
}
