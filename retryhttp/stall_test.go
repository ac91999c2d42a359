package retryhttp_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

// pipes is a listener whose connections have no buffer, and work in a synctest bubble.
type pipes chan net.Conn

func (l pipes) Addr() net.Addr { return new(net.TCPAddr) }

func (l pipes) Close() error {
	close(l)
	return nil
}

func (l pipes) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

// inBubble runs test in fake time, with net/http's own client and server, once for each protocol.
func inBubble(t *testing.T, test func(t *testing.T, serve func(retryhttp.Transport, ...http.HandlerFunc) *http.Client)) {
	t.Helper()
	eachProtocol(t, func(t *testing.T, p protocol) {
		synctest.Test(t, func(t *testing.T) {
			test(t, func(tr retryhttp.Transport, steps ...http.HandlerFunc) *http.Client {
				var protocols http.Protocols
				protocols.SetHTTP1(p == 1)
				protocols.SetUnencryptedHTTP2(p == 2)
				var requests atomic.Int64
				listener := make(pipes)
				server := &http.Server{
					Protocols: &protocols, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10, MaxReadFrameSize: 16 << 10},
					Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
						steps[min(int(requests.Add(1)), len(steps))-1](w, r)
					}),
				}
				go func() { _ = server.Serve(listener) }()
				t.Cleanup(func() {
					_ = server.Close()
					time.Sleep(time.Hour) // for handlers that sleep
				})
				tr.Policy.Backoff = retry.Constant(0)
				tr.Base = &http.Transport{Protocols: &protocols, DialContext: func(context.Context, string, string) (net.Conn, error) {
					near, far := net.Pipe()
					listener <- far
					return near, nil
				}}
				return &http.Client{Transport: &tr}
			})
		})
	})
}

const bubbleURL = "http://127.0.0.1:1"

type serveFunc = func(retryhttp.Transport, ...http.HandlerFunc) *http.Client

var watchful = retryhttp.Transport{StallTimeout: 10 * time.Second}

// slowly takes a pause before each read.
type slowly struct {
	io.Reader
	pause time.Duration
}

func (r slowly) Read(p []byte) (int, error) {
	time.Sleep(r.pause)
	return r.Reader.Read(p)
}

func TestStalledDownloadEndsOrGoesOn(t *testing.T) {
	inBubble(t, func(t *testing.T, serve serveFunc) {
		began := time.Now()
		got, err := fetch(serve(watchful, stall, after(10, versionOne, stall)), request(t.Context(), "GET", bubbleURL, ""))
		require.NoError(t, err)
		assert.Equal(t, alphabet, got)
		assert.Equal(t, 30*time.Second, time.Since(began))

		for _, step := range []http.HandlerFunc{after(10, file(alphabet), stall), after(0, versionOne, stall), stall} {
			err = call(serve(watchful, step), request(t.Context(), "GET", bubbleURL, ""))
			assert.ErrorContains(t, err, "the transfer stalled: nothing moved for 10s")
			assert.True(t, os.IsTimeout(err))
			assert.Equal(t, retry.ClassTransient, retry.Classify(err).Class)
		}
	})
}

func TestStalledUploadIsRepeatedOnlyIfThatIsSafe(t *testing.T) {
	inBubble(t, func(t *testing.T, serve serveFunc) {
		payload := strings.Repeat("x", 1<<20)
		deaf := func(http.ResponseWriter, *http.Request) { time.Sleep(time.Minute) }
		count := func(_ http.ResponseWriter, r *http.Request) {
			n, _ := io.Copy(io.Discard, r.Body)
			assert.EqualValues(t, len(payload), n)
		}
		began := time.Now()
		assert.NoError(t, call(serve(watchful, deaf, count), request(t.Context(), "PUT", bubbleURL, payload)))
		assert.Equal(t, 10*time.Second, time.Since(began))
		assert.ErrorIs(t, call(serve(watchful, deaf, count), request(t.Context(), "POST", bubbleURL, payload)), retry.ErrUncertain)
	})
}

