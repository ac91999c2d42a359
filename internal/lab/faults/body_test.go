package faults_test

import (
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
)

// A body is how a request holds what it sends.
type body string

const (
	empty      body = "empty"
	replayable body = "replayable"
	large      body = "large"
	buffered   body = "buffered"
	streamed   body = "streamed"

	// Something else writes to these after the first send.
	changingFile body = "a file that changes"
	reopenedFile body = "a file that changes, which GetBody opens again"
)

func (b body) changes() bool { return b == changingFile || b == reopenedFile }

func drawBody(r *rand.Rand) body {
	return pick(r, empty, empty, replayable, replayable, large, buffered, streamed, changingFile, reopenedFile)
}

const smallText = "an order"

var (
	largeText    = strings.Repeat("0123456789", 900) // more than net/http buffers
	changedTexts = []string{"", largeText[:4000], "x" + largeText[1:], largeText[:8999] + "x", largeText + "x"}
)

// attachBody gives r its body. It returns a function that changes that, if it is one that changes.
func (c *client) attachBody(r *http.Request) (change func()) {
	var text atomic.Pointer[string]
	text.Store(new(largeText))
	open := func() (io.ReadCloser, error) { return &file{text: &text, closed: count(c.link.open)}, nil }
	small := func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(smallText)), nil }

	switch c.Body {
	case empty:
		r.Body = http.NoBody
	case replayable:
		r.Body, r.GetBody, r.ContentLength = must(small()), small, int64(len(smallText))
	case buffered:
		r.Body, r.ContentLength = countedBody{must(small()), count(c.link.open)}, int64(len(smallText))
	case streamed:
		r.Body, r.ContentLength = countedBody{must(small()), count(c.link.open)}, -1
	case large, reopenedFile:
		r.Body, r.GetBody, r.ContentLength = must(open()), open, int64(len(largeText))
	case changingFile:
		r.Body = must(open())
	}
	if !c.Body.changes() {
		return func() {}
	}
	changed := &changedTexts[c.trial.random(len(changedTexts))]
	return func() { text.Store(changed) }
}

// A file is one that is open, in memory.
type file struct {
	text   *atomic.Pointer[string]
	closed func()

	mu sync.Mutex
	at int64
}

func (f *file) Read(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n, err := strings.NewReader(*f.text.Load()).ReadAt(p, f.at)
	if f.at += int64(n); n > 0 && errors.Is(err, io.EOF) {
		err = nil // as a file's Read does
	}
	return n, err
}

func (f *file) Seek(offset int64, whence int) (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.at = offset + [...]int64{io.SeekStart: 0, io.SeekCurrent: f.at, io.SeekEnd: int64(len(*f.text.Load()))}[whence]
	return f.at, nil
}

func (f *file) Close() error {
	f.closed()
	return nil
}
