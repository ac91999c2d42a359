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

// keptRoom is how long a claimer leaves room for a version that it does not run, unless another call ends first.
const keptRoom = time.Second

// openLanes locks and reads the lanes that tickets name, and draws as many of the lines that wait for each as it has room for.
func (r *Round) openLanes(ctx context.Context, tickets []store.Ticket) (openings map[store.Line]store.Opening, waiting []store.Ticket, err error) {
	kinds := map[store.Group]store.Kind{}
	asked := map[store.Group]bool{} // by a line, and not only by the end of a call
	var actions []string
	for _, t := range tickets {
		if t.Lane != "" && (t.Track.Calls() || t.Track == store.LaneRoom) {
			kinds[t.ItsLane()], actions = t.Kind, append(actions, t.Action)
			asked[t.ItsLane()] = asked[t.ItsLane()] || t.Track.Calls()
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
		lane := r.lanes[t.ItsLane()]
		lane.Floor = t.At.Number                                        // and so ends as the least
		if _, known := r.kinds[t.Kind]; !known && !asked[t.ItsLane()] { // or two claimers would each give way
			lane.Count(r.Now.Add(keptRoom))
		}
	}
	return openings, waiting, err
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
