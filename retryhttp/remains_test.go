package retryhttp_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// impatient is a Base that reads so much of the first body, and answers with a status.
// It takes all later bodies whole.
func impatient(read int64, status int) (_ http.RoundTripper, stored *[]int) {
	stored, first := new([]int), true
	return roundTripFunc(func(r *http.Request) (*http.Response, error) {
		defer r.Body.Close()
		if first {
			first = false
			_, _ = io.CopyN(io.Discard, r.Body, read)
			return &http.Response{StatusCode: status}, nil
		}
		body, err := io.ReadAll(r.Body)
		*stored = append(*stored, len(body))
		return &http.Response{StatusCode: http.StatusOK}, err
	}), stored
}

// hidden is a body as an SDK passes it on.
func hidden(req *http.Request) *http.Request {
	req.Body, req.GetBody = &closable{Reader: req.Body}, nil
	return req
}

func TestOnlyWhatWasLeftUnreadIsASpentBody(t *testing.T) {
	const size = 1 << 20
	for name, c := range map[string]struct {
		read   int64
		hide   bool
		status int // 413 unless it is set
		second func(first *bytes.Reader) io.Reader
		stored []int
	}{
		"the rest":             {read: 1000, second: func(first *bytes.Reader) io.Reader { return first }},
		"the rest, hidden":     {read: 1000, hide: true, second: func(first *bytes.Reader) io.Reader { return first }},
		"the rest, framed":     {read: 9000, hide: true, status: 503, second: func(first *bytes.Reader) io.Reader { return bytes.NewReader(make([]byte, first.Len()+100)) }},
		"the rest, read ahead": {read: 9000, hide: true, status: 503, second: func(first *bytes.Reader) io.Reader { return bytes.NewReader(make([]byte, first.Len()-500_000)) }},
		"half, after a 503":    {read: 1000, status: 503, second: func(*bytes.Reader) io.Reader { return bytes.NewReader(make([]byte, size/2)) }, stored: []int{size / 2}},
		"half":                 {read: size / 2, second: func(*bytes.Reader) io.Reader { return bytes.NewReader(make([]byte, size/2)) }, stored: []int{size / 2}},
		"half, hidden":         {read: 1000, hide: true, second: func(*bytes.Reader) io.Reader { return bytes.NewReader(make([]byte, size/2)) }, stored: []int{size / 2}},
		"half, same reader":    {read: 1000, second: func(first *bytes.Reader) io.Reader { first.Reset(make([]byte, size/2)); return first }, stored: []int{size / 2}},
	} {
		t.Run(name, func(t *testing.T) {
			base, stored := impatient(c.read, cmp.Or(c.status, http.StatusRequestEntityTooLarge))
			first := bytes.NewReader(make([]byte, size))
			err := instant.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
				var body io.Reader = first
				if attempt, _ := retry.AttemptFrom(ctx); attempt.Number > 1 {
					body = c.second(first)
				}
				req, _ := http.NewRequestWithContext(ctx, http.MethodPut, bubbleURL, body)
				if c.hide {
					req = hidden(req)
				}
				err := call(&http.Client{Transport: &retryhttp.Guard{Base: base}}, req)
				if attempt, _ := retry.AttemptFrom(ctx); attempt.Number == 1 {
					return retry.Transient(err)
				}
				return err
			}))
			assert.Equal(t, c.stored, *stored)
			if c.stored == nil {
				assert.ErrorContains(t, err, "an earlier attempt has read this body")
			}
		})
	}
}

func TestRestIsRefusedAfterOtherReadersWereSent(t *testing.T) {
	for name, c := range map[string]struct{ status, tries int }{"an SDK's loop": {503, 2}, "a redirect": {307, 1}} {
		answers := []int{c.status, 503}
		client := &http.Client{Transport: &retryhttp.Guard{Base: roundTripFunc(func(r *http.Request) (*http.Response, error) {
			require.NotEmpty(t, answers, "%s: %d bytes were sent", name, r.ContentLength)
			_, _ = io.CopyN(io.Discard, r.Body, int64(1000*len(answers)))
			resp := &http.Response{StatusCode: answers[0], Header: http.Header{"Location": {"/elsewhere"}}}
			answers = answers[1:]
			return resp, r.Body.Close()
		})}}
		unwound := bytes.NewReader(make([]byte, 1<<20))
		assert.ErrorContains(t, retry.Policy{MaxAttempts: 9, Backoff: retry.Constant(0)}.Do(t.Context(), retry.Idempotent(func(ctx context.Context) (err error) {
			req, _ := http.NewRequestWithContext(ctx, http.MethodPut, bubbleURL, unwound)
			for range c.tries {
				if err = call(client, req); errors.Is(err, retry.ErrInvalid) {
					break
				}
				req = req.Clone(ctx)
				req.Body, _ = req.GetBody()
			}
			return err
		})), "an earlier attempt has read this body", name)
	}
}

// eager is a Base that answers a long body, or the first few, before it has read them. It returns the lengths that it has read whole.
func eager(statuses ...int) (_ *http.Client, stored *[]int64) {
	stored = new([]int64)
	return &http.Client{Transport: &retryhttp.Guard{Base: roundTripFunc(func(r *http.Request) (*http.Response, error) {
		defer r.Body.Close()
		httptrace.ContextClientTrace(r.Context()).GotConn(httptrace.GotConnInfo{Conn: new(net.TCPConn)})
		if r.ContentLength > 1000 && len(statuses) > 0 {
			resp := &http.Response{StatusCode: statuses[0]}
			statuses = statuses[1:]
			return resp, nil
		}
		*stored = append(*stored, r.ContentLength)
		return &http.Response{StatusCode: http.StatusOK}, nil
	})}}, stored
}

