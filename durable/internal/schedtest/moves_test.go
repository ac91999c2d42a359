package schedtest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

// These are the moves that a stress test makes, each kind on a goroutine of its own.

// ok fails the test for any error but those that a busy database or a rival's change explains.
func (s *stress) ok(err error) bool {
	if err != nil && !errors.Is(err, outbox.ErrChanged) && !errors.Is(err, outbox.ErrNotAllowed) && (s.IsPostgres() || !isBusy(err)) {
		s.t.Errorf("unexpected error: %v", err)
	}
	return err == nil
}

func isBusy(err error) bool { return retry.Classify(err).Class == retry.ClassTransient }

func (s *stress) begin() (tx outbox.Tx, commit, rollback func() error, err error) {
	ctx := context.Background()
	if s.Pool != nil {
		tx, err := s.Pool.Begin(ctx)
		return tx, func() error { return tx.Commit(ctx) }, func() error { return tx.Rollback(ctx) }, err
	}
	plain, err := s.DB.BeginTx(ctx, nil)
	return plain, plain.Commit, plain.Rollback, err
}

// enqueue adds a few operations, in a transaction that may be slow or roll back.
func (s *stress) enqueue(d dice) {
	name, rollsBack, linger := oneOf(d, keyed, keyed, keyless, laneless), d.IntN(8) == 0, oneOf(d, 0, 0, d.upTo(60*time.Millisecond))
	intents, items := make([]*intent, 1+d.IntN(4)), []item{}
	for i := range intents {
		in := &intent{
			action: name, rolledBack: rollsBack, delay: d.upTo(30 * time.Millisecond), hookFails: oneOf(d, 0, 0, 0, 1, 2),
			fate: oneOf(d, completes, completes, completes, accepts, neverGets, losesReply, throttles, refuses),
			item: item{
				Account: oneOf(d, "acme", "acme", "other", "third"), Sequence: oneOf(d, "", "", "", "x", "y"),
				Key: retry.Key(fmt.Sprint(oneOf(d, "a", "a", "b", ""), "-", d.Uint64())),
			},
		}
		in.Supersede = in.Sequence != "" && d.IntN(5) == 0
		if d.IntN(8) == 0 {
			in.NotBefore = time.Now().Add(d.upTo(300 * time.Millisecond)).Truncate(time.Millisecond)
		}
		intents[i], items = in, append(items, in.item)
	}

	tx, commit, rollback, err := s.begin()
	if !s.ok(err) {
		return
	}
	if _, err := s.queues[name].EnqueueMany(s.t.Context(), tx, items...); !s.ok(err) {
		s.ok(rollback())
		return
	}
	for _, in := range intents {
		s.expect(in)
	}
	if time.Sleep(linger); rollsBack {
		assert.NoError(s.t, rollback())
	} else {
		assert.NoError(s.t, commit())
	}
	time.Sleep(d.upTo(80 * time.Millisecond))
}

func (s *stress) list(states ...outbox.State) []outbox.Record {
	page, err := s.List(s.t.Context(), outbox.AllAccounts(), outbox.Filter{States: states, Limit: 20})
	s.ok(err)
	return page.Records
}

// step takes a step of an operation, due or not, as another scheduler would.
func (s *stress) step(d dice) {
	if records := s.list(outbox.Pending, outbox.Accepted); len(records) > 0 {
		r := oneOf(d, records...)
		_, err := s.queues[r.Action].Step(s.t.Context(), r.Account, r.Key)
		s.ok(err)
	}
}

func (s *stress) pauseBriefly(d dice) {
	p := pauseOf(oneOf(d, outbox.AllAccounts(), outbox.Accounts("acme"), outbox.Accounts("other", "third")))
	p.Action, p.Lane = oneOf(d, keyed, keyed, keyless, laneless), oneOf(d, "", "", "a")
	if !s.ok(s.Pause(s.t.Context(), p)) {
		return
	}
	from := time.Now()
	time.Sleep(d.upTo(150 * time.Millisecond))
	s.with(func() { s.stops = append(s.stops, stop{p, from, time.Now()}) })
	for !s.ok(s.Unpause(s.t.Context(), p)) && !s.t.Failed() {
		time.Sleep(10 * time.Millisecond)
	}
}

// replay mends what the receiver refused, and has it sent again unless it was overtaken.
func (s *stress) replay(d dice) {
	records := slices.DeleteFunc(s.list(outbox.Failed), func(r outbox.Record) bool { return !r.Allows(outbox.StepReplay) })
	if len(records) > 0 {
		r := oneOf(d, records...)
		in := s.intent(r.ID)
		s.with(func() { in.mended = true })
		_, err := s.Replay(s.t.Context(), changeTo(r))
		s.ok(err)
	}
}

// resolve has a person see to it that what is uncertain has happened.
func (s *stress) resolve(dice) {
	for _, r := range s.list(outbox.Uncertain) {
		if _, err := s.Resolve(s.t.Context(), changeTo(r), retry.EffectApplied, ""); s.ok(err) {
			in := s.intent(r.ID)
			s.with(func() { in.byHand = true })
		}
	}
}

func (s *stress) checkTickets(dice) {
	if !s.t.Failed() {
		storetest.CheckTickets(s.t, s.Backend, time.Time{})
	}
}

// harm cuts claimers' connections, and replaces two that it kills, until done is closed.
func (s *stress) harm(d dice, done <-chan struct{}) {
	for kills := 0; ; {
		i := d.IntN(stressClaimers)
		select {
		case <-done:
			return
		case <-time.After(d.upTo(400 * time.Millisecond)):
		}
		if kills == 2 || d.IntN(2) == 0 {
			s.claimers[i].cut()
			continue
		}
		kills++
		s.claimers[i].doomed.Store(true)
		select {
		case <-done:
			return
		case <-s.claimers[i].died:
			s.claimers[i] = s.startClaimer()
		}
	}
}
