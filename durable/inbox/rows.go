package inbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/sqldb"
)

const maxHistory = 100

// identity names a key.
type identity struct {
	account string
	key     retry.Key
}

func (id identity) validate() error {
	return errors.Join(checkText("the account", id.account, maxName), id.key.Validate())
}

// row is a Record, and the columns that callers do not see.
type row struct {
	Record
	fingerprint []byte
	run         string
	leaseUntil  int64
	now         time.Time // when it was read
}

// column returns s as it is stored. Running and Uncertain differ only by their
// lease, so that a key whose process has died needs nobody to move it.
func (s State) column() string {
	if s.Settled() {
		return string(s)
	}
	return "open"
}

// now returns the SQL for the current time, and the argument that it takes as $1.
func (in *Inbox) now() (sql string, arg int64) {
	switch {
	case in.cfg.Clock != nil:
		arg = in.cfg.Clock.Now().UnixMicro()
	case in.db.Dialect == sqldb.SQLite:
		arg = time.Now().UnixMicro()
	}
	return in.db.Pick("$1", "coalesce(nullif($1::bigint, 0), (SELECT "+sqldb.PostgresNow+"))"), arg
}

// The last columns of selectRows.
const (
	withResponse    = "header, body"
	withoutResponse = "'', NULL"
)

// selectRows reads the rows that tail picks. Its arguments start at $2, and it
// may use the time as "now".
//
// CROSS JOIN keeps the table outermost, or SQLite would sort a whole state to list a page.
func (in *Inbox) selectRows(ctx context.Context, c sqldb.Conn, response, tail string, args ...any) (rows []*row, _ error) {
	now, micros := in.now()
	err := c.Each(ctx, func(source sqldb.Row) error {
		r, err := scanRow(source)
		rows = append(rows, r)
		return err
	}, `SELECT now, account, key, action, fingerprint, state, run, lease_until, revision, created_at, updated_at,
		history, status, omitted, `+response+" FROM retry_inbox CROSS JOIN (SELECT "+now+" AS now) AS clock "+tail, append([]any{micros}, args...)...)
	return rows, err
}

func scanRow(source sqldb.Row) (*row, error) {
	var (
		r                           row
		now, created, updated       int64
		key, state, history, header string
	)
	if err := source.Scan(&now, &r.Account, &key, &r.Action, &r.fingerprint, &state, &r.run, &r.leaseUntil, &r.Revision,
		&created, &updated, &history, &r.Response.Status, &r.BodyOmitted, &header, &r.Response.Body); err != nil {
		return nil, err
	}
	r.Key, r.State = retry.Key(key), State(state)
	r.now, r.CreatedAt, r.UpdatedAt = sqldb.Time(now), sqldb.Time(created), sqldb.Time(updated)
	values, err := url.ParseQuery(header)
	if err := errors.Join(err, json.Unmarshal([]byte(history), &r.History)); err != nil {
		return nil, fmt.Errorf("the record of key %q is damaged: %w", key, err)
	}
	if len(values) > 0 {
		r.Response.Header = http.Header(values)
	}

	switch {
	case r.State.Settled():
	case r.leaseUntil > now:
		r.State, r.LeaseUntil = Running, sqldb.Time(r.leaseUntil)
	case r.leaseUntil == 0:
		r.State = Uncertain
	default:
		r.State = Uncertain
		r.note(Entry{At: sqldb.Time(r.leaseUntil), Source: SourceLease, State: Uncertain, Why: "the handler fell silent before it reported an outcome"})
	}
	return &r, nil
}

func (r *row) note(e Entry) {
	r.History = append(r.History, e)
	r.History = r.History[max(len(r.History)-maxHistory, 0):]
}

// get returns one row, or ErrNotFound. Lock is empty, or the dialect's ForUpdate.
func (in *Inbox) get(ctx context.Context, c sqldb.Conn, id identity, lock string) (*row, error) {
	rows, err := in.selectRows(ctx, c, withResponse, "WHERE account = $2 AND key = $3"+lock, id.account, string(id.key))
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, ErrNotFound
	}
	return rows[0], nil
}

// briefly runs a transaction of the inbox's own statements. If this process
// freezes or is cut off in the middle, PostgreSQL frees the rows that it locked.
func (in *Inbox) briefly(ctx context.Context, run func(sqldb.Conn) error) error {
	return in.db.Transact(ctx, func(tx sqldb.Conn) error {
		if err := tx.LimitIdle(ctx, 15*time.Second); err != nil {
			return err
		}
		return run(tx)
	})
}

// amend locks a row, and stores what change makes of it unless that fails.
func (in *Inbox) amend(ctx context.Context, id identity, change func(*row) error) (r *row, _ error) {
	err := in.briefly(ctx, func(tx sqldb.Conn) (err error) {
		if r, err = in.get(ctx, tx, id, tx.ForUpdate()); err != nil {
			return err
		}
		if err := change(r); err != nil {
			return err
		}
		r.Revision++
		r.UpdatedAt = r.now
		history, err := json.Marshal(r.History)
		if err != nil {
			return err
		}
		_, err = tx.Exec(ctx, `UPDATE retry_inbox SET state = $3, lease_until = $4, revision = $5, updated_at = $6, history = $7,
			status = $8, omitted = $9, header = $10, body = $11 WHERE account = $1 AND key = $2`,
			id.account, string(id.key), r.State.column(), r.leaseUntil, r.Revision, sqldb.Micros(r.now), string(history),
			r.Response.Status, r.BodyOmitted, encodeHeader(r.Response.Header), r.Response.Body)
		return err
	})
	return r, err
}

func encodeHeader(h http.Header) string { return url.Values(h).Encode() }
