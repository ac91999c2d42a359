package retryhttp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
)

const defaultMaxBuffer = 1 << 20

// requestBody gives each attempt the bytes of the caller's request.
type requestBody struct {
	unsent   io.ReadCloser // the caller's reader, until Base takes it
	get      func() (io.ReadCloser, error)
	seekable *seekable  // takes the place of unsent; may be nil
	peeked   bool       // get has been read, and may share its reader with unsent
	buffered bool       // get reads a copy of ours
	sent     *sentBytes // nil until a reader needs it
}

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

// init takes over the body of req. From, which may be nil, is the trail of the redirects that led to it.
func (b *requestBody) init(req *http.Request, from *trail) {
	if b.get = req.GetBody; hasBody(req) {
		b.unsent = req.Body
	}
	if from != nil {
		b.sent = from.body
	}
}

// oneShot reports whether the body can be sent only once.
func (b *requestBody) oneShot() bool { return b.unsent != nil && b.get == nil }

// spent reports whether b, the body of req, can be sent only once, and has been.
func (b *requestBody) spent(req *http.Request) bool {
	return b.get == nil && b.unsent == nil && hasBody(req)
}

// next sets the body of out, the request of one attempt.
func (b *requestBody) next(out *http.Request) (err error) {
	out.GetBody = b.get
	compared := b.sent != nil && b.sent.whole() // before get, which may reuse the first body's memory
	switch {
	case !hasBody(out) && (b.sent == nil || b.get == nil): // else GetBody has given a redirect none
		return nil
	case b.seekable != nil:
		out.Body, err = b.seekable.openForAttempt(compared)
	case b.unsent != nil && !b.peeked:
		out.Body, b.unsent = b.unsent, nil
	default:
		out.Body, err = b.get()
	}
	if err != nil || b.get == nil || b.buffered {
		return err
	}

	if b.sent == nil {
		b.sent = &sentBytes{length: out.ContentLength}
	}
	get, sent := b.get, b.sent
	out.GetBody = func() (io.ReadCloser, error) {
		body, err := get()
		if err != nil {
			return nil, err
		}
		return sent.check(body)
	}
	out.Body, err = sent.begin(out.Context(), out.Body)
	return err
}

// makeRepeatable makes a one-shot body repeatable, if it fits in a buffer or can seek.
// A buffer comes first, except for a plain file: a wrapper's Seek may not undo its Read.
func (b *requestBody) makeRepeatable(req *http.Request, maxBuffer int64) (err error) {
	if !b.oneShot() {
		return nil
	}
	if _, isFile := b.unsent.(*os.File); !isFile && fitsBuffer(req, maxBuffer) {
		return b.buffer(req, maxBuffer)
	}
	if b.seekable, err = asSeekable(b.unsent); err != nil {
		return err
	}
	if b.seekable == nil {
		return b.buffer(req, maxBuffer)
	}
	b.unsent, b.get = nil, b.seekable.open
	return nil
}

func fitsBuffer(req *http.Request, limit int64) bool {
	return req.ContentLength > 0 && req.ContentLength <= cmp.Or(limit, defaultMaxBuffer)
}

// buffer reads the body into memory, if its length is known and within the limit.
func (b *requestBody) buffer(req *http.Request, limit int64) error {
	if !fitsBuffer(req, limit) {
		return nil
	}

	source, length := b.unsent, req.ContentLength
	b.unsent = nil
	stop := context.AfterFunc(req.Context(), func() { _ = source.Close() }) // which ends a blocked Read
	buf := bytes.NewBuffer(make([]byte, 0, min(length, defaultMaxBuffer)+bytes.MinRead+1))
	n, err := buf.ReadFrom(io.LimitReader(source, length+1))
	if !stop() {
		return req.Context().Err()
	}
	_ = source.Close()
	if err == nil && n != length {
		err = errors.New("its length is not the request's ContentLength")
	}
	b.buffered = true
	b.get = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(buf.Bytes())), nil }
	return err
}

// hash writes to w all that can be known of the body without using it up.
func (b *requestBody) hash(w io.Writer, req *http.Request, maxBuffer int64) error {
	if err := b.makeRepeatable(req, maxBuffer); err != nil || !hasBody(req) {
		return err
	}
	if b.oneShot() {
		_, err := fmt.Fprint(w, req.ContentLength)
		return err
	}
	body, err := b.get()
	if err != nil {
		return err
	}
	// A view uses nothing up, so the first attempt can send Body, which may have been set after GetBody.
	if view := inMemory(body); view != nil {
		_, err = io.Copy(w, cmp.Or(inMemory(b.unsent), view))
		return err
	}
	b.peeked, b.sent = true, &sentBytes{length: req.ContentLength} // what is sent must be what the key was bound to
	if body, err = b.sent.check(body); err != nil {
		return err
	}
	stop := context.AfterFunc(req.Context(), func() { _ = body.Close() }) // a file can take long
	_, err = io.Copy(w, body)
	if !stop() {
		return req.Context().Err()
	}
	_ = body.Close()
	return err
}

// closeUnsent keeps a RoundTripper's promise to close the body on every path.
func (b *requestBody) closeUnsent() {
	if b.unsent != nil {
		_ = b.unsent.Close()
	}
	if b.seekable != nil {
		b.seekable.release()
	}
}
