package schedtest_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

var (
	seeds     = flag.Uint64("seeds", 1, "how many seeds the stress test runs on each store")
	firstSeed = flag.Uint64("seed", 0, "the stress test's first seed")
)

// The actions of a stress test.
const (
	keyed    = "keyed"    // in lanes, with a hook
	keyless  = "keyless"  // likewise, and sent at most once
	laneless = "laneless" // idempotent, with no hook
)

const (
	stressLease     = time.Second
	stressLaneLimit = 2
	stressClaimers  = 3
)

// dice make one goroutine's choices. The seed fixes those, and not how goroutines interleave.
type dice struct{ *rand.Rand }

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) upTo(limit time.Duration) time.Duration { return time.Duration(d.Int64N(int64(limit))) }

// A process is an outbox with the three actions.
type process struct {
	*outbox.Outbox
	queues map[string]*queue
}

// A claimer is a process that runs, on a link of its own.
type claimer struct {
	*link
	doomed atomic.Bool   // it dies during its next send
	died   chan struct{} // closed when it has
}

// A stress is claimers, applications and operators at work on one store, in real time.
type stress struct {
	storetest.Backend
	process // the applications' and the operators'
	witness
	t        *testing.T
	log      storetest.Log
	claimers [stressClaimers]*claimer
	runs     *sync.WaitGroup
	running  context.Context //nolint:containedctx // of the claimers
}

func (s *stress) newProcess(store outbox.Store, duringSend func()) process {
	o, err := outbox.New(store, outbox.Config{
		Workers: 6, Lease: stressLease, PollInterval: 20 * time.Millisecond, Grace: time.Millisecond,
		Logger: slog.New(slog.NewTextHandler(&s.log, nil)),
	})
	require.NoError(s.t, err)
	p := process{o, map[string]*queue{}}
	for _, a := range []action{
		{Name: keyed, KeyRetention: time.Hour, Lane: byPrefix, LaneLimit: stressLaneLimit, OnSettle: s.onSettle},
		{Name: keyless, Lane: byPrefix, LaneLimit: stressLaneLimit, OnSettle: s.onSettle},
		{Name: laneless, Idempotent: true},
	} {
		a.Replayable, a.Poll, a.SettlingTime = true, poll, time.Millisecond
		a.Policy = retry.Policy{Backoff: retry.Constant(20 * time.Millisecond), AttemptTimeout: patience}
		if a.Idempotent {
			a.Policy.AttemptTimeout = 200 * time.Millisecond // its sequence waits this long for a stray
		}
		a.Send = func(_ context.Context, op operation) (outbox.Receipt, error) { return s.send(op, duringSend) }
		p.queues[a.Name], err = outbox.Register(o, a)
		require.NoError(s.t, err)
	}
	return p
}

func (s *stress) onSettle(ctx context.Context, tx outbox.Tx, op operation, _ outbox.Record) error {
	err := storetest.ExecIn(ctx, tx, "INSERT INTO settled VALUES ($1)", string(op.ID))
	in := s.intent(op.ID)
	s.with(func() {
		if in.hookFails--; in.hookFails >= 0 {
			err = errors.New("the hook failed")
		}
	})
	return err
}

func (s *stress) startClaimer() *claimer {
	c := &claimer{link: newLink(s.t, s.Backend), died: make(chan struct{})}
	ctx, cancel := context.WithCancel(s.running)
	die := sync.OnceFunc(func() {
		c.kill()
		cancel()
		close(c.died)
	})
	p := s.newProcess(c.store, func() {
		if c.doomed.Load() {
			die()
			time.Sleep(stressLease * 3 / 2) // the request outlives its lease
		}
	})
	s.runs.Go(func() {
		defer die()
		if err := p.Run(ctx); !c.doomed.Load() {
			assert.NoError(s.t, err)
		}
	})
	return c
}

// repeat makes a move again and again on a goroutine of its own, until stop is called.
func (s *stress) repeat(d dice, gap time.Duration, move func(dice)) (stop func()) {
	var (
		group   sync.WaitGroup
		stopped atomic.Bool
	)
	group.Go(func() {
		for ; !stopped.Load(); time.Sleep(d.upTo(gap)) {
			move(d)
		}
	})
	return func() {
		stopped.Store(true)
		group.Wait()
	}
}

