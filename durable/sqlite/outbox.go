package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"slices"

	"github.com/retry/retry/durable/internal/sqldb"
	"github.com/retry/retry/durable/internal/store"
)

// outbox implements store.Outbox. With no round trips to save, it does a batch
// row by row, on prepared statements.
type outbox struct {
	sqldb.Outbox
	querier sqldb.Querier
}

func (o outbox) Insert(ctx context.Context, ops []*store.Operation) error {
	ctx = context.WithoutCancel(ctx) // as in Save
	addIntent, err := o.querier.PrepareContext(ctx,
		"INSERT INTO main.retry_outbox (id, key, digest, payload, created_at, terms) VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING")
	if err != nil {
		return err
	}
	defer addIntent.Close()
	addStatus, err := o.querier.PrepareContext(ctx, `INSERT INTO main.retry_outbox_status
		(seq, account, action, version, state, due_at, revision, step_attempts, ledger, lane, sequence, workflow, place, ready_at)
		VALUES (?, ?, ?, ?, ?, ?, ?, 0, ?, ?, ?, ?, ?, ?)`)
	if err != nil {
		return err
	}
	defer addStatus.Close()

	created := o.At(ops[0].Created)
	for _, op := range ops {
		result, err := addIntent.ExecContext(ctx, op.ID, op.Key, op.Digest, op.Payload, created, op.Terms)
		if err != nil {
			return err
		}
		if !affected(result) {
			continue
		}
		op.Seq, _ = result.LastInsertId() // SQLite always knows
		op.Stamp(sqldb.Time(created))
		_, err = addStatus.ExecContext(ctx, op.Seq, op.Account, op.Action, op.Version, op.State, sqldb.Micros(op.Due), op.Revision,
			op.Ledger, op.Lane, op.Sequence, op.Workflow, string(op.Place), sqldb.ReadyAt(&op.Status))
		if err != nil {
			return err
		}
	}
	return nil
}

// LockReady takes a statement for each different limit, since a LIMIT cannot refer to a row.
func (o outbox) LockReady(ctx context.Context, kind store.Kind, turns []store.Turn) (ops []store.Operation, _ error) {
	byLimit := map[int][]store.Group{}
	for _, t := range turns {
		byLimit[t.Limit] = append(byLimit[t.Limit], store.Group{Within: t.Lane, Name: t.Account})
	}
	for limit, groups := range byLimit {
		more, err := o.SelectFrom(ctx, o.Table()+" CROSS JOIN main.retry_outbox_status s", `WHERE s.seq IN (
			SELECT seq FROM main.retry_outbox_status WHERE `+sqldb.Ready+` AND lane = t.a AND account = t.b ORDER BY due_at, seq LIMIT $4)`,
			sqldb.Groups(groups), kind.Action, kind.Version, limit)
		if err != nil {
			return nil, err
		}
		ops = append(ops, more...)
	}
	return ops, nil
}

func (outbox) LockLanes(_ context.Context, _ string, lanes []string) ([]string, error) {
	return lanes, nil
}

func (o outbox) Save(ctx context.Context, changes []store.Change) (map[int64]bool, error) {
	ctx = context.WithoutCancel(ctx) // watching it would cost a goroutine for each row
	const set = "UPDATE main.retry_outbox_status SET revision = ?2, state = ?3, due_at = nullif(?4, 0), step_attempts = ?5, ledger = ?6, " +
		"ready_at = ?7, running = ?8, step_unsafe = ?9"
	const where = " WHERE seq = ?1 AND revision = ?2 - 1"
	update, err := o.querier.PrepareContext(ctx, set+", holds_until = ?10, place = ?11"+where)
	if err != nil {
		return nil, err
	}
	defer update.Close()
	updateFewer, err := o.querier.PrepareContext(ctx, set+where) // which opens fewer indexes
	if err != nil {
		return nil, err
	}
	defer updateFewer.Close()
	addHistory, err := o.querier.PrepareContext(ctx, "INSERT INTO main.retry_outbox_history (seq, revision, entries) VALUES (?, ?, ?)")
	if err != nil {
		return nil, err
	}
	defer addHistory.Close()

	saved := make(map[int64]bool, len(changes))
	slices.SortFunc(changes, func(a, b store.Change) int { return cmp.Compare(a.Seq, b.Seq) }) // neighbours share pages
	for _, c := range changes {
		statement := updateFewer
		args := []any{c.Seq, c.Revision, c.State, sqldb.Micros(c.Due), c.Cost, c.Ledger, sqldb.ReadyAt(&c.Status), sqldb.Bit(c.Running), int64(c.StepUnsafe)}
		if c.Moves {
			statement, args = update, append(args, sqldb.Micros(c.HoldsUntil), string(c.Place))
		}
		result, err := statement.ExecContext(ctx, args...)
		if err != nil {
			return nil, err
		}
		if saved[c.Seq] = affected(result); !saved[c.Seq] || c.History == "" {
			continue
		}
		if _, err := addHistory.ExecContext(ctx, c.Seq, c.Revision, c.History); err != nil {
			return nil, err
		}
	}
	return saved, nil
}

func affected(result sql.Result) bool {
	n, _ := result.RowsAffected() // SQLite always knows
	return n > 0
}
