//go:build unix

package inboxcrash_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/storetest"
)

// patience bounds a wait for something that should take a few seconds.
const patience = 90 * time.Second

// The points at which a server calls the test, and waits for its answer.
const (
	beforeWrite = "before-write"
	afterWrite  = "after-write"
	beforeReply = "before-reply" // the middleware has its answer, and has sent none of it
)

// serve takes orders on the socket that the process inherited.
func (p plan) serve(t *testing.T, b storetest.Backend) {
	in, err := inbox.New(b.Store, inbox.Config{Lease: p.Lease, Timeout: p.Timeout})
	require.NoError(t, err)
	once, err := in.Middleware(inbox.HTTPConfig{
		Transactional: p.Transactional, Account: func(*http.Request) (string, error) { return "acme", nil },
	})
	require.NoError(t, err)

	orders := once(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		exec := b.DB.ExecContext
		if tx, ok := inbox.TxFrom[*sql.Tx](r.Context()); ok {
			exec = tx.ExecContext
		}
		order, _ := io.ReadAll(r.Body)
		id := rand.Text()
		p.reach(beforeWrite)
		if _, err := exec(r.Context(), "INSERT INTO effects VALUES ($1, $2)", string(order), id); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		p.reach(afterWrite)
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, id)
	}))
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	require.NoError(t, err)
	require.NoError(t, http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { orders.ServeHTTP(replier{w, p}, r) })))
}

func (p plan) reach(point string) {
	resp, err := http.Get(p.Control + "/" + p.Name + "/" + point)
	if err != nil {
		panic(err)
	}
	resp.Body.Close()
}

type replier struct {
	http.ResponseWriter
	plan
}

func (r replier) WriteHeader(status int) {
	r.reach(beforeReply)
	r.ResponseWriter.WriteHeader(status)
}

// cluster is two server processes on one database.
type cluster struct {
	storetest.Backend
	t       *testing.T
	servers [2]*server
	client  *http.Client
}

// server keeps its address when its process is replaced, because the test holds the socket.
type server struct {
	process
	url string
}

// newCluster starts the servers, which call at whenever they reach a point.
func newCluster(t *testing.T, b storetest.Backend, p plan, at func(s *server, point string)) *cluster {
	t.Helper()
	_, err := b.DB.ExecContext(t.Context(), "CREATE TABLE effects (name text, id text)")
	require.NoError(t, err)
	c := &cluster{Backend: b, t: t, client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}}

	mux := http.NewServeMux()
	control := httptest.NewServer(mux)
	t.Cleanup(control.Close)
	for i := range c.servers {
		p.Source, p.Control, p.Name = b.Source, control.URL, fmt.Sprint(i)
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		require.NoError(t, err)
		s := &server{process{plan: p, t: t}, "http://" + listener.Addr().String()}
		s.socket, err = listener.File()
		require.NoError(t, err)
		require.NoError(t, listener.Close())
		mux.HandleFunc("/"+p.Name+"/{point}", func(_ http.ResponseWriter, r *http.Request) { at(s, r.PathValue("point")) })
		c.servers[i] = s
		s.restart()
		t.Cleanup(func() { s.stop(); assert.NoError(t, s.socket.Close()) })
	}
	return c
}

// reply is a response, read to its end. A zero status means that none came.
type reply struct {
	status   int
	replayed bool
	body     string
}

// post sends the one order of a test to a server.
func (c *cluster) post(to int) reply { return c.send(to, "k", "order") }

func (c *cluster) send(to int, key, order string) reply {
	req, err := http.NewRequestWithContext(context.Background(), http.MethodPost, c.servers[to].url+"/orders", strings.NewReader(order))
	if !assert.NoError(c.t, err) {
		return reply{}
	}
	req.Header.Set("Idempotency-Key", key)
	resp, err := c.client.Do(req)
	if err != nil {
		return reply{}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return reply{}
	}
	return reply{resp.StatusCode, resp.Header.Get("Idempotent-Replayed") == "true", string(body)}
}

// postPatiently repeats post while the server asks it to.
func (c *cluster) postPatiently(to int) reply {
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		got := c.post(to)
		if got.status != http.StatusConflict && got.status != http.StatusServiceUnavailable || time.Since(began) > patience {
			return got
		}
	}
}

// effects returns the ID of each effect that the database holds, by order.
func (c *cluster) effects() map[string][]string {
	rows, err := c.DB.QueryContext(c.t.Context(), "SELECT name, id FROM effects")
	require.NoError(c.t, err)
	defer rows.Close()
	all := map[string][]string{}
	for rows.Next() {
		var name, id string
		require.NoError(c.t, rows.Scan(&name, &id))
		all[name] = append(all[name], id)
	}
	require.NoError(c.t, rows.Err())
	return all
}
