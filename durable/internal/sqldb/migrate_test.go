package sqldb_test

import (
	"database/sql"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/retry/retry/durable/internal/sqldb"
)

func TestAScriptIsDividedOnlyBetweenStatements(t *testing.T) {
	const script = `-- A remark that isn't about a statement.

-- Make a table of
-- words. It's small.
CREATE TABLE words ( -- one column;

    word TEXT
);
INSERT INTO words VALUES ('--'); -- a dash isn't a comment


INSERT INTO words VALUES ('it''s;

long');
`
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "test.db"))
	require.NoError(t, err)
	defer db.Close()
	conn := sqldb.Conn{Runner: sqldb.Std{On: db}, Dialect: &sqldb.Dialect{Schema: "main"}}
	require.NoError(t, conn.Do(t.Context(), "CREATE TABLE retry_schema (version); INSERT INTO retry_schema VALUES (2)"))

	var lines []string
	schema := sqldb.Schema{Files: fstest.MapFS{"schema/0003_words.sql": {Data: []byte(script)}}, Tables: "SELECT name FROM sqlite_schema"}
	require.NoError(t, schema.Migrate(sqldb.WithProgress(t.Context(), func(line string) { lines = append(lines, line) }), conn))
	assert.Equal(t, []string{
		"schema 3, step 1 of 3: CREATE TABLE words",
		"schema 3, step 2 of 3: INSERT INTO words",
		"schema 3, step 3 of 3: INSERT INTO retry_schema",
	}, lines)
	words, err := sqldb.Column[string](t.Context(), conn, "SELECT word FROM words")
	require.NoError(t, err)
	assert.Equal(t, []string{"--", "it's;\n\nlong"}, words)
}
