package outbox

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/retry/retry/durable/internal/sqldb"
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

// keep renews the leases until ctx ends, often enough for one renewal to fail.
func (o *Outbox) keep(ctx context.Context, held *leases) {
	every := o.cfg.Lease / 4
	for sleep(ctx, every) {
		jobs := slices.DeleteFunc(held.list(), func(j *job) bool { return time.Since(j.claimed) < every/2 })
		if len(jobs) == 0 {
			continue
		}
		o.warnOfStuck(ctx, jobs)
		err := o.transact(ctx, func(ctx context.Context, tx sqldb.Conn, now moment) error {
			return renew(ctx, tx, jobs, now.store.Add(o.cfg.Lease))
		})
		if err != nil {
			o.logFailure(ctx, "renew leases", err)
		}
	}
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
func renew(ctx context.Context, tx sqldb.Conn, jobs []*job, until time.Time) error {
	seqs := make([]int64, len(jobs))
	for i, j := range jobs {
		seqs[i] = j.seq
	}
	rows, err := selectRows(ctx, tx, withoutPayload, "WHERE "+tx.In("s.seq", "$1")+lockFree(tx), tx.List(seqs))
	if err != nil {
		return err
	}
	bySeq := make(map[int64]*row, len(rows))
	for _, r := range rows {
		bySeq[r.seq] = r
	}
	var standing []int64
	for _, j := range jobs {
		switch r := bySeq[j.seq]; {
		case r == nil:
		case r.heldAt(j.Epoch):
			standing = append(standing, j.seq)
		default:
			j.cancel(errLeaseLost)
		}
	}
	return extend(ctx, tx, standing, until)
}

// extend moves the end of leases, on rows that tx has locked and checked.
func extend(ctx context.Context, tx sqldb.Conn, seqs []int64, until time.Time) error {
	if len(seqs) == 0 {
		return nil
	}
	_, err := tx.Exec(ctx, "UPDATE retry_outbox_status SET due_at = $1 WHERE "+tx.In("seq", "$2"), sqldb.Micros(until), tx.List(seqs))
	return err
}
