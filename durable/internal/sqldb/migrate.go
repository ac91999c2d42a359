package sqldb

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// Version is the schema that this release reads and writes.
const Version = 1

// schema holds DIALECT/VERSION_AREA.sql. The files of one version run in the
// order of their names. Once released, a file never changes.
//
//go:embed schema
var schema embed.FS

// Migrations returns one script for each schema version, from version 1. Each
// ends by recording its version.
func (d Dialect) Migrations() []string {
	var scripts []string
	for i := range Version {
		var script strings.Builder
		files, _ := fs.Glob(schema, fmt.Sprintf("schema/%s/%04d_*.sql", d, i+1)) // the pattern is well formed
		for _, name := range files {
			text, _ := schema.ReadFile(name) // it was just listed
			script.Write(text)
			script.WriteByte('\n')
		}
		if i == 0 {
			script.WriteString("CREATE TABLE retry_schema (version INTEGER PRIMARY KEY);\n")
		}
		fmt.Fprintf(&script, "INSERT INTO retry_schema (version) VALUES (%d);\n", i+1)
		scripts = append(scripts, script.String())
	}
	return scripts
}

// Migrate brings the schema up to date, in one transaction and under a lock.
// If it is up to date already, Migrate only reads.
func (db *DB) Migrate(ctx context.Context) error {
	if version, err := db.version(ctx); err != nil || version == Version {
		return err
	}
	return db.Transact(ctx, func(tx Conn) error {
		if tx.Dialect == Postgres {
			const lock = 0x7265747279 // "retry"
			if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1)", int64(lock)); err != nil {
				return err
			}
		}
		version, err := tx.version(ctx)
		if err != nil {
			return err
		}
		for i, script := range tx.Migrations()[version:] {
			if _, err := tx.Exec(ctx, script); err != nil {
				return fmt.Errorf("migrate to schema version %d: %w", version+i+1, err)
			}
		}
		return nil
	})
}

// Check returns an error unless the schema is the one that this release uses.
func (db *DB) Check(ctx context.Context) error {
	switch version, err := db.version(ctx); {
	case err != nil:
		return err
	case version == 0:
		return errors.New("the database has no retry tables; check that it is the right one, or migrate it")
	case version < Version:
		return fmt.Errorf("the schema is version %d and this release needs %d; migrate it", version, Version)
	}
	return nil
}

// version returns 0 for a database with no schema, and refuses one that is too new.
func (c Conn) version(ctx context.Context) (int, error) {
	var tables, version int
	// Unlike to_regclass, a query of pg_class sees what was committed while we waited for the lock.
	err := c.Get(ctx, []any{&tables}, c.Pick(
		"SELECT count(*) FROM sqlite_schema WHERE name = 'retry_schema'",
		`SELECT count(*) FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relname = 'retry_schema' AND n.nspname = ANY(current_schemas(false))`))
	if err == nil && tables > 0 {
		err = c.Get(ctx, []any{&version}, "SELECT coalesce(max(version), 0) FROM retry_schema")
	}
	if err == nil && version > Version {
		err = fmt.Errorf("the schema is version %d, newer than the %d that this release knows; upgrade the program", version, Version)
	}
	return version, err
}
