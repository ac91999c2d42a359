package known

import (
	"net/http"
	"strings"
)

// IsRefusal reports whether a status means that the request was turned away. The
// other 4xx can follow the work, or mean what their vendor pleases: Timestream's 419
// comes when some of the records were stored.
func IsRefusal(status int) bool {
	switch status {
	case http.StatusMisdirectedRequest, http.StatusUnprocessableEntity, http.StatusUpgradeRequired,
		http.StatusPreconditionRequired, http.StatusTooManyRequests, http.StatusRequestHeaderFieldsTooLarge,
		http.StatusUnavailableForLegalReasons:
		return true
	}
	return status >= http.StatusBadRequest && status <= http.StatusProxyAuthRequired ||
		status >= http.StatusGone && status <= http.StatusTeapot
}

// Doubt is what a server says in its Outcome-Uncertain header.
type Doubt uint8

// The degrees of doubt, in rising order.
const (
	NoDoubt    Doubt = iota // the status speaks for the request
	InDoubt                 // "true": the request may have had an effect, whatever the status suggests
	FinalDoubt              // "final": the same, and not even a key makes a repeat safe
)

// DoubtIn reads the Outcome-Uncertain header. Of several values, which a proxy
// may have joined with commas, the gravest counts.
func DoubtIn(h http.Header) (gravest Doubt) {
	for _, value := range h["Outcome-Uncertain"] {
		for word := range strings.SplitSeq(value, ",") {
			switch word = strings.TrimSpace(word); {
			case strings.EqualFold(word, "final"):
				return FinalDoubt
			case strings.EqualFold(word, "true"):
				gravest = InDoubt
			}
		}
	}
	return gravest
}
