package parity_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"
)

// A body is that of a request or of a reply.
type body struct {
	*content

	slow    bool // it comes in pieces, for longer than the StallTimeout, but steadily
	chunked bool // its length is not announced
	gzipped bool
}

const (
	slowPieces = 20
	slowPause  = 300 * time.Millisecond
)

type content struct{ plain, packed []byte }

// contents has a few texts for each size, so that calls that run together have different ones.
var contents = func() (all [3][8]content) {
	random := rand.New(rand.NewPCG(0, 0))
	for i, size := range []int{40, 5000, 80_000} { // the last is more than an HTTP/2 window
		for j := range all[i] {
			plain := make([]byte, size)
			for k := range plain {
				plain[k] = 'a' + byte(random.IntN(26))
			}
			var packed bytes.Buffer
			w := gzip.NewWriter(&packed)
			_, _ = w.Write(plain)
			_ = w.Close()
			all[i][j] = content{plain, packed.Bytes()}
		}
	}
	return all
}()

func drawBody(d dice, variant int) body {
	texts := &contents[oneOf(d, 0, 0, 0, 0, 1, 1, 1, 2)]
	return body{content: &texts[variant%len(texts)], slow: d.oneIn(6), chunked: d.oneIn(3), gzipped: d.oneIn(5)}
}

// encoded returns the bytes that travel.
func (b body) encoded() []byte {
	switch {
	case b.content == nil:
		return nil
	case b.gzipped:
		return b.packed
	}
	return b.plain
}

func (b body) String() string {
	words := fmt.Sprintf("%d bytes", len(b.plain))
	if b.slow {
		words += ", slow"
	}
	if b.chunked {
		words += ", chunked"
	}
	if b.gzipped {
		words += ", gzipped"
	}
	return words
}

// A source is where the body of a request comes from.
type source string

const (
	noBody   source = "no body"
	inMemory source = "in memory"
	reopened source = "a stream with GetBody"
	seekable source = "a stream that can seek"
	oneShot  source = "a one-shot stream"
)

var sources = []source{noBody, inMemory, reopened, seekable, oneShot}

// attach gives req the body of c.
func (c *call) attach(req *http.Request) {
	data := c.upload.encoded()
	open := func() *stream { return &stream{data: bytes.NewReader(data), slow: c.upload.slow} }
	switch c.source {
	case noBody:
		return
	case inMemory:
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
		req.Body, _ = req.GetBody()
	case reopened:
		req.GetBody = func() (io.ReadCloser, error) { return open(), nil }
		req.Body = open()
	case seekable:
		req.Body = seekableStream{open()}
	case oneShot:
		req.Body = open()
	}
	if !c.upload.chunked {
		req.ContentLength = int64(len(data))
	}
	if c.upload.gzipped {
		req.Header.Set("Content-Encoding", "gzip")
	}
}

// A stream, like a file or a pipe, cannot be read once it is closed.
type stream struct {
	data   *bytes.Reader
	slow   bool
	closed atomic.Bool
}

func (s *stream) Read(p []byte) (int, error) {
	if s.slow && s.data.Len() > 0 {
		piece := int(s.data.Size())/slowPieces + 1
		done := int(s.data.Size()) - s.data.Len()
		if done%piece == 0 { // so that the pace does not depend on the reader's buffer
			time.Sleep(slowPause)
		}
		p = p[:min(len(p), piece-done%piece)]
	}
	if s.closed.Load() {
		return 0, fs.ErrClosed
	}
	return s.data.Read(p)
}

func (s *stream) Close() error {
	s.closed.Store(true)
	return nil
}

type seekableStream struct{ *stream }

func (s seekableStream) Seek(offset int64, whence int) (int64, error) {
	if s.closed.Load() {
		return 0, fs.ErrClosed
	}
	return s.data.Seek(offset, whence)
}
