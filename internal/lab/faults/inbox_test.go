package faults_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/sqlite"
)

// An inboxPlan is how a service runs each key once.
type inboxPlan struct {
	KeyOptional  bool
	UnderHandler bool
	Stranger     bool // Account refuses the application
}

func drawInbox(r *rand.Rand) inboxPlan {
	return inboxPlan{KeyOptional: !oneIn(r, 4), UnderHandler: !oneIn(r, 3), Stranger: oneIn(r, 8)}
}

// A ledger is an inbox in a file of its own.
type ledger struct {
	*inbox.Inbox

	store  *sqlite.Store
	folder string
}

func openLedger() *ledger {
	l := &ledger{folder: must(os.MkdirTemp("", "faults"))}
	l.store = must(sqlite.Open(context.Background(), filepath.Join(l.folder, "inbox.db")))
	l.Inbox = must(inbox.New(l.store, inbox.Config{Logger: slog.New(slog.DiscardHandler)}))
	return l
}

func (l *ledger) close() {
	_ = l.store.Close()
	_ = os.RemoveAll(l.folder)
}

// around returns next behind the inbox. Each trial is an account.
func (l *ledger) around(t *trial, next http.Handler) http.Handler {
	once := must(l.Middleware(inbox.HTTPConfig{KeyOptional: t.Inbox.KeyOptional, Account: func(*http.Request) (string, error) {
		if t.Inbox.Stranger && t.Mistake != anyoneWillDo {
			return "", errors.New("unknown caller")
		}
		return strconv.Itoa(t.number), nil
	}}))
	return http.HandlerFunc(func(out http.ResponseWriter, incoming *http.Request) {
		once(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			if t.Inbox.Stranger {
				t.breach(intruder)
			}
			// The inbox lets a handler outlast its caller. This one need not wait for a silent origin.
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			defer context.AfterFunc(incoming.Context(), cancel)()
			next.ServeHTTP(out, r.WithContext(ctx))
		})).ServeHTTP(out, incoming)
	})
}

// tryLater sends the application's request once more, as a person might after it has
// failed. Its key makes that safe. It belongs to no call, so no limit counts it.
func (w *world) tryLater(ctx context.Context, t *trial, m message) {
	t.note("tried later")
	text := smallText
	switch t.Front.Body {
	case empty:
		text = ""
	case large, changingFile, reopenedFile:
		text = largeText
	default:
	}
	r := must(http.NewRequestWithContext(ctx, http.MethodPost, fmt.Sprintf("http://%s/%d/0", w.hop.httpAddress, t.number), strings.NewReader(text)))
	r.Header.Set(keyHeader, m.key)
	r.Header.Set(recordHeader, message{later: true}.record())
	r.Header.Set(uncountedHeader, "true")
	if resp, err := w.front.pools[t.Front.Protocol].RoundTrip(r); err == nil {
		_ = resp.Body.Close()
	}
}
