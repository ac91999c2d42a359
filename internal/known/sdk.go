package known

import (
	"cmp"
	"net/http"
	"slices"
	"time"
)

// This file has the rules that need no knowledge of the vendor.

// hasReplyFields knows the fields that SDKs commonly export. A field named Code
// may be anything, and is not among them.
func hasReplyFields(s *shape) bool {
	return s.response != "" || s.has("StatusCode") || s.has("HTTPStatusCode") || s.has("RetryAfter")
}

func anyReply(e value) Reply {
	response := e.response()
	status := asStatus(e.field("StatusCode"))
	if status == 0 {
		status = cmp.Or(asStatus(e.field("HTTPStatusCode")), asStatus(response.field("StatusCode")))
	}
	r := sdkReply(status)
	r.wait, _ = as[time.Duration](e.field("RetryAfter"))
	if status != 0 {
		if r.Header, _ = as[http.Header](response.field("Header")); r.Header == nil {
			r.Header, _ = as[http.Header](e.field("Header"))
		}
		r.Request, _ = as[*http.Request](response.field("Request").address())
	}
	return r
}

func sdkReply(status int) Reply {
	return Reply{Status: status, secondhand: status != 0, fromSDK: status != 0, inField: status != 0}
}

func asStatus(v value) int {
	if n := v.number(); n >= 100 && n <= 599 {
		return n
	}
	return 0
}

// withMethods adds to r what err's methods say.
//
//nolint:errorlint // one link at a time
func withMethods(r Reply, err error) Reply {
	stated := 0
	switch e := err.(type) {
	case interface{ HTTPStatusCode() int }:
		stated = e.HTTPStatusCode()
	case interface{ StatusCode() int }:
		stated = e.StatusCode()
	case interface{ HTTPCode() int }: // Google's; -1 for a gRPC error
		if r.Status == 0 && e.HTTPCode() > 0 {
			r = sdkReply(e.HTTPCode())
		}
	}
	if stated != 0 {
		r.Status, r.secondhand, r.inField = stated, true, false
	}
	if e, ok := err.(interface{ RetryAfter() time.Duration }); ok {
		r.wait = e.RetryAfter()
	}
	return r
}

// outermostReply prefers a status that an error states by a method to one that
// was found in a field. A wait with no status is the last resort.
func outermostReply(links []link) (found Reply) {
	for _, l := range links {
		switch r := l.reply; {
		case r.Status != 0 && !r.inField:
			r.fromSDK = r.fromSDK || r.secondhand && slices.ContainsFunc(links, hasAWSCode)
			r.secondhand = r.secondhand && !awsSentOnce(links, r.Request)
			return r
		case found.Status == 0 && r.Status != 0:
			found = r
		case found.Status == 0 && r.wait > 0:
			found = Reply{wait: r.wait, secondhand: true, fromSDK: true, inField: true}
		}
	}
	return found
}

// saysRetryable returns the answer of the outermost error that says whether it is
// worth a retry, if one does. Temporary is not asked: libraries mean too many things by it.
//
//nolint:errorlint // one link at a time
func saysRetryable(links []link) (retryable, says bool) {
	for _, l := range links {
		switch e := l.err.(type) {
		case interface{ RetryableError() bool }:
			return e.RetryableError(), true
		case interface{ Retryable() bool }:
			return e.Retryable(), true
		case interface{ IsRetryable() bool }:
			return e.IsRetryable(), true
		}
		for _, name := range [...]string{"Retriable", "Retryable"} {
			if retry, ok := as[bool](l.field(name)); ok {
				return retry, true
			}
		}
	}
	return false, false
}
