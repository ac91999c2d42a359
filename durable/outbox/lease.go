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
	jobs map[*job]struct{}
}

func (l *leases) add(j *job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.jobs == nil {
		l.jobs = make(map[*job]struct{})
	}
	l.jobs[j] = struct{}{}
}

func (l *leases) remove(j *job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.jobs, j)
}

func (l *leases) list() []*job {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.jobs))
}

// keep renews the leases until ctx ends, often enough for one renewal to fail.
func (o *Outbox) keep(ctx context.Context, held *leases) {
	every := o.cfg.Lease / 4
	for sleep(ctx, every) {
		jobs := slices.DeleteFunc(held.list(), func(j *job) bool { return time.Since(j.claimed) < every/2 })
		if len(jobs) == 0 {
			continue
		}
		err := o.transact(ctx, func(ctx context.Context, tx sqldb.Conn, now time.Time) error {
			return renew(ctx, tx, jobs, now.Add(o.cfg.Lease))
		})
		if err != nil {
			o.logFailure(ctx, "renew leases", err)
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
	if len(standing) == 0 {
		return nil
	}
	_, err = tx.Exec(ctx, "UPDATE retry_outbox_status SET due_at = $1 WHERE "+tx.In("seq", "$2"), sqldb.Micros(until), tx.List(standing))
	return err
}
