package sqldb

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// Version is the schema that this release reads and writes.
const Version = 3

// Schema is one database's migrations.
type Schema struct {
	// Files holds schema/VERSION_AREA.sql. The files of one version run in the
	// order of their names. Once released, a file never changes. Blank lines divide
	// it into steps, and a person who migrates sees the comment above each.
	Files fs.FS

	// Tables is a query, with its arguments, for the names of the store's tables.
	Tables string
	Args   []any
}

// Scripts returns one script for each schema version, from version 1. Each ends
// by recording its version.
func (s Schema) Scripts() []string {
	var scripts []string
	for version := 1; version <= Version; version++ {
		var script strings.Builder
		files, _ := fs.Glob(s.Files, fmt.Sprintf("schema/%04d_*.sql", version)) // the pattern is well formed
		for _, name := range files {
			text, _ := fs.ReadFile(s.Files, name) // it was just listed
			script.Write(text)
			script.WriteByte('\n')
		}
		table := "retry_schema"
		switch version {
		case 1:
			script.WriteString("CREATE TABLE retry_schema (version INTEGER PRIMARY KEY);\n")
		case 2:
			table = "retry_migration"
		}
		fmt.Fprintf(&script, "INSERT INTO %s (version) VALUES (%d);\n", table, version)
		scripts = append(scripts, script.String())
	}
	return scripts
}

// Behind reports whether the database needs a migration. It only reads.
func (s Schema) Behind(ctx context.Context, c Conn) (bool, error) {
	version, err := s.version(ctx, c)
	return err == nil && version < Version, err
}

// Migrate runs the scripts that the database lacks. Tx must keep other
// migrations out, and put new tables in the store's schema.
func (s Schema) Migrate(ctx context.Context, tx Conn) error {
	version, err := s.version(ctx, tx)
	if err != nil {
		return err
	}
	for i, script := range s.Scripts()[version:] {
		target, list := version+i+1, steps(script)
		for j, step := range list {
			if version > 0 { // new tables take no time
				Progress(ctx, fmt.Sprintf("schema %d, step %d of %d: %s", target, j+1, len(list), step.name))
			}
			if err := tx.Do(ctx, step.sql); err != nil {
				return fmt.Errorf("migrate to schema version %d, step %d of %d: %w", target, j+1, len(list), err)
			}
		}
	}
	return nil
}

// ErrBehind is in the error of Check for a database that needs a migration.
var ErrBehind = errors.New("migrate it")

// Check returns an error unless this release can use the database as it is.
func (s Schema) Check(ctx context.Context, c Conn) error {
	switch version, err := s.version(ctx, c); {
	case err != nil:
		return err
	case version == 0:
		return fmt.Errorf("the database has no retry tables; check that it is the right one, or %w", ErrBehind)
	case version < Version:
		return fmt.Errorf("the schema is version %d and this release needs %d; %w, with Open or retryctl migrate", version, Version, ErrBehind)
	}
	return nil
}

// version returns 0 for a database with no schema, and refuses one that is newer than this release.
func (s Schema) version(ctx context.Context, c Conn) (version int, _ error) {
	tables, err := Column[string](ctx, c, s.Tables, s.Args...)
	if err != nil || !slices.Contains(tables, "retry_schema") {
		return 0, err
	}
	if err := c.Scan(ctx, []any{&version}, "SELECT coalesce(max(version), 0) FROM {schema}.retry_schema"); err != nil {
		return 0, err
	}
	switch {
	case version > Version:
		return 0, fmt.Errorf("the schema is version %d, newer than the %d of this release; upgrade the program", version, Version)
	case version == 1 && slices.Contains(tables, "retry_migration"): // where only version 2 is recorded
		return 2, nil
	}
	return version, nil
}
