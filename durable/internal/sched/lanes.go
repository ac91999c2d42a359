package sched

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/retry/retry/durable/internal/store"
)

// A line whose lane is full waits until the first of the lane's leases ends. Whoever ends
// a call leaves a ticket for the lane, whose claimer draws those lines sooner, in order.

// maxLanes bounds the lines of one draw that have lanes, since each lane lengthens the hold on the lock.
const maxLanes = 128

// openLanes locks and reads the lanes that tickets name, and draws as many of the lines that wait for each as it has room for.
func (r *Round) openLanes(ctx context.Context, tickets []store.Ticket) (openings map[store.Line]store.Opening, waiting []store.Ticket, err error) {
	kinds := map[store.Group]store.Kind{}
	var actions []string
	for _, t := range tickets {
		if t.Lane != "" && (t.Track.Calls() || t.Track == store.LaneRoom) {
			kinds[t.ItsLane()], actions = t.Kind, append(actions, t.Action)
		}
	}
	if len(kinds) == 0 {
		return nil, nil, nil
	}
	if err := r.db.LockLanes(ctx, actions); err != nil {
		return nil, nil, err
	}
	if r.lanes, err = r.db.Lanes(ctx, slices.Collect(maps.Keys(kinds)), r.Now); err != nil {
		return nil, nil, err
	}
	openings = map[store.Line]store.Opening{}
	for name, kind := range kinds {
		lane := r.lanes[name]
		room := min(cmp.Or(r.kinds[kind], MaxBatch)-lane.Running, MaxBatch)
		if lane.HeldUntil.After(r.Now) { // one shows whether any wait
			room = min(room, 1)
		}
		if room > 0 {
			openings[LaneLine(kind, name.Name)] = store.Opening{Lane: name, Floor: lane.Floor, Limit: room}
		}
	}
	waiting, err = r.db.DrawWaiting(ctx, slices.Collect(maps.Values(openings)))
	slices.SortFunc(waiting, func(a, b store.Ticket) int { return cmp.Compare(b.At.Number, a.At.Number) })
	for _, t := range waiting {
		r.lanes[t.ItsLane()].Floor = t.At.Number // and so ends as the least
	}
	return openings, waiting, err
}

// keptRoom is how long a lane keeps room for a line of a version that the claimer does not run.
const keptRoom = time.Second

// keepRoom leaves room for each line of another version that has waited longer than all of ours
// in its lane. Its ticket becomes due, and stays first among those that wait, so each claimer
// does the same until its own comes. It returns tickets for the lanes, in case none does.
func (r *Round) keepRoom(lines []*line) (tickets []store.Ticket) {
	ours, kinds := map[*store.Lane]bool{}, map[string]store.Kind{}
	for kind := range r.kinds {
		kinds[kind.Action] = kind
	}
	for _, l := range lines { // in the order in which they have waited
		_, known := r.kinds[l.Kind]
		kind, shared := kinds[l.Action]
		since := min(l.At.Time, r.Now.UnixMicro())
		until := time.UnixMicro(since).Add(keptRoom)
		switch {
		case l.waited == 0:
		case known:
			ours[l.lane] = true
		case shared && !ours[l.lane] && until.After(r.Now) && r.obstacle(l, 0) == None:
			l.At.Time, l.kept = since, true
			l.lane.Count(until)
			tickets = append(tickets, TicketFor(LaneLine(kind, l.Lane), until))
		}
	}
	return tickets
}

// closeLanes stores the lanes. One that has room, and for which more lines may wait, gets a ticket.
func (r *Round) closeLanes(ctx context.Context, openings map[store.Line]store.Opening, waiting []store.Ticket) error {
	drawn := map[store.Group]int{}
	for _, t := range waiting {
		drawn[t.ItsLane()]++
	}
	var tickets []store.Ticket
	for l, o := range openings {
		lane := r.lanes[o.Lane]
		switch obstacle := ObstacleTo(false, lane, r.kinds[l.Kind], r.Now); {
		case drawn[o.Lane] < o.Limit, obstacle == Full:
		case obstacle == Held:
			tickets = append(tickets, TicketFor(l, lane.HeldUntil))
		default:
			tickets, r.moved, r.more = append(tickets, TicketFor(l, r.Now)), true, true
		}
	}
	busy := maps.Clone(r.lanes)
	maps.DeleteFunc(busy, func(_ store.Group, l *store.Lane) bool { return len(l.Leased) == 0 })
	if err := r.db.SaveLanes(ctx, busy); err != nil {
		return err
	}
	return r.db.Put(ctx, tickets)
}

// DropIdleLanes forgets those of these lanes in which no call is running. A claim leaves
// them, since a row that came and went would leave an index entry each time.
func DropIdleLanes(ctx context.Context, db store.Outbox, names []store.Group, now time.Time) error {
	actions := make([]string, len(names))
	for i, name := range names {
		actions[i] = name.Within
	}
	if err := db.LockLanes(ctx, actions); err != nil {
		return err
	}
	lanes, err := db.Lanes(ctx, names, now)
	if err != nil {
		return err
	}
	return db.DropLanes(ctx, slices.DeleteFunc(slices.Clone(names), func(name store.Group) bool { return len(lanes[name].Leased) > 0 }))
}
