package outbox_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/retrytest"
)

func TestARepeatMustAskForWhatTheFirstDid(t *testing.T) {
	at := func(minutes time.Duration) item {
		return item{NotBefore: retrytest.NewClock().Now().Add(minutes * time.Minute)}
	}
	in := func(workflow string, minutes time.Duration) item {
		return item{Workflow: outbox.Workflow{Name: workflow, Deadline: at(minutes).NotBefore}}
	}
	cases := map[string]struct {
		first, repeat item // which comes 20 minutes later
		differs       string
	}{
		"the same time":         {at(60), at(60), ""},
		"the same delay":        {at(60), at(80), ""},
		"a slower caller":       {at(60), item{NotBefore: at(80).NotBefore.Add(30 * time.Second)}, ""},
		"a time that has come":  {at(10), item{}, ""},
		"now, both times":       {at(0), at(20), ""},
		"the same time, passed": {at(-60), at(-60), ""},
		"sooner":                {at(60), at(40), "NotBefore"},
		"at once":               {at(60), item{}, "NotBefore"},
		"later":                 {at(60), at(120), "NotBefore"},
		"not at once":           {item{}, at(60), "NotBefore"},

		"the same sequence": {item{Sequence: "a", Supersede: true}, item{Sequence: "a", Supersede: true}, ""},
		"another sequence":  {item{Sequence: "b"}, item{Sequence: "c"}, "Sequence"},
		"a sequence":        {item{}, item{Sequence: "d"}, "Sequence"},
		"no sequence":       {item{Sequence: "e"}, item{}, "Sequence"},
		"superseding":       {item{Sequence: "f"}, item{Sequence: "f", Supersede: true}, "Supersede"},
		"not superseding":   {item{Sequence: "g", Supersede: true}, item{Sequence: "g"}, "Supersede"},

		"the same workflow": {in("a", 60), in("a", 80), ""},
		"another workflow":  {in("b", 60), in("c", 60), "Workflow"},
	}
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		for name, c := range cases {
			r := newRig(t, b, fakeTime(), action{Name: name})
			c.first.Account, c.first.Key, c.repeat.Account, c.repeat.Key = "acme", "k", "acme", "k"
			if c.differs != "" {
				inTx(t, b, func(tx outbox.Tx) {
					_, err := r.queue.EnqueueMany(t.Context(), tx, c.first, c.repeat)
					assert.ErrorIs(t, err, retry.ErrKeyConflict, "%s, in one batch", name)
				})
			}
			r.add(c.first)
			r.clock.Advance(20 * time.Minute)
			before := r.get("k")
			inTx(t, b, func(tx outbox.Tx) {
				if _, err := r.queue.EnqueueMany(t.Context(), tx, c.repeat); c.differs == "" {
					assert.NoError(t, err, name)
				} else {
					assert.ErrorIs(t, err, retry.ErrKeyConflict, name)
					assert.ErrorContains(t, err, c.differs, name)
				}
			})
			assert.Equal(t, before, r.get("k"), name)
		}
	})
}

func TestARepeatMayWorkOutItsDelayAgainByTheRealClock(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, outbox.Config{}, action{})
		inAnHour := func() item { return item{Key: "k", NotBefore: time.Now().Add(time.Hour)} }
		first := r.add(inAnHour(), inAnHour())[0]
		assert.Equal(t, first.NotBefore, r.add(inAnHour())[0].NotBefore)
	})
}
