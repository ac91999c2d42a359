package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/retry/retry/durable/internal/sqldb"
	"github.com/retry/retry/durable/postgres"
	"github.com/retry/retry/durable/sqlite"
)

type migrateCommand struct {
	Create bool    `xor:"mode" help:"Create the SQLite file if there is none."`
	SQL    *string `name:"sql" xor:"mode" placeholder:"DIALECT" help:"Touch no database; print the migrations for sqlite or postgres."`
	From   int     `placeholder:"VERSION" help:"With --sql: only those after this schema version."`
	yesFlag
}

func (c *migrateCommand) Run(ctx context.Context, s *session) error {
	switch {
	case c.SQL != nil:
		return c.print(s)
	case c.From != 0:
		return usage("--from goes only with --sql")
	}
	_, fault := s.open(ctx, reading) // any but ErrBehind comes up again below, if it matters
	if err := s.close(); err != nil {
		return err
	}
	if errors.Is(fault, sqldb.ErrBehind) {
		err := c.confirmAtTerminal(ctx, s, fmt.Sprintf("This brings the database to schema version %d. There is no way back, so stop older processes first.", sqldb.Version))
		if err != nil {
			return err
		}
	}
	a := migrating
	if c.Create {
		a = creatingIt
	}
	began := time.Now()
	ctx = sqldb.WithProgress(ctx, func(line string) { s.note("%6.1fs  %s", time.Since(began).Seconds(), line) })
	if _, err := s.open(ctx, a); err != nil {
		return err
	}
	switch {
	case s.json:
		return s.out.json(schemaJSON{sqldb.Version})
	case fault == nil:
		s.out.line("Nothing was changed. The schema is up to date, at version %d.", sqldb.Version)
	default:
		s.out.line("The schema is up to date, at version %d.", sqldb.Version)
	}
	return nil
}

func (c *migrateCommand) print(s *session) error {
	var scripts []string
	switch strings.ToLower(strings.TrimSpace(*c.SQL)) {
	case "sqlite", "sqlite3":
		scripts = sqlite.Migrations()
	case "postgres", "postgresql":
		scripts = postgres.Migrations()
	default:
		return usage("--sql takes sqlite or postgres")
	}
	if c.From < 0 || c.From > len(scripts) {
		return usage("--from is %d; want a schema version from 0 to %d", c.From, len(scripts))
	}
	wanted := migrationsJSON{Migrations: []migrationJSON{}}
	for i, script := range scripts[c.From:] {
		wanted.Migrations = append(wanted.Migrations, migrationJSON{c.From + i + 1, script})
	}
	if s.json {
		return s.out.json(wanted)
	}
	for _, m := range wanted.Migrations {
		s.out.script("-- Schema version %d\nBEGIN;\n\n%s\nCOMMIT;\n", m.Version, m.SQL)
	}
	return nil
}
