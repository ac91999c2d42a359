// Package sdk_test runs real SDKs and drivers against loopback servers, and
// judges them by what the server receives.
package sdk_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreTopFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick")) // Sarama's, which never ends
}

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

	mu     sync.Mutex
	bodies []string // of the requests
	keys   map[string]bool
}

func newFake(answers ...int) *fake {
	var steps []http.HandlerFunc
	for _, a := range answers {
		steps = append(steps, answer(a))
	}
	return serve(steps...)
}

func serve(steps ...http.HandlerFunc) *fake {
	f := &fake{keys: map[string]bool{}}
	f.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var fields struct{ ClientRequestToken string }
		_ = json.Unmarshal(body, &fields) // only DynamoDB sends one
		f.mu.Lock()
		f.bodies = append(f.bodies, string(body))
		if key := r.Header.Get("Idempotency-Key") + fields.ClientRequestToken; key != "" {
			f.keys[key] = true
		}
		step := steps[min(len(f.bodies), len(steps))-1]
		f.mu.Unlock()
		step(w, r)
	}))
	f.Config.SetKeepAlivesEnabled(false) // so that net/http adds no re-sends to the plain loop's count
	f.Start()
	return f
}

func answer(a int) http.HandlerFunc {
	if a >= http.StatusBadRequest {
		return refusal(a, "Failure")
	}
	return func(w http.ResponseWriter, _ *http.Request) { respond(w, a) }
}

// refusal answers with a status, a vendor's error code and pairs of headers.
func refusal(status int, code string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		if strings.HasPrefix(r.URL.Path, "/"+bucket) {
			w.WriteHeader(status)
			fmt.Fprintf(w, `<Error><Code>%s</Code><Message>it failed</Message></Error>`, code)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		if strings.Contains(r.URL.Path, "/storage/") { // for Google, the code is the status
			fmt.Fprintf(w, `{"error":{"code":%d,"message":"it failed","errors":[{"reason":%q}]}}`, status, code)
			return
		}
		fmt.Fprintf(w, `{"__type":%q,"message":"it failed","error":{"type":"api_error","code":%[1]q,"message":"it failed"}}`, code)
	}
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
	}
}

// received returns the number of requests, and of distinct idempotency keys.
func (f *fake) received() (requests, keys int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.bodies), len(f.keys)
}

func (f *fake) receivedBodies() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.bodies)
}
