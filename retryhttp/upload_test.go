package retryhttp_test

import (
	"context"
	"crypto/cipher"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// countedFile counts how often it is closed.
type countedFile struct {
	*os.File

	closes atomic.Int64
}

func (f *countedFile) Close() error {
	defer f.closes.Add(1)
	return f.File.Close()
}

func (f *countedFile) assertClosed(t *testing.T) {
	t.Helper()
	require.Eventually(t, func() bool { return f.closes.Load() > 0 }, 10*time.Second, time.Millisecond)
}

func (f *countedFile) assertClosedOnce(t *testing.T) {
	t.Helper()
	f.assertClosed(t)
	assert.EqualValues(t, 1, f.closes.Load())
}

// openFile returns a file of this content, at this offset.
func openFile(t *testing.T, content string, offset int64) *countedFile {
	t.Helper()
	f, err := os.Create(filepath.Join(t.TempDir(), "upload"))
	require.NoError(t, err)
	_, err = f.WriteString(content)
	require.NoError(t, err)
	_, err = f.Seek(offset, io.SeekStart)
	require.NoError(t, err)
	return &countedFile{File: f}
}

func upload(ctx context.Context, method, url string, body io.ReadCloser) *http.Request {
	req := request(ctx, method, url, "")
	req.Body, req.GetBody = body, nil
	return req
}

func TestFileIsSentAgainFromItsOffset(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		o := p.serve(t)
		for _, length := range []int64{0, 20} {
			o.play(reply(503), drop, reply(200))
			f := openFile(t, alphabet, 6)
			req := upload(t.Context(), "PUT", o.URL, f)
			req.ContentLength = length
			sign := func(r *http.Request) error {
				body, _ := r.GetBody()
				signed, err := io.ReadAll(body)
				r.Header.Set("Signature", string(signed))
				return err
			}

			require.NoError(t, call(o.client(retryhttp.Transport{MaxBuffer: -1, Prepare: sign}), req))

			require.Len(t, o.received(), 3)
			for _, a := range o.received() {
				assert.Equal(t, []string{alphabet[6:], alphabet[6:]}, []string{a.body, a.header.Get("Signature")})
			}
			f.assertClosedOnce(t)
		}
	})
}

func TestFileSurvivesARefusalBeforeItIsRead(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		payload := strings.Repeat(alphabet, 1<<18)
		var requests atomic.Int64
		o := p.listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1) < 3 {
				w.WriteHeader(http.StatusServiceUnavailable)
			} else if got, _ := io.ReadAll(r.Body); string(got) != payload {
				w.WriteHeader(http.StatusBadRequest)
			}
		}))
		f := openFile(t, payload, 0)
		assert.NoError(t, call(o.client(retryhttp.Transport{}), upload(t.Context(), "PUT", o.URL, f)))
		f.assertClosedOnce(t)
	})
}

func TestOnlyTheLatestAttemptReadsAFile(t *testing.T) {
	var bodies []io.ReadCloser
	base := roundTripFunc(func(r *http.Request) (*http.Response, error) {
		bodies = append(bodies, r.Body)
		got, _ := io.ReadAll(io.LimitReader(r.Body, int64(3*len(bodies))))
		assert.Equal(t, alphabet[:3*len(bodies)], string(got))
		if len(bodies) == 1 {
			return &http.Response{StatusCode: http.StatusServiceUnavailable}, nil
		}
		_, err := bodies[0].Read(make([]byte, 1))
		assert.Error(t, err, "or it could complete its request with bytes that nobody compares")
		return &http.Response{StatusCode: http.StatusOK}, bodies[0].Close()
	})
	f := openFile(t, alphabet, 0)

	require.NoError(t, call(&http.Client{Transport: &retryhttp.Transport{Policy: instant, Base: base}}, upload(t.Context(), "PUT", "http://127.0.0.1:1", f)))

	_, err := bodies[0].Read(make([]byte, 1))
	assert.ErrorIs(t, err, http.ErrBodyReadAfterClose)
	rest, err := io.ReadAll(bodies[1])
	require.NoError(t, err, "Base may go on reading after RoundTrip has returned")
	assert.Equal(t, alphabet[6:], string(rest))
	require.NoError(t, errors.Join(bodies[1].Close(), bodies[1].Close()))
	f.assertClosedOnce(t)
}

func TestFileIsClosedWhenNothingIsSent(t *testing.T) {
	for _, tr := range []*retryhttp.Transport{
		{Policy: retry.Policy{MaxAttempts: -2}},
		{Prepare: func(*http.Request) error { return errors.New("no signature") }},
	} {
		f := openFile(t, alphabet, 0)
		assert.Error(t, call(&http.Client{Transport: tr}, upload(t.Context(), "PUT", "http://127.0.0.1:1", f)))
		f.assertClosedOnce(t)
	}
}

