package parity_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime/debug"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retry/retry"
)

// patience is when a caller gives up. It is no deadline, so no client can see it coming.
const patience = 10 * time.Minute

var errWrongBytes = errors.New("the reply ended well, but with other bytes than the server's")

// play makes the calls of s through c, in a world and a time of their own.
func play(t *testing.T, s *scenario, c client) (records []*record) {
	defer time.AfterFunc(2*time.Minute, func() { // of real time, for what takes a millisecond
		debug.SetTraceback("all")
		panic(fmt.Sprintf("%s, seed %d: fake time stands still; look for a goroutine that waits for a mutex", c.name, s.seed))
	}).Stop()
	defer func() {
		if p := recover(); p != nil { // synctest has found a goroutine that never ends
			panic(fmt.Sprintf("%s, seed %d: %v", c.name, s.seed, p))
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(s)
		defer w.end()
		base := w.newBase()
		user := caller{world: w, client: c.build(s, base), inOp: c.ours && (s.has(inOp) || s.has(opRetries))}
		w.fillPool(base)

		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		defer time.AfterFunc(patience, cancel).Stop()
		var wg sync.WaitGroup
		for _, r := range w.records {
			wg.Go(func() {
				time.Sleep(r.start)
				r.err = user.call(watch(ctx, r), r)
			})
		}
		wg.Wait()
		records = w.records
	})
	return records
}

// A caller is the program that uses a client.
type caller struct {
	*world

	client *http.Client
	inOp   bool
}

// call makes the request of r. An op around it declares only what is true of that request.
func (c caller) call(ctx context.Context, r *record) error {
	began, key := time.Now(), retry.Key(fmt.Sprint("key-", r.index))
	op := retry.Op{Run: func(ctx context.Context) error {
		resp, err := c.client.Do(c.newRequest(ctx, r.call, key))
		if r.waited = time.Since(began); err != nil {
			return err
		}
		defer resp.Body.Close()
		return readReply(ctx, r.call, resp)
	}}
	switch {
	case !c.inOp:
		return op.Run(ctx)
	case r.kind == keyedPost, r.kind == keylessPost && c.has(addKey):
		op.Key = key
	case r.kind == keylessPost:
		op.AtMostOnce = true
	default:
		op.Idempotent = true
	}
	p := retry.Policy{MaxAttempts: 1, Rand: midway}
	if c.has(opRetries) {
		p.MaxAttempts = c.attempts
	}
	return p.Do(ctx, op)
}

func (c caller) newRequest(ctx context.Context, of *call, key retry.Key) *http.Request {
	req := must(http.NewRequestWithContext(ctx, of.kind.method(), c.url(of), nil))
	of.attach(req)
	switch of.kind {
	case keyedPost:
		req.Header.Set(keyHeader, string(key))
	case upgrade:
		req.Header.Set("Connection", "Upgrade")
		req.Header.Set("Upgrade", "chat")
	default:
	}
	return req
}

// readReply returns nil if resp is a success, with the whole of the right body.
func readReply(ctx context.Context, c *call, resp *http.Response) error {
	want := c.reply.plain
	var got bytes.Buffer
	got.Grow(len(want) + bytes.MinRead) // one large buffer is the hard case for a StallTimeout
	switch conn, writable := resp.Body.(io.Writer); {
	case resp.StatusCode == http.StatusSwitchingProtocols && writable:
		defer context.AfterFunc(ctx, func() { _ = resp.Body.Close() })()
		if _, err := io.WriteString(conn, greeting); err != nil {
			return err
		}
		if _, err := io.CopyN(&got, resp.Body, int64(len(want))); err != nil {
			return err
		}
	case resp.StatusCode == http.StatusOK:
		if _, err := got.ReadFrom(resp.Body); err != nil {
			return err
		}
	default:
		return &retry.StatusError{Code: resp.StatusCode, Header: resp.Header}
	}
	if c.kind == head {
		want = nil
	}
	if !bytes.Equal(got.Bytes(), want) {
		return errWrongBytes
	}
	return nil
}
