package retryhttp

import (
	"bytes"
	"context"
	"errors"
	"hash/maphash"
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync"

	"github.com/retry/retry"
)

// A repeat carries the same bytes, or fails. A file can change, and a GetBody or a Seek can be
// wrong, so each reader of a request's body is compared with the one that has read furthest.

var errOtherBytes = retry.Permanent(errors.New(
	"the request's body gave other bytes when it was read again; keep its file unchanged, or set a GetBody that gives the same bytes"))

// A digest stands for the bytes written to it, in constant memory. The zero digest is of none.
type digest struct {
	hash maphash.Hash
	size int64
}

// A fingerprint is equal for the same bytes.
type fingerprint struct {
	size int64
	sum  uint64
}

var digestSeed = maphash.MakeSeed()

func (d *digest) Write(p []byte) (int, error) {
	if d.size == 0 {
		d.hash.SetSeed(digestSeed)
	}
	d.size += int64(len(p))
	return d.hash.Write(p)
}

func (d *digest) fingerprint() fingerprint {
	if d.size == 0 {
		return fingerprint{}
	}
	return fingerprint{d.size, d.hash.Sum64()}
}

// sentBytes is what is known of the body of one call.
type sentBytes struct {
	length int64 // the request's ContentLength

	mu       sync.Mutex // net/http reads on its own goroutines
	attempts int
	first    io.Reader // a view of the first body, if that is in memory; a long one is hashed only for a repeat
	known    extent
}

// An extent is the beginning of a body, or all of it.
type extent struct {
	fingerprint
	whole bool
}

// maxReadAhead is the longest beginning that is compared before anything is sent.
const maxReadAhead = 64 << 10

// begin returns body as a new attempt may send it. The readers of earlier attempts fail from now on.
func (s *sentBytes) begin(ctx context.Context, body io.ReadCloser) (io.ReadCloser, error) {
	s.mu.Lock()
	s.attempts++
	if s.attempts == 1 && s.known == (extent{}) && s.length > 0 { // net/http holds it to that length
		if s.first = inMemory(body); s.first != nil {
			if s.length <= maxReadAhead { // which costs next to nothing
				s.knownLocked()
			}
			s.mu.Unlock()
			return body, nil
		}
	}
	known := s.knownLocked()
	s.mu.Unlock()

	body, err := s.check(body)
	if _, pending := body.(*checkedBody); !pending || known == (extent{}) || known.size > maxReadAhead {
		return body, err
	}
	if known.whole {
		known.size++ // to find the end
	}
	stop := context.AfterFunc(ctx, func() { _ = body.Close() }) // which ends a blocked Read
	head := &loan{body: body}
	_, err = io.Copy(io.Discard, io.LimitReader(head, known.size))
	if !stop() {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		_ = body.Close()
		return nil, err
	}
	return head.back(), nil
}

// whole reports whether the body has been read to its end.
func (s *sentBytes) whole() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.knownLocked().whole
}

func (s *sentBytes) knownLocked() extent {
	if s.first != nil {
		var d digest
		_, _ = io.Copy(&d, s.first)
		s.first, s.known = nil, extent{d.fingerprint(), true}
	}
	return s.known
}

// check returns body as a reader, for the latest attempt, that fails before it has given all of other bytes.
// One in memory is compared at once, and stays as it is: net/http sends that in one write with the headers.
func (s *sentBytes) check(body io.ReadCloser) (io.ReadCloser, error) {
	if body == nil {
		body = http.NoBody
	}
	s.mu.Lock()
	checked := &checkedBody{ReadCloser: body, of: s, attempt: s.attempts}
	s.mu.Unlock()
	view := inMemory(body)
	if view == nil || s.length <= 0 {
		return checked, nil
	}
	checked.ReadCloser = io.NopCloser(view)
	if _, err := io.Copy(io.Discard, checked); err != nil {
		return nil, err
	}
	return body, nil
}

type checkedBody struct {
	io.ReadCloser
	of      *sentBytes
	attempt int

	read digest
	want extent // what was known at the first Read
	err  error
}

func (b *checkedBody) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.ReadCloser.Read(p)
	if b.err = b.add(p[:n], err == io.EOF); b.err != nil {
		return 0, b.err // and these bytes, which might complete the request, are held back
	}
	b.err = err
	return n, err
}

// add compares the next bytes of the body with what is known, and adds to that what is new.
func (b *checkedBody) add(p []byte, last bool) error {
	s := b.of
	s.mu.Lock()
	defer s.mu.Unlock()
	if b.attempt != s.attempts {
		return http.ErrBodyReadAfterClose
	}
	if b.read.size == 0 {
		b.want = s.knownLocked()
	}
	if missing := b.want.size - b.read.size; 0 < missing && missing <= int64(len(p)) {
		if _, _ = b.read.Write(p[:missing]); b.read.fingerprint() != b.want.fingerprint {
			return errOtherBytes
		}
		p = p[missing:]
	}
	_, _ = b.read.Write(p)

	short := b.read.size < b.want.size || s.attempts > 1 && b.read.size < s.length
	if last && short || b.want.whole && b.read.size > b.want.size {
		return errOtherBytes
	}
	if !s.known.whole && b.read.size >= s.known.size {
		s.known = extent{b.read.fingerprint(), last || s.length > 0 && b.read.size == s.length}
	}
	return nil
}

var nopCloser = reflect.TypeOf(io.NopCloser(new(bytes.Reader)))

// inMemory returns a second reader of body, if that is one that http.NewRequest makes of
// bytes or a string, and otherwise nil. net/http knows those in the same way.
func inMemory(body io.ReadCloser) io.Reader {
	if reflect.TypeOf(body) != nopCloser {
		return nil
	}
	switch r := reflect.ValueOf(body).Field(0).Interface().(type) {
	case *bytes.Reader:
		return new(*r)
	case *strings.Reader:
		return new(*r)
	case *bytes.Buffer:
		return bytes.NewReader(r.Bytes())
	}
	return nil
}
