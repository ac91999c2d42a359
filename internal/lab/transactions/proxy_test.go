package transactions_test

import (
	"bytes"
	"net"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A fault befalls the next request that holds its text, and then closes the connection.
type fault struct {
	text        string // in lower case
	loseRequest bool   // otherwise the server does the work, and its reply is lost
	instead     []byte // what the client gets in place of the reply
	stall       func() // if set, it is called in place of the reply, and the client is left to hang up
}

const commit = "commit\x00" // a query ends with a zero

// A proxy relays loopback connections to PostgreSQL.
type proxy struct {
	url  string
	next atomic.Pointer[fault] // nil once it has happened
}

func newProxy(t *testing.T, serverURL string) *proxy {
	config, err := pgconn.ParseConfig(serverURL)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })

	front := url.URL{Scheme: "postgres", User: url.UserPassword(config.User, config.Password),
		Host: listener.Addr().String(), Path: config.Database, RawQuery: "sslmode=disable"}
	p := &proxy{url: front.String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			network, address := pgconn.NetworkAddress(config.Host, config.Port)
			server, err := net.Dial(network, address)
			if !assert.NoError(t, err) {
				_ = client.Close()
				continue
			}
			p.relay(client, server)
		}
	}()
	return p
}

func (p *proxy) relay(client, server net.Conn) {
	var due atomic.Pointer[fault]
	go forward(server, client, func(request []byte) bool {
		f := p.next.Load()
		if f == nil || !bytes.Contains(bytes.ToLower(request), []byte(f.text)) || !p.next.CompareAndSwap(f, nil) {
			return true
		}
		due.Store(f)
		return !f.loseRequest
	})
	go forward(client, server, func([]byte) bool {
		f := due.Load()
		if f == nil {
			return true
		}
		if f.stall != nil {
			f.stall()
			for buffer := make([]byte, 512); ; {
				if _, err := server.Read(buffer); err != nil {
					break
				}
			}
		}
		_, _ = client.Write(f.instead)
		return false
	})
}

// forward copies until pass refuses a chunk, and then closes to.
func forward(to, from net.Conn, pass func([]byte) bool) {
	defer to.Close()
	chunk := make([]byte, 32<<10)
	for {
		n, err := from.Read(chunk)
		if err != nil || !pass(chunk[:n]) {
			return
		}
		_, _ = to.Write(chunk[:n])
	}
}
