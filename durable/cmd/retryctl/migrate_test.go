package main

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/postgres"
	"github.com/retry/retry/durable/sqlite"
)

// atVersion1 returns a pool on a new database with the first schema.
func atVersion1(t *testing.T, driver, source string, scripts []string) *sql.DB {
	t.Helper()
	db, err := sql.Open(driver, source)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	_, err = db.ExecContext(t.Context(), scripts[0])
	require.NoError(t, err)
	return db
}

func TestMigrateShowsEachStep(t *testing.T) {
	line := regexp.MustCompile(`^ *\d+\.\ds  (schema \d, step \d+ of \d+): \S.*\n$`)
	check := func(t *testing.T, source string) {
		r := retryctl(t, "migrate", "--json", "--db", source)
		assert.JSONEq(t, `{"version": 3}`, r.ok())
		var want, got []string
		for version := 2; version <= 3; version++ {
			steps := strings.Count(r.stderr, fmt.Sprintf("schema %d, step", version))
			assert.Greater(t, steps, 2)
			for i := range steps {
				want = append(want, fmt.Sprintf("schema %d, step %d of %d", version, i+1, steps))
			}
		}
		for text := range strings.Lines(r.stderr) {
			got = append(got, line.ReplaceAllString(text, "$1"))
		}
		assert.Equal(t, want, got)
		assert.Contains(t, r.stderr, ": CREATE TABLE retry_outbox_sequence\n")
		assert.Empty(t, retryctl(t, "migrate", "--db", source).stderr, "nothing is left to do")
	}
	t.Run("sqlite", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "app.db")
		atVersion1(t, "sqlite", file, sqlite.Migrations())
		check(t, file)
	})
	t.Run("postgres", func(t *testing.T) {
		source := storetest.PostgresURL(t)
		atVersion1(t, "pgx", source, postgres.Migrations())
		check(t, source)
	})
}

func TestMigrateShowsNoStepsForANewDatabase(t *testing.T) {
	r := retryctl(t, "migrate", "--create", "--db", filepath.Join(t.TempDir(), "app.db"))
	assert.Contains(t, r.ok(), "up to date")
	assert.Empty(t, r.stderr)
}

func TestMigrateSaysWhyItStartsAgain(t *testing.T) {
	source := storetest.PostgresURL(t)
	long, err := atVersion1(t, "pgx", source, postgres.Migrations()).BeginTx(t.Context(), nil)
	require.NoError(t, err)
	_, err = long.ExecContext(t.Context(), "DELETE FROM retry_outbox_status")
	require.NoError(t, err)

	var stdout, stderr storetest.Log
	code := make(chan int)
	go func() { code <- run(t.Context(), []string{"migrate", "--db", source}, nil, &stdout, &stderr) }()
	assert.Eventually(t, func() bool { return stderr.Count("another transaction is using the tables") > 0 }, time.Minute, 10*time.Millisecond)
	assert.NoError(t, long.Commit())
	assert.Zero(t, <-code, stderr.String())
}
