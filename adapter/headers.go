package adapter

import (
	"errors"
	"net/http"
	"strings"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/known"
)

// The HTTP headers that carry Signals.
const (
	exhaustedHeader = "Retries-Exhausted"
	uncertainHeader = "Outcome-Uncertain"
)

// IsSafeMethod reports whether an HTTP method only reads: GET, HEAD, QUERY and the others that IANA lists as safe.
func IsSafeMethod(method string) bool { return known.IsSafeMethod(method) }

// SetHeaders adds the [Incoming.Signals] to h, the headers of an HTTP answer with this
// status. Any 4xx is a refusal, and so are 307 and 308, which ask for the request again.
func (in Incoming) SetHeaders(h http.Header, status int) {
	refusal := status/100 == 4 || status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
	if status < http.StatusMovedPermanently || status == http.StatusNotModified {
		return
	}
	s := in.Signals(refusal)
	if !refusal && status < http.StatusInternalServerError { // a success, but the page that it leads to may fail
		s = Signals{Final: s.Final}
	}
	if s.Exhausted && in.invitesRetry(h, status) {
		h.Set(exhaustedHeader, "true")
	}
	switch {
	case s.Final:
		h.Set(uncertainHeader, "final")
	case s.Uncertain && !SignalsIn(h).Final: // a proxy may have copied that
		h.Set(uncertainHeader, "true")
	}
}

// invitesRetry reports whether a caller might retry after this answer: by default, with a
// key, or with a classifier like the one under which the last call retried the same status.
func (in Incoming) invitesRetry(h http.Header, status int) bool {
	class := retry.Policy{}.Classify(retry.Op{Key: "any"}, &retry.StatusError{Code: status, Header: h}).Class
	if status >= http.StatusInternalServerError || class == retry.ClassTransient || class == retry.ClassThrottled {
		return true
	}
	last := in.attempt.Evidence().Last
	relayed, ok := errors.AsType[*retry.StatusError](last)
	return ok && relayed.Code == status && errors.Is(last, retry.ErrExhausted)
}

// SignalsIn reads what [Incoming.SetHeaders] has added.
func SignalsIn(h http.Header) Signals {
	doubt := known.DoubtIn(h)
	return Signals{
		Exhausted: strings.EqualFold(h.Get(exhaustedHeader), "true"),
		Uncertain: doubt != known.NoDoubt, Final: doubt == known.FinalDoubt,
	}
}
