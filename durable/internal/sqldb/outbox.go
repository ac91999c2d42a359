package sqldb

import (
	"context"
	"time"

	"github.com/retry/retry/durable/internal/store"
)

// Outbox is store.Outbox but for Insert, Save, LockReady and LockLanes.
type Outbox struct{ Conn }

const (
	withPayload    = ", o.digest, o.payload"
	withoutPayload = ""

	statusTable = "{schema}.retry_outbox_status"
)

// selectOperations reads the operations that rest picks. It calls the status table s.
func (o Outbox) selectOperations(ctx context.Context, payload, rest string, args ...any) ([]store.Operation, error) {
	return o.selectFrom(ctx, payload, statusTable+" s", rest, args...)
}

// SelectFrom reads operations with their payloads. From must yield rows of the status table, called s.
func (o Outbox) SelectFrom(ctx context.Context, from, rest string, args ...any) ([]store.Operation, error) {
	return o.selectFrom(ctx, withPayload, from, rest, args...)
}

func (o Outbox) selectFrom(ctx context.Context, payload, from, rest string, args ...any) (ops []store.Operation, _ error) {
	var (
		op                          store.Operation
		due, created, holds, unsafe int64
	)
	dest := []any{
		&op.Seq, &op.Revision, &op.Account, &op.Action, &op.Version, &op.State, &due, &op.Cost, &op.Ledger, &op.ID, &op.Key, &created,
		&op.Lane, &op.Sequence, &op.Workflow, (*string)(&op.Place), &holds, &unsafe, &op.Terms,
	}
	if payload == withPayload {
		dest = append(dest, &op.Digest, &op.Payload)
	}
	err := o.Each(ctx, func(r Row) error {
		op = store.Operation{}
		err := r.Scan(dest...)
		op.Due, op.Created, op.HoldsUntil = Time(due), Time(created), Time(holds)
		op.StepUnsafe = store.Unsafe(unsafe)
		ops = append(ops, op)
		return err
	}, `SELECT s.seq, s.revision, s.account, s.action, s.version, s.state, coalesce(s.due_at, 0), s.step_attempts, s.ledger, o.id, o.key, o.created_at,
		s.lane, s.sequence, s.workflow, s.place, s.holds_until, s.step_unsafe, o.terms`+
		payload+" FROM "+from+" JOIN {schema}.retry_outbox o ON o.seq = s.seq "+rest, args...)
	return ops, err
}

// ReadyAt returns what s has in the column ready_at.
func ReadyAt(s *store.Status) int64 { return Bit(s.Ready) * Micros(s.Due) }

// Bit returns b as it is stored.
func Bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// GetEach implements store.Outbox.
func (o Outbox) GetEach(ctx context.Context, ids []string) ([]store.Operation, error) {
	return o.SelectFrom(ctx, o.Table()+" CROSS JOIN "+statusTable+" s", "WHERE s.seq = (SELECT seq FROM {schema}.retry_outbox WHERE id = t.a)",
		Tuples(ids, func(id string) []any { return []any{id} }))
}

// Get implements store.Outbox.
func (o Outbox) Get(ctx context.Context, id string) (*store.Operation, error) {
	return first(o.selectOperations(ctx, withPayload, "WHERE o.id = $1", id))
}

// Lock implements store.Outbox.
func (o Outbox) Lock(ctx context.Context, id string) (*store.Operation, error) {
	return first(o.selectOperations(ctx, withPayload, "WHERE o.id = $1"+o.Dialect.Lock, id))
}

// LockEach implements store.Outbox.
func (o Outbox) LockEach(ctx context.Context, seqs []int64) ([]store.Operation, error) {
	return o.selectOperations(ctx, withoutPayload, "WHERE s.seq"+o.InList+o.LockFree, seqs)
}

// LockInState implements store.Outbox.
func (o Outbox) LockInState(ctx context.Context, state string, after int64, limit int) ([]store.Operation, error) {
	return o.selectOperations(ctx, withoutPayload, "WHERE s.state = $1 AND s.seq > $2 ORDER BY s.seq LIMIT $3"+o.LockFree, state, after, limit)
}

// Announce implements store.Outbox.
func (o Outbox) Announce(ctx context.Context, seq, revision int64, cost int, unsafe store.Unsafe) (bool, error) {
	return o.Affects(ctx, "UPDATE "+statusTable+" SET step_attempts = $1, step_unsafe = $2 WHERE seq = $3 AND revision = $4", cost, int64(unsafe), seq, revision)
}

// Renew implements store.Outbox.
func (o Outbox) Renew(ctx context.Context, seqs []int64, until time.Time) error {
	if len(seqs) == 0 {
		return nil
	}
	return o.Do(ctx, "UPDATE {schema}.retry_outbox_status SET due_at = $2 WHERE seq"+o.InList, seqs, Micros(until))
}

// History implements store.Outbox.
func (o Outbox) History(ctx context.Context, seq, first, last int64) ([]string, error) {
	return Column[string](ctx, o.Conn,
		"SELECT entries FROM {schema}.retry_outbox_history WHERE seq = $1 AND revision BETWEEN $2 AND $3 ORDER BY revision", seq, first, last)
}

// Erase implements store.Outbox.
func (o Outbox) Erase(ctx context.Context, seq int64, rewrite func(string) string) error {
	changed := map[int64]string{}
	err := o.Each(ctx, func(r Row) error {
		var (
			revision int64
			entries  string
		)
		err := r.Scan(&revision, &entries)
		if rewritten := rewrite(entries); rewritten != entries {
			changed[revision] = rewritten
		}
		return err
	}, "SELECT revision, entries FROM {schema}.retry_outbox_history WHERE seq = $1", seq)
	if err != nil {
		return err
	}
	for revision, entries := range changed {
		if err := o.Do(ctx, "UPDATE {schema}.retry_outbox_history SET entries = $1 WHERE seq = $2 AND revision = $3", entries, seq, revision); err != nil {
			return err
		}
	}
	return o.Do(ctx, "UPDATE {schema}.retry_outbox SET payload = substr(payload, 1, 0) WHERE seq = $1", seq)
}

// Delete implements store.Outbox.
func (o Outbox) Delete(ctx context.Context, seqs []int64) error {
	if len(seqs) == 0 {
		return nil
	}
	for _, table := range []string{"retry_outbox_history", "retry_outbox_status", "retry_outbox"} {
		if err := o.Do(ctx, "DELETE FROM {schema}."+table+" WHERE seq"+o.InList, seqs); err != nil {
			return err
		}
	}
	return nil
}
