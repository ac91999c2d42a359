package retryhttp_test

import (
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// readings are what a callback may do with a body.
var readings = map[string]func(body *io.ReadCloser){
	"a part": func(body *io.ReadCloser) { _, _ = (*body).Read(make([]byte, 3)) },
	"all, and close": func(body *io.ReadCloser) {
		_, _ = io.ReadAll(*body)
		_ = (*body).Close()
	},
	"all, and put it back": func(body *io.ReadCloser) {
		text, _ := io.ReadAll(*body)
		*body = io.NopCloser(strings.NewReader(string(text)))
	},
}

func TestCallbackThatReadsARequestLeavesItWhole(t *testing.T) {
	o := protocol(1).serve(t)
	for name, read := range readings {
		policyFor := func(r *http.Request) retry.Policy { read(&r.Body); return instant }
		idempotent := func(r *http.Request) bool { read(&r.Body); return true }
		for _, client := range []*http.Client{
			o.client(retryhttp.Transport{PolicyFor: policyFor}),
			o.client(retryhttp.Transport{PolicyFor: policyFor, Idempotent: idempotent}),
			o.guarded(retryhttp.Guard{Idempotent: idempotent}),
		} {
			for _, length := range []int64{0, 26} {
				o.play(reply(200))
				req := request(t.Context(), "POST", o.URL, "")
				body := withBody(req, strings.NewReader(alphabet), length)

				require.NoError(t, call(client, req), name)

				assert.Equal(t, alphabet, o.received()[0].body, name)
				assert.EqualValues(t, 1, body.closes.Load(), name)
			}
		}
	}
}

func TestClassifierThatReadsAResponseLeavesItWhole(t *testing.T) {
	o := protocol(1).serve(t)
	for name, read := range readings {
		client := o.client(retryhttp.Transport{ClassifyResponse: func(resp *http.Response) retry.Verdict {
			read(&resp.Body)
			return retry.Verdict{}
		}})

		o.play(raw(200, alphabet))
		got, err := fetch(client, request(t.Context(), "GET", o.URL, ""))
		assert.NoError(t, err, name)
		assert.Equal(t, alphabet, got, name)

		o.play(truncate)
		_, err = fetch(client, request(t.Context(), "GET", o.URL, ""))
		assert.ErrorIs(t, err, io.ErrUnexpectedEOF, name)

		o.play(after(9, versionOne, drop), versionOne)
		got, err = fetch(client, request(t.Context(), "GET", o.URL, ""))
		assert.NoError(t, err, name)
		assert.Equal(t, alphabet, got, name)
	}
}

func TestPrepareThatUsesUpTheBodySendsNothing(t *testing.T) {
	o := protocol(1).serve(t)
	for name, read := range readings {
		o.play(reply(200))
		client := o.client(retryhttp.Transport{Prepare: func(r *http.Request) error { read(&r.Body); return nil }})

		err := call(client, upload(t.Context(), "PUT", o.URL, openFile(t, alphabet, 0)))

		if strings.HasSuffix(name, "back") {
			require.NoError(t, err)
			assert.Equal(t, alphabet, o.received()[0].body)
		} else {
			assert.ErrorContains(t, err, "GetBody", name)
			assert.NotErrorIs(t, err, retry.ErrUncertain, name)
			assert.Empty(t, o.received(), name)
		}
	}
}

func TestPrepareMayEncodeTheBody(t *testing.T) {
	o := protocol(1).serve(t, reply(503), reply(200))
	client := o.client(retryhttp.Transport{Prepare: func(r *http.Request) error {
		plain := r.Body
		zipped, w := io.Pipe()
		go func() {
			defer plain.Close()
			z := gzip.NewWriter(w)
			_, _ = io.Copy(z, plain)
			w.CloseWithError(z.Close())
		}()
		r.Body, r.ContentLength = zipped, -1
		return nil
	}})

	require.NoError(t, call(client, request(t.Context(), "PUT", o.URL, alphabet)))

	z, err := gzip.NewReader(strings.NewReader(o.received()[1].body))
	require.NoError(t, err)
	got, err := io.ReadAll(z)
	require.NoError(t, err)
	assert.Equal(t, alphabet, string(got))
}

func TestPrepareThatReadsASharedReaderSendsNoEmptyBody(t *testing.T) {
	o, bodies := wholeBodies(t, 1, reply(200))
	shared := strings.NewReader(alphabet)
	req := upload(t.Context(), "PUT", o.URL, io.NopCloser(shared))
	req.GetBody = func() (io.ReadCloser, error) {
		shared.Reset(alphabet)
		return io.NopCloser(shared), nil
	}

	err := call(o.client(retryhttp.Transport{Prepare: func(r *http.Request) error {
		body, _ := r.GetBody()
		_, err := io.ReadAll(body)
		return err
	}}), req)

	assert.ErrorContains(t, err, "other bytes")
	assert.Empty(t, bodies())
}

func TestClassifierThatDecodesAResponseLeavesItsHeaders(t *testing.T) {
	o := protocol(1).serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		zipped := gzip.NewWriter(w)
		_, _ = io.WriteString(zipped, alphabet)
		_ = zipped.Close()
	})
	decode := func(resp *http.Response) string {
		if resp.Header.Get("Content-Encoding") == "gzip" {
			plain, err := gzip.NewReader(resp.Body)
			require.NoError(t, err)
			resp.Body = plain
			resp.Header.Del("Content-Encoding")
		}
		text, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		return string(text)
	}
	resp, err := o.client(retryhttp.Transport{ClassifyResponse: func(resp *http.Response) retry.Verdict {
		assert.Equal(t, alphabet, decode(resp))
		return retry.Verdict{}
	}}).Do(request(t.Context(), "GET", o.URL, "", "Accept-Encoding", "gzip"))
	require.NoError(t, err)
	defer resp.Body.Close()
	assert.Equal(t, alphabet, decode(resp))
}
