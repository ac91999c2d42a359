package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
)

// receiver stands for three remote services.
type receiver struct {
	mu      sync.Mutex
	effects map[string][]string // by kind
	keys    map[string]string   // where the post with each key is
	polls   int
}

func newReceiver() *receiver {
	return &receiver{effects: map[string][]string{}, keys: map[string]string{}}
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var sent revision
	if req.Method == http.MethodPost && json.NewDecoder(req.Body).Decode(&sent) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	apply := func(kind string) { r.effects[kind] = append(r.effects[kind], fmt.Sprint("revision ", sent.Number)) }

	switch key := req.Header.Get("Idempotency-Key"); req.URL.Path {
	case "/posts": // it keeps keys, and its first reply is lost
		if r.keys[key] == "" {
			apply("post")
			r.keys[key] = fmt.Sprint("/posts/", len(r.effects["post"]))
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Location", r.keys[key])
	case "/exports", "/jobs/1": // it takes its time
		if r.polls++; r.polls <= 3 {
			w.Header().Set("Location", "/jobs/1")
			w.WriteHeader(http.StatusAccepted)
			return
		}
		w.Header().Set("Location", "/files/84.pdf")
	case "/newsletters": // it keeps no keys, and its reply is lost
		apply("newsletter")
		panic(http.ErrAbortHandler)
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}

// done returns what has really happened.
func (r *receiver) done(kind string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.effects[kind])
}
