package inbox_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/storetest"
)

func TestACallerWhomAccountRefusesIsRefusedWithoutAKeyToo(t *testing.T) {
	eachMode(t, inbox.Config{}, func(t *testing.T, r *rig, mode inbox.HTTPConfig) {
		mode.KeyOptional = true
		for want, refusals := range map[string][]error{
			"401 no_account": {errors.New("bad token"), nil},
			"403 no_account": {&retry.StatusError{Code: http.StatusForbidden}},
		} {
			for _, refusal := range refusals {
				mode.Account = func(*http.Request) (string, error) { return "", refusal }
				assert.Equal(t, want, r.serve(mode, r.create).send(t.Context(), "POST /orders", "{}").problem())
			}
		}
		assert.Zero(t, r.runs.Load())
	})
}

var keylessInTransaction = inbox.HTTPConfig{Transactional: true, KeyOptional: true}

// postKeyless calls h with a body of unknown length and no key.
func postKeyless(t *testing.T, h http.Handler, body io.Reader) reply {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/uploads", io.MultiReader(body)))
	return reply{status: w.Code, header: w.Header(), body: w.Body.String()}
}

// stall is an empty part of a body, which waits at a gate.
type stall struct{ *gate }

func (s stall) Read([]byte) (int, error) { s.pass(); return 0, io.EOF }

func TestAKeylessUploadThatStallsHoldsNoTransaction(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{MaxRequest: 100})
		h := r.wrap(r.Inbox, keylessInTransaction, func(w http.ResponseWriter, req *http.Request) {
			body, err := io.ReadAll(req.Body)
			assert.NoError(t, err)
			r.affect(req)
			fmt.Fprintf(w, "%x", sha256.Sum256(body))
		})
		for _, size := range []int{10, 50, 100_000} {
			g, half := newGate(), strings.Repeat("x", size)
			finish := hold(t, g, func() reply {
				return postKeyless(t, h, io.MultiReader(strings.NewReader(half), stall{g}, strings.NewReader(half)))
			})
			assert.Zero(t, r.DB.Stats().InUse, "connections in use")
			assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256([]byte(half+half))), finish().body)
		}
		assert.Equal(t, 3, r.count("effects"))
	})
}

func TestAKeylessUploadThatCannotBeHeldIsNotRunAndLeavesNoFile(t *testing.T) {
	r, dir := newRig(t, storetest.SQLite(t), inbox.Config{MaxRequest: 100}), t.TempDir()
	useTemp := func(dir string) { t.Setenv("TMPDIR", dir); t.Setenv("TMP", dir) }
	h, long := r.wrap(r.Inbox, keylessInTransaction, r.create), strings.Repeat("x", 1000)

	useTemp(filepath.Join(dir, "missing"))
	assert.Equal(t, "503 store_unavailable", postKeyless(t, h, strings.NewReader(long)).problem())
	useTemp(dir)
	for _, start := range []string{"short", long} {
		assert.Equal(t, "408 body_unreadable", postKeyless(t, h, io.MultiReader(strings.NewReader(start), iotest.ErrReader(io.ErrUnexpectedEOF))).problem())
	}
	assert.Equal(t, "413 body_too_large", postKeyless(t, http.MaxBytesHandler(h, 500), strings.NewReader(long)).problem())
	assert.Zero(t, r.runs.Load())

	assert.Equal(t, http.StatusCreated, postKeyless(t, h, strings.NewReader(long)).status)
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}
