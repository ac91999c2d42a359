//go:build unix

package crashtest_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/durable/postgres"
)

// A fault is what a relay does to one COMMIT.
type fault struct {
	arrives bool // the server gets it, and only the reply is lost
	hangs   bool // the client is left waiting, where otherwise its connection is closed
}

var faults = map[string]fault{
	"COMMIT dropped": {}, "COMMIT swallowed": {hangs: true},
	"reply dropped": {arrives: true}, "reply swallowed": {arrives: true, hangs: true},
}

// relay stands before the test's PostgreSQL server, so that it can go away, or lose a commit.
type relay struct {
	url string

	mu     sync.Mutex
	down   bool
	conns  []net.Conn
	marker string // the next transaction that sends this meets the fault
	fault  fault
	struck bool
}

func newRelay(t *testing.T, source string) *relay {
	t.Helper()
	config, err := pgconn.ParseConfig(source)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	u, err := url.Parse(source)
	require.NoError(t, err)
	u.Host = listener.Addr().String()
	r := &relay{url: storetest.With(t, u.String(), "sslmode", "disable")}

	var group sync.WaitGroup
	group.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial(pgconn.NetworkAddress(config.Host, config.Port))
			if !assert.NoError(t, err) {
				return
			}
			l := &link{relay: r, client: client, server: server}
			group.Go(l.toServer)
			group.Go(l.toClient)
			r.mu.Lock()
			if r.conns = append(r.conns, client); r.down {
				client.Close()
			}
			r.mu.Unlock()
		}
	})
	t.Cleanup(func() { listener.Close(); r.set(true); group.Wait() })
	return r
}

// open returns a store behind the relay, on a pool of either kind.
func (r *relay) open(t *testing.T, pool string) outbox.Store {
	t.Helper()
	if pool == "database/sql" {
		return storetest.Open(t, r.url).Store
	}
	native, err := pgxpool.New(t.Context(), r.url)
	require.NoError(t, err)
	t.Cleanup(native.Close)
	store, err := postgres.OpenExisting(t.Context(), native)
	require.NoError(t, err)
	return store
}

func (r *relay) set(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.down = down; down {
		for _, conn := range r.conns {
			conn.Close()
		}
	}
}

// arm makes the COMMIT of the next transaction that sends marker, in an argument, meet f.
// The test fails if none does.
func (r *relay) arm(t *testing.T, marker string, f fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.marker, r.fault = marker, f
	t.Cleanup(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		assert.True(t, r.struck, "the fault never happened")
	})
}

// strike returns the fault for the COMMIT of a transaction with these arguments, if it is to meet one.
func (r *relay) strike(arguments []byte) (fault, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.struck || r.marker == "" || !bytes.Contains(arguments, []byte(r.marker)) {
		return fault{}, false
	}
	r.struck = true
	return r.fault, true
}

// link is one connection through a relay.
type link struct {
	*relay
	client, server net.Conn
	met            atomic.Pointer[fault]
}

func (l *link) toServer() {
	defer l.server.Close()
	var (
		arguments  []byte                // of the transaction so far
		statements = map[string]string{} // that are prepared, by name
		committing bool                  // the COMMIT that met a fault has yet to end
	)
	for header := 4; ; header = 5 { // only the first message has no type
		message, err := readMessage(l.client, header)
		if err != nil {
			return
		}
		var query string
		switch fields := strings.SplitN(string(message[header:]), "\x00", 3); message[0] {
		case 'P':
			statements[fields[0]] = fields[1]
		case 'B':
			arguments, query = append(arguments, message...), statements[fields[1]]
		case 'Q':
			query = fields[0]
		}
		switch query = strings.ToLower(query); {
		case strings.HasPrefix(query, "begin"):
			arguments = nil
		case strings.HasPrefix(query, "commit"):
			if f, struck := l.strike(arguments); struck {
				committing = true
				l.met.Store(&f)
			}
		}
		switch f := l.met.Load(); {
		case f == nil || f.arrives && committing:
			_, _ = l.server.Write(message) // a failure ends toClient
		case !f.hangs, message[0] == 'X':
			return
		}
		committing = committing && message[0] != 'Q' && message[0] != 'S'
	}
}

func (l *link) toClient() {
	defer l.client.Close()
	for buffer := make([]byte, 1<<16); ; {
		n, err := l.server.Read(buffer)
		switch f := l.met.Load(); {
		case err != nil, f != nil && !f.hangs:
			return
		case f == nil:
			_, _ = l.client.Write(buffer[:n]) // a failure ends toServer
		}
	}
}

// readMessage reads a message whose header ends with its length, which counts itself.
func readMessage(from io.Reader, header int) ([]byte, error) {
	message := make([]byte, header)
	if _, err := io.ReadFull(from, message); err != nil {
		return nil, err
	}
	message = append(message, make([]byte, binary.BigEndian.Uint32(message[header-4:])-4)...)
	_, err := io.ReadFull(from, message[header:])
	return message, err
}
