package adapter_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

func TestAQueueHearsOfWhatForbidsARepeatBeforeItHappens(t *testing.T) {
	request := func(r adapter.Request) func(runFunc) runFunc {
		return func(write runFunc) runFunc { return sending(1, r, write) }
	}
	inOp := func(op func(runFunc) retry.Op, inner func(runFunc) runFunc) func(runFunc) runFunc {
		return func(write runFunc) runFunc {
			return func(ctx context.Context) error { return once.Do(ctx, op(inner(write))) }
		}
	}
	itself := func(write runFunc) runFunc { return write }
	commit := func(write runFunc) runFunc {
		return func(ctx context.Context) error {
			if err := retry.Commit(ctx); err != nil {
				return err
			}
			return write(ctx)
		}
	}
	second := func(run runFunc) retry.Op {
		return retry.Failover(retry.Idempotent(func(context.Context) error { return errDown }), keyed(run))
	}
	every, onlyKeyed := []adapter.Kind{adapter.Idempotent, adapter.Keyed, adapter.AtMostOnce}, []adapter.Kind{adapter.Keyed}
	for name, c := range map[string]struct {
		work func(runFunc) runFunc
		told []adapter.Kind
	}{
		"a read":                   {request(adapter.Request{Kind: adapter.Read}), nil},
		"an idempotent write":      {request(adapter.Request{Kind: adapter.Idempotent}), nil},
		"a step of its key":        {request(adapter.Request{Kind: adapter.Keyed, Key: "k:step"}), nil},
		"a declared keyless write": {inOp(retry.Idempotent, request(adapter.Request{})), nil},
		"a keyless write":          {request(adapter.Request{}), onlyKeyed},
		"another key":              {inOp(keyed, request(adapter.Request{Kind: adapter.Keyed, Key: "made-up"})), onlyKeyed},
		"an at-most-once op":       {inOp(retry.Idempotent, inOp(retry.AtMostOnce, itself)), every},
		"a keyed op in a failover": {inOp(second, itself), every},
		"a commit":                 {commit, every},
		"a nested commit":          {inOp(retry.Idempotent, commit), every},
	} {
		for _, kind := range every {
			for _, stored := range []error{nil, errors.New("the database is down")} {
				var story []string
				r := adapter.Request{Kind: kind, Key: "k", BeforeUnsafe: func(bool) error {
					story = append(story, "told")
					return stored
				}}
				err := adapter.Do(t.Context(), once, r, c.work(func(context.Context) error {
					story = append(story, "written")
					return nil
				}))

				switch {
				case !slices.Contains(c.told, kind):
					assert.Equal(t, []string{"written"}, story, name)
				case stored == nil:
					assert.Equal(t, []string{"told", "written"}, story, name)
				default:
					assert.Equal(t, []string{"told"}, story, name)
					assert.Equal(t, retry.ClassTransient, retry.Classify(err).Class, name)
				}
			}
		}
	}
}
