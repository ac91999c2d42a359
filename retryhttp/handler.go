package retryhttp

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/internal/outgoing"
)

// Handler makes each incoming request one workflow, free of any call or budget
// in the context that it arrives with. When next answers with a failing status,
// Handler adds what a caller that uses this package needs to know:
//
//   - "Retries-Exhausted: true", on a status that a caller might retry, if a call made for
//     the request used up its retries, or was told that a service further down did. That
//     ends the caller's retries, so that a chain of services does not multiply them. It ends
//     an Unlimited call too, unless its requests run under retry.NewWorkflow. An outbox
//     still reschedules.
//   - "Outcome-Uncertain: true", if a write made for the request ended uncertain; on any
//     4xx, 307 or 308, also if a write that is not idempotent succeeded or is in flight.
//     The caller then does not take the status as proof that nothing happened.
//   - "Outcome-Uncertain: final", after what would stop every op around the handler, such
//     as an at-most-once op that may have run. No caller repeats then, even with a key.
//     A 301, 302 or 303 carries it too, in case the page that it leads to fails.
//
// Declare a POST that changes nothing, such as a token check, with Transport.Idempotent
// or retry.Get, or make it under retry.NewWorkflow. Otherwise it counts as a write.
func Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, incoming := adapter.Serve(retry.NewWorkflow(r.Context()))
		defer incoming.End()
		r = r.WithContext(ctx)
		next.ServeHTTP(&responseWriter{ResponseWriter: w, request: r, incoming: incoming}, r)
	})
}

// BudgetHandler is [Handler] with a new retry.Budget of so many attempts for
// each incoming request. For a budget that depends on the request, call
// retry.WithBudget in a middleware inside Handler.
func BudgetHandler(next http.Handler, attempts int) http.Handler {
	return Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(retry.WithBudget(r.Context(), retry.NewBudget(attempts))))
	}))
}

func signalsOf(resp *http.Response) outgoing.Signals {
	return outgoing.Signals(adapter.SignalsIn(resp.Header))
}

// responseWriter adds the headers. Its other methods keep the optional
// interfaces of the wrapped writer within reach of a type assertion.
type responseWriter struct {
	http.ResponseWriter

	request  *http.Request
	incoming adapter.Incoming
}

func (w *responseWriter) WriteHeader(code int) {
	w.incoming.SetHeaders(w.Header(), code)
	w.ResponseWriter.WriteHeader(code)
	if w.Header().Get(resumedHeader) != "" && w.request.Header.Get("If-Range") != "" {
		w.Flush() // so that the next proxy sees a cut body, and not a lost request that it would retry
	}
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
	context.AfterFunc(w.request.Context(), func() { gone <- true })
	return gone
}

func (w *responseWriter) ReadFrom(r io.Reader) (int64, error) { return io.Copy(w.ResponseWriter, r) }