func TestSlowIsNotStalled(t *testing.T) {
	inBubble(t, func(t *testing.T, serve serveFunc) {
		tr := watchful
		tr.NoResume, tr.Policy.MaxAttempts = true, 1

		trickle := func(w http.ResponseWriter, _ *http.Request) {
			for i := range alphabet {
				time.Sleep(9 * time.Second)
				_, _ = io.WriteString(w, alphabet[i:i+1])
				w.(http.Flusher).Flush()
			}
		}
		assert.NoError(t, call(serve(tr, trickle), request(t.Context(), "GET", bubbleURL, "")), "a slow download")

		resp, err := serve(tr, trickle).Do(request(t.Context(), "GET", bubbleURL, ""))
		require.NoError(t, err)
		defer resp.Body.Close()
		got, err := io.ReadAll(slowly{iotest.OneByteReader(resp.Body), time.Minute})
		assert.NoError(t, err, "a slow reader")
		assert.Equal(t, alphabet, string(got))

		sip := func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, slowly{r.Body, time.Second / 2})
		}
		payload := strings.Repeat("x", 1<<20)
		assert.NoError(t, call(serve(tr, sip), request(t.Context(), "PUT", bubbleURL, payload)), "a slow upload")
		source := io.NopCloser(slowly{strings.NewReader(alphabet), time.Minute})
		assert.NoError(t, call(serve(tr, sip), upload(t.Context(), "PUT", bubbleURL, source)), "a slow source")

		err = call(serve(retryhttp.Transport{Policy: retry.Policy{AttemptTimeout: 10 * time.Second}}, sip), request(t.Context(), "PUT", bubbleURL, payload))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.True(t, os.IsTimeout(err))
		assert.ErrorContains(t, err, "use Transport.StallTimeout")
	})
}

func TestStallTimeoutFollowsThePolicysClock(t *testing.T) {
	inBubble(t, func(t *testing.T, serve serveFunc) {
		clock, tr := retrytest.NewManualClock(), watchful
		tr.Policy.Clock = clock
		resp, err := serve(tr, after(0, file(alphabet), stall)).Do(request(t.Context(), "GET", bubbleURL, "")) //nolint:bodyclose // it is, below
		require.NoError(t, err)
		defer resp.Body.Close()
		ended := make(chan error, 1)
		go func() {
			_, err := io.ReadAll(resp.Body)
			ended <- err
		}()

		time.Sleep(time.Minute)
		clock.Advance(9 * time.Second)
		synctest.Wait()
		require.Empty(t, ended)
		clock.Advance(time.Second)
		assert.ErrorContains(t, <-ended, "stalled")
	})
}

// pausing sends a byte under these headers, and the next an hour later.
func pausing(header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		raw(200, "a", header...)(w, r)
		w.(http.Flusher).Flush()
		time.Sleep(time.Hour)
		_, _ = io.WriteString(w, "b")
	}
}

func TestPolicysTimeoutEndsASilentBody(t *testing.T) {
	inBubble(t, func(t *testing.T, serve serveFunc) {
		for _, policy := range []retry.Policy{
			{Timeout: time.Second, AttemptTimeout: time.Second}, {Timeout: time.Second}, {Timeout: time.Minute, AttemptTimeout: time.Second},
		} {
			for _, method := range []string{"GET", "POST"} {
				began := time.Now()
				got, err := fetch(serve(retryhttp.Transport{Policy: policy}, pausing()), request(t.Context(), method, bubbleURL, ""))
				assert.Equal(t, "a", got)
				assert.ErrorContains(t, err, "nothing moved for 1s")
				assert.Equal(t, time.Second, time.Since(began))
			}
		}

		tr := retryhttp.Transport{Policy: retry.Policy{AttemptTimeout: time.Second}}
		got, err := fetch(serve(tr, after(1, versionOne, stall), versionOne), request(t.Context(), "GET", bubbleURL, ""))
		assert.NoError(t, err)
		assert.Equal(t, alphabet, got, "a download goes on")
	})
}

