package appdb

import (
	"context"
	"database/sql"

	"github.com/pressly/goose/v3"

	"github.com/retry/retry/durable/postgres"
)

// retrySchema is the application's migration of this number, which applies one version of the store's schema.
func retrySchema(number int64, version int) *goose.Migration {
	return goose.NewGoMigration(number, &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, postgres.Migrations()[version-1])
		return err
	}}, nil)
}

// OpenWithGoose lets goose migrate the store's tables, and then opens the store.
func OpenWithGoose(ctx context.Context, db *sql.DB) (*postgres.Store, error) {
	migrations := goose.WithGoMigrations(retrySchema(41, 1), retrySchema(57, 2), retrySchema(63, 3))
	migrator, err := goose.NewProvider(goose.DialectPostgres, db, nil, migrations)
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Up(ctx); err != nil {
		return nil, err
	}
	return postgres.OpenExisting(ctx, db)
}
