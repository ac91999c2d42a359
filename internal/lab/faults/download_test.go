package faults_test

import (
	"bytes"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A downloadPlan is how a file is asked for and served.
type downloadPlan struct {
	Accepts   string // the application's Accept-Encoding; with none, net/http asks for gzip and decodes it
	Server    fileServer
	Validator validator
	Changes   bool // the file may be replaced between two requests
}

type (
	fileServer string
	validator  string
)

const (
	static        fileServer = "static"
	noRanges      fileServer = "ignores Range"
	precompressed fileServer = "serves ranges of a gzip file"
	compressing   fileServer = "compresses each answer by itself" // as middleware does, under one validator

	strongTag, weakTag, modified, noValidator validator = "strong ETag", "weak ETag", "Last-Modified", "none"
)

func drawDownload(r *rand.Rand) downloadPlan {
	return downloadPlan{
		Accepts: pick(r, "", "gzip", "gzip", "identity"), Server: pick(r, static, noRanges, precompressed, compressing, compressing),
		Validator: pick(r, strongTag, strongTag, strongTag, modified, weakTag, noValidator), Changes: oneIn(r, 4),
	}
}

// versions are those of the file. The second begins as the first does.
var versions = func() [3][]byte {
	r := rand.New(rand.NewPCG(0, 0))
	text := func(n int) (text []byte) {
		for range n {
			text = append(text, pick(r, []byte("abcdefghijklmnopqrstuvwxyz ")...))
		}
		return text
	}
	first := text(2000)
	return [...][]byte{first, slices.Concat(first[:1000], text(1000)), text(2000)}
}()

var gzippedVersions = [...][]byte{gzipped(versions[0]), gzipped(versions[1]), gzipped(versions[2])}

// fileAnswer returns the whole answer to r, of which the origin may send only a part.
func (t *trial) fileAnswer(r *http.Request) *httptest.ResponseRecorder {
	if t.Download.Changes && t.random(3) == 0 {
		t.replacements.Add(1)
	}
	version := min(int(t.replacements.Load()), len(versions)-1)
	out, content, tag := httptest.NewRecorder(), versions[version], strconv.Itoa(version)
	out.Header().Set("Content-Type", "text/plain")

	acceptsGzip := strings.Contains(r.Header.Get("Accept-Encoding"), "gzip")
	if t.Download.Server == precompressed && acceptsGzip {
		content, tag = gzippedVersions[version], tag+"-gzip"
		out.Header().Set("Content-Encoding", "gzip")
	}
	var date time.Time
	switch t.Download.Validator {
	case strongTag:
		out.Header().Set("Etag", strconv.Quote(tag))
	case weakTag:
		out.Header().Set("Etag", "W/"+strconv.Quote(tag))
	case modified:
		date = time.Date(2020, 1, 1+version, 0, 0, 0, 0, time.UTC)
	case noValidator:
	}
	if r = r.Clone(r.Context()); t.Download.Server == noRanges {
		r.Header.Del("Range")
	}
	http.ServeContent(out, r, "", date, bytes.NewReader(content))

	if t.Download.Server == compressing && acceptsGzip && out.Code < http.StatusMultipleChoices {
		out.Body = bytes.NewBuffer(gzipped(out.Body.Bytes()))
		out.Header().Set("Content-Encoding", "gzip")
		out.Header().Del("Content-Length")
	}
	return out
}

func (t *trial) serveFile(out http.ResponseWriter, r *http.Request, f fault) {
	whole := t.fileAnswer(r)
	t.pieces.Add(1)
	maps.Copy(out.Header(), whole.Header())
	out.WriteHeader(whole.Code)
	if f.manner == answered {
		_, _ = out.Write(whole.Body.Bytes())
		return
	}
	n := t.random(max(whole.Body.Len(), 1))
	t.note("cut after", n, "of", whole.Code, r.Header.Get("Range"))
	_, _ = out.Write(whole.Body.Bytes()[:n])
	_ = http.NewResponseController(out).Flush()
	if f.manner == stalled {
		t.stall(r)
	}
	panic(http.ErrAbortHandler)
}

const stallPatience = 5 * time.Second // for what should take a few milliseconds

// stall sends nothing, while the application's time passes, until the application gives up.
func (t *trial) stall(r *http.Request) {
	for began := time.Now(); time.Since(began) < stallPatience; {
		select {
		case <-r.Context().Done():
			return
		case <-time.After(time.Millisecond):
			t.clock.Advance(attemptTime)
		}
	}
	t.breach(hang)
}

// receive reads a file, which must be one version, in one encoding, from its first byte.
func (t *trial) receive(resp *http.Response) ([]byte, error) {
	got, err := io.ReadAll(progressReader{resp.Body, t})
	right := versions
	if resp.Header.Get("Content-Encoding") == "gzip" {
		right = gzippedVersions
	}
	if !slices.ContainsFunc(right[:], func(v []byte) bool { return bytes.Equal(v, got) || err != nil && bytes.HasPrefix(v, got) }) {
		t.breach(wrongBytes)
	}
	return got, err
}

// A progressReader notes which of the application's sends brought new bytes.
type progressReader struct {
	io.Reader

	trial *trial
}

func (r progressReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if t := r.trial; n > 0 {
		t.fruitful[t.sends.Load()] = true
	}
	return n, err
}
