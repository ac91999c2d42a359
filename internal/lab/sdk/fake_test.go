// Package sdk_test runs real SDKs, with their default retries on, against
// loopback fakes, and judges them by what the server receives.
package sdk_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// How a fake answers, besides with a status.
const (
	lostReply   = -1 // it reads the request, then drops the connection
	proxyPage   = -2 // a 503 in HTML, which the Stripe SDK retries
	awsThrottle = -3 // a 400 with a throttling code
	badChecksum = -4 // a 200 that the DynamoDB SDK rejects, and retries
)

// fake gives its answers in turn, and the last one from then on. Its bodies
// suit all the SDKs at once.
type fake struct {
	*httptest.Server

	mu       sync.Mutex
	requests int
	keys     map[string]bool
}

func newFake(answers ...int) *fake {
	f := &fake{keys: map[string]bool{}}
	f.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body struct{ ClientRequestToken string }
		_ = json.NewDecoder(r.Body).Decode(&body) // only DynamoDB sends one
		f.mu.Lock()
		f.requests++
		if key := r.Header.Get("Idempotency-Key") + body.ClientRequestToken; key != "" {
			f.keys[key] = true
		}
		answer := answers[min(f.requests, len(answers))-1]
		f.mu.Unlock()
		respond(w, answer)
	}))
	f.Config.SetKeepAlivesEnabled(false) // so that net/http adds no re-sends to the plain loop's count
	f.Start()
	return f
}

func respond(w http.ResponseWriter, answer int) {
	w.Header().Set("Content-Type", "application/json")
	switch answer {
	case lostReply:
		panic(http.ErrAbortHandler)
	case proxyPage:
		http.Error(w, "<html>down</html>", http.StatusServiceUnavailable)
	case awsThrottle:
		http.Error(w, `{"__type":"ThrottlingException"}`, http.StatusBadRequest)
	case badChecksum:
		w.Header().Set("X-Amz-Crc32", "1")
		fmt.Fprint(w, `{}`)
	case http.StatusOK:
		fmt.Fprint(w, `{"id":"id-1","MessageId":"id-1"}`)
	default:
		w.WriteHeader(answer)
		fmt.Fprint(w, `{"__type":"Failure","message":"it failed","error":{"type":"api_error","message":"it failed"}}`)
	}
}

// received returns the number of requests, and of distinct idempotency keys.
func (f *fake) received() (requests, keys int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.requests, len(f.keys)
}
