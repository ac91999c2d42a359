package retryhttp

import (
	"errors"
	"io"
	"io/fs"
	"net/http"
	"sync"
	"sync/atomic"
)

// seekable is a request body, such as a file, that many readers can each read from
// the start. They may overlap: net/http can go on reading after RoundTrip has returned.
type seekable struct {
	source io.ReadSeekCloser
	start  int64
	file   fs.FileInfo // as it was at first; nil unless the source is a file

	mu      sync.Mutex
	at      int64 // the source's offset, or -1 if that is not known
	rewound bool  // it has been made to seek

	latest *seekReader // of the latest attempt
}

// asSeekable returns nil if body cannot give the same bytes again, and an error if it is closed.
func asSeekable(body io.ReadCloser) (*seekable, error) {
	source, ok := body.(io.ReadSeekCloser)
	if !ok {
		return nil, nil
	}
	file := stat(body)
	if file != nil && file.Mode()&(fs.ModeCharDevice|fs.ModeNamedPipe|fs.ModeSocket) != 0 {
		return nil, nil // Seek can succeed on these, and do nothing
	}
	start, err := source.Seek(0, io.SeekCurrent)
	switch {
	case err == nil:
		return &seekable{source: source, start: start, file: file, at: start}, nil
	case errors.Is(err, fs.ErrClosed):
		return nil, err
	}
	return nil, nil
}

// stat returns nil if body is not a file.
func stat(body io.Reader) fs.FileInfo {
	if file, ok := body.(fs.File); ok {
		if info, err := file.Stat(); err == nil {
			return info
		}
	}
	return nil
}

// open is a GetBody.
func (s *seekable) open() (io.ReadCloser, error) { return &seekReader{of: s, at: s.start}, nil }

// openForAttempt is open for the reader that Base gets. It refuses a file that has changed
// since the first attempt. Its time tells that, unless all of its bytes will be compared.
func (s *seekable) openForAttempt(compared bool) (io.ReadCloser, error) {
	if s.latest != nil && s.file != nil {
		if now := stat(s.source); now != nil && (now.Size() != s.file.Size() || !compared && !now.ModTime().Equal(s.file.ModTime())) {
			return nil, errOtherBytes
		}
	}
	s.latest = &seekReader{of: s, at: s.start}
	return s.latest, nil
}

// release closes the source, as soon as Base has closed the latest attempt's reader.
func (s *seekable) release() {
	if s.latest == nil || s.latest.state.Or(readerIsLast)&readerClosed != 0 {
		_ = s.source.Close()
	}
}

// readAt uses the source's Read, and not its ReadAt, since a wrapper that shows
// progress or limits the rate will have replaced only the first.
func (s *seekable) readAt(p []byte, offset int64) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.at != offset {
		s.at, s.rewound = -1, true
		if _, err := s.source.Seek(offset, io.SeekStart); err != nil {
			return 0, err
		}
	}
	n, err := s.source.Read(p)
	s.at = offset + int64(n)
	if s.rewound && errors.Is(err, io.EOF) && s.endedEarly() {
		return 0, errOtherBytes
	}
	return n, err
}

// endedEarly reports whether the source, whose Read has ended, has its end elsewhere by Seek.
// A wrapper that limits a file may have a Seek only because it embeds that file.
func (s *seekable) endedEarly() bool {
	readTo := s.at
	s.at = -1
	end, err := s.source.Seek(0, io.SeekEnd)
	return err == nil && end != readTo
}

type seekReader struct {
	of    *seekable
	at    int64
	state atomic.Uint32
}

const (
	readerClosed = 1 << iota
	readerIsLast // so closing it closes the source
)

func (r *seekReader) Read(p []byte) (int, error) {
	if r.state.Load()&readerClosed != 0 {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := r.of.readAt(p, r.at)
	r.at += int64(n)
	return n, err
}

func (r *seekReader) Close() error {
	if r.state.Or(readerClosed) == readerIsLast {
		return r.of.source.Close()
	}
	return nil
}
