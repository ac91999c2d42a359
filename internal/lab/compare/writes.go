package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These scenarios depend on what net/http does with a connection, so they use
// real sockets. They count, and time nothing.

// A write is one POST and the trouble that it meets.
type write struct {
	key      string // its Idempotency-Key, if any
	refusals int    // requests that get a 503 and have no effect
	losses   int    // requests that are carried out, and whose connection then drops
	idle     int    // connections in the client's pool at the start
}

var (
	lostReply      = write{losses: 1}
	lostKeyedReply = write{key: "order-42", losses: 1}
	lostAllReplies = write{key: "order-42", losses: 1000, idle: 5}
	refusedOnce    = write{refusals: 1}
)

// A receipt is what the server saw of a write, and what the caller was told.
type receipt struct {
	requests, effects int
	outcome           string
}

func (w write) run(t *testing.T, c contender) receipt {
	var (
		mu   sync.Mutex
		got  receipt
		seen = map[string]bool{}
	)
	routes := http.NewServeMux()
	routes.HandleFunc("POST /", func(reply http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		mu.Lock()
		defer mu.Unlock()
		if got.requests++; got.requests <= w.refusals {
			reply.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		if key := req.Header.Get("Idempotency-Key"); key == "" || !seen[key] {
			seen[key] = true
			got.effects++
		}
		if got.requests <= w.losses {
			panic(http.ErrAbortHandler)
		}
	})
	server := httptest.NewServer(routes)
	defer server.Close()
	pool := &http.Transport{MaxIdleConnsPerHost: w.idle}
	defer pool.CloseIdleConnections()
	fill(t, pool, w.idle, routes, server.URL)

	req, err := http.NewRequest(http.MethodPost, server.URL, strings.NewReader("amount=100"))
	require.NoError(t, err)
	if w.key != "" {
		req.Header.Set("Idempotency-Key", w.key)
	}
	err = c.client(pool)(req)

	mu.Lock()
	defer mu.Unlock()
	got.outcome = outcome(err)
	return got
}

// fill leaves n idle connections in pool, by holding n requests open at once.
func fill(t *testing.T, pool *http.Transport, n int, routes *http.ServeMux, url string) {
	var arrived, answered sync.WaitGroup
	arrived.Add(n)
	routes.HandleFunc("GET /", func(http.ResponseWriter, *http.Request) {
		arrived.Done()
		arrived.Wait()
	})
	for range n {
		req, err := http.NewRequest(http.MethodGet, url, nil)
		require.NoError(t, err)
		answered.Go(func() { assert.NoError(t, sendCopy(pool, req)) })
	}
	answered.Wait()
}
