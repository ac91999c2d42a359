package pairs_test

import (
	"context"
	"sync"

	"github.com/retry/retry"
)

// A progress is what an op tells the library, beside making its request.
type progress string

const (
	commitBefore progress = "Commit before its request"
	commitAfter  progress = "Commit after its request"
	checkpoint   progress = "Checkpoint"
)

// part returns the request for a part of r's item, which has a key of its own.
func (r request) part(name string) request {
	if name != "" {
		r.item, r.key = r.item+"-"+name, r.key.Step(name)
	}
	return r
}

// add makes the op of l tell of its progress.
func (p progress) add(l *layer, rs *receivers) {
	next := l.next
	commit := func(ctx context.Context) error {
		err := retry.Commit(ctx)
		if err == nil {
			rs.output()
		}
		return err
	}
	switch p {
	case commitBefore:
		l.next = func(ctx context.Context, r request) error {
			if err := commit(ctx); err != nil {
				return err
			}
			return next(ctx, r)
		}
	case commitAfter:
		l.next = func(ctx context.Context, r request) error {
			if err := next(ctx, r); err != nil {
				return err
			}
			return commit(ctx)
		}
	case checkpoint:
		// The work is a batch of two, and the op keeps its position. A Poll does one in each round.
		parts := []string{"1", "2"}
		if l.name == "Poll" {
			l.rounds, parts = parts, []string{""}
		}
		var done sync.Map
		l.next = func(ctx context.Context, r request) error {
			for _, name := range parts {
				part := r.part(name)
				if _, skip := done.Load(part.item); skip {
					continue
				}
				if err := next(ctx, part); err != nil {
					return err
				}
				done.Store(part.item, true)
				retry.Checkpoint(ctx)
			}
			return nil
		}
	}
}
