package parity_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http2"
)

const (
	slowAnswer   = 200 * time.Millisecond // enough to be hedged
	quietUpgrade = 50 * time.Second       // longer than the StallTimeout and the AttemptTimeout
	greeting     = "hello"
)

// A visit is one request at the server, over either protocol.
type visit struct {
	*record

	fault *fault
	link  *link
	w     http.ResponseWriter
	req   *http.Request
}

// serve answers the request, as far as its fault lets it.
func (v visit) serve() {
	if v.fault.stage == arrived {
		v.turnAway()
		return
	}
	received, err := io.ReadAll(v.req.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	if !bytes.Equal(received, v.upload.encoded()) {
		v.update(func() { v.garbled = true })
	}
	v.run(v.req.Header.Get(keyHeader))
	time.Sleep(v.think)

	switch {
	case v.fault.stage == applied:
		v.fail()
	case v.kind == upgrade:
		v.switchProtocols()
	default:
		v.answer()
	}
}

// turnAway fails a request that has had no effect.
func (v visit) turnAway() {
	switch {
	case v.fault.status != 0 && !v.eager:
		_, _ = io.Copy(io.Discard, v.req.Body)
	case v.fault.status != 0 && v.source != noBody && v.req.ProtoMajor == 1:
		v.w.Header().Set("Connection", "close") // or else net/http reads the upload first
	}
	if v.fault.status == http.StatusTooManyRequests {
		v.disprove(v.link)
	}
	v.fail()
}

// fail carries out the fault.
func (v visit) fail() {
	switch v.fault {
	case lostRequest, cutBody:
		v.link.fail(down, errReset)
	case lostReply:
		v.link.fail(down, io.EOF)
	case silentBefore, silentAfter, stalledBody:
		v.link.fail(down, nil)
	case hung:
		<-v.req.Context().Done()
		panic(http.ErrAbortHandler)
	case internalError:
		v.w.(*h2Stream).reset(http2.ErrCodeInternal)
	case protocolError:
		v.w.(*h2Stream).reset(http2.ErrCodeProtocol)
	case hinted:
		v.w.Header().Set("Retry-After", "1")
		fallthrough
	default:
		http.Error(v.w, v.fault.name, v.fault.status)
	}
}

func (v visit) answer() {
	reply, h, status := v.reply, v.w.Header(), http.StatusOK
	if reply.gzipped = reply.gzipped && v.req.Header.Get("Accept-Encoding") == "gzip"; reply.gzipped {
		h.Set("Content-Encoding", "gzip")
	}
	data, etag := reply.encoded(), fmt.Sprintf(`"gzip-%t"`, reply.gzipped)
	if v.etag {
		h.Set("ETag", etag)
	}
	if from, ok := rangeStart(v.req); ok && v.ranges && from < len(data) && v.req.Header.Get("If-Range") == etag {
		h.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, len(data)-1, len(data)))
		data, status = data[from:], http.StatusPartialContent
	}
	if !reply.chunked {
		h.Set("Content-Length", strconv.Itoa(len(data)))
	}
	if v.fault == lastReply {
		if v.link.shutDown(); v.req.ProtoMajor == 1 {
			h.Set("Connection", "close")
		}
	}
	h.Set("Content-Type", "text/plain")
	v.w.WriteHeader(status)
	if v.kind != head {
		v.send(v.w, data, v.w.(http.Flusher).Flush)
	}
}

func rangeStart(req *http.Request) (int, bool) {
	from, _, _ := strings.Cut(strings.TrimPrefix(req.Header.Get("Range"), "bytes="), "-")
	n, err := strconv.Atoi(from)
	return n, err == nil
}

// send writes the body of a reply. A fault strikes halfway.
func (v visit) send(w io.Writer, data []byte, flush func()) {
	piece, cut := len(data), v.fault == cutBody || v.fault == stalledBody
	if v.reply.slow {
		piece = len(data)/slowPieces + 1
	}
	if cut {
		data = data[:len(data)/2]
	}
	for p := range slices.Chunk(data, piece) {
		_, _ = w.Write(p)
		if flush(); v.reply.slow {
			time.Sleep(slowPause)
		}
	}
	if cut {
		flush()
		v.fail()
	}
}

// switchProtocols waits for the client's greeting, stays quiet for a while, and sends the reply.
func (v visit) switchProtocols() {
	conn, buffered, err := http.NewResponseController(v.w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: chat\r\n\r\n")
	if _, err := io.ReadFull(buffered, make([]byte, len(greeting))); err == nil {
		time.Sleep(quietUpgrade)
		v.send(conn, v.reply.plain, func() {})
	}
}
