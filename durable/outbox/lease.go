package outbox

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/retry/retry/durable/internal/store"
	"github.com/retry/retry/durable/internal/upkeep"
)

// leases is a set of jobs whose results are not stored yet.
type leases struct {
	mu   sync.Mutex
	jobs map[leaseID]*job
}

type leaseID struct{ seq, epoch int64 }

func (l *leases) add(j *job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.jobs == nil {
		l.jobs = make(map[leaseID]*job)
	}
	l.jobs[leaseID{j.seq, j.Epoch}] = j
}

func (l *leases) remove(j *job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.jobs, leaseID{j.seq, j.Epoch})
}

// has reports whether the step that r is running is one of the jobs.
func (l *leases) has(r *row) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return r.running() && l.jobs[leaseID{r.seq, r.Epoch}] != nil
}

func (l *leases) list() []*job {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.jobs))
}

// keepLeases renews the leases of the held jobs, until ctx ends or stop is called.
func (o *Outbox) keepLeases(ctx context.Context, held *leases) (stop func()) {
	return upkeep.KeepRenewing(ctx, o.cfg.Lease, func(ctx context.Context) {
		jobs := slices.DeleteFunc(held.list(), func(j *job) bool { return time.Since(j.claimed) < upkeep.RenewEvery(o.cfg.Lease)/2 })
		if len(jobs) == 0 {
			return
		}
		o.warnOfStuck(ctx, jobs)
		err := o.transact(ctx, func(ctx context.Context, tx store.Session, now time.Time) error { return o.renew(ctx, tx, jobs, now) })
		if err != nil {
			o.logFailure(ctx, "renew leases", err)
		}
	})
}

// warnOfStuck logs, once, each step that is a whole lease past its timeout. It
// keeps its lease: while it runs, it may yet take effect.
func (o *Outbox) warnOfStuck(ctx context.Context, jobs []*job) {
	for _, j := range jobs {
		if time.Since(j.claimed)-o.cfg.Lease > j.action.policy.AttemptTimeout && j.watched.CompareAndSwap(true, false) {
			o.cfg.Logger.WarnContext(ctx, "outbox: a step ignores its timeout, and keeps a worker busy", j.attrs("step", j.Next)...)
		}
	}
}

// renew extends the leases that still stand, and stops the steps that have lost
// theirs. A row that is locked, perhaps by a slow hook, waits for the next round.
func (o *Outbox) renew(ctx context.Context, tx store.Session, jobs []*job, now time.Time) error {
	seqs := make([]int64, len(jobs))
	for i, j := range jobs {
		seqs[i] = j.seq
	}
	rows, err := allRows(tx.Outbox().LockEach(ctx, seqs))
	if err != nil {
		return err
	}
	bySeq := make(map[int64]*row, len(rows))
	for _, r := range rows {
		bySeq[r.seq] = r
	}
	var (
		standing []int64
		overrun  = make(map[int64]*change) // by seq
		until    = now.Add(o.cfg.Lease)
	)
	for _, j := range jobs {
		switch r := bySeq[j.seq]; {
		case r == nil:
		case r.heldAt(j.Epoch):
			standing = append(standing, j.seq)
		default:
			j.cancel(errLeaseLost)
			if j.Next == StepSend && r.trustsAbsenceBefore(until) { // but this send may not have returned
				overrun[j.seq] = newChange(r, j.action)
				overrun[j.seq].apply(event{kind: stillSending, now: now, lease: o.cfg.Lease})
			}
		}
	}
	if err := save(ctx, tx, slices.Collect(maps.Values(overrun))); err != nil {
		return err
	}
	return tx.Outbox().Renew(ctx, standing, until)
}
