package sqldb

import (
	"context"
	"slices"
	"time"

	"github.com/retry/retry/durable/internal/store"
)

// These are worded as in the indexes retry_outbox_ready and retry_outbox_scheduled. No version
// is negative, but the expression keeps a planner from taking retry_outbox_due in their place.
const (
	indexedVersion = "(CASE WHEN version < 0 THEN -1 - version ELSE version END)"
	isReady        = "due_at = ready_at"
	isScheduled    = "due_at <> ready_at AND place <> 'behind'"

	ofKind = "action = $2 AND " + indexedVersion + " = $3"

	// Ready is the condition for a ready operation of the action in $2 and the version in $3.
	Ready = ofKind + " AND " + isReady
)

// Outlook implements store.Turns.
func (o Outbox) Outlook(ctx context.Context, kinds []store.Kind) ([]store.Outlook, time.Time, error) {
	// Without the + 0, SQLite would not match a CAST to an index on an expression.
	const ofT = " FROM " + statusTable + " WHERE action = t.a AND " + indexedVersion + " = CAST(t.b AS bigint) + 0 AND "
	var now int64
	byKind := make(map[store.Kind]store.Outlook, len(kinds))
	err := o.Each(ctx, func(r Row) error {
		var (
			kind                          store.Kind
			lastLane, scheduled, handover int64 // of the lane, its length
		)
		err := r.Scan(&kind.Action, &kind.Version, &lastLane, &scheduled, &handover, &now)
		byKind[kind] = store.Outlook{Ready: lastLane >= 0, InLanes: lastLane > 0, Scheduled: Time(scheduled), Handover: Time(handover)}
		return err
	}, `SELECT t.a, CAST(t.b AS bigint), coalesce((SELECT length(lane)`+ofT+isReady+` ORDER BY lane DESC LIMIT 1), -1),
			coalesce((SELECT due_at`+ofT+isScheduled+` ORDER BY due_at LIMIT 1), 0),
			coalesce((SELECT min(due_at) FROM {schema}.retry_outbox_handover), 0), `+o.Clock+` FROM `+o.Table(),
		Tuples(kinds, func(k store.Kind) []any { return []any{k.Action, k.Version} }))
	outlooks := make([]store.Outlook, len(kinds))
	for i, kind := range kinds {
		outlooks[i] = byKind[kind]
	}
	return outlooks, Time(o.At(Time(now))), err
}

// Promote implements store.Turns.
func (o Outbox) Promote(ctx context.Context, kind store.Kind, now time.Time, limit, take int) ([]store.Operation, error) {
	var calls, others []int64
	err := o.Each(ctx, func(r Row) error {
		var (
			seq    int64
			isCall bool
		)
		err := r.Scan(&seq, &isCall)
		if isCall {
			calls = append(calls, seq)
		} else if len(others) < take {
			others = append(others, seq)
		}
		return err
	}, "SELECT seq, running = 0 AND state IN ('pending', 'accepted') FROM "+statusTable+" s WHERE "+ofKind+" AND "+isScheduled+
		" AND due_at <= $1 ORDER BY due_at LIMIT $4"+o.LockFree, Micros(now), kind.Action, kind.Version, limit)
	if err == nil && len(calls) > 0 {
		err = o.Do(ctx, "UPDATE "+statusTable+" SET ready_at = due_at WHERE seq"+o.InList, calls)
	}
	if err != nil || len(others) == 0 {
		return nil, err
	}
	return o.selectOperations(ctx, withPayload, "WHERE s.seq"+o.InList, others)
}

// walk starts a statement with the table walk, whose column name holds up to $4
// different values of a column among the rows that meet where, from $1 on, and then
// perhaps a NULL. Each costs one step in the index, however many rows have it. It
// is empty if the whole action is paused.
func walk(column, where string) string {
	next := "(SELECT " + column + " FROM " + statusTable + " WHERE " + where + " AND " + column
	return "WITH RECURSIVE walk (name, n) AS (SELECT " + next + " >= $1 ORDER BY " + column + " LIMIT 1), 1 WHERE NOT " + paused("''", "''") +
		" UNION ALL SELECT " + next + " > walk.name ORDER BY " + column + " LIMIT 1), n + 1 FROM walk WHERE name IS NOT NULL AND n < $4) "
}

