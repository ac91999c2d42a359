package migrate

import (
	"net/http"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

func beforeRetryableHTTP(base http.RoundTripper) *http.Client {
	client := retryablehttp.NewClient()
	client.RetryMax = 4
	client.RetryWaitMin, client.RetryWaitMax = time.Second, 30*time.Second
	client.HTTPClient = &http.Client{Transport: base, Timeout: 10 * time.Second}
	client.Logger = nil
	return client.StandardClient()
}

func afterRetryableHTTP(base http.RoundTripper) *http.Client {
	return &http.Client{Transport: &retryhttp.Transport{
		Base: base,
		Policy: retry.Policy{
			MaxAttempts:    5,
			Backoff:        retry.FullJitter{Base: time.Second, Cap: 30 * time.Second},
			AttemptTimeout: 10 * time.Second,
			Classifier:     retry.RetryStatuses(500),
		},
	}}
}
