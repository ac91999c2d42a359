package postgres_test

import (
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/durable/internal/storetest"
)

// relay stands for a database's name. While it is astray, new connections are read-only.
type relay struct {
	url     string
	standby string // the database that those reach
	astray  atomic.Bool
	made    atomic.Int32 // connections so far
}

// newRelay returns a relay to source that is astray.
func newRelay(t *testing.T, source, standby string) *relay {
	t.Helper()
	config, err := pgconn.ParseConfig(source)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	u, err := url.Parse(source)
	require.NoError(t, err)
	u.Host = listener.Addr().String()
	r := &relay{url: storetest.With(t, u.String(), "sslmode", "disable"), standby: standby}
	r.astray.Store(true)

	var group sync.WaitGroup
	group.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			group.Go(func() { r.serve(client, config) })
		}
	})
	t.Cleanup(func() { listener.Close(); group.Wait() })
	return r
}

// serve passes on one connection. Its client sees any failure.
func (r *relay) serve(client net.Conn, to *pgconn.Config) {
	defer client.Close()
	first, err := pgproto3.NewBackend(client, client).ReceiveStartupMessage()
	if err != nil {
		return
	}
	if startup, ok := first.(*pgproto3.StartupMessage); ok {
		if r.made.Add(1); r.astray.Load() {
			startup.Parameters["default_transaction_read_only"] = "on"
			if r.standby != "" {
				startup.Parameters["database"] = r.standby
			}
		}
	}
	server, err := net.Dial(pgconn.NetworkAddress(to.Host, to.Port))
	if err != nil {
		return
	}
	var back sync.WaitGroup
	defer back.Wait()
	defer server.Close()
	back.Go(func() { _, _ = io.Copy(client, server); client.Close() })
	message, _ := first.Encode(nil)
	_, _ = server.Write(message)
	_, _ = io.Copy(server, client)
}
