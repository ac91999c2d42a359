package main

import (
	"database/sql"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/postgres"
)

func TestAMistypedPathCreatesNothing(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	const id = "38b99e01-5fbf-8751-ba87-3565fb6e03eb"
	for _, command := range []string{
		"list", "counts", "show " + id, "cancel --revision 1 --why x " + id, "prune --older-than 1d", "migrate", "serve --listen 0",
		"inbox list", "inbox show x --account x", "inbox resolve x --account x --happened --revision 1 --why x", "inbox prune --older-than 1d",
	} {
		retryctl(t, append(strings.Fields(command), "--db", "ap.db")...).fails(1, "there is no file")
	}
	for _, source := range []string{"sqlite://app.db", "file:app.db", ":memory:", "postgres:/app", "mysql://db/app", `"postgres://db/app"`} {
		retryctl(t, "migrate", "--create", "--db", source).fails(2, "plain path")
	}
	retryctl(t, "list").fails(2, "RETRYCTL_DB")
	retryctl(t, "list", "--db", dir).fails(1, "is a directory")
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, files)

	notes := []byte(strings.Repeat("not a database\n", 100))
	require.NoError(t, os.WriteFile("notes.txt", notes, 0o600))
	retryctl(t, "migrate", "--create", "--db", "notes.txt").fails(1, "not a database")
	after, err := os.ReadFile("notes.txt")
	require.NoError(t, err)
	assert.Equal(t, notes, after)
}

func TestMigrateSQLite(t *testing.T) {
	path := filepath.Join(t.TempDir(), "my app #1?.db")
	t.Setenv("RETRYCTL_DB", path+"\r")
	assert.Equal(t, "The schema is up to date, at version 3.\n", retryctl(t, "migrate", "--create").ok())
	assert.FileExists(t, path)
	assert.JSONEq(t, `{"version": 3}`, retryctl(t, "migrate", "--json").ok())
	retryctl(t, "list").ok()
	retryctl(t, "list", "--db", path+"2").fails(1, "there is no file")

	_, err := storetest.Open(t, path).DB.ExecContext(t.Context(), "INSERT INTO retry_schema VALUES (99)")
	require.NoError(t, err)
	retryctl(t, "list").fails(1, "upgrade the program")
	retryctl(t, "migrate").fails(1, "upgrade the program")
}

func TestMigratePostgres(t *testing.T) {
	source := storetest.PostgresURL(t)
	retryctl(t, "list", "--db", source).fails(1, "migrate it")
	retryctl(t, "migrate", "--db", source).ok()

	c, err := pgx.ParseConfig(source)
	require.NoError(t, err)
	keywords := strings.NewReplacer("HOST", c.Host, "USER", c.User, "DB", c.Database, "SECRET", c.Password, "SCHEMA", c.RuntimeParams["search_path"]).
		Replace("host=HOST user=USER dbname=DB password='SECRET' search_path=SCHEMA port=") + strconv.Itoa(int(c.Port))
	_, rest, _ := strings.Cut(source, "://")
	for _, spelling := range []string{source + "&pool_max_conns=20", " PostgreSQL://" + rest + "\n", keywords} {
		retryctl(t, "list", "--db", spelling).ok()
	}
}

func TestExportedSQLMakesAWorkingSchema(t *testing.T) {
	for dialect, driver := range map[string]string{"SQLite": "sqlite", "postgresql": "pgx"} {
		t.Run(dialect, func(t *testing.T) {
			source := filepath.Join(t.TempDir(), "app.db")
			if driver == "pgx" {
				source = storetest.PostgresURL(t)
			}
			db, err := sql.Open(driver, source)
			require.NoError(t, err)
			defer db.Close()
			_, err = db.ExecContext(t.Context(), retryctl(t, "migrate", "--sql", dialect).ok())
			require.NoError(t, err)
			retryctl(t, "list", "--db", source).ok()
			retryctl(t, "inbox", "list", "--db", source).ok()
		})
	}
	assert.Equal(t, []any{map[string]any{"version": 2.0, "sql": postgres.Migrations()[1]}, map[string]any{"version": 3.0, "sql": postgres.Migrations()[2]}},
		retryctl(t, "migrate", "--sql", "postgres", "--from", "1", "--json").json()["migrations"])
	assert.Empty(t, retryctl(t, "migrate", "--sql", "sqlite", "--from", "3").ok())
	retryctl(t, "migrate", "--sql", "sqlite", "--from", "4").fails(2, "from 0 to 3")
	retryctl(t, "migrate", "--sql=").fails(2, "sqlite or postgres")
	retryctl(t, "migrate", "--from", "1").fails(2, "only with --sql")
}

func TestANamedSchemaIsUsedAndNoOther(t *testing.T) {
	other, schema := storetest.Postgres(t).Source, storetest.Schema(t)
	retryctl(t, "list", "--db", other, "--schema", schema).fails(1, "no retry tables")
	retryctl(t, "migrate", "--db", other, "--schema", schema).ok()
	retryctl(t, "list", "--db", storetest.With(t, other, "search_path", schema)).ok()
	atSQLite(t).run("list --schema billing").fails(2, "only with PostgreSQL")
}

func TestABackupFromBeforeAMigrationIsLeftAloneUntilItIsMigrated(t *testing.T) {
	dir := t.TempDir()
	backup := filepath.Join(dir, "backup.db")
	script, err := os.ReadFile("../../internal/fixture/testdata/v1_sqlite.sql")
	require.NoError(t, err)
	db, err := sql.Open("sqlite", backup)
	require.NoError(t, err)
	_, err = db.ExecContext(t.Context(), string(script))
	require.NoError(t, errors.Join(err, db.Close()))

	before := storetest.Files(t, dir)
	retryctl(t, "list", "--db", backup).fails(1, "retryctl migrate")
	assert.Equal(t, 5, run(t.Context(), []string{"migrate", "--db", backup}, strings.NewReader("no\n"), io.Discard, io.Discard))
	assert.Equal(t, before, storetest.Files(t, dir))
	retryctl(t, "migrate", "--db", backup).ok()
	assert.Contains(t, retryctl(t, "migrate", "--db", backup).ok(), "Nothing was changed")
	assert.NotEmpty(t, retryctl(t, "list", "--db", backup).column(0))
}

func TestReadingABackupChangesNothing(t *testing.T) {
	d, dir := atSQLite(t), t.TempDir()
	r, backup := d.Add("acme", "k"), filepath.Join(dir, "backup.db")
	d.Exec("VACUUM INTO $1", backup)
	before := storetest.Files(t, dir)
	for _, command := range []string{"list", "counts", "show " + string(r.ID), "inbox list"} {
		retryctl(t, append(strings.Fields(command), "--db", backup)...).ok()
	}
	assert.Equal(t, []string{string(r.ID)}, retryctl(t, "list", "--db", backup).column(0))
	assert.Equal(t, before, storetest.Files(t, dir))
}
