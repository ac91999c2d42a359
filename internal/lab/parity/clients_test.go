package parity_test

import (
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// An option is a setting that a scenario turns on, whatever the others are.
type option string

const (
	// Every client has these.
	clientTimeout option = "Client.Timeout"
	headerTimeout option = "ResponseHeaderTimeout"
	pings         option = "HTTP/2 pings"

	// A Transport and a Guard have these.
	inOp       option = "inside an op"
	opRetries  option = "inside an op that retries"
	addKey     option = "AddKey"
	quoteKey   option = "QuoteKey"
	idempotent option = "Idempotent"

	// Only a Transport has these.
	hedger         option = "Hedger"
	stallTimeout   option = "StallTimeout"
	noResume       option = "NoResume"
	prepare        option = "Prepare"
	classify       option = "ClassifyResponse"
	policyFor      option = "PolicyFor"
	throttle       option = "Throttle"
	breaker        option = "Breaker"
	maxBuffer      option = "MaxBuffer"
	timeout        option = "Timeout"
	attemptTimeout option = "AttemptTimeout"
	budget         option = "Budget"
	retry500       option = "RetryStatuses(500)"
)

var options = []option{
	clientTimeout, headerTimeout, pings, inOp, opRetries, addKey, quoteKey, idempotent,
	hedger, stallTimeout, noResume, prepare, classify, policyFor, throttle, breaker, maxBuffer, timeout, attemptTimeout, budget, retry500,
}

// timeouts are such that only silence makes them fire, except for the policy's Timeout.
var timeouts = map[option]time.Duration{
	stallTimeout: 5 * time.Second, headerTimeout: 7 * time.Second, pings: 9 * time.Second,
	timeout: 12 * time.Second, attemptTimeout: 40 * time.Second, clientTimeout: 5 * time.Minute,
}

const (
	smallBuffer = 1000
	smallBudget = 3
)

// limit returns the duration of a timeout, or zero if it is off.
func (s *scenario) limit(o option) time.Duration {
	if s.has(o) {
		return timeouts[o]
	}
	return 0
}

// A client is one way to send the traffic.
type client struct {
	name string
	ours bool // it can go inside an op
	wrap func(s *scenario, base *http.Transport) http.RoundTripper
}

var (
	netHTTP       = client{name: "net/http", wrap: newPlain}
	retryableHTTP = client{name: "go-retryablehttp", wrap: newRetryable}
	transport     = client{name: "Transport", ours: true, wrap: newTransport}
	guard         = client{name: "Guard", ours: true, wrap: newGuard}
)

func (c client) build(s *scenario, base *http.Transport) *http.Client {
	base.ResponseHeaderTimeout = s.limit(headerTimeout)
	base.HTTP2 = &http.HTTP2Config{SendPingTimeout: s.limit(pings), PingTimeout: s.limit(pings)}
	return &http.Client{Transport: c.wrap(s, base), Timeout: s.limit(clientTimeout)}
}

// newPlain makes base give up on silence as soon as the scenario's Transport does.
func newPlain(s *scenario, base *http.Transport) http.RoundTripper {
	for _, o := range []option{attemptTimeout, headerTimeout, stallTimeout} { // the shortest is last
		if s.has(o) {
			base.ResponseHeaderTimeout = timeouts[o]
		}
	}
	return base
}

func newRetryable(s *scenario, base *http.Transport) http.RoundTripper {
	return &retryablehttp.RoundTripper{Client: &retryablehttp.Client{
		HTTPClient: &http.Client{Transport: newPlain(s, base)},
		RetryMax:   s.attempts - 1, RetryWaitMin: 100 * time.Millisecond, RetryWaitMax: 2 * time.Second,
		CheckRetry: retryablehttp.DefaultRetryPolicy, Backoff: retryablehttp.DefaultBackoff,
	}}
}

func newGuard(s *scenario, base *http.Transport) http.RoundTripper {
	g := &retryhttp.Guard{Base: newPlain(s, base), AddKey: s.has(addKey), QuoteKey: s.has(quoteKey)}
	if s.has(idempotent) {
		g.Idempotent = isSearch
	}
	return g
}

func newTransport(s *scenario, base *http.Transport) http.RoundTripper {
	p := retry.Policy{MaxAttempts: s.attempts, Rand: midway, Timeout: s.limit(timeout), AttemptTimeout: s.limit(attemptTimeout)}
	if s.has(budget) {
		p.Budget = smallBudget
	}
	if s.has(retry500) {
		p.Classifier = retry.RetryStatuses(http.StatusInternalServerError)
	}
	t := &retryhttp.Transport{
		Base: base, Policy: p, StallTimeout: s.limit(stallTimeout),
		NoResume: s.has(noResume), AddKey: s.has(addKey), QuoteKey: s.has(quoteKey),
	}
	for _, o := range s.options {
		switch o {
		case idempotent:
			t.Idempotent = isSearch
		case hedger:
			t.Hedger = &retry.Hedger{Delay: slowAnswer * 2 / 3, Extra: 1}
		case prepare:
			t.Prepare = sign
		case classify:
			t.ClassifyResponse = sniff
		case policyFor:
			t.Policy, t.PolicyFor = retry.Policy{MaxAttempts: 1}, func(req *http.Request) retry.Policy {
				peek(req.Body)
				return p
			}
		case throttle:
			t.Throttle = retryhttp.PerHost(100, 0.1)
		case breaker:
			t.Breaker = retryhttp.BreakerPerHost(nil)
		case maxBuffer:
			t.MaxBuffer = smallBuffer
		default:
		}
	}
	return t
}

// midway takes the chance out of the jitter.
func midway() float64 { return 0.5 }

func isSearch(req *http.Request) bool {
	peek(req.Body)
	return strings.HasPrefix(req.URL.Path, "/search/")
}

func sign(req *http.Request) error {
	req.Header.Set("Signature", time.Now().String())
	return nil
}

func sniff(resp *http.Response) retry.Verdict {
	if resp.StatusCode != http.StatusSwitchingProtocols {
		peek(resp.Body)
	}
	return retry.Verdict{}
}

// peek reads the start of a body, as a callback may.
func peek(body io.Reader) {
	if body != nil {
		_, _ = body.Read(make([]byte, 16))
	}
}
