//go:build unix

package crashtest_test

import (
	"fmt"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

// sideBySide runs a subtest beside its siblings. They mostly wait, so the limit
// that t.Parallel puts on them would only make them slow.
func sideBySide(t *testing.T, group *sync.WaitGroup, name string, test func(*testing.T)) {
	group.Go(func() { t.Run(name, test) })
}

func TestAWorkerIsKilledAtEachPoint(t *testing.T) {
	type outcome struct {
		state             outbox.State
		attempts, effects int
	}
	notArrived := map[string]outcome{
		keepsKeys:     {outbox.Succeeded, 2, 1},
		offersLookup:  {outbox.Succeeded, 2, 1},
		offersNothing: {outbox.Uncertain, 1, 0},
	}
	arrived := map[string]outcome{
		keepsKeys:     {outbox.Succeeded, 2, 1},
		offersLookup:  {outbox.Succeeded, 1, 1},
		offersNothing: {outbox.Uncertain, 1, 1},
	}
	points := map[string]map[string]outcome{
		beforeDispatch: notArrived, duringTransmission: notArrived, afterRemoteSuccess: arrived, beforeAcknowledged: arrived,
	}

	for store, open := range map[string]func(testing.TB) storetest.Backend{"sqlite": storetest.SQLite, "postgres": storetest.Postgres} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			var group sync.WaitGroup
			defer group.Wait()
			for point, outcomes := range points {
				for receiver, want := range outcomes {
					sideBySide(t, &group, point+"/"+receiver, func(t *testing.T) {
						s := newScene(t, open(t), plan{Receiver: receiver, Lease: 5 * time.Second, Timeout: 10 * time.Second})
						s.onPost(func(_ http.ResponseWriter, r *http.Request, apply func()) {
							if apply(); point == afterRemoteSuccess && r.Header.Get("Worker") == "first" {
								s.stopped <- struct{}{}
								<-r.Context().Done()
							}
						})
						s.enqueue(0, 1)
						first := s.startWorker("first", point)
						s.awaitStop()
						first.kill()
						crashed := s.first()
						require.Equal(t, outbox.Sending, crashed.State, "the attempt was stored before it began")

						s.startWorker("second", "")
						got := s.wait(0)
						assert.Equal(t, want, outcome{got.State, got.Attempts, s.effectsOf(got)}, "%+v", got.History)
						assert.Equal(t, outbox.OutcomeLeaseLost, got.History[0].Outcome)
						assert.Equal(t, crashed.Deadline, got.Deadline)
						assert.Equal(t, map[bool]int{true: 1}[got.Settled()], s.hooksRun())
					})
				}
			}
		})
	}
}

func TestAWorkerIsKilledAfterWhatForbidsARepeat(t *testing.T) {
	t.Parallel()
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		s := newScene(t, b, plan{Receiver: keepsKeys, Lease: 5 * time.Second})
		s.onPost(func(_ http.ResponseWriter, r *http.Request, apply func()) {
			if apply(); r.Header.Get("Worker") == "doomed" {
				s.stopped <- struct{}{}
				<-r.Context().Done()
			}
		})
		for n, unsafe := range []string{makesUpAKey, commits} {
			s.Unsafe = unsafe
			s.enqueue(n, n+1)
			w := s.startWorker("doomed", "")
			s.awaitStop()
			w.kill()

			w = s.startWorker("next", "")
			got := s.wait(n)
			w.kill()
			assert.Equal(t, []any{outbox.Uncertain, outbox.ReasonUnsafe, 1}, []any{got.State, got.Reason, s.effectsOf(got)}, unsafe)
			assert.Equal(t, n+1, s.received(), unsafe)
		}
	})
}

func TestCrashesGiveNoAttemptBack(t *testing.T) {
	t.Parallel()
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		s := newScene(t, b, plan{Receiver: keepsKeys, Attempts: 5})
		s.onPost(func(w http.ResponseWriter, r *http.Request, _ func()) {
			if s.received()%2 == 0 { // each worker's second request, which is retryhttp's retry
				s.stopped <- struct{}{}
				<-r.Context().Done()
			}
			w.WriteHeader(http.StatusServiceUnavailable)
		})
		s.enqueue(0, 1)
		for crashes := 1; crashes <= 2; crashes++ {
			w := s.startWorker("doomed", "")
			s.awaitStop()
			w.kill()
			assert.Equal(t, 2*crashes, s.first().Attempts)
		}
		s.startWorker("last", "")
		got := s.wait(0)
		assert.Equal(t, outbox.Uncertain, got.State)
		assert.Equal(t, outbox.ReasonExhausted, got.Reason)
		assert.Equal(t, 5, s.received())
	})
}

func TestAWorkerIsPausedPastItsLease(t *testing.T) {
	t.Parallel()
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		s := newScene(t, b, plan{Receiver: keepsKeys})
		paused := make(chan struct{})
		s.onPost(func(w http.ResponseWriter, r *http.Request, apply func()) {
			if apply(); r.Header.Get("Worker") == "sleeper" {
				s.stopped <- struct{}{}
				<-paused
				w.WriteHeader(http.StatusUnprocessableEntity) // which it reads when it wakes
			}
		})
		s.enqueue(0, 1)
		sleeper := s.startWorker("sleeper", "")
		s.awaitStop()

		// Paused inside a renewal, it would keep the others out by its lock, not its lease.
		tx, err := b.DB.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		_, err = tx.ExecContext(t.Context(), "UPDATE retry_outbox_status SET state = state")
		require.NoError(t, err)
		require.NoError(t, sleeper.Signal(syscall.SIGSTOP))
		var status syscall.WaitStatus
		for _, err = syscall.Wait4(sleeper.Pid, &status, syscall.WUNTRACED, nil); err == syscall.EINTR; { //nolint:errorlint // a bare errno
			_, err = syscall.Wait4(sleeper.Pid, &status, syscall.WUNTRACED, nil)
		}
		require.NoError(t, err)
		require.NoError(t, tx.Rollback())
		close(paused)

		s.startWorker("rescuer", "")
		rescued := s.wait(0)
		require.Equal(t, outbox.OutcomeLeaseLost, rescued.History[0].Outcome)
		require.NoError(t, sleeper.Signal(syscall.SIGCONT))
		s.eventually("the stale result", func() bool { return len(s.first().History) > len(rescued.History) })

		got := s.first()
		assert.True(t, got.History[len(got.History)-1].Late)
		assert.Equal(t, outbox.Succeeded, got.State)
		assert.Equal(t, "rescuer", got.Receipt.Reference)
		assert.Equal(t, []int{2, 1, 1}, []int{got.Attempts, s.effectsOf(got), s.hooksRun()})
	})
}

func TestFourProcessesShareOneDatabase(t *testing.T) {
	const operations = 400
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		s := newScene(t, b, plan{Receiver: offersNothing, Lease: patience, Timeout: patience, NoHook: true})
		allBusy := make(chan struct{})
		s.onPost(func(_ http.ResponseWriter, r *http.Request, apply func()) {
			select {
			case <-allBusy:
				apply()
			case <-r.Context().Done():
			}
		})
		s.enqueue(0, operations/2)
		for n := range 4 {
			s.startWorker(fmt.Sprint("worker ", n), "")
		}
		s.eventually("all four to hold work", func() bool { return s.read(func() int { return len(s.byWorker) }) == 4 })
		close(allBusy)
		s.enqueue(operations/2, operations)

		s.allSucceedOnce(operations)
		assert.Equal(t, operations, s.received())
	})
}
