package retryhttp_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// compressed is middleware: it compresses each answer of next by itself, a 206 too.
func compressed(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
			next(w, r)
			return
		}
		z := gzip.NewWriter(w)
		next(gzipWriter{w, z}, r)
		_ = z.Close()
	}
}

type gzipWriter struct {
	http.ResponseWriter
	z *gzip.Writer
}

func (w gzipWriter) WriteHeader(code int) {
	w.Header().Del("Content-Length")
	w.Header().Set("Content-Encoding", "gzip")
	w.ResponseWriter.WriteHeader(code)
}

func (w gzipWriter) Write(p []byte) (int, error) { return w.z.Write(p) }

// noise is text that compresses to about half.
func noise(size int) string {
	random, text := rand.New(rand.NewPCG(1, 2)), make([]byte, size)
	for i := range text {
		text[i] = alphabet[random.IntN(16)]
	}
	return string(text)
}

// fetchDecoded gets url as a caller that undoes gzip itself.
func fetchDecoded(t *testing.T, client *http.Client, url string) (string, error) {
	resp, err := client.Do(request(t.Context(), "GET", url, "", "Accept-Encoding", "gzip"))
	require.NoError(t, err)
	defer resp.Body.Close()
	var body io.Reader = resp.Body
	if resp.Header.Get("Content-Encoding") == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			return "", err
		}
	}
	text, err := io.ReadAll(body)
	return string(text), err
}

func TestCutDownloadFromCompressionMiddlewareIsWhole(t *testing.T) {
	content := noise(200_000)
	plain := file(content, "ETag", `"1"`)
	zipped := compressed(plain)
	only := func(ranges bool) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if (r.Header.Get("Range") != "") == ranges {
				zipped(w, r)
			} else {
				plain(w, r)
			}
		}
	}
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t)
		client := o.client(retryhttp.Transport{})
		target, err := url.Parse(o.URL)
		require.NoError(t, err)
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.Transport = client.Transport
		front := p.listen(t, proxy)

		for name, server := range map[string]http.HandlerFunc{"all": zipped, "only a 206": only(true), "all but a 206": only(false)} {
			for way, get := range map[string]func() (string, error){
				"directly":        func() (string, error) { return fetchDecoded(t, client, o.URL) },
				"through a proxy": func() (string, error) { return fetchDecoded(t, front.Client(), front.URL) },
				"by net/http":     func() (string, error) { return fetch(client, request(t.Context(), "GET", o.URL, "")) },
			} {
				o.play(after(50_000, server, drop), server)
				got, err := get()
				assert.NoError(t, err, "%s, %s", name, way)
				assert.True(t, got == content, "%s, %s", name, way) //nolint:testifylint // too long to print
			}
		}
	})
}

func TestCutDownloadGoesOnFromTheTop(t *testing.T) {
	type steps = []http.HandlerFunc
	const old = "Wed, 01 Jan 2020 00:00:00 GMT"
	weak, fresh := file(alphabet, "ETag", `W/"1"`), file(alphabet, "Last-Modified", time.Now().UTC().Format(http.TimeFormat))
	deaf, declining := raw(200, alphabet, "ETag", `"1"`), raw(200, alphabet, "ETag", `"1"`, "Accept-Ranges", "none")
	unended := func(w http.ResponseWriter, r *http.Request) {
		after(26, raw(200, alphabet+"!", "ETag", `"1"`), drop)(w, r)
	}
	cases := map[string]struct {
		steps  steps
		ranges []string
	}{
		"a weak tag":               {steps{after(9, weak, drop), weak}, []string{"", ""}},
		"a fresh date":             {steps{after(9, fresh, drop), fresh}, []string{"", ""}},
		"no ranges":                {steps{after(9, declining, drop), declining}, []string{"", ""}},
		"Range is ignored":         {steps{after(9, versionOne, drop), deaf}, []string{"", "bytes=9-"}},
		"a range, and then none":   {steps{after(9, versionOne, drop), after(9, versionOne, drop), deaf}, []string{"", "bytes=9-", "bytes=18-"}},
		"another range":            {steps{after(9, versionOne, drop), piece("ij", "bytes 8-9/26"), versionOne}, []string{"", "bytes=9-", ""}},
		"only the end is lost":     {steps{unended, versionOne}, []string{"", "bytes=26-", ""}},
		"new bytes restart count":  {steps{after(3, weak, drop), after(2, weak, drop), after(6, weak, drop), after(6, weak, drop), weak}, make([]string, 5)},
		"a 206 that omits a date":  {steps{after(9, file(alphabet, "Last-Modified", old), drop), raw(206, alphabet[9:], "Content-Range", "bytes 9-25/26")}, []string{"", "bytes=9-"}},
		"an encoding of identity":  {steps{after(9, raw(200, alphabet, "ETag", `"1"`, "Content-Encoding", "identity"), drop), versionOne}, []string{"", "bytes=9-"}},
		"a second answer is short": {steps{after(9, weak, drop), raw(200, alphabet[:20], "ETag", `W/"1"`), weak}, make([]string, 3)},
	}
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t)
		for name, c := range cases {
			o.play(c.steps...)
			got, err := fetch(o.client(retryhttp.Transport{}), request(t.Context(), "GET", o.URL, ""))
			assert.NoError(t, err, name)
			assert.Equal(t, alphabet, got, name)
			assert.Equal(t, c.ranges, o.ranges(), name)
		}

		o.play(after(4, weak, drop), weak)
		got, err := fetch(o.client(retryhttp.Transport{}), request(t.Context(), "GET", o.URL, "", "Range", "bytes=2-10"))
		assert.NoError(t, err)
		assert.Equal(t, "cdefghijk", got)
		assert.Equal(t, []string{"bytes=2-10", "bytes=2-10"}, o.ranges(), "the caller's own range")
	})
}

func TestReadingAPrefixAgainIsNoProgress(t *testing.T) {
	o := protocol(1).serve(t, after(9, file(alphabet, "ETag", `W/"1"`), drop))
	var observed error
	got, err := fetch(o.client(retryhttp.Transport{Policy: retry.Policy{Observe: keepLastError(&observed)}}), request(t.Context(), "GET", o.URL, ""))
	assert.Error(t, err)
	assert.ErrorIs(t, observed, retry.ErrExhausted)
	assert.Equal(t, alphabet[:9], got)
	assert.Len(t, o.received(), 3)
}

func TestAnswerFromTheTopMustBeTheSameResponse(t *testing.T) {
	o := protocol(1).serve(t)
	for i, step := range []http.HandlerFunc{
		file("abcdefghI"+alphabet[9:], "ETag", `W/"1"`),
		file(alphabet, "ETag", `W/"2"`),
		file(alphabet+"!", "ETag", `W/"1"`),
		raw(200, alphabet+"!", "ETag", `W/"1"`),
		raw(200, alphabet, "ETag", `W/"1"`, "Content-Encoding", "br"),
	} {
		o.play(after(9, file(alphabet, "ETag", `W/"1"`), drop), step)
		got, err := fetch(o.client(retryhttp.Transport{}), request(t.Context(), "GET", o.URL, ""))
		assert.Same(t, io.ErrUnexpectedEOF, err, i)
		assert.True(t, strings.HasPrefix(alphabet, got), fmt.Sprint(i, got))
		assert.Len(t, o.received(), 2, i)
	}
}
