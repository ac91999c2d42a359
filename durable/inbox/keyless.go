package inbox

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"os"

	"github.com/retry/retry/durable/internal/store"
)

// maxKeyless is the limit on a body that waits for a transaction with no key.
const maxKeyless = 1 << 30

// serveKeyless runs the handler for a request that has no key, and stores nothing.
// Or it returns why the request is not taken in.
func (m *middleware) serveKeyless(w http.ResponseWriter, r *http.Request, account string) *problem {
	if !m.cfg.Transactional {
		m.observe(r.Context(), resultKeyless)
		m.next.ServeHTTP(w, r)
		return nil
	}
	if handlingFrom(r.Context()).tx != nil { // a second one would wait for the first, or commit without it
		return wrappedTwice
	}

	// The body comes first, or a slow caller would hold a connection, and SQLite's write lock.
	body := &spool{inMemory: m.in.cfg.MaxRequest}
	defer body.discard()
	refusal := copyBody(body, w, r, int64(max(maxKeyless, m.in.cfg.MaxRequest)))
	if body.err != nil {
		m.in.logFailure(r.Context(), identity{account: account}, "cannot hold a body in a temporary file", body.err)
		return notBegun
	}
	if refusal != nil {
		return refusal
	}
	m.observe(r.Context(), resultKeyless)

	ctx, cancel := context.WithTimeout(r.Context(), m.in.cfg.Timeout)
	defer cancel()
	r = r.WithContext(ctx)
	r.Body = io.NopCloser(body.reader())
	answer := newRecorder(w)
	err := m.in.db.Transact(ctx, func(tx store.Session) error {
		if err := tx.LimitIdle(ctx, m.in.cfg.Timeout); err != nil {
			return err
		}
		if o := m.handle(r, &handling{tx: tx.Native()}, answer); o.state != Completed || answer.status >= http.StatusBadRequest {
			return errRollBack
		}
		return nil
	})
	if err == nil || errors.Is(err, errRollBack) {
		answer.send()
		return nil
	}
	m.in.logFailure(ctx, identity{account: account}, "a request with no key failed in the database", err)
	if answer.status == 0 { // the handler was not called
		notBegun.write(w)
	} else {
		unconfirmed.write(w)
	}
	return nil
}

// A spool holds the start of a body in memory, and the rest in a temporary file.
type spool struct {
	inMemory int
	start    bytes.Buffer
	rest     *os.File
	err      error // of the file
}

func (s *spool) Write(p []byte) (n int, _ error) {
	if s.rest == nil {
		if s.start.Len()+len(p) <= s.inMemory {
			return s.start.Write(p)
		}
		if s.rest, s.err = os.CreateTemp("", "inbox-"); s.err != nil {
			return 0, s.err
		}
		_ = os.Remove(s.rest.Name()) // so that a crash leaves nothing; Windows refuses, and discard tries again
	}
	n, s.err = s.rest.Write(p)
	return n, s.err
}

func (s *spool) reader() io.Reader {
	if s.rest == nil {
		return &s.start
	}
	return io.MultiReader(&s.start, io.NewSectionReader(s.rest, 0, math.MaxInt64))
}

func (s *spool) discard() {
	if s.rest != nil {
		_, _ = s.rest.Close(), os.Remove(s.rest.Name()) // nothing in it is wanted
	}
}