func TestShorterBodiesAfterOneThatIsNotPlainMemory(t *testing.T) {
	put := func(ctx context.Context, client *http.Client, size int) error {
		return call(client, hidden(request(ctx, "PUT", bubbleURL, strings.Repeat("x", size))))
	}

	client, stored := eager(503)
	assert.NoError(t, instant.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		return cmp.Or(put(ctx, client, 10), put(ctx, client, 9000))
	})), "the op begins with another request")
	assert.Equal(t, []int64{10, 10, 9000}, *stored)

	client, stored = eager(202)
	size := 9000
	_, err := retry.Poll(t.Context(), instant, func(ctx context.Context) (any, bool, error) {
		defer func() { size = 10 }()
		return nil, size == 10, put(ctx, client, size)
	})
	require.NoError(t, err, "the next round")
	assert.Equal(t, []int64{10}, *stored)

	client, stored = eager(503)
	assert.ErrorContains(t, instant.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		if attempt, _ := retry.AttemptFrom(ctx); attempt.Number == 1 {
			return put(ctx, client, 9000)
		}
		return call(client, request(ctx, "PUT", bubbleURL, strings.Repeat("x", 9000-4096)))
	})), "an earlier attempt has read this body", "the op had read ahead, and now has the rest in memory")
	assert.Empty(t, *stored)
}

func TestOnlyAFilledBufferIsMissingAfterARefusedDial(t *testing.T) {
	for missing, sent := range map[int]int{4096: 0, 3: 1} {
		o, size := protocol(1).serve(t, reply(200)), 9000
		o.refuse.Store(1)
		err := instant.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
			defer func() { size -= missing }()
			return call(o.guarded(retryhttp.Guard{}), hidden(request(ctx, "PUT", o.URL, strings.Repeat("x", size))))
		}))
		assert.Equal(t, sent == 0, errors.Is(err, retry.ErrInvalid), err)
		assert.Len(t, o.received(), sent)
	}
}

func TestSpentQueryIsRefused(t *testing.T) {
	o, query := protocol(1).serve(t, reply(429), reply(200)), strings.NewReader("a query")
	assert.ErrorContains(t, instant.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		req, _ := http.NewRequestWithContext(ctx, "QUERY", o.URL, query)
		return call(o.guarded(retryhttp.Guard{}), req)
	})), "an earlier attempt has read this body")
	assert.Len(t, o.received(), 1)
}

func TestBatchIsHalvedAfterA413(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.ContentLength > 8<<20 {
				w.WriteHeader(http.StatusRequestEntityTooLarge)
				return
			}
			_, _ = io.Copy(io.Discard, r.Body)
		}))
		client, batch := o.client(retryhttp.Transport{Policy: retry.Policy{MaxAttempts: 1}}), strings.Repeat("x", 32<<20)
		assert.NoError(t, instant.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
			err := call(client, request(ctx, "PUT", o.URL, batch))
			batch = batch[:len(batch)/2]
			return retry.Transient(err)
		})))
	})
}

func TestSmallerBodyFollowsACheckpoint(t *testing.T) {
	for _, last := range []string{"small", ""} {
		o := protocol(1).serve(t, reply(200), reply(429), reply(200))
		batches := []string{"a full batch", last}
		require.NoError(t, instant.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
			for ; len(batches) > 0; batches = batches[1:] {
				if err := call(o.guarded(retryhttp.Guard{}), request(ctx, "POST", o.URL, batches[0])); err != nil {
					return err
				}
				retry.Checkpoint(ctx)
			}
			return nil
		})))
		assert.Len(t, o.received(), 3)
	}
}

func TestPollsNextPostMayHaveNoBody(t *testing.T) {
	o, bodies := protocol(1).serve(t, reply(200)), []string{"the query", "", "a cursor", ""}
	_, err := retry.Poll(t.Context(), instant, func(ctx context.Context) (any, bool, error) {
		err := call(o.client(retryhttp.Transport{}), request(ctx, "POST", o.URL, bodies[0]))
		bodies = bodies[1:]
		return nil, len(bodies) == 0, err
	})
	require.NoError(t, err)
	assert.Len(t, o.received(), 4)
}

func TestFileThatACallbackHasReadIsStillRepeated(t *testing.T) {
	content := noise(100 << 10)
	for _, peek := range []int64{10, 1 << 20} {
		o := protocol(1).serve(t, reply(503), reply(200))
		client := o.client(retryhttp.Transport{PolicyFor: func(r *http.Request) retry.Policy {
			_, _ = io.CopyN(io.Discard, r.Body, peek)
			return instant
		}})
		file := openFile(t, "skip"+content, 4)
		require.NoError(t, call(client, upload(t.Context(), "PUT", o.URL, file)), fmt.Sprint(peek))
		require.Len(t, o.received(), 2)
		for _, a := range o.received() {
			assert.Equal(t, content, a.body)
		}
		file.assertClosed(t)
	}
}

func TestTransportInsideAGuardCanStillSeek(t *testing.T) {
	o := protocol(1).serve(t, reply(503), reply(200))
	client := &http.Client{Transport: &retryhttp.Guard{Base: o.client(retryhttp.Transport{}).Transport}}
	require.NoError(t, call(client, upload(t.Context(), "PUT", o.URL, openFile(t, "content", 0))))
	assert.Equal(t, "content", o.received()[1].body)
}
