package transactions_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrysql"
)

// BenchmarkTransaction runs one statement that touches no disk, so that the overhead shows.
func BenchmarkTransaction(b *testing.B) {
	b.Run("SQLite", func(b *testing.B) { compare(b, "sqlite", ":memory:") })
	b.Run("PostgreSQL", func(b *testing.B) { compare(b, "pgx", serverURL(b, "RETRY_TEST_POSTGRES")) })
}

func compare(b *testing.B, driver, source string) {
	db, err := sql.Open(driver, source)
	require.NoError(b, err)
	defer db.Close()
	require.NoError(b, db.Ping())
	run := func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "SELECT 1")
		return err
	}
	byHand := func(ctx context.Context) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // after a commit it does nothing
		if err := run(ctx, tx); err != nil {
			return err
		}
		return tx.Commit()
	}
	measure := func(name string, transact func(context.Context) error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := transact(b.Context()); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	measure("by hand", byHand)
	measure("retrysql", func(ctx context.Context) error { return retrysql.Do(ctx, retry.Policy{}, db, nil, run) })
}