// paused is the condition that a pause of the action in $2 covers a lane and an account.
func paused(lane, account string) string {
	const inForce = "EXISTS (SELECT 1 FROM {schema}.retry_outbox_pause p WHERE p.ended_at IS NULL AND p.action = $2"
	return "(" + inForce + ") AND " + inForce + " AND p.account IN ('', " + account + ") AND p.lane IN ('', " + lane + ")))" // the first is asked once
}

// load is the two columns of a lane's store.Load.
func load(action, lane string) string {
	ofLane := " FROM " + statusTable + " l WHERE l.action = " + action + " AND l.lane = " + lane
	return "(SELECT count(*)" + ofLane + " AND l.lane <> '' AND l.running = 1 AND l.due_at + 0 IS NOT NULL), " +
		"coalesce((SELECT l.holds_until" + ofLane + " AND l.holds_until <> 0 ORDER BY l.holds_until DESC LIMIT 1), 0)"
}

var (
	accountOfLane = "(SELECT account FROM " + statusTable + " WHERE " + Ready + " AND lane = walk.name ORDER BY account"

	selectLanes = walk("lane", Ready) + `, line AS MATERIALIZED (
		SELECT n, name, ` + accountOfLane + ` LIMIT 1) AS low, ` + accountOfLane + ` DESC LIMIT 1) AS high FROM walk WHERE name IS NOT NULL)
		SELECT name, sole, ` + paused("name", "sole") + ", " + load("$2", "name") + `
		FROM (SELECT name, CASE WHEN low = high THEN low ELSE '' END AS sole FROM line) AS lanes`

	selectAccounts = walk("account", Ready+" AND lane = $5") + "SELECT name, " + paused("$5", "name") + " FROM walk WHERE name IS NOT NULL"

	// selectFirstAccounts has the accounts of the first $4 operations, with repeats.
	selectFirstAccounts = "SELECT s.account, " + paused("$5", "s.account") + " FROM " + statusTable + " s WHERE " + Ready +
		" AND lane = $5 AND account >= $1 AND NOT " + paused("''", "''") + " ORDER BY account LIMIT $4"
)

// Lanes implements store.Turns.
func (o Outbox) Lanes(ctx context.Context, kind store.Kind, from string, limit int) ([]store.Line, error) {
	return collect(ctx, o.Conn, func(r Row, l *store.Line) error {
		var held int64
		err := r.Scan(&l.Lane, &l.Account, &l.Paused, &l.Running, &held)
		l.HeldUntil = Time(held)
		return err
	}, selectLanes, from, kind.Action, kind.Version, limit)
}

// Accounts implements store.Turns. Where each has one operation, reading on through
// the index is ten times as quick as a walk, so for a long page it tries a little of that first.
func (o Outbox) Accounts(ctx context.Context, kind store.Kind, lane, from string, limit int) ([]store.Line, error) {
	read := func(query, from string, limit int) ([]store.Line, error) {
		return collect(ctx, o.Conn, func(r Row, l *store.Line) error {
			l.Lane = lane
			return r.Scan(&l.Account, &l.Paused)
		}, query, from, kind.Action, kind.Version, limit, lane)
	}
	const sample = 16
	var lines []store.Line
	for step := sample; limit >= 4*sample && len(lines) < limit; step = limit - len(lines) {
		page, err := read(selectFirstAccounts, from, step)
		rows := len(page)
		page = slices.CompactFunc(page, func(a, b store.Line) bool { return a.Account == b.Account })
		if lines = append(lines, page...); err != nil || rows < step {
			return lines, err
		}
		if from = store.After(page[len(page)-1].Account); len(page) < rows/2 {
			break
		}
	}
	if len(lines) == limit {
		return lines, nil
	}
	rest, err := read(selectAccounts, from, limit-len(lines))
	return append(lines, rest...), err
}

// Loads implements store.Turns.
func (o Outbox) Loads(ctx context.Context, lanes []store.Group) (map[store.Group]store.Load, error) {
	if len(lanes) == 0 {
		return nil, nil
	}
	loads := make(map[store.Group]store.Load, len(lanes))
	return loads, o.Each(ctx, func(r Row) error {
		var (
			lane    store.Group
			running int
			held    int64
		)
		err := r.Scan(&lane.Within, &lane.Name, &running, &held)
		loads[lane] = store.Load{Running: running, HeldUntil: Time(held)}
		return err
	}, "SELECT t.a, t.b, "+load("t.a", "t.b")+" FROM "+o.Table(), Groups(lanes))
}
