package retryhttp

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/nest"
)

// Handler makes each incoming request one workflow, free of any call or budget
// in the context that it arrives with.
//
// If a call beneath next used up its retries, or was told that a service further
// down did, and next answers with a 5xx status, Handler adds the header
// "Retries-Exhausted: true". That ends the retries of a caller that uses this
// package, so that a chain of services does not multiply them.
func Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		root := nest.Scope{}.Enter(nest.Terms{Kind: nest.Workflow}, nil)
		defer root.Leave(nil)
		workflow := root.First(r.Context())
		next.ServeHTTP(&responseWriter{ResponseWriter: w, workflow: workflow}, r.WithContext(workflow))
	})
}

// BudgetHandler is [Handler] with a new retry.Budget of so many attempts for
// each incoming request. For a budget that depends on the request, call
// retry.WithBudget in a middleware beneath Handler.
func BudgetHandler(next http.Handler, attempts int) http.Handler {
	return Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(retry.WithBudget(r.Context(), retry.NewBudget(attempts))))
	}))
}

// responseWriter adds the header. Its other methods keep the optional
// interfaces of the writer beneath within reach of a type assertion.
type responseWriter struct {
	http.ResponseWriter

	workflow *nest.Attempt
}

func (w *responseWriter) WriteHeader(code int) {
	if code >= http.StatusInternalServerError {
		if r := w.workflow.Report(); r.UsedUp || r.Halted {
			w.Header().Set(exhaustedHeader, "true")
		}
	}
	w.ResponseWriter.WriteHeader(code)
}

func (w *responseWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *responseWriter) Flush() { _ = w.FlushError() }

func (w *responseWriter) FlushError() error {
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *responseWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

// CloseNotify is deprecated in net/http, but some frameworks take it for granted.
func (w *responseWriter) CloseNotify() <-chan bool {
	gone := make(chan bool, 1)
	context.AfterFunc(w.workflow, func() { gone <- true })
	return gone
}

func (w *responseWriter) ReadFrom(r io.Reader) (int64, error) { return io.Copy(w.ResponseWriter, r) }
