package inbox

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/sqldb"
)

// claim is one request's bid to run a key.
type claim struct {
	identity
	action      string
	fingerprint []byte
	run         string // tells this request's writes from those of any other with the key
}

func newClaim(id identity, action string, fingerprint []byte) *claim {
	return &claim{identity: id, action: action, fingerprint: fingerprint, run: rand.Text()}
}

// errTaken means that another request came first to a key that had looked free.
var errTaken = errors.New("inbox: the key is taken")

// once calls run if c's key is free, and then returns a nil row. For a key that
// is Completed or Uncertain it returns the row; otherwise ErrRunning or
// retry.ErrKeyConflict. Run must take the key, and return errTaken if it cannot.
func (in *Inbox) once(ctx context.Context, c *claim, run func() error) (*row, error) {
	if earlier, err := in.earlier(ctx, c); earlier != nil || err != nil {
		return earlier, err
	}
	if err := in.alone(c.identity, run); !errors.Is(err, errTaken) {
		return nil, err
	}
	if earlier, err := in.earlier(ctx, c); earlier != nil || err != nil {
		return earlier, err
	}
	return nil, ErrRunning // in a transaction, which nobody else can see
}

// earlier is once without the run. It only reads, so a replay takes no lock.
func (in *Inbox) earlier(ctx context.Context, c *claim) (*row, error) {
	r, err := in.get(ctx, in.db.Conn, c.identity, "")
	switch {
	case errors.Is(err, ErrNotFound), err == nil && r.State == Released:
		return nil, nil
	case err != nil:
		return nil, err
	case !bytes.Equal(r.fingerprint, c.fingerprint):
		return nil, retry.ErrKeyConflict
	case r.State == Running, r.State == Uncertain && in.runningHere(c.identity):
		return nil, ErrRunning
	}
	return r, nil
}

// runningHere knows better than a lease, which lapses if the database is slow to renew it.
func (in *Inbox) runningHere(id identity) bool {
	_, found := in.running.Load(id)
	return found
}

func (in *Inbox) alone(id identity, run func() error) error {
	if _, busy := in.running.LoadOrStore(id, nil); busy {
		return errTaken
	}
	defer in.running.Delete(id)
	return run()
}

// take opens c's key in tx, if it is new or Released, or returns errTaken.
//
// On PostgreSQL an insert would wait for a transaction that holds the same key.
// An advisory lock finds that out at once. It is mixed with the table's identity,
// because such locks are shared by all the schemas of a database.
func (in *Inbox) take(ctx context.Context, tx sqldb.Conn, c *claim, lease time.Duration) error {
	now, micros := in.now()
	free, args := "true", []any{micros, c.account, string(c.key), c.action, c.fingerprint, c.run, lease.Microseconds()}
	if tx.Dialect == sqldb.Postgres {
		free = `pg_try_advisory_xact_lock($8::bigint # 'retry_inbox'::regclass::oid::bigint)
			AND set_config('idle_in_transaction_session_timeout', $9, true) IS NOT NULL`
		args = append(args, c.lockID(), in.idleLimit())
	}
	n, err := tx.Exec(ctx, `INSERT INTO retry_inbox (account, key, action, fingerprint, state, run, lease_until, revision, created_at, updated_at)
		SELECT $2, $3, $4, $5, 'open', $6, now + $7, 1, now, now FROM (SELECT `+now+` AS now) AS clock WHERE `+free+`
		ON CONFLICT (account, key) DO UPDATE SET action = excluded.action, fingerprint = excluded.fingerprint, state = 'open', run = excluded.run,
			lease_until = excluded.lease_until, revision = retry_inbox.revision + 1, updated_at = excluded.updated_at
		WHERE retry_inbox.state = 'released'`, args...)
	if err == nil && n == 0 {
		return errTaken
	}
	return err
}

func (id identity) lockID() int64 {
	sum := sha256.Sum256([]byte(id.account + "\x00" + string(id.key)))
	return int64(binary.BigEndian.Uint64(sum[:]) >> 1)
}

// idleLimit is Config.Timeout as a PostgreSQL setting, which holds 24 days at most.
func (in *Inbox) idleLimit() string {
	return strconv.FormatInt(min(in.cfg.Timeout, 24*24*time.Hour).Milliseconds(), 10)
}

// transact takes c's key, calls work, and stores its response, all in one
// transaction. An error or a panic leaves nothing behind.
//
// The key is written before the work and checked after it. So if work commits
// the transaction itself, the key is Uncertain and not free; and if SQLite has
// rolled it back unseen, no outcome is stored for writes that are gone.
func (in *Inbox) transact(ctx context.Context, c *claim, work func(sqldb.Conn) (Response, error)) error {
	return in.db.Transact(ctx, func(tx sqldb.Conn) error {
		if err := in.take(ctx, tx, c, 0); err != nil {
			return err
		}
		response, err := work(tx)
		if err != nil {
			return err
		}
		kept, omitted := in.toStore(response)
		now, micros := in.now()
		n, err := tx.Exec(ctx, `UPDATE retry_inbox SET state = 'completed', lease_until = 0, updated_at = `+now+`,
			status = $5, omitted = $6, header = $7, body = $8 WHERE account = $2 AND key = $3 AND run = $4`,
			micros, c.account, string(c.key), c.run, kept.Status, omitted, encodeHeader(kept.Header), kept.Body)
		if err == nil && n == 0 {
			err = errors.New("the transaction was rolled back")
		}
		if err != nil {
			return fmt.Errorf("store the outcome: %w", err)
		}
		return nil
	})
}

func (in *Inbox) logFailure(ctx context.Context, c *claim, what string, err error) {
	in.cfg.Logger.ErrorContext(ctx, "inbox: "+what, "account", c.account, "key", string(c.key), "error", err)
}
