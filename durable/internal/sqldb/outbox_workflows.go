package sqldb

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/retry/retry/durable/internal/store"
)

// AddWorkflows implements store.Workflows.
func (o Outbox) AddWorkflows(ctx context.Context, workflows []store.Workflow) error {
	return o.Do(ctx, `INSERT INTO {schema}.retry_outbox_workflow (account, name, attempts, deadline, used)
		SELECT a, b, CAST(c AS bigint), CAST(d AS bigint), 0 FROM `+o.Table()+" WHERE true ORDER BY a, b ON CONFLICT DO NOTHING",
		Tuples(workflows, func(w store.Workflow) []any { return []any{w.Within, w.Name, w.Attempts, Micros(w.Deadline)} }))
}

func (o Outbox) fromWorkflows() string {
	return " FROM " + o.Table() + " CROSS JOIN {schema}.retry_outbox_workflow s WHERE s.account = t.a AND s.name = t.b"
}

// ReadWorkflows implements store.Workflows.
func (o Outbox) ReadWorkflows(ctx context.Context, names []store.Group, lock store.WorkflowLock) (map[store.Group]store.Workflow, error) {
	if len(names) == 0 {
		return nil, nil
	}
	locks := [...]string{store.ToKeep: o.Share, store.ToSpend: o.Update, store.ToSpendFree: o.UpdateFree}
	workflows := make(map[store.Group]store.Workflow, len(names))
	return workflows, o.Each(ctx, func(r Row) error {
		var (
			w        store.Workflow
			deadline int64
		)
		err := r.Scan(&w.Within, &w.Name, &w.Attempts, &w.Used, &deadline)
		w.Deadline = Time(deadline)
		workflows[w.Group] = w
		return err
	}, "SELECT s.account, s.name, s.attempts, s.used, s.deadline"+o.fromWorkflows()+locks[lock], Groups(names))
}

// Spend implements store.Workflows.
func (o Outbox) Spend(ctx context.Context, attempts map[store.Group]int) (bool, error) {
	if len(attempts) == 0 {
		return true, nil
	}
	inOrder := slices.SortedFunc(maps.Keys(attempts), func(a, b store.Group) int { // so that two callers do not deadlock
		return cmp.Or(cmp.Compare(a.Within, b.Within), cmp.Compare(a.Name, b.Name))
	})
	n, err := o.Exec(ctx, "UPDATE {schema}.retry_outbox_workflow SET used = used + CAST(t.c AS bigint) FROM "+o.Table()+
		" WHERE account = t.a AND name = t.b AND (attempts = 0 OR used + CAST(t.c AS bigint) <= attempts)",
		Tuples(inOrder, func(g store.Group) []any { return []any{g.Within, g.Name, attempts[g]} }))
	return n == int64(len(attempts)), err
}

// hasNoOperation is the condition that a workflow is empty. With a scalar subquery, a
// planner cannot choose to read all operations.
func hasNoOperation(account, name string) string {
	return "(SELECT 1 FROM " + statusTable + " op WHERE op.workflow = " + name + " AND op.account = " + account + " AND op.workflow <> '' LIMIT 1) IS NULL"
}

// EmptyWorkflows implements store.Workflows.
func (o Outbox) EmptyWorkflows(ctx context.Context, after store.Group, limit int) ([]store.Group, error) {
	return collect(ctx, o.Conn, scanGroup, "SELECT account, name FROM {schema}.retry_outbox_workflow s WHERE (account, name) > ($1, $2) AND "+
		hasNoOperation("s.account", "s.name")+" ORDER BY account, name LIMIT $3", after.Within, after.Name, limit)
}

// DropWorkflows implements store.Workflows. It looks again once it has the locks, so
// that it sees all that their last holders committed.
func (o Outbox) DropWorkflows(ctx context.Context, names []store.Group) error {
	if len(names) == 0 {
		return nil
	}
	locked, err := collect(ctx, o.Conn, scanGroup,
		"SELECT s.account, s.name"+o.fromWorkflows()+" AND "+hasNoOperation("s.account", "s.name")+o.LockFree, Groups(names))
	if err != nil || len(locked) == 0 {
		return err
	}
	return o.Do(ctx, "DELETE FROM {schema}.retry_outbox_workflow WHERE (account, name) IN (SELECT a, b FROM "+o.Table()+
		" WHERE "+hasNoOperation("t.a", "t.b")+")", Groups(locked))
}
