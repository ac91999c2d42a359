package parity_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// An h2Conn serves HTTP/2 frame by frame, since net/http's server cannot be made to refuse a stream
// or to choose the last one of a GOAWAY. It ignores the client's windows, which are larger than any reply.
type h2Conn struct {
	world *world
	link  *link

	mu        sync.Mutex
	framer    *http2.Framer
	encoder   *hpack.Encoder
	block     bytes.Buffer // the encoder's output
	streams   map[uint32]*h2Stream
	last      uint32 // the latest stream that was taken up
	goingAway bool
}

// An h2Stream is one request, and its http.ResponseWriter.
type h2Stream struct {
	conn   *h2Conn
	id     uint32
	header http.Header
	isHead bool
	upload *io.PipeWriter
	cancel context.CancelFunc

	// The connection's mutex guards these.
	received []byte
	uploaded bool
	ended    bool
}

func (w *world) serveHTTP2(conn net.Conn) {
	defer conn.Close()
	c := &h2Conn{world: w, link: linkOf(conn), framer: http2.NewFramer(conn, conn), streams: map[uint32]*h2Stream{}}
	c.encoder, c.framer.ReadMetaHeaders = hpack.NewEncoder(&c.block), hpack.NewDecoder(4096, nil)
	// Each stream keeps its small window. The connection's is large, or uploads would race for it.
	if c.framer.WriteSettings() != nil || c.framer.WriteWindowUpdate(0, 1<<30) != nil {
		return
	}
	c.link.onShutdown(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.goAway()
	})
	_, err := io.ReadFull(conn, make([]byte, len(http2.ClientPreface)))
	for err == nil {
		var frame http2.Frame
		if frame, err = c.framer.ReadFrame(); err == nil {
			c.receive(frame)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.streams {
		s.end()
	}
}

func (c *h2Conn) receive(frame http2.Frame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.streams[frame.Header().StreamID]
	switch f := frame.(type) {
	case *http2.SettingsFrame:
		if !f.IsAck() {
			_ = c.framer.WriteSettingsAck()
		}
	case *http2.PingFrame:
		_ = c.framer.WritePing(true, f.Data)
	case *http2.MetaHeadersFrame:
		c.open(f)
	case *http2.DataFrame:
		if s != nil {
			s.receive(f.Data(), f.StreamEnded())
		}
	case *http2.RSTStreamFrame:
		if s != nil {
			s.end()
		}
	}
}

func (c *h2Conn) goAway() {
	c.goingAway = true
	_ = c.framer.WriteGoAway(c.last, http2.ErrCodeNo, nil)
}

// open takes up a request, unless the connection is going away or the request's fault is a refusal.
func (c *h2Conn) open(f *http2.MetaHeadersFrame) {
	req := &http.Request{Method: f.PseudoValue("method"), URL: &url.URL{Path: f.PseudoValue("path")}, ProtoMajor: 2, Header: http.Header{}}
	for _, field := range f.RegularFields() {
		req.Header.Add(field.Name, field.Value)
	}
	r := c.world.recordOf(req)
	if c.goingAway {
		r.ignore(c.link, goAwayBelow)
		return
	}
	fault := r.nextFault(arrived)
	switch fault {
	case goAwayBelow:
		r.ignore(c.link, fault)
		c.goAway()
		return
	case refusedStream:
		r.ignore(c.link, fault)
		_ = c.framer.WriteRSTStream(f.StreamID, http2.ErrCodeRefusedStream)
		return
	}

	ctx, cancel := context.WithCancel(context.Background())
	s := &h2Stream{conn: c, id: f.StreamID, header: http.Header{}, isHead: req.Method == http.MethodHead, cancel: cancel}
	req.Body, s.upload = io.Pipe()
	c.streams[s.id], c.last = s, s.id
	s.receive(nil, f.StreamEnded())
	go s.serve(visit{record: r, fault: fault, link: c.link, w: s, req: req.WithContext(ctx)})
}

// receive collects the upload, and hands it to the handler once it is whole.
func (s *h2Stream) receive(data []byte, last bool) {
	s.received, s.uploaded = append(s.received, data...), last
	if last {
		go func() {
			_, _ = s.upload.Write(s.received)
			_ = s.upload.Close()
		}()
	} else if len(data) > 0 {
		_ = s.conn.framer.WriteWindowUpdate(s.id, uint32(len(data)))
	}
}

func (s *h2Stream) serve(v visit) {
	defer v.req.Body.Close()
	defer func() {
		if p := recover(); p != nil && p != http.ErrAbortHandler { //nolint:errorlint // it is never wrapped
			panic(p)
		}
	}()
	v.serve()
	s.write(func(f *http2.Framer) {
		if _ = f.WriteData(s.id, true, nil); !s.uploaded {
			_ = f.WriteRSTStream(s.id, http2.ErrCodeNo)
		}
		s.end()
	})
}

// end is called with the connection's mutex held.
func (s *h2Stream) end() {
	if s.ended = true; !s.uploaded {
		s.upload.CloseWithError(io.ErrUnexpectedEOF)
	}
	s.cancel()
	delete(s.conn.streams, s.id)
}

func (s *h2Stream) write(frames func(*http2.Framer)) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if !s.ended {
		frames(s.conn.framer)
	}
}

func (s *h2Stream) reset(code http2.ErrCode) {
	s.write(func(f *http2.Framer) {
		_ = f.WriteRSTStream(s.id, code)
		s.end()
	})
}

func (s *h2Stream) Header() http.Header { return s.header }
func (*h2Stream) Flush()                {}

func (s *h2Stream) WriteHeader(status int) {
	s.write(func(f *http2.Framer) {
		c := s.conn
		c.block.Reset()
		_ = c.encoder.WriteField(hpack.HeaderField{Name: ":status", Value: strconv.Itoa(status)})
		for name, values := range s.header {
			_ = c.encoder.WriteField(hpack.HeaderField{Name: strings.ToLower(name), Value: values[0]})
		}
		_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: s.id, BlockFragment: c.block.Bytes(), EndHeaders: true})
	})
}

func (s *h2Stream) Write(p []byte) (int, error) {
	const maxFrame = 16 << 10
	if !s.isHead {
		for data := range slices.Chunk(p, maxFrame) {
			s.write(func(f *http2.Framer) { _ = f.WriteData(s.id, false, data) })
		}
	}
	return len(p), nil
}