func TestSomeBodiesMayStaySilent(t *testing.T) {
	inBubble(t, func(t *testing.T, serve serveFunc) {
		timed := retryhttp.Transport{Policy: retry.Policy{Timeout: time.Second}}
		for name, client := range map[string]*http.Client{
			"events":     serve(timed, pausing("Content-Type", "text/event-stream; charset=utf-8")),
			"a watch":    serve(timed, pausing("Content-Type", "application/json;stream=watch")),
			"negative":   serve(retryhttp.Transport{Policy: timed.Policy, StallTimeout: -1}, pausing()),
			"no timeout": serve(retryhttp.Transport{}, pausing()),
		} {
			got, err := fetch(client, request(t.Context(), "GET", bubbleURL, ""))
			assert.NoError(t, err, name)
			assert.Equal(t, "ab", got, name)
		}
		err := call(serve(watchful, pausing("Content-Type", "text/event-stream")), request(t.Context(), "GET", bubbleURL, ""))
		assert.ErrorContains(t, err, "stalled", "a StallTimeout holds for events too")
	})
}

// hijacking serves one HTTP/1 connection by hand, in a bubble.
func hijacking(t *testing.T, tr retryhttp.Transport, answer func(net.Conn)) *http.Client {
	tr.Base = &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			defer far.Close()
			_, err := http.ReadRequest(bufio.NewReader(far))
			assert.NoError(t, err)
			answer(far)
		}()
		return near, nil
	}}
	t.Cleanup(func() { time.Sleep(24 * time.Hour) })
	return &http.Client{Transport: &tr}
}

func TestUpgradedConnectionMayStaySilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := hijacking(t, retryhttp.Transport{Policy: retry.Policy{Timeout: time.Second}}, func(conn net.Conn) {
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
			time.Sleep(time.Hour)
			_, _ = io.WriteString(conn, "late")
		})
		got, err := fetch(client, request(t.Context(), "GET", bubbleURL, "", "Connection", "Upgrade", "Upgrade", "echo"))
		assert.NoError(t, err)
		assert.Equal(t, "late", got)
	})
}

func TestSteadyChunkIsNoStall(t *testing.T) {
	for _, tr := range []retryhttp.Transport{watchful, {Policy: retry.Policy{AttemptTimeout: 10 * time.Second}}} {
		for _, c := range []struct {
			step  int
			pause time.Duration
		}{{536, 9 * time.Second}, {100, time.Second}, {1460, 9 * time.Second}, {100, 100 * time.Millisecond}, {5000, 3 * time.Second}} {
			synctest.Test(t, func(t *testing.T) {
				const steps = 200
				client := hijacking(t, tr, func(conn net.Conn) {
					fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n", steps*c.step)
					for range steps {
						time.Sleep(c.pause)
						_, _ = conn.Write(make([]byte, c.step))
					}
					_, _ = io.WriteString(conn, "\r\n0\r\n\r\n")
				})
				resp, err := client.Do(request(t.Context(), "GET", bubbleURL, ""))
				require.NoError(t, err)
				defer resp.Body.Close()
				_, err = io.ReadFull(resp.Body, make([]byte, steps*c.step))
				assert.NoError(t, err, c)
			})
		}
	}
}

func TestShortChunkTakesOneRead(t *testing.T) {
	inBubble(t, func(t *testing.T, serve serveFunc) {
		client := serve(retryhttp.Transport{Policy: retry.Policy{Timeout: time.Minute}}, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, alphabet)
			w.(http.Flusher).Flush()
		})
		resp, err := client.Do(request(t.Context(), "GET", bubbleURL, ""))
		require.NoError(t, err)
		defer resp.Body.Close()
		n, _ := resp.Body.Read(make([]byte, 100))
		assert.Equal(t, len(alphabet), n)
	})
}
