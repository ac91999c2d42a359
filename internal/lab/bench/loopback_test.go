package bench_test

import (
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/retryhttp"
)

// overLoopback returns each library's GET of a small body, on one connection that is kept alive.
// HTTP/1.1 is in the clear, and HTTP/2 is over TLS. The server's work counts too.
func overLoopback(b *testing.B, http2 bool) []contender {
	b.Helper()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"order":42,"state":"paid"}`)
	}))
	if server.EnableHTTP2 = http2; http2 {
		server.StartTLS()
	} else {
		server.Start()
	}
	b.Cleanup(server.Close)

	plain, peer := server.Client(), retryablehttp.NewClient()
	peer.Logger, peer.HTTPClient = nil, plain
	ours := &http.Client{Transport: &retryhttp.Transport{Base: plain.Transport}}
	get := func(by func(url string) (*http.Response, error)) func() error {
		return func() error {
			resp, err := by(server.URL)
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			_, err = io.Copy(io.Discard, resp.Body)
			return err
		}
	}
	require.NoError(b, get(plain.Get)())
	return []contender{{"retry", get(ours.Get)}, {"retryablehttp", get(peer.Get)}, {"none", get(plain.Get)}}
}

// inTurns reports each contender's time for a call. A machine's load drifts by more than
// they differ, so they take short turns.
func inTurns(b *testing.B, contenders []contender) {
	b.Helper()
	const callsInTurn = 50
	spent := make([]time.Duration, len(contenders))
	for b.Loop() {
		for _, i := range rand.Perm(len(contenders)) { // or the collector could keep step with one
			start := time.Now()
			for range callsInTurn {
				if err := contenders[i].call(); err != nil {
					b.Fatal(err)
				}
			}
			spent[i] += time.Since(start)
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, c := range contenders {
		b.ReportMetric(float64(spent[i])/float64(b.N*callsInTurn), c.name+"-ns/call")
	}
}

func BenchmarkLoopbackHTTP1(b *testing.B)        { race(b, overLoopback(b, false)) }
func BenchmarkLoopbackHTTP2(b *testing.B)        { race(b, overLoopback(b, true)) }
func BenchmarkLoopbackHTTP1InTurns(b *testing.B) { inTurns(b, overLoopback(b, false)) }
func BenchmarkLoopbackHTTP2InTurns(b *testing.B) { inTurns(b, overLoopback(b, true)) }
