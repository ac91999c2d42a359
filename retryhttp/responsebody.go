package retryhttp

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

// responseBody is a response body that ends its send's context when it is closed,
// and reports being cut off.
type responseBody struct {
	io.ReadCloser

	send     *send
	cutOff   func(error) error // returns the error for the caller; may be nil
	err      error             // from cutOff
	endAtEOF bool              // or at an error, as net/http does, for a caller that never closes
	ended    atomic.Bool
}

// wrap puts b around the body of resp, the response to s.
func (b *responseBody) wrap(resp *http.Response, s *send) {
	b.ReadCloser, b.send = resp.Body, s
	if conn, ok := resp.Body.(io.Writer); ok && resp.StatusCode == http.StatusSwitchingProtocols {
		resp.Body = upgraded{b, conn}
	} else {
		resp.Body = b
	}
}

func (b *responseBody) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.ReadCloser.Read(p)
	if err != nil && !b.ended.Swap(true) && b.cutOff != nil && !errors.Is(err, io.EOF) {
		b.err = b.cutOff(err)
		err = b.err
	}
	if err != nil && b.endAtEOF {
		b.send.end()
	}
	return n, err
}

func (b *responseBody) Close() error {
	b.ended.Store(true)
	defer b.send.end()
	return b.ReadCloser.Close()
}

// upgraded is the body of a 101 response, which is the connection itself.
type upgraded struct {
	*responseBody
	io.Writer
}

func (u upgraded) CloseWrite() error {
	if conn, ok := u.Writer.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return http.ErrNotSupported
}

// A new connection is cheaper than reading more than this from a failed response.
const (
	maxDrainBytes = 64 << 10
	maxDrainTime  = 250 * time.Millisecond
)

// drain frees the connection of a response that is about to be retried. In case
// the retry never starts, it leaves resp.Body whole if it can, and else nil.
func drain(resp *http.Response) {
	source := resp.Body
	if source == http.NoBody {
		return
	}
	resp.Body = nil
	timer := time.AfterFunc(maxDrainTime, func() { _ = source.Close() })
	kept, err := io.ReadAll(io.LimitReader(source, maxDrainBytes+1))
	if !timer.Stop() {
		return
	}
	_ = source.Close()
	if err == nil && len(kept) <= maxDrainBytes {
		resp.Body = io.NopCloser(bytes.NewReader(kept))
	}
}
