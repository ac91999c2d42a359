package known

import (
	"cmp"
	"net/http"
	"strings"
	"time"
)

// Reply is an HTTP response that failed.
type Reply struct {
	Status  int
	Header  http.Header   // may be nil
	Request *http.Request // that it answers; may be nil

	wait    time.Duration // that an SDK's error asks for in a field of its own
	resetAt time.Time     // the same, as a time
	invited bool          // a hint came with it, though perhaps of no wait

	secondhand bool // it is in somebody else's error, which may follow other sends
	fromSDK    bool // it is in an SDK's error type
	inField    bool // no method states the status
}

const (
	statusOverloaded = 529 // Anthropic's, among others

	// A CDN could not get an answer from the server behind it.
	firstOriginFailure, lastOriginFailure = 520, 524
)

// Judge returns what r's status and headers say.
func (r Reply) Judge() Failure {
	kind, _ := r.kind()
	return r.failure(kind)
}

// Remark says how r's headers overrule its status, or is "" if they do not.
func (r Reply) Remark() string {
	_, remark := r.kind()
	return remark
}

// Wait returns the wait that r asks for. Retry-After outranks a quota's reset.
func (r Reply) Wait(now time.Time) time.Duration {
	if len(r.Header) > 0 {
		if hint, ok := RetryAfter(r.Header, now); ok {
			return max(hint, r.wait)
		}
		if reset, _ := r.quota(now); reset > 0 {
			return max(reset, r.wait)
		}
	}
	if !r.resetAt.IsZero() {
		return until(r.resetAt, now)
	}
	return max(r.wait, 0)
}

// failure returns a failure of this kind, with the effect that r shows.
func (r Reply) failure(kind Kind) Failure {
	if kind == Unknown {
		return Failure{}
	}
	return Failure{Kind: kind, Effect: r.effect(), Status: r.Status}
}

// quotaUsedUp is the failure of an account that may spend no more, whatever r's status suggests.
func (r Reply) quotaUsedUp() Failure {
	f := r.failure(Denied)
	f.Advice = "the account's quota is used up, and a retry will not restore it: check its plan and billing"
	return f
}

// kind lets the headers decide whether a retry is useful.
func (r Reply) kind() (kind Kind, remark string) {
	kind = r.statusKind()
	if r.Status == http.StatusForbidden && r.rateLimited() {
		kind, remark = Overloaded, "rate limit reached"
	}
	if r.Status < http.StatusBadRequest {
		return kind, remark // the headers came before the failure, and are not about it
	}
	switch advice := strings.TrimSpace(cmp.Or(first(r.Header, "X-Should-Retry"), first(r.Header, "Stripe-Should-Retry"))); {
	case strings.EqualFold(advice, "true") && kind != Overloaded:
		return Passing, "the server advises a retry"
	case strings.EqualFold(advice, "false") && kind != Denied:
		return Lasting, "the server advises against a retry"
	}
	return kind, remark
}

func (r Reply) statusKind() Kind {
	switch status := r.Status; status {
	case 0:
		if r.wait > 0 {
			return Overloaded
		}
	case http.StatusRequestTimeout, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout, statusOverloaded:
		return Passing
	case http.StatusTooManyRequests:
		return Overloaded
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired:
		return Denied
	case http.StatusConflict:
		return Conflict
	case http.StatusRequestEntityTooLarge, http.StatusNotImplemented, http.StatusHTTPVersionNotSupported:
		return passingIf(r.hinted())
	default:
		switch status / 100 {
		case 4:
			return Lasting
		case 5:
			return passingIf(r.fromSDK || status >= firstOriginFailure && status <= lastOriginFailure || r.hinted())
		}
	}
	return Unknown
}

func passingIf(ok bool) Kind {
	if ok {
		return Passing
	}
	return Lasting
}

func (r Reply) hinted() bool {
	if r.wait > 0 || r.invited {
		return true
	}
	_, ok := RetryAfter(r.Header, time.Time{})
	return ok
}

// rateLimited tells a 403 that is a rate limit, as GitHub's are, from a denial.
func (r Reply) rateLimited() bool {
	if r.hinted() {
		return true
	}
	_, spent := r.quota(time.Time{})
	return spent
}
