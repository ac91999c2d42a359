package retryhttp

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/retry/retry"
)

// This file has the rules for joining the pieces of one download. See RFC 9110, 13.1.5, 14 and 15.3.7.
//
// The rest is asked for by Range only where offsets are sure. They are not in an encoded body:
// compression middleware counts a range in plain bytes, and compresses each answer by itself.
// Otherwise the request is made again, and its answer must begin with what the caller has read.

// A remainder is what is left to read of one response.
type remainder struct {
	byteRange
	shape     shape
	ranged    bool   // the next piece is asked for by Range
	delivered digest // even so, since any server may turn out to ignore Range
}

// A byteRange is the bytes from start up to, and not including, end. An end or a size of zero is unknown.
type byteRange struct{ start, end, size int64 }

// A shape is what the headers of two responses have in common if either can stand for the other.
type shape struct {
	validator    validator
	status       int
	encoding     string
	contentRange string
}

// A validator is a response header that changes when the resource does.
type validator struct{ header, value string }

func shapeOf(resp *http.Response) shape {
	h := resp.Header
	s := shape{validator{"Etag", h.Get("Etag")}, resp.StatusCode, encodingOf(h), h.Get("Content-Range")}
	if s.validator.value == "" {
		s.validator = validator{"Last-Modified", h.Get("Last-Modified")}
	}
	return s
}

func encodingOf(h http.Header) string {
	if encoding := strings.Join(h["Content-Encoding"], ","); !strings.EqualFold(encoding, "identity") {
		return encoding
	}
	return ""
}

// remainderOf returns all of resp's body as a remainder, if another request can get the same bytes.
func remainderOf(req *http.Request, resp *http.Response) (r remainder, ok bool) {
	plainGet := (req.Method == "" || req.Method == http.MethodGet) && !hasBody(req)
	if !plainGet || resp.ContentLength == 0 || len(resp.Trailer) > 0 {
		return r, false
	}
	if r.shape = shapeOf(resp); r.shape.validator.value == "" {
		return r, false
	}
	r.size = max(resp.ContentLength, 0)
	r.end = r.size
	r.ranged = r.shape.encoding == "" && !resp.Uncompressed && isStrong(r.shape.validator, resp.Header) &&
		!strings.EqualFold(resp.Header.Get("Accept-Ranges"), "none")
	if resp.StatusCode != http.StatusPartialContent {
		return r, resp.StatusCode == http.StatusOK
	}
	part, ok := parseContentRange(resp.Header)
	if r.shape.encoding == "" && !resp.Uncompressed {
		r.byteRange = part
	}
	return r, ok
}

// settledAge is how old Last-Modified must be before it rules out a second change
// within the same second. It leaves room for the server's clocks to differ.
const settledAge = time.Minute

// isStrong reports whether v, which is in h, changes whenever a byte of the resource does.
func isStrong(v validator, h http.Header) bool {
	if len(h[v.header]) != 1 {
		return false
	}
	if v.header == "Etag" {
		return !strings.HasPrefix(v.value, "W/") && !strings.HasPrefix(v.value, "w/")
	}
	modified, err := http.ParseTime(v.value)
	sent, _ := http.ParseTime(h.Get("Date"))
	return err == nil && sent.Sub(modified) >= settledAge
}

// parseContentRange reads "bytes 0-99/1000" or "bytes 0-99/*".
func parseContentRange(h http.Header) (r byteRange, ok bool) {
	rest, inBytes := strings.CutPrefix(strings.ToLower(h.Get("Content-Range")), "bytes")
	first, rest, _ := strings.Cut(rest, "-")
	last, size, _ := strings.Cut(rest, "/")
	number := func(text string) int64 {
		n, err := strconv.ParseUint(strings.Trim(text, " ="), 10, 62)
		ok = ok && err == nil
		return int64(n)
	}
	ok = inBytes
	r.start, r.end = number(first), number(last)+1
	if strings.TrimSpace(size) != "*" {
		r.size = number(size)
		ok = ok && r.end <= r.size
	}
	return r, ok && r.start < r.end
}

// done reports whether every byte is known to have been read.
func (r *remainder) done() bool { return r.end > 0 && r.start == r.end }

// advance takes p, which the caller is about to get, off the remainder.
func (r *remainder) advance(p []byte) {
	r.start += int64(len(p))
	_, _ = r.delivered.Write(p)
}

// ask returns the request for r. First is the one that the download began with.
func (r *remainder) ask(first *http.Request) *http.Request {
	if !r.ranged {
		return first
	}
	req := first.Clone(first.Context())
	if req.Header == nil {
		req.Header = http.Header{}
	}
	maps.DeleteFunc(req.Header, func(name string, _ []string) bool {
		return strings.EqualFold(name, "Range") || strings.EqualFold(name, "If-Range")
	})
	spec := "bytes=" + strconv.FormatInt(r.start, 10) + "-"
	if r.end != r.size {
		spec += strconv.FormatInt(r.end-1, 10)
	}
	req.Header.Set("Range", spec)
	req.Header.Set("If-Range", r.shape.validator.value)
	return req
}

var (
	errChanged = retry.Permanent(errors.New("the server no longer shows the same version"))
	errNoRange = retry.Transient(errors.New("the server did not answer with the range that was asked for"))
)

// join returns a reader of r's next bytes from resp, the answer to ask. ToEnd says
// that where the reader ends, so does r.
func (r *remainder) join(resp *http.Response) (piece io.Reader, toEnd bool, err error) {
	switch {
	case r.ranged && resp.StatusCode == http.StatusPartialContent:
		if length, ok := r.beginsWith(resp); ok {
			return io.LimitReader(resp.Body, length), false, nil
		}
		return nil, false, r.doWithoutRange()
	case shapeOf(resp) == r.shape:
		return resp.Body, true, r.skipDelivered(resp)
	case r.ranged && (resp.StatusCode == http.StatusRequestedRangeNotSatisfiable || shapeOf(resp).validator == r.shape.validator):
		return nil, false, r.doWithoutRange()
	}
	return nil, false, errChanged
}

// doWithoutRange makes later requests start from the top, and returns the failure of this one.
func (r *remainder) doWithoutRange() error {
	r.ranged = false
	return errNoRange
}

// beginsWith returns the length of the body of resp, a 206, if r begins with it.
func (r *remainder) beginsWith(resp *http.Response) (length int64, ok bool) {
	got, ok := parseContentRange(resp.Header)
	end, v := cmp.Or(r.end, got.size), r.shape.validator
	switch shown := resp.Header.Get(v.header); {
	case !ok, shown != v.value && (shown != "" || v.header == "Etag"): // a 206 need not repeat a date
		return 0, false
	case resp.Uncompressed, encodingOf(resp.Header) != "", r.size > 0 && got.size > 0 && got.size != r.size:
		return 0, false
	case got.start != r.start, got.end > end, resp.ContentLength > 0 && resp.ContentLength != got.end-got.start:
		return 0, false
	}
	r.end, r.size = end, max(r.size, got.size)
	return got.end - got.start, true
}

// skipDelivered reads from resp, an answer from the top, as much as the caller has had, which must be the same.
func (r *remainder) skipDelivered(resp *http.Response) error {
	if r.end > 0 && resp.ContentLength >= 0 && resp.ContentLength != r.delivered.size+r.end-r.start {
		return errChanged
	}
	var again digest
	if _, err := io.Copy(&again, io.LimitReader(resp.Body, r.delivered.size)); err != nil {
		return err
	}
	if again.fingerprint() != r.delivered.fingerprint() {
		return errChanged
	}
	return nil
}
