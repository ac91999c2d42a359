// This program uses the root module alone: a GET meets two 503s and succeeds.
package main

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

func main() {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) < 3 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()

	resp, err := retryhttp.NewClient(retry.Policy{Clock: retrytest.NewClock()}).Get(server.URL)
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK || requests.Load() != 3 {
		log.Panicf("%s after %d requests", resp.Status, requests.Load())
	}
	fmt.Println("retry:", resp.Status, "after", requests.Load(), "requests")
}
