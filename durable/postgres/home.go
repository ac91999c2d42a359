package postgres

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/sqldb"
)

// A place is a database in one run of one server. Nothing that is stored could
// tell a database from its copy, and an address may be that of a pooler.
type place struct {
	database string
	started  int64 // when its server did
}

const (
	thisDatabase = "current_database()::text"
	thisStart    = "(extract(epoch FROM pg_postmaster_start_time()) * 1000000)::bigint"
)

func placeOf(ctx context.Context, r sqldb.Runner) (p place, _ error) {
	err := r.Each(ctx, func(row sqldb.Row) error { return row.Scan(&p.database, &p.started) }, "SELECT "+thisDatabase+", "+thisStart)
	return p, err
}

// clusterOf returns a number that a server keeps when it restarts, and shares with
// its standbys. It is 0 if the server will not tell.
func clusterOf(ctx context.Context, r sqldb.Runner) (id int64) {
	_ = r.Each(ctx, func(row sqldb.Row) error { return row.Scan(&id) }, "SELECT system_identifier FROM pg_control_system()")
	return id
}

// home is where a pool leads, which a restart or a failover changes.
type home struct {
	pool    pool
	last    atomic.Pointer[place]
	cluster atomic.Int64
	asking  singleflight.Group
}

// locate asks the pool where it leads.
func (h *home) locate(ctx context.Context) error {
	var p place
	err := h.pool.transact(ctx, false, func(r sqldb.Runner, _ any) (err error) { // which no proxy sends to a standby
		p, err = placeOf(ctx, r)
		return err
	})
	if err == nil {
		h.last.Store(&p)
		h.cluster.Store(clusterOf(ctx, h.pool))
	}
	return err
}

// poolPatience bounds the wait for a connection, since those who wait may hold them all.
const poolPatience = time.Second

// admit returns an error unless tx, which is at p, is in the pool's database.
func (h *home) admit(ctx context.Context, tx sqldb.Runner, p place) error {
	if p == *h.last.Load() {
		return nil
	}
	located := h.asking.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		return nil, h.locate(ctx)
	})
	select {
	case result := <-located:
		if result.Err != nil {
			return fmt.Errorf("find out whether tx is of the store's database: %w", result.Err)
		}
		if own := *h.last.Load(); p != own {
			return pkg.Invalid("tx is of another database (%s) than the store's (%s)", p, own)
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(poolPatience):
		if cluster := h.cluster.Load(); p.database == h.last.Load().database && cluster != 0 && cluster == clusterOf(ctx, tx) {
			return nil
		}
		return retry.Transient(errors.New("tx may be of another database than the store's, whose pool has no connection free to find out"))
	}
}

func (p place) String() string {
	return fmt.Sprintf("%q, on a server that started at %s", p.database, sqldb.Time(p.started).Format(time.RFC3339Nano))
}

// atHome is a condition for a statement that does nothing, and returns no row,
// where it is false. In a joined transaction it saves a round trip.
const atHome = "true /* at home */"

// joined runs statements in a transaction of the application's, once it has made
// sure that this is in the store's database.
type joined struct {
	tx       sqldb.Runner
	home     *home
	admitted bool
}

func (j *joined) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	if !j.admitted {
		if _, err := j.admit(ctx); err != nil {
			return 0, err
		}
	}
	return j.tx.Exec(ctx, query, args...)
}

func (j *joined) Each(ctx context.Context, scan func(sqldb.Row) error, query string, args ...any) error {
	var tried place
	if !j.admitted && strings.Contains(query, atHome) {
		tried = *j.home.last.Load()
		n := len(args)
		condition := thisDatabase + " = $" + strconv.Itoa(n+1) + " AND " + thisStart + " = $" + strconv.Itoa(n+2)
		err := j.tx.Each(ctx, func(r sqldb.Row) error {
			j.admitted = true
			return scan(r)
		}, strings.Replace(query, atHome, condition, 1), append(args[:n:n], tried.database, tried.started)...)
		if err != nil || j.admitted {
			return err
		}
	}
	if !j.admitted {
		if p, err := j.admit(ctx); err != nil || p == tried { // then the statement has run, and had no rows
			return err
		}
	}
	return j.tx.Each(ctx, scan, query, args...)
}

func (j *joined) admit(ctx context.Context) (place, error) {
	p, err := placeOf(ctx, j.tx)
	if err == nil {
		err = j.home.admit(ctx, j.tx, p)
	}
	j.admitted = err == nil
	return p, err
}
