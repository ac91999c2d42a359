package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/retry/retry/durable/console"
	"github.com/retry/retry/durable/internal/scenetest"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

// BenchmarkStored times the queries and the pages at two sizes of store.
func BenchmarkStored(b *testing.B) {
	for _, store := range []struct {
		name string
		open func(testing.TB) storetest.Backend
	}{{"sqlite", storetest.SQLite}, {"postgres", storetest.Postgres}} {
		for _, n := range []int{10_000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/%d", store.name, n), func(b *testing.B) {
				backend := store.open(b)
				scenetest.Fill(b, backend, n, 10)
				benchmarkStored(b, backend, n)
			})
		}
	}
}

func benchmarkStored(b *testing.B, backend storetest.Backend, n int) {
	box, err := outbox.New(backend.Store, outbox.Config{})
	require.NoError(b, err)
	pages, err := console.New(box, as(onCall), console.Config{})
	require.NoError(b, err)

	list := func(b *testing.B, f outbox.Filter) outbox.Page {
		page, err := box.List(b.Context(), outbox.AllAccounts(), f)
		require.NoError(b, err)
		return page
	}
	deep := outbox.Filter{States: []outbox.State{outbox.Succeeded}, Limit: 1000}
	for range n / 2000 {
		deep.After = list(b, deep).Next
	}
	deep.Limit = 0
	page := func(query string) func(*testing.B) {
		return func(b *testing.B) {
			w := httptest.NewRecorder()
			pages.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/"+query, nil))
			require.Equal(b, http.StatusOK, w.Code)
		}
	}

	for _, measure := range []struct {
		name string
		run  func(*testing.B)
	}{
		{"list", func(b *testing.B) { require.Len(b, list(b, outbox.Filter{}).Records, 50) }},
		{"list-halfway", func(b *testing.B) { require.Len(b, list(b, deep).Records, 50) }},
		{"list-absent-action", func(b *testing.B) { require.Empty(b, list(b, outbox.Filter{Action: "refund"}).Records) }},
		{"counts", func(b *testing.B) {
			counts, err := box.Counts(b.Context(), outbox.AllAccounts())
			require.NoError(b, err)
			require.EqualValues(b, n/1000, counts[0].Count)
		}},
		{"page", page("")},
		{"page-one-account", page("?account=account-7")},
		{"page-operation", page("?id=00000000-0000-8000-8000-100000001000")},
	} {
		b.Run(measure.name, func(b *testing.B) {
			for b.Loop() {
				measure.run(b)
			}
		})
	}
}
