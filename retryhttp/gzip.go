package retryhttp

import (
	"compress/gzip"
	"io"
	"net/http"
	"strings"
)

// net/http asks for gzip, and unpacks it, by itself. A Read of that can block for long while bytes
// arrive steadily. To watch those bytes, this file does the same in its place.

// askForGzip returns the request that net/http would make of req, or nil if base would not, or may not, ask for gzip.
func askForGzip(base http.RoundTripper, req *http.Request) *http.Request {
	t, direct := base.(*http.Transport)
	if !direct || t.DisableCompression || req.Header == nil || req.Method == http.MethodHead ||
		req.Header.Get("Accept-Encoding") != "" || req.Header.Get("Range") != "" {
		return nil
	}
	asking := *req
	asking.Header = req.Header.Clone()
	asking.Header.Set("Accept-Encoding", "gzip")
	return &asking
}

// unpack makes resp, the answer to a request from askForGzip, what net/http would have returned.
func unpack(resp *http.Response) {
	if empty := resp.ContentLength == 0 || resp.StatusCode == http.StatusNotModified; empty || !strings.EqualFold(resp.Header.Get("Content-Encoding"), "gzip") {
		return
	}
	resp.Header.Del("Content-Encoding")
	resp.Header.Del("Content-Length")
	resp.Body, resp.ContentLength, resp.Uncompressed = &gzipBody{ReadCloser: resp.Body}, -1, true
}

type gzipBody struct {
	io.ReadCloser
	plain io.Reader // nil until the first Read, which may block
}

func (b *gzipBody) Read(p []byte) (int, error) {
	if b.plain == nil {
		var err error
		if b.plain, err = gzip.NewReader(b.ReadCloser); err != nil {
			b.plain = failingReader{err}
		}
	}
	return b.plain.Read(p)
}
