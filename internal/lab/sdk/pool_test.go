package sdk_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
)

// failingRelay passes connections on to PostgreSQL. It loses the reply to the first INSERT,
// and answers the next connection with an error that has this state. It returns its URL.
func failingRelay(t *testing.T, state string) string {
	t.Helper()
	config, err := pgconn.ParseConfig(postgresURL(t))
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var wg sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); wg.Wait() })

	var lost, refused atomic.Bool
	relay := func(client net.Conn) {
		if lost.Load() && !refused.Swap(true) {
			backend := pgproto3.NewBackend(client, client)
			_, _ = backend.ReceiveStartupMessage()
			backend.Send(&pgproto3.ErrorResponse{Severity: "FATAL", Code: state, Message: "not now"})
			_ = backend.Flush()
			return
		}
		network, address := pgconn.NetworkAddress(config.Host, config.Port)
		server, err := net.Dial(network, address)
		if !assert.NoError(t, err) {
			return
		}
		wg.Go(func() {
			defer server.Close()
			_, _ = io.Copy(server, client)
		})
		for reply := make([]byte, 32<<10); ; {
			n, err := server.Read(reply)
			if err != nil || bytes.Contains(reply[:n], []byte("INSERT 0 1")) && !lost.Swap(true) {
				return
			}
			_, _ = client.Write(reply[:n])
		}
	}
	wg.Go(func() { acceptAll(listener, relay) })
	return (&url.URL{
		Scheme: "postgres", User: url.UserPassword(config.User, config.Password), Host: listener.Addr().String(),
		Path: config.Database, RawQuery: "sslmode=disable",
	}).String()
}

// sql.DB runs a statement again on driver.ErrBadConn, which lib/pq gives for a lost reply.
func TestThePoolsHiddenTryIsTurnedAway(t *testing.T) {
	admin, err := sql.Open("pgx", postgresURL(t))
	require.NoError(t, err)
	defer admin.Close()
	table := "pool_" + strings.ToLower(rand.Text())
	_, err = admin.ExecContext(t.Context(), "CREATE TABLE "+table+" (trial text)")
	require.NoError(t, err)
	defer admin.ExecContext(t.Context(), "DROP TABLE "+table) //nolint:errcheck // the database is a throwaway

	for _, driver := range []string{"postgres", "pgx"} {
		for _, state := range []string{"53300", "57P03", "40001", "40P01"} {
			t.Run(driver+"/"+state, func(t *testing.T) {
				db, err := sql.Open(driver, failingRelay(t, state))
				require.NoError(t, err)
				defer db.Close()

				err = onlyOnce(t, func(ctx context.Context) error {
					_, err := db.ExecContext(ctx, "INSERT INTO "+table+" VALUES ($1)", t.Name())
					return err
				})

				var rows int
				require.NoError(t, admin.QueryRowContext(t.Context(), "SELECT count(*) FROM "+table+" WHERE trial = $1", t.Name()).Scan(&rows))
				assert.Equal(t, 1, rows)
				assert.ErrorIs(t, err, retry.ErrUncertain)
			})
		}
	}
}
