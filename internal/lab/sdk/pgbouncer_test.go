package sdk_test

import (
	"bufio"
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "github.com/uptrace/bun/driver/pgdriver"

	"github.com/retry/retry"
)

// ownPgBouncer starts a PgBouncer with these settings in front of server, and returns its
// URL. The shared one cannot be filled or cut off while other packages use it.
func ownPgBouncer(t *testing.T, server *url.URL, settings string) string {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/pgbouncer")
	}
	if err != nil && os.Getenv("RETRY_TEST_REQUIRE") != "1" {
		t.Skip("install PgBouncer to run this test")
	}
	require.NoError(t, err)

	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	user := server.User.Username()
	password, _ := server.User.Password()
	if os.Getuid() == 0 { // PgBouncer refuses to run as root
		settings += "\nuser = nobody"
	}
	if password != "" {
		password = "password=" + password
	}
	config := filepath.Join(t.TempDir(), "pgbouncer.ini")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, `[databases]
shop = host=%s port=%s dbname=%s user=%s %s
[pgbouncer]
pool_mode = transaction
auth_type = any
ignore_startup_parameters = extra_float_digits
unix_socket_dir =
listen_addr = 127.0.0.1
listen_port = %d
%s
`, server.Hostname(), server.Port(), server.Path[1:], user, password, free.Addr().(*net.TCPAddr).Port, settings), 0o600))

	cmd := exec.Command(program, config)
	log, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	for lines := bufio.NewScanner(log); !strings.Contains(lines.Text(), "process up"); {
		require.True(t, lines.Scan(), "PgBouncer did not start")
	}
	return fmt.Sprintf("postgres://%s@%s/shop?sslmode=disable", user, free.Addr())
}

// failuresOf runs a query through each PostgreSQL driver, and returns their errors.
func failuresOf(t *testing.T, source, query string) map[string]error {
	t.Helper()
	failures := map[string]error{}
	for _, driver := range []string{"pgx", "postgres", "pg"} {
		db, err := sql.Open(driver, source)
		require.NoError(t, err)
		_, failures[driver] = db.ExecContext(t.Context(), query)
		require.NoError(t, db.Close())
		require.Error(t, failures[driver], driver)
	}
	return failures
}

func TestPgBouncer(t *testing.T) {
	server, err := url.Parse(postgresURL(t))
	require.NoError(t, err)
	occupied := func(t *testing.T, settings string) string {
		source := ownPgBouncer(t, server, settings)
		conn, err := pgx.Connect(t.Context(), source)
		require.NoError(t, err)
		t.Cleanup(func() { conn.PgConn().Conn().Close() })
		_, err = conn.Exec(t.Context(), "BEGIN")
		require.NoError(t, err)
		return source
	}
	// crashing is a way to the server that is cut when a query says so.
	crashing := *server
	crashing.Host = listen(t, func(client net.Conn) {
		relay(client, server.Host, func(to io.Writer, from io.Reader) {
			for buffer := make([]byte, 4096); ; {
				n, err := from.Read(buffer)
				if err != nil || bytes.Contains(buffer[:n], []byte("crash")) {
					client.Close()
					return
				}
				_, _ = to.Write(buffer[:n])
			}
		}, intact)
	})

	for message, c := range map[string]struct {
		source func(*testing.T) string
		query  string
	}{
		"no more connections allowed": {func(t *testing.T) string { return occupied(t, "max_client_conn = 1") }, "SELECT 1"},
		"query_wait_timeout":          {func(t *testing.T) string { return occupied(t, "default_pool_size = 1\nquery_wait_timeout = 0.1") }, "SELECT 1"},
		"query timeout":               {func(t *testing.T) string { return ownPgBouncer(t, server, "query_timeout = 0.1") }, "SELECT pg_sleep(5)"},
		"server conn crashed?":        {func(t *testing.T) string { return ownPgBouncer(t, &crashing, "server_tls_sslmode = disable") }, "SELECT 'crash'"},
	} {
		t.Run(message, func(t *testing.T) {
			failures := failuresOf(t, c.source(t), c.query)
			assert.ErrorContains(t, failures["pgx"], "08P01")
			if errors.Is(failures["pg"], io.EOF) { // Bun's driver reads on past a fatal error, and loses it
				delete(failures, "pg")
			}
			for driver, err := range failures {
				assert.Equal(t, retry.Verdict{Class: retry.ClassTransient}, retry.Classify(err), "%s: %v", driver, err)
			}
		})
	}

	for driver, err := range failuresOf(t, strings.Replace(ownPgBouncer(t, server, ""), "/shop", "/none", 1), "SELECT 1") {
		assert.Zero(t, retry.Classify(err), "%s: %v", driver, err)
	}
}

func TestPostgreSQLsOwnProtocolViolation(t *testing.T) {
	conn, err := pgx.Connect(t.Context(), postgresURL(t))
	require.NoError(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Prepare(t.Context(), "query_wait_timeout", "SELECT $1::int")
	require.NoError(t, err)

	err = conn.PgConn().ExecPrepared(t.Context(), "query_wait_timeout", nil, nil, nil).Read().Err
	assert.ErrorContains(t, err, "08P01")
	assert.Zero(t, retry.Classify(err))
}

func TestAWriteToAReadOnlyServer(t *testing.T) {
	for driver, err := range failuresOf(t, postgresURL(t), "SET transaction_read_only = on; CREATE TABLE never (id int)") {
		assert.ErrorContains(t, err, "25006", driver)
		assert.Equal(t, retry.Verdict{Class: retry.ClassTransient}, retry.Classify(err), "%s: %v", driver, err)
	}
}
