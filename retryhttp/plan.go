package retryhttp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/nest"
)

// kind says when a request may be repeated.
type kind uint8

const (
	read kind = iota
	idempotentWrite
	keyedWrite
	keylessWrite
)

const defaultMaxBuffer = 1 << 20

// plan works out how req may be repeated, or refuses to send it.
func (x *exchange) plan(req *http.Request) error {
	x.req, x.scope, x.getBody = req, nest.From(req.Context()), req.GetBody
	if hasBody(req) {
		x.unsent = req.Body
	}
	if req.URL == nil {
		return refuse(retry.ErrInvalid, "the request has no URL", nil)
	}

	var spelled string
	if x.kind, spelled = x.options.kindOf(req); x.kind == keylessWrite && x.options.AddKey {
		if x.addKey = x.keyToAdd(); x.addKey != "" {
			x.kind, spelled = keyedWrite, x.addKey
		}
	}
	if x.kind == keylessWrite && x.options.RequireKey {
		return refuse(retry.ErrKeyRequired, "this write needs a key in its "+x.options.keyHeader()+" header", nil)
	}
	if err := x.checkDoubt(); err != nil {
		return err
	}
	if x.kind == keyedWrite {
		if err := x.bindKey(spelled); err != nil {
			return err
		}
	}
	if x.guard {
		return x.checkStreak()
	}
	return x.buffer()
}

// kindOf returns req's kind, and its key as the header spells it.
func (t *Transport) kindOf(req *http.Request) (_ kind, key string) {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return read, ""
	}
	if key = t.keyOf(req); key != "" {
		return keyedWrite, key
	}
	if req.Method == http.MethodPut || req.Method == http.MethodDelete || t.Idempotent != nil && t.Idempotent(req) {
		return idempotentWrite, ""
	}
	return keylessWrite, ""
}

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

// oneShot reports whether the body can be sent only once.
func (x *exchange) oneShot() bool { return x.unsent != nil && x.getBody == nil }

// buffer makes a one-shot body repeatable, if its length is known and within the limit.
func (x *exchange) buffer() error {
	limit, length := x.options.MaxBuffer, x.req.ContentLength
	if limit == 0 {
		limit = defaultMaxBuffer
	}
	if !x.oneShot() || length <= 0 || length > limit {
		return nil
	}

	body := x.unsent
	x.unsent = nil
	stop := context.AfterFunc(x.req.Context(), func() { _ = body.Close() }) // which ends a blocked Read
	buf := bytes.NewBuffer(make([]byte, 0, min(length, defaultMaxBuffer)+bytes.MinRead+1))
	n, err := buf.ReadFrom(io.LimitReader(body, length+1))
	if stop() {
		_ = body.Close()
	} else {
		err = x.req.Context().Err()
	}
	if err == nil && n != length {
		err = errors.New("its length is not the request's ContentLength")
	}
	if err != nil {
		return unreadable(err)
	}
	x.getBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(buf.Bytes())), nil }
	return nil
}

func unreadable(err error) error {
	return retry.Rejected(fmt.Errorf("retryhttp: not sent: reading the request's body: %w", err))
}

// closeUnsent keeps a RoundTripper's promise to close the body on every path.
func (x *exchange) closeUnsent() {
	if x.unsent != nil {
		_ = x.unsent.Close()
	}
}
