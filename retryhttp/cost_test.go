package retryhttp_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/retryhttp"
)

func TestAllocationsOfAGet(t *testing.T) {
	req := request(t.Context(), "GET", bubbleURL, "")
	allocations := func(ask func(context.Context)) float64 {
		transport := &retryhttp.Transport{Base: roundTripFunc(func(r *http.Request) (*http.Response, error) {
			ask(r.Context())
			return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody, Request: r}, nil
		})}
		return testing.AllocsPerRun(100, func() {
			if _, err := transport.RoundTrip(req); err != nil { //nolint:bodyclose // there is none
				t.Fatal(err)
			}
		})
	}
	assert.LessOrEqual(t, allocations(func(context.Context) {}), 3.0, "the response, the exchange and the call")
	assert.LessOrEqual(t, allocations(func(ctx context.Context) { ctx.Done() }), 3.0+12, "and what net/http asks of the context")
}

func TestABaseThatAsksLateFindsItsContextEnded(t *testing.T) {
	var kept context.Context
	client := &http.Client{Transport: &retryhttp.Transport{Base: roundTripFunc(func(r *http.Request) (*http.Response, error) {
		kept = r.Context()
		return &http.Response{StatusCode: http.StatusOK}, nil
	})}}
	require.NoError(t, call(client, request(t.Context(), "POST", bubbleURL, "")))
	assert.ErrorIs(t, kept.Err(), context.Canceled)
}