// stir returns when the applications have enqueued all that they have.
func (s *stress) stir(newDice func() dice) {
	defer s.repeat(newDice(), 40*time.Millisecond, s.step)()
	defer s.repeat(newDice(), 100*time.Millisecond, s.pauseBriefly)()
	defer s.repeat(newDice(), 60*time.Millisecond, s.replay)()
	transactions := 40 // by each application
	if !s.IsPostgres() {
		transactions = 10 // it is slow under the race detector
	}
	var applications sync.WaitGroup
	defer applications.Wait()
	for range 3 {
		d := newDice()
		applications.Go(func() {
			for range transactions {
				s.enqueue(d)
			}
		})
	}
	done := make(chan struct{})
	go func() {
		applications.Wait()
		close(done)
	}()
	s.harm(newDice(), done)
	s.claimers[0] = s.startClaimer() // one that is sure to live
}

// drain leaves what is open to the claimers alone.
func (s *stress) drain() {
	const open = "retry_outbox_status WHERE due_at IS NOT NULL OR state NOT IN ('succeeded', 'failed', 'cancelled')"
	fewest, progress := count(s.t, s.DB, open), time.Now()
	for ; fewest > 0; time.Sleep(50 * time.Millisecond) {
		if n := count(s.t, s.DB, open); n < fewest {
			fewest, progress = n, time.Now()
		}
		if time.Since(progress) > patience {
			require.FailNow(s.t, "operations are forgotten", "%+v", s.list(outbox.Pending, outbox.Sending, outbox.Accepted, outbox.Blocked))
		}
	}
	eventually(s.t, "the last ticket to go", func() bool { return count(s.t, s.DB, "retry_outbox_ticket") == 0 })
}

func (s *stress) hooksRun() map[retry.Key]int {
	rows, err := s.DB.QueryContext(s.t.Context(), "SELECT id FROM settled")
	require.NoError(s.t, err)
	defer rows.Close()
	runs := map[retry.Key]int{}
	for rows.Next() {
		var id retry.Key
		require.NoError(s.t, rows.Scan(&id))
		runs[id]++
	}
	require.NoError(s.t, rows.Err())
	return runs
}

func (s *stress) work(seed uint64) {
	var stream uint64
	newDice := func() dice {
		stream++
		return dice{rand.New(rand.NewPCG(seed, stream))}
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer s.runs.Wait()
	defer cancel()
	s.running = ctx
	for i := range s.claimers {
		s.claimers[i] = s.startClaimer()
	}
	defer s.repeat(newDice(), 50*time.Millisecond, s.checkTickets)()
	defer s.repeat(newDice(), 100*time.Millisecond, s.resolve)()
	s.stir(newDice)
	s.drain()
}

func (s *stress) judge() {
	t, met := s.t, map[string]int{}
	s.checkTickets(dice{})
	for _, in := range s.intents {
		var err error
		if in.record, err = s.queues[in.action].Get(t.Context(), in.Account, in.Key); in.rolledBack {
			require.ErrorIs(t, err, outbox.ErrNotFound)
			continue
		}
		require.NoError(t, err)
		met[string(in.record.State)]++
		met["requests"] += len(in.requests)
		met["replays"] += in.replays()
		met["leases lost"] += in.leasesLost()
	}
	s.judgeEffects(t, s.hooksRun())
	s.judgeSequences(t)
	s.judgePauses(t)
	met["most in a lane"], met["pauses"] = s.judgeLanes(t), len(s.stops)
	assert.Positive(t, met[string(outbox.Succeeded)])
	assert.Zero(t, s.log.Count("deadlock"), s.log.String())
	t.Log(met)
}

func TestNothingIsForgottenRepeatedOrReorderedUnderStress(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			storetest.Each(t, func(t *testing.T, b storetest.Backend) {
				s := &stress{Backend: b, t: t, runs: new(sync.WaitGroup), witness: witness{byID: map[retry.Key]*intent{}}}
				s.process = s.newProcess(b.Store, func() {})
				_, err := b.DB.ExecContext(t.Context(), "CREATE TABLE settled (id text)")
				require.NoError(t, err)
				s.work(seed)
				s.judge()
			})
		})
	}
}
