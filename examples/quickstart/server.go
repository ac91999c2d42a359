package main

import (
	"net/http"
	"net/http/httptest"
	"sync"
)

// server misbehaves in a different way on each path, and counts what it receives.
type server struct {
	*httptest.Server

	log func(format string, args ...any)

	mu       sync.Mutex
	requests map[string]int  // by path
	charges  map[string]bool // by idempotency key
}

func startServer(log func(string, ...any)) *server {
	s := &server{log: log, requests: map[string]int{}, charges: map[string]bool{}}
	s.Server = httptest.NewServer(s)
	return s
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests[r.URL.Path]++
	n, key := s.requests[r.URL.Path], r.Header.Get("Idempotency-Key")

	status, note := http.StatusOK, ""
	switch path := r.URL.Path; {
	case path == "/flaky" && n < 3, path == "/down":
		status = http.StatusServiceUnavailable
	case path == "/busy" && n == 1:
		w.Header().Set("Retry-After", "1")
		status, note = http.StatusTooManyRequests, ", Retry-After: 1"
	case path == "/typo":
		status = http.StatusBadRequest
	case path == "/charge" && !s.charges[key]:
		s.charges[key] = true
		s.log("server  POST /charge, key %s: charged, then the connection drops", key)
		panic(http.ErrAbortHandler)
	case path == "/charge":
		note = ", key " + key + " seen before, so no new charge"
	}
	s.log("server  %s %s: %d%s", r.Method, r.URL.Path, status, note)
	w.WriteHeader(status)
}

// counts returns the requests to path, and the charges made in all.
func (s *server) counts(path string) (requests, charges int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[path], len(s.charges)
}
