package known

import (
	"net/http"
	"reflect"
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

// effect trusts a refusal that speaks for the whole call. No header makes a failure more certain.
func (r Reply) effect() Effect {
	switch {
	case r.secondhand:
		return LastSendOnly
	case IsRefusal(r.Status) && r.Objection() == nil:
		return DidNotRun
	}
	return MayHaveRun
}

// An objection is why a refusal is no proof that nothing happened.
type objection string

func (o objection) Error() string { return string(o) }

// Objection returns why r, though its status is a refusal, may follow the work; or nil.
// In an error's chain, the result takes the proof away from any status.
func (r Reply) Objection() error {
	switch {
	case !IsRefusal(r.Status):
	case r.followsWrite():
		return objection("it came after a redirect from a write")
	case r.grpcReplyBegun():
		return objection("the server had begun its reply")
	case r.Status == http.StatusTooManyRequests && r.fromConnect() && !r.hinted():
		return objection("with no Retry-After, it may stand for a reply that was too large")
	case r.Status == http.StatusRequestEntityTooLarge && r.hinted():
		return objection("the server calls it temporary")
	}
	return nil
}

func isObjection(l link) bool {
	_, ok := l.err.(objection) //nolint:errorlint // one link at a time
	return ok
}

// followsWrite reports whether r ends a chain of redirects in which a write may have been
// carried out. A 307 or 308 only passes it on, unless the server says otherwise.
func (r Reply) followsWrite() bool {
	for req := r.Request; req != nil && req.Response != nil; req = req.Response.Request {
		hop := req.Response
		passedOn := hop.StatusCode == http.StatusTemporaryRedirect || hop.StatusCode == http.StatusPermanentRedirect
		if !onlyReads(hop.Request) && (!passedOn || DoubtIn(hop.Header) != NoDoubt) {
			return true
		}
	}
	return false
}

func onlyReads(req *http.Request) bool { return req != nil && IsSafeMethod(req.Method) }

// IsSafeMethod reports whether an HTTP method only reads: IANA's registry lists
// it as safe, or it is empty, which net/http sends as GET. Case matters.
func IsSafeMethod(method string) bool {
	switch method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, "QUERY", "PROPFIND", "REPORT", "SEARCH", "PRI":
		return true
	}
	return false
}

// Doubt is what a server says in its Outcome-Uncertain header.
type Doubt uint8

// The degrees of doubt, in rising order.
const (
	NoDoubt    Doubt = iota // the status speaks for the request
	InDoubt                 // "true": the request may have had an effect, whatever the status suggests
	FinalDoubt              // "final": the same, and not even a key makes a repeat safe
)

// DoubtOf is [DoubtIn] for the reply that err itself holds, if any. It follows no link.
func (c Chain) DoubtOf(err error) Doubt {
	defer func() { _ = recover() }() // a method of err has panicked
	return DoubtIn(c.replyIn(err, valueOf(reflect.ValueOf(err))).Header)
}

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
