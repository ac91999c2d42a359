package outbox

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/sqldb"
)

// row is a stored operation.
type row struct {
	ledger
	seq      int64
	revision int64

	id, key         retry.Key
	account, action string
	version         int
	created         time.Time
	digest, payload []byte // if they were asked for
}

const (
	rowColumns = `s.seq, s.revision, s.account, s.action, s.version, s.state, coalesce(s.due_at, 0), s.cost, s.ledger,
		o.id, o.key, o.created_at`
	rowTables = " FROM retry_outbox_status s JOIN retry_outbox o ON o.seq = s.seq "

	withPayload, withoutPayload = true, false
)

// selectRows reads the rows that rest picks. It calls the status table s, and
// the table of intents o.
func selectRows(ctx context.Context, c sqldb.Conn, payload bool, rest string, args ...any) ([]*row, error) {
	columns := rowColumns
	if payload {
		columns += ", o.digest, o.payload"
	}
	var (
		rows                 []*row
		r                    row
		state, text, id, key string
		due, created         int64
	)
	dest := []any{&r.seq, &r.revision, &r.account, &r.action, &r.version, &state, &due, &r.Cost, &text, &id, &key, &created}
	if payload {
		dest = append(dest, &r.digest, &r.payload)
	}
	err := c.Each(ctx, func(source sqldb.Row) error {
		r = row{}
		if err := source.Scan(dest...); err != nil {
			return err
		}
		r.id, r.key, r.created = retry.Key(id), retry.Key(key), sqldb.Time(created)
		r.State, r.Due = State(state), sqldb.Time(due)
		if err := json.Unmarshal([]byte(text), &r.ledger); err != nil {
			r.assumeTheWorst(err)
		}
		rows = append(rows, new(r))
		return nil
	}, "SELECT "+columns+rowTables+rest, args...)
	return rows, err
}

// selectRow is selectRows for one row. It returns ErrNotFound if there is none.
func selectRow(ctx context.Context, c sqldb.Conn, rest string, args ...any) (*row, error) {
	rows, err := selectRows(ctx, c, withPayload, rest, args...)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, ErrNotFound
	}
	return rows[0], nil
}

// lock ends a query of selectRows that locks the status rows.
func lock(c sqldb.Conn) string { return c.Pick("", " FOR UPDATE OF s") }

// lockFree is lock, passing over the rows that others have locked.
func lockFree(c sqldb.Conn) string { return c.Pick("", " FOR UPDATE OF s SKIP LOCKED") }

// assumeTheWorst stands in for a ledger that does not decode, so that it stops
// this operation and no other.
func (r *row) assumeTheWorst(err error) {
	r.ledger = ledger{
		State: r.State, Due: r.Due, Reason: ReasonUnreadable, Epoch: r.revision + 1<<32,
		Doubt: r.created, Unsafe: true, LastError: "the stored ledger does not decode: " + err.Error(),
	}
	switch {
	case r.Due.IsZero():
	case r.State.Final():
		r.Next = StepSettle
	default:
		r.Next = StepSend // which will be withheld
	}
}

func (r *row) record() Record {
	record := Record{
		ID: r.id, Account: r.account, Action: r.action, Key: r.key, Version: r.version,
		State: r.State, Reason: r.Reason, Next: r.Next, NextAt: r.Due,
		Effect: r.effect(), Attempts: r.Attempts + r.Cost, Deadline: r.Deadline, LastError: cmp.Or(r.HookError, r.LastError),
		CancelRequested: r.Cancelled, CreatedAt: r.created, UpdatedAt: later(r.created, r.Updated), Revision: r.revision,
	}
	if r.State == Sending && !r.Applied {
		record.Effect = retry.EffectUnknown
	}
	if record.Effect == retry.EffectUnknown {
		record.InFlightUntil = r.Quiet
	}
	if r.Receipt != nil {
		record.Receipt, record.HasReceipt = *r.Receipt, true
	}
	return record
}

