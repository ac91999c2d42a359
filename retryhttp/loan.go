package retryhttp

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"sync/atomic"
)

// A callback may read a body that is still to be sent, or that the caller is still to read.
// This file keeps what is left of that body from passing for the whole.

// A loan is a body in the hands of a callback, which can neither use it up nor close it.
type loan struct {
	body  io.ReadCloser
	taken bytes.Buffer
	err   error // what ended the reading
}

func (l *loan) Read(p []byte) (n int, err error) {
	if l.err == nil {
		n, l.err = l.body.Read(p)
		l.taken.Write(p[:n])
	}
	return n, l.err
}

func (*loan) Close() error { return nil }

// back returns the body as it was when it was lent.
func (l *loan) back() io.ReadCloser {
	var rest io.Reader = l.body
	if l.err != nil {
		rest = failingReader{l.err}
	} else if l.taken.Len() == 0 {
		return l.body
	}
	whole := &returned{io.MultiReader(&l.taken, rest), l}
	if _, seeks := l.body.(io.Seeker); seeks && (l.err == nil || errors.Is(l.err, io.EOF)) {
		return seekingReturned{whole}
	}
	return whole
}

// returned is a body whose beginning comes from a loan.
type returned struct {
	io.Reader
	loan *loan
}

func (r *returned) Close() error { return r.loan.body.Close() }

// seekingReturned can still be repeated as a file is.
type seekingReturned struct{ *returned }

func (r seekingReturned) Seek(offset int64, whence int) (int64, error) {
	body, unread := r.loan.body, int64(r.loan.taken.Len())
	if whence == io.SeekCurrent && offset == 0 {
		at, err := body.(io.Seeker).Seek(0, whence)
		return at - unread, err
	}
	if whence == io.SeekCurrent {
		offset -= unread
	}
	r.Reader = body
	r.loan.taken.Reset()
	return body.(io.Seeker).Seek(offset, whence)
}

func (r seekingReturned) Stat() (fs.FileInfo, error) {
	if file, ok := r.loan.body.(fs.File); ok {
		return file.Stat()
	}
	return nil, errors.ErrUnsupported
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }

// askAboutResponse returns f(resp), and leaves resp with its whole body, and with all that
// describes it: f may have decoded the body to read it.
func askAboutResponse[T any](resp *http.Response, f func(*http.Response) T) T {
	l, view := &loan{body: resp.Body}, *resp
	defer func() { resp.Body = l.back() }()
	if view.Header = resp.Header.Clone(); resp.Body != http.NoBody {
		view.Body = l
	}
	return f(&view)
}

// askAboutRequest returns f(req), and leaves b, which is req's body, whole.
func askAboutRequest[T any](req *http.Request, b *requestBody, f func(*http.Request) T) T {
	if b.unsent == nil {
		return f(req)
	}
	l, view := &loan{body: b.unsent}, *req
	view.Body = l
	defer func() { b.unsent = l.back() }()
	return f(&view)
}

// declaredSafe reports whether the Idempotent option approves req, which is x.req or an earlier hop.
func (x *exchange) declaredSafe(req *http.Request) bool {
	switch {
	case x.settings.Idempotent == nil:
		return false
	case req != x.req:
		return x.settings.Idempotent(req)
	}
	return askAboutRequest(req, &x.body, x.settings.Idempotent)
}

var errUsedByPrepare = errors.New("Transport.Prepare read the request's Body and did not replace it; read the body through GetBody")

// prepareWhole runs prepare on out, and fails if that uses up any of the body. A loan
// will not do, since prepare may hash a long file, or wrap the body for the send.
func prepareWhole(prepare func(*http.Request) error, out *http.Request) error {
	if !hasBody(out) {
		return prepare(out)
	}
	watched := &touchedBody{ReadCloser: out.Body}
	out.Body = watched
	err := prepare(out)
	if out.Body == watched {
		if out.Body = watched.ReadCloser; err == nil && watched.touched.Load() {
			return errUsedByPrepare
		}
	}
	return err
}

type touchedBody struct {
	io.ReadCloser
	touched atomic.Bool
}

func (b *touchedBody) Read(p []byte) (int, error) {
	b.touched.Store(true)
	return b.ReadCloser.Read(p)
}
