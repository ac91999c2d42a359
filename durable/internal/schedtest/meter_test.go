package schedtest_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/retry/retry/durable/internal/storetest"
)

// A lab is a PostgreSQL database of a test's own, where no other test's snapshot keeps dead rows alive.
type lab struct {
	source string
	admin  *sql.DB
}

func newLab(t *testing.T) lab {
	t.Helper()
	server := storetest.Server(t, "RETRY_TEST_POSTGRES")
	outside, name := storetest.Connect(t, server), newName()
	_, err := outside.ExecContext(t.Context(), "CREATE DATABASE "+name+" TEMPLATE template0")
	require.NoError(t, err)
	t.Cleanup(func() {
		_, err := outside.ExecContext(context.Background(), "DROP DATABASE "+name+" WITH (FORCE)")
		require.NoError(t, err)
	})
	u, err := url.Parse(server)
	require.NoError(t, err)
	u.Path = "/" + name
	return lab{u.String(), storetest.Connect(t, u.String())}
}

func newName() string { return "test_" + strings.ToLower(rand.Text()) }

// A meter is a store in a lab, and counts the rows that are read from it.
type meter struct {
	storetest.Backend
	t     *testing.T
	admin *sql.DB
	name  string // of its schema and its connections
}

func (l lab) newMeter(t *testing.T) meter {
	t.Helper()
	name := newName()
	_, err := l.admin.ExecContext(t.Context(), "CREATE SCHEMA "+name)
	require.NoError(t, err)
	source := storetest.With(t, storetest.With(t, l.source, "search_path", name), "application_name", name)
	return meter{storetest.Open(t, source), t, l.admin, name}
}

// A reading is a number of rows or entries for each table and index.
type reading map[string]int

func (r reading) total() (n int) {
	for _, rows := range r {
		n += rows
	}
	return n
}

// rowsRead returns what work reads. Work must leave no connection in use.
func (m meter) rowsRead(work func()) reading {
	m.t.Helper()
	before := m.counters()
	work()
	read := m.counters()
	for name := range read {
		if read[name] -= before[name]; read[name] == 0 {
			delete(read, name)
		}
	}
	m.t.Log(read.total(), "rows read:", read)
	return read
}

// counters returns the rows read so far.
func (m meter) counters() reading {
	m.t.Helper()
	// A session may keep its counts to itself until it ends.
	m.DB.SetMaxIdleConns(0)
	defer m.DB.SetMaxIdleConns(8)
	eventually(m.t, "the store's sessions to end", func() bool {
		return count(m.t, m.admin, "pg_stat_activity WHERE application_name = $1", m.name) == 0
	})

	rows, err := m.admin.QueryContext(m.t.Context(), `
		SELECT relname, seq_tup_read FROM pg_stat_user_tables WHERE schemaname = $1 UNION ALL
		SELECT indexrelname, idx_tup_read FROM pg_stat_user_indexes WHERE schemaname = $1`, m.name)
	require.NoError(m.t, err)
	defer rows.Close()
	counters := reading{}
	for rows.Next() {
		var (
			name string
			n    int
		)
		require.NoError(m.t, rows.Scan(&name, &n))
		counters[name] = n
	}
	require.NoError(m.t, rows.Err())
	return counters
}

// vacuum removes the dead rows that a test's preparations have left.
func (m meter) vacuum() {
	m.t.Helper()
	var tables string
	require.NoError(m.t, m.DB.QueryRowContext(m.t.Context(), "SELECT string_agg(tablename, ', ') FROM pg_tables WHERE schemaname = $1", m.name).Scan(&tables))
	_, err := m.DB.ExecContext(m.t.Context(), "VACUUM (INDEX_CLEANUP ON) "+tables)
	require.NoError(m.t, err)
}

// keepSnapshot keeps every row that dies from now on visible to one transaction, until release is called.
func (m meter) keepSnapshot() (release func()) {
	m.t.Helper()
	tx, err := m.admin.BeginTx(m.t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	require.NoError(m.t, err)
	_, err = tx.ExecContext(m.t.Context(), "SELECT 1")
	require.NoError(m.t, err)
	return func() { require.NoError(m.t, tx.Rollback()) }
}
