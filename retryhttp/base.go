package retryhttp

import (
	"context"
	"net/http"
	"sync/atomic"
)

// A nil Base is http.DefaultTransport, which a program may have replaced with the very
// Transport or Guard that asks, or with a wrapper around it. This file breaks that circle.

// stock is http.DefaultTransport as it was before it could be one of ours.
var stock = http.DefaultTransport

// baseOf returns where self, whose Base is base, sends req. Again says that self has already
// dealt with req, which a wrapper has brought back to it.
func baseOf(self, base http.RoundTripper, req *http.Request) (_ http.RoundTripper, again bool) {
	if base != nil {
		return base, false
	}
	current := http.DefaultTransport
	if _, plain := current.(*http.Transport); plain {
		return current, false
	}
	if p, ok := req.Context().Value(passageKey{}).(*passage); ok && !p.over.Load() {
		return stock, p.from == self
	}
	for next := current; ; {
		if next == self {
			return stock, false
		}
		switch ours := next.(type) {
		case *Transport:
			next = ours.Base
		case *Guard:
			next = ours.Base
		default:
			return viaDefault{self, current}, false
		}
	}
}

// viaDefault sends through an http.DefaultTransport that may lead back to this package.
type viaDefault struct{ from, next http.RoundTripper }

// A passage is in the context of a request while that is inside http.DefaultTransport.
type passage struct {
	from http.RoundTripper
	over atomic.Bool
}

type passageKey struct{}

func (v viaDefault) RoundTrip(req *http.Request) (*http.Response, error) {
	p := &passage{from: v.from}
	defer p.over.Store(true)
	marked := req.WithContext(context.WithValue(req.Context(), passageKey{}, p))
	resp, err := v.next.RoundTrip(marked)
	if resp != nil && resp.Request == marked {
		resp.Request = req
	}
	return resp, err
}

// closingDefault stands in for a passage, since CloseIdleConnections has no context.
var closingDefault atomic.Bool

func closeIdle(base http.RoundTripper) {
	switch {
	case base != nil:
	case closingDefault.CompareAndSwap(false, true):
		defer closingDefault.Store(false)
		base = http.DefaultTransport
	default:
		base = stock
	}
	(&http.Client{Transport: base}).CloseIdleConnections()
}
