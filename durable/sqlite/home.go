package sqlite

import (
	"context"
	"database/sql"
	"os"

	"github.com/retry/retry/durable/internal/sqldb"
)

// fileOf returns the path of the file that q is on, as SQLite has it.
func fileOf(ctx context.Context, q sqldb.Querier) (path string, _ error) {
	err := sqldb.Std{On: q}.Each(ctx, func(r sqldb.Row) error {
		var name, file string
		err := r.Scan(new(int), &name, &file)
		if name == "main" {
			path = file
		}
		return err
	}, "PRAGMA database_list")
	return path, err
}

func (db *database) locate(ctx context.Context) (err error) {
	db.file, err = fileOf(ctx, db.pool)
	return err
}

// joined runs statements in a transaction of the application's, once it has made
// sure that this is on the store's file.
type joined struct {
	tx       sqldb.Querier
	file     string
	admitted bool
}

func (j *joined) admit(ctx context.Context) error {
	if j.admitted {
		return nil
	}
	file, err := fileOf(ctx, j.tx)
	if err != nil {
		return err
	}
	if j.admitted = file == j.file || sameFile(file, j.file); !j.admitted {
		return pkg.Invalid("tx is of another database (%q) than the store's (%q)", file, j.file)
	}
	return nil
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

func (j *joined) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if err := j.admit(ctx); err != nil {
		return nil, err
	}
	return j.tx.ExecContext(ctx, query, args...)
}

func (j *joined) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if err := j.admit(ctx); err != nil {
		return nil, err
	}
	return j.tx.QueryContext(ctx, query, args...)
}

func (j *joined) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	if err := j.admit(ctx); err != nil {
		return nil, err
	}
	return j.tx.PrepareContext(ctx, query)
}
