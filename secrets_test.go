package retry_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/retryhttp"
)

// assertKeepsSecret runs an op that fails with "s3c" in its error, and looks for that wherever the library quotes it.
func assertKeepsSecret(t *testing.T, op func(context.Context) error) {
	t.Helper()
	var log strings.Builder
	p := retry.Policy{NoRetries: true, Observe: retry.Log(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})))}
	err := p.Do(t.Context(), retry.AtMostOnce(func(ctx context.Context) error {
		err := op(ctx)
		assert.NotContains(t, adapter.Describe(err), "s3c")
		return err
	}))
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "s3c")
	assert.NotContains(t, log.String(), "s3c")
}

func fetch(ctx context.Context, client *http.Client, method, url string) error {
	req, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func TestALocationThatCannotBeFollowedIsNotQuoted(t *testing.T) {
	once := retry.Policy{NoRetries: true}
	clients := map[string]*http.Client{
		"NewClient": retryhttp.NewClient(once),
		"Transport": {Transport: &retryhttp.Transport{Policy: once}},
		"Guard":     {Transport: &retryhttp.Guard{}},
		"plain":     {},
	}
	defer http.DefaultClient.CloseIdleConnections()
	for _, location := range []string{
		"http://HOST/%zz?X-Amz-Signature=s3cret", "/s3cret/%zz?sig=s3cret", "//HOST/s3cret%", "s3cret%", "http://ann:s3c/ret@HOST/",
		"/s3cret/loop?sig=s3cret", "ftp://HOST/a s3cret",
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", strings.Replace(location, "HOST", r.Host, 1))
			w.WriteHeader(http.StatusFound)
		}))
		for name, client := range clients {
			for _, method := range []string{"GET", "POST"} {
				t.Run(name+" "+method+" "+location, func(t *testing.T) {
					assertKeepsSecret(t, func(ctx context.Context) error { return fetch(ctx, client, method, server.URL) })
				})
			}
		}
		server.Close()
	}
}

func TestAPasswordThatBreaksItsURLIsNotQuoted(t *testing.T) {
	for _, password := range []string{"s3c/ret", "s3c#ret", "s3c?ret", "a s3cret", "s3c%ret", `a"s3c/ret`} {
		assertKeepsSecret(t, func(ctx context.Context) error {
			return fetch(ctx, http.DefaultClient, "GET", "http://ann:"+password+"@127.0.0.1/")
		})
	}
}

func TestAURLThatWasWrappedAsTextIsNotQuoted(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	assertKeepsSecret(t, func(ctx context.Context) error {
		return fmt.Errorf("notify: %v", fetch(ctx, server.Client(), "POST", server.URL+"/hooks/s3cret")) //nolint:errorlint // the point of the test
	})
}

func TestTheCauseOfACancellationIsMasked(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(fmt.Errorf("lost postgres://ann:s3cret@db/shop: %w", errBoom))
	err := retry.Policy{}.Do(ctx, retry.Idempotent(func(context.Context) error { return nil }))
	assert.ErrorContains(t, err, "lost postgres://db: ")
}
