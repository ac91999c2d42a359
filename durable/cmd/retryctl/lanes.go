package main

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

type lanesCommand struct {
	laneFlags
	pageFlags
}

func (c *lanesCommand) Run(ctx context.Context, s *session) error {
	box, err := s.outbox(ctx, reading)
	if err != nil {
		return err
	}
	return c.each(s, func(after string, first bool) (string, error) {
		page, err := box.Lanes(ctx, c.scope(), outbox.LaneFilter{Action: string(c.Action), Name: string(c.Lane), Limit: c.Limit, After: after})
		switch {
		case err != nil:
			return "", err
		case s.json:
			return page.Next, s.out.json(lanePageJSON{each(page.Lanes, laneOf), orNull(page.Next)})
		case !first: // the heading is out already
		case len(page.Lanes) == 0:
			s.noMatch("lane with unfinished operations", c.filter())
		default:
			s.out.row("BACKLOG", "RUNNING", "NEED-A-PERSON", "OLDEST", "HELD-BY", "ACTION", "LANE")
		}
		for _, l := range page.Lanes {
			s.out.row(humanize.Comma(l.Backlog), l.Running, humanize.Comma(l.NeedsPerson), operate.Age(l.Oldest), heldBy(l), l.Action, l.Name)
		}
		return page.Next, nil
	})
}

func heldBy(l outbox.Lane) string {
	var holds []string
	if len(l.Pauses) > 0 {
		holds = append(holds, "pause")
	}
	if !l.HeldUntil.IsZero() {
		holds = append(holds, "receiver:"+operate.Age(time.Until(l.HeldUntil)))
	}
	return cmp.Or(strings.Join(holds, ","), "-")
}
