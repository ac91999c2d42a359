package postgres_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/durable/postgres"
)

func TestLanesSequencesAndPausesWorkInEachQueryMode(t *testing.T) {
	for _, mode := range []string{"cache_statement", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			pool, err := pgxpool.New(ctx, storetest.With(t, storetest.PostgresURL(t), "default_query_exec_mode", mode))
			require.NoError(t, err)
			t.Cleanup(pool.Close)
			store, err := postgres.Open(ctx, pool)
			require.NoError(t, err)
			e := newEcho(t, store, outbox.Config{})
			sent := make(chan int, 3)
			queue, err := outbox.Register(e.box, outbox.Action[int]{
				Name: "laned", Lane: func(outbox.Operation[int]) string { return "receiver" },
				Send: func(_ context.Context, op outbox.Operation[int]) (outbox.Receipt, error) {
					sent <- op.Payload
					return outbox.Receipt{}, nil
				},
			})
			require.NoError(t, err)
			var items []outbox.Item[int]
			for n := range cap(sent) {
				items = append(items, outbox.Item[int]{Account: "acme", Key: retry.Key(fmt.Sprint(n)), Payload: n, Sequence: "s"})
			}
			require.NoError(t, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { _, err := queue.EnqueueMany(ctx, tx, items...); return err }))

			_, err = queue.Step(ctx, "acme", "0")
			require.NoError(t, err)
			pause := outbox.Pause{Action: "laned", Accounts: outbox.Accounts("acme"), By: "on-call", Why: "a test"}
			require.NoError(t, e.box.Pause(ctx, pause))
			e.run()
			require.NoError(t, e.box.Unpause(ctx, pause))
			_, err = queue.Wait(ctx, "acme", "2")
			require.NoError(t, err)
			assert.Equal(t, []int{0, 1, 2}, []int{<-sent, <-sent, <-sent})
		})
	}
}