func TestOpsKeyIsBoundToAFilesContent(t *testing.T) {
	o := protocol(1).serve(t, reply(200))
	client := o.client(retryhttp.Transport{AddKey: true})
	require.NoError(t, instant.Do(t.Context(), retry.Keyed("k", func(ctx context.Context, _ retry.Key) error {
		assert.NoError(t, call(client, upload(ctx, "POST", o.URL, openFile(t, "--one", 2))))
		assert.NoError(t, call(client, request(ctx, "POST", o.URL, "one")))
		other := openFile(t, "two", 0)
		assert.ErrorIs(t, call(client, upload(ctx, "POST", o.URL, other)), retry.ErrKeyConflict)
		other.assertClosedOnce(t)
		return nil
	})))
	require.Len(t, o.received(), 2)
	assert.Equal(t, "one", o.received()[0].body)
}

func TestOpThatSendsAClosedFileIsToldWhy(t *testing.T) {
	o, f := protocol(1).serve(t, reply(503)), openFile(t, alphabet, 0)
	err := instant.Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
		defer f.assertClosed(t)
		return call(o.client(retryhttp.Transport{Policy: retry.Policy{MaxAttempts: 1}}), upload(ctx, "PUT", o.URL, f))
	}))
	assert.ErrorIs(t, err, os.ErrClosed)
	assert.ErrorContains(t, err, "open it anew")
	assert.Len(t, o.received(), 1)
}

// forwardOnly tells its offset, and cannot go back.
type forwardOnly struct{ io.ReadCloser }

func (forwardOnly) Seek(_ int64, whence int) (int64, error) {
	if whence != io.SeekCurrent {
		return 0, errors.ErrUnsupported
	}
	return 0, nil
}

func TestBodyThatCannotReallySeekIsNeverSentInPart(t *testing.T) {
	o := protocol(1).serve(t, reply(503))
	r, w, err := os.Pipe()
	require.NoError(t, err)
	_, _ = w.WriteString(alphabet)
	require.NoError(t, w.Close())
	assert.ErrorContains(t, call(o.client(retryhttp.Transport{}), upload(t.Context(), "PUT", o.URL, r)), "a body that can seek")
	assert.Len(t, o.received(), 1)

	var whole atomic.Int64
	o = protocol(1).listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadAll(r.Body); err == nil {
			whole.Add(1)
		}
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	assert.Error(t, call(o.client(retryhttp.Transport{}), upload(t.Context(), "PUT", o.URL, forwardOnly{io.NopCloser(strings.NewReader(alphabet))})))
	assert.EqualValues(t, 1, whole.Load())
}

// filteredFile has its file's Seek, which does not undo its Read.
type filteredFile struct {
	*countedFile
	filter io.Reader
}

func (f filteredFile) Read(p []byte) (int, error) { return f.filter.Read(p) }

// countingStream stands for a stream cipher.
type countingStream struct{ next byte }

func (s *countingStream) XORKeyStream(dst, src []byte) {
	for i, b := range src {
		dst[i], s.next = b^s.next, s.next+1
	}
}

func TestWrapperAroundAFileIsNeverRepeatedWithOtherBytes(t *testing.T) {
	for name, filter := range map[string]func(io.Reader) io.Reader{
		"limited":   func(r io.Reader) io.Reader { return io.LimitReader(r, 20) },
		"encrypted": func(r io.Reader) io.Reader { return cipher.StreamReader{S: new(countingStream), R: r} },
	} {
		want, err := io.ReadAll(filter(strings.NewReader(alphabet)))
		require.NoError(t, err)
		for _, length := range []int64{0, int64(len(want))} {
			var whole []string
			base := roundTripFunc(func(r *http.Request) (*http.Response, error) {
				defer r.Body.Close()
				got, err := io.ReadAll(r.Body)
				if err != nil {
					return nil, err
				}
				whole = append(whole, string(got))
				return &http.Response{StatusCode: http.StatusServiceUnavailable}, nil
			})
			f := openFile(t, alphabet, 0)
			req := upload(t.Context(), "PUT", "http://127.0.0.1:1", filteredFile{f, filter(f)})
			req.ContentLength = length

			err := call(&http.Client{Transport: &retryhttp.Transport{Policy: instant, Base: base}}, req)

			if length == 0 {
				assert.ErrorContains(t, err, "other bytes", name)
				assert.Equal(t, []string{string(want)}, whole, name)
			} else {
				assert.Equal(t, slices.Repeat([]string{string(want)}, 3), whole, "%s, and small enough to buffer", name)
			}
		}
	}
}
