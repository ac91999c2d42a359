package inbox

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// recorder holds a handler's response back until its outcome is stored. It has
// no Unwrap, which would let a flush announce work that may yet be rolled back.
type recorder struct {
	client http.ResponseWriter
	header http.Header // the handler's, which starts as a copy of the client's
	sent   http.Header // header as it was when the status was written
	status int
	body   bytes.Buffer
}

func newRecorder(w http.ResponseWriter) *recorder {
	return &recorder{client: w, header: w.Header().Clone()}
}

func (r *recorder) Header() http.Header { return r.header }

// WriteHeader drops informational responses, such as 103.
func (r *recorder) WriteHeader(status int) {
	if status < 100 || status > 999 {
		panic(fmt.Sprintf("invalid WriteHeader code %v", status)) // as net/http would, but before it is stored
	}
	if r.status == 0 && status >= http.StatusOK {
		r.status, r.sent = status, r.header.Clone()
	}
}

func (r *recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	return r.body.Write(p)
}

// SetWriteDeadline lets a slow handler outlast the server's WriteTimeout.
func (r *recorder) SetWriteDeadline(t time.Time) error {
	return http.NewResponseController(r.client).SetWriteDeadline(t)
}

// final returns the response as the key's outcome. It leaves out the headers that
// outer middleware set, such as a request's ID: a repeat gets its own.
// Trailers are among the headers, after [http.TrailerPrefix].
func (r *recorder) final() Response {
	if r.status == http.StatusConflict || r.status == http.StatusRequestTimeout {
		r.sent.Set("X-Should-Retry", "false") // clients retry these, and could only get the same again
	}
	own := maps.Clone(r.sent)
	maps.DeleteFunc(own, func(name string, values []string) bool { return slices.Equal(values, r.client.Header()[name]) })
	declared := listIn(r.sent, "Trailer")
	for name, values := range r.header {
		if strings.HasPrefix(name, http.TrailerPrefix) {
			own[name] = values
		} else if slices.Contains(declared, strings.ToLower(name)) {
			own[http.TrailerPrefix+name] = values
		}
	}
	return Response{Status: r.status, Header: own, Body: r.body.Bytes()}
}

// send passes the whole response on to its first caller.
func (r *recorder) send() {
	header := r.client.Header()
	clear(header)
	maps.Copy(header, r.sent)
	r.client.WriteHeader(r.status)
	_, _ = r.body.WriteTo(r.client) // it fails only if the caller has gone
	for name, values := range r.header {
		if _, early := r.sent[name]; !early {
			header[name] = values // net/http sends those that are trailers
		}
	}
}
