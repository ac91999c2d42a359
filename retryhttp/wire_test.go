package retryhttp_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

func TestStaleConnectionsCauseNoHiddenSends(t *testing.T) {
	cases := []struct {
		method string
		header []string
		budget int
		want   int
	}{
		{"POST", []string{keyHeader, "k"}, 0, 3},
		{"POST", []string{keyHeader, "k"}, 2, 2},
		{"POST", []string{keyHeader, ""}, 0, 1},
		{"POST", []string{"X-Idempotency-Key", "k"}, 0, 1},
		{"DELETE", []string{keyHeader, "k"}, 0, 3},
		{"GET", nil, 1, 1},
		{"GET", nil, 2, 2},
	}
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t)
		for _, c := range cases {
			for _, body := range []string{"", "payload"} {
				o.warm(t, 5)
				o.play(drop)
				client := o.client(retryhttp.Transport{Policy: retry.Policy{Budget: c.budget}})
				require.Error(t, call(client, request(t.Context(), c.method, o.URL, body, c.header...)))
				assert.Len(t, o.received(), c.want, "%v %q", c, body)
			}
		}
	})

	o := protocol(1).serve(t)
	o.warm(t, 5)
	o.play(drop)
	require.Error(t, call(o.Client(), request(t.Context(), "POST", o.URL, "x", keyHeader, "k")))
	assert.Greater(t, len(o.received()), 3, "a plain client does re-send, or this test proves nothing")
}

func TestVetoIsNotARace(t *testing.T) {
	o := protocol(1).serve(t)
	for range 200 {
		o.warm(t, 2)
		o.play(drop)
		require.Error(t, call(o.guarded(retryhttp.Guard{}), request(t.Context(), "POST", o.URL, "", "X-Idempotency-Key", "k")))
		require.Len(t, o.received(), 1)
	}
	o.Close() // waits for any request that is still on its way
	assert.Len(t, o.received(), 1)
}

func TestEmptyWriteLooksTheSameOnTheWire(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t, func(_ http.ResponseWriter, r *http.Request) {
			assert.Zero(t, r.ContentLength)
			assert.Empty(t, r.TransferEncoding)
		})
		for _, method := range []string{"GET", "POST"} {
			for _, client := range []*http.Client{o.Client(), o.client(retryhttp.Transport{Policy: retry.Policy{Budget: 1}})} {
				require.NoError(t, call(client, request(t.Context(), method, o.URL, "", keyHeader, "k")))
			}
		}
		got := o.received()
		assert.Equal(t, got[0], got[1])
		assert.Equal(t, got[2], got[3])
	})
}

func TestBaseMayFetchATokenFirst(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t, reply(200))
		client := o.client(retryhttp.Transport{Base: roundTripFunc(func(r *http.Request) (*http.Response, error) {
			require.NoError(t, call(o.Client(), request(r.Context(), "GET", o.URL+"/token", "")))
			return o.base.RoundTrip(r)
		})})
		require.NoError(t, call(client, request(t.Context(), "POST", o.URL, "")))
		assert.Len(t, o.received(), 2)
	})
}

// HTTP/2 frame types and error codes, from RFC 9113.
const (
	frameData, frameHeaders, frameReset, frameSettings, frameGoAway = 0, 1, 3, 4, 7
	protocolError, refusedStream                                    = 1, 7
)

// rudeServer speaks just enough cleartext HTTP/2 to end streams in ways that
// net/http's server never does. It answers the first failures requests, once it
// has read them in full, with one frame, and the others with a 200.
func rudeServer(t *testing.T, failures int64, kind byte, code uint32) (url string, base *http.Transport, received *atomic.Int64) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	received, base = new(atomic.Int64), &http.Transport{Protocols: new(http.Protocols)}
	base.Protocols.SetUnencryptedHTTP2(true)

	serve := func(conn net.Conn) {
		defer conn.Close()
		defer context.AfterFunc(t.Context(), func() { _ = conn.Close() })()
		write := func(kind, flags byte, stream uint32, payload []byte) {
			head := binary.BigEndian.AppendUint32([]byte{0, 0, byte(len(payload)), kind, flags}, stream)
			_, _ = conn.Write(append(head, payload...))
		}
		_, _ = io.CopyN(io.Discard, conn, 24) // the preface
		write(frameSettings, 0, 0, nil)
		for head := make([]byte, 9); ; {
			if _, err := io.ReadFull(conn, head); err != nil {
				return
			}
			_, _ = io.CopyN(io.Discard, conn, int64(binary.BigEndian.Uint32(head)>>8))
			stream, ended := binary.BigEndian.Uint32(head[5:]), head[4]&1 != 0
			switch {
			case head[3] != frameData && head[3] != frameHeaders || !ended:
			case received.Add(1) > failures:
				write(frameHeaders, 5, stream, []byte{0x88}) // :status 200, and the end
			case kind == frameGoAway:
				write(frameGoAway, 0, 0, make([]byte, 8)) // no stream was processed
			case kind == frameHeaders:
				write(frameHeaders, 4, stream, []byte{0x08, 3, '1', '0', '3'}) // :status 103
				fallthrough
			default:
				write(frameReset, 0, stream, binary.BigEndian.AppendUint32(nil, code))
			}
		}
	}
	var wg sync.WaitGroup
	wg.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			accepted := conn
			wg.Go(func() { serve(accepted) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		wg.Wait()
	})
	return "http://" + listener.Addr().String(), base, received
}

func TestHTTP2ResetsCauseNoHiddenSends(t *testing.T) {
	cases := []struct {
		kind              byte
		code              uint32
		method, key, body string
		budget            int
		want              int64
		uncertain         bool
	}{
		{frameReset, protocolError, "POST", "", "payload", 0, 1, true},
		{frameReset, protocolError, "POST", "", "", 0, 1, true},
		{frameReset, protocolError, "POST", "k", "payload", 0, 3, true},
		{frameReset, protocolError, "POST", "k", "", 0, 3, true},
		{frameReset, protocolError, "GET", "", "", 2, 2, false},
		{frameReset, refusedStream, "POST", "", "payload", 0, 3, false},
		{frameReset, refusedStream, "POST", "", "payload", 2, 2, false},
		{frameReset, refusedStream, "POST", "", "", 0, 3, false},
		{frameGoAway, 0, "POST", "", "", 0, 1, true},              // net/http does not say whether it was that or a PROTOCOL_ERROR
		{frameHeaders, protocolError, "POST", "", "", 0, 1, true}, // a 1xx, and then the reset
		{frameGoAway, 0, "POST", "", "payload", 0, 3, false},
	}
	for _, c := range cases {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			url, base, received := rudeServer(t, 100, c.kind, c.code)
			policy := retry.Policy{Backoff: retry.Constant(0), Budget: c.budget}
			client := &http.Client{Transport: &retryhttp.Transport{Base: base, Policy: policy}}

			err := call(client, request(t.Context(), c.method, url, c.body, keyHeader, c.key))

			require.Error(t, err)
			assert.NotContains(t, err.Error(), "GetBody")
			assert.Equal(t, c.want, received.Load())
			assert.Equal(t, c.uncertain, errors.Is(err, retry.ErrUncertain), err)
		})
	}

	url, base, received := rudeServer(t, 1, frameReset, protocolError)
	require.NoError(t, call(&http.Client{Transport: base}, request(t.Context(), "POST", url, "payload")))
	assert.EqualValues(t, 2, received.Load(), "a plain client does re-send, or this test proves nothing")
}
