package retryhttp

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/retry/retry"
)

// footnote is what a response cannot say of the call that ended with it. It
// travels in the context of the response's Request.
type footnote struct {
	of      *http.Request // a later request may inherit the context
	failure *retry.Error  // if the call failed
	doubted bool          // an earlier attempt may have had an effect
}

type footnoteKey struct{}

func note(resp *http.Response, n footnote) {
	n.of = resp.Request.WithContext(context.WithValue(resp.Request.Context(), footnoteKey{}, &n))
	resp.Request = n.of
}

func noteOn(resp *http.Response) footnote {
	if resp.Request != nil {
		if n, ok := resp.Request.Context().Value(footnoteKey{}).(*footnote); ok && n.of == resp.Request {
			return *n
		}
	}
	return footnote{}
}

// Check returns nil for a status below 400, and a *retry.StatusError for any
// other, or for one that Transport.ClassifyResponse called a failure. If resp came
// through a [Transport] or a [Guard], the error also holds the call's *retry.Error,
// and so matches retry.ErrUncertain when a write that is not idempotent may have
// taken effect in any attempt. Check neither reads nor closes the body.
func Check(resp *http.Response) error {
	if resp == nil {
		return errors.New("retryhttp: Check was given no response")
	}
	if failure := noteOn(resp).failure; failure != nil {
		return &retry.StatusError{Code: resp.StatusCode, Header: resp.Header, Err: failure}
	}
	if resp.StatusCode < http.StatusBadRequest {
		return nil
	}
	return statusError(resp, time.Now())
}

// statusError is the failure that resp stands for. Headers may change whether a
// retry is useful, but only the status says whether there was an effect.
func statusError(resp *http.Response, now time.Time) *retry.StatusError {
	e := &retry.StatusError{Code: resp.StatusCode, Header: resp.Header}
	v := retry.ClassifyStatus(e.Code)

	var detail string
	if wait, limited := rateLimit(resp, now); limited {
		v.Class, v.After, detail = retry.ClassThrottled, wait, "rate limit reached"
	}
	switch advice := shouldRetry(resp.Header); {
	case strings.EqualFold(advice, "true") && v.Class != retry.ClassThrottled:
		v.Class, detail = retry.ClassTransient, "the server advises a retry"
	case strings.EqualFold(advice, "false") && v.Class != retry.ClassDenied:
		v.Class, detail = retry.ClassPermanent, "the server advises against a retry"
	}
	if detail != "" {
		e.Err = retry.Mark(errors.New(detail), v)
	} else if saysExhausted(resp) {
		e.Err = errors.New("the server has used up its own retries")
	}
	return e
}

func shouldRetry(h http.Header) string {
	if advice := h.Get("X-Should-Retry"); advice != "" {
		return advice
	}
	return h.Get("Stripe-Should-Retry")
}

// rateLimit recognises a limit as GitHub reports it, with 403 or 429.
func rateLimit(resp *http.Response, now time.Time) (wait time.Duration, limited bool) {
	if resp.StatusCode != http.StatusForbidden && resp.StatusCode != http.StatusTooManyRequests {
		return 0, false
	}
	var hints retry.RetryAfter
	if _, hinted := hints.Parse(resp.Header, now); hinted {
		return 0, resp.StatusCode == http.StatusForbidden // the core reads the hint itself
	}
	if resp.Header.Get("X-Ratelimit-Remaining") != "0" {
		return 0, false
	}
	wait, _ = hints.Parse(http.Header{"Retry-After": resp.Header["X-Ratelimit-Reset"], "Date": resp.Header["Date"]}, now)
	return wait, true
}

const exhaustedHeader = "Retries-Exhausted"

func saysExhausted(resp *http.Response) bool {
	return resp.StatusCode >= http.StatusInternalServerError && strings.EqualFold(resp.Header.Get(exhaustedHeader), "true")
}