// fullRecord is record with the payload, and the history up to r's revision.
func (r *row) fullRecord(ctx context.Context, c sqldb.Conn) (Record, error) {
	record := r.record()
	record.Payload = r.payload
	err := c.Each(ctx, func(source sqldb.Row) error {
		var text []byte
		if err := source.Scan(&text); err != nil {
			return err
		}
		var entries []Entry
		if err := json.Unmarshal(text, &entries); err != nil {
			entries = []Entry{{Reason: ReasonUnreadable, Error: "this line does not decode: " + err.Error()}}
		}
		record.History = append(record.History, entries...)
		return nil
	}, "SELECT entries FROM retry_outbox_history WHERE seq = $1 AND revision <= $2 ORDER BY revision", r.seq, r.revision)
	return record, err
}

// A change is a row on its way from one revision to the next.
type change struct {
	row     // as it will be
	was     ledger
	entries []Entry
	action  *action // nil if it is not registered here
	result  result  // of the step that brought it about, if one did
}

func newChange(r *row, a *action) *change {
	c := &change{row: *r, was: r.ledger, action: a}
	c.revision++
	return c
}

// apply feeds e to the state machine. An action with no hook is settled at once.
func (c *change) apply(e event) {
	var r *rules
	if c.action != nil {
		r = &c.action.rules
		e.random = c.action.random()
	}
	if e.kind == stepEnded {
		c.result = e.result
	}
	var entries []Entry
	c.ledger, entries = advance(c.ledger, r, e)
	c.entries = append(c.entries, entries...)
	if c.Next == StepSettle && c.action != nil && !c.action.hooked {
		c.ledger, _ = advance(c.ledger, r, event{kind: hookEnded, now: e.now})
	}
}

// write stores changes, each only if its row is still at the revision that it
// was made from, and returns those that were stored. As every change of epoch is
// a change of revision, this is the fence that keeps a stale worker out.
func write(ctx context.Context, tx sqldb.Conn, changes []*change) ([]*change, error) {
	n := len(changes)
	seqs, revisions, dues, costs := make([]int64, n), make([]int64, n), make([]int64, n), make([]int64, n)
	states, ledgers := make([]string, n), make([]string, n)
	for i, c := range changes {
		text, err := encode(&c.ledger)
		if err != nil {
			return nil, fmt.Errorf("encode operation %s: %w", c.id, err)
		}
		seqs[i], revisions[i], dues[i], costs[i] = c.seq, c.revision, sqldb.Micros(c.Due), int64(c.Cost)
		states[i], ledgers[i] = string(c.State), string(text)
	}
	matched, err := tx.UpdateAll(ctx, "retry_outbox_status",
		"revision = new.revision, state = new.state, due_at = nullif(new.due_at, 0), cost = new.cost, ledger = new.ledger",
		"old.seq = new.seq AND old.revision = new.revision - 1",
		sqldb.Column{Name: "seq", Ints: seqs}, sqldb.Column{Name: "revision", Ints: revisions},
		sqldb.Column{Name: "state", Texts: states}, sqldb.Column{Name: "due_at", Ints: dues},
		sqldb.Column{Name: "cost", Ints: costs}, sqldb.Column{Name: "ledger", Texts: ledgers})
	if err != nil {
		return nil, err
	}
	stored := make([]*change, 0, n)
	for _, c := range changes {
		if matched[c.seq] {
			stored = append(stored, c)
		}
	}
	return stored, writeHistory(ctx, tx, stored)
}

// encode is a quicker json.Marshal for our own types. A receiver's
// reference need not be valid UTF-8, and must not fail a batch.
func encode(v any) ([]byte, error) { return jsonv2.Marshal(v, jsontext.AllowInvalidUTF8(true)) }

func writeHistory(ctx context.Context, tx sqldb.Conn, changes []*change) error {
	seqs, revisions, entries := sqldb.Column{Name: "seq"}, sqldb.Column{Name: "revision"}, sqldb.Column{Name: "entries"}
	for _, c := range changes {
		if len(c.entries) == 0 {
			continue
		}
		text, err := encode(c.entries)
		if err != nil {
			return fmt.Errorf("encode the history of operation %s: %w", c.id, err)
		}
		seqs.Ints, revisions.Ints = append(seqs.Ints, c.seq), append(revisions.Ints, c.revision)
		entries.Texts = append(entries.Texts, string(text))
	}
	return tx.InsertAll(ctx, "retry_outbox_history", seqs, revisions, entries)
}
