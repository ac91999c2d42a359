package faults_test

import (
	"context"
	"net/http"
	"net/http/httputil"
	"sync"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
	"github.com/retry/retry/retrytest"
)

// The hop stands between the application and the origin, as reverse proxies or as a second service.

func (w *world) hopHTTP(out http.ResponseWriter, r *http.Request) {
	t, m := w.trialOf(r), messageOf(r)
	t.arriveHTTP(r, m, false)
	var handler http.Handler = http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		switch {
		case t.Hop == proxy:
			w.forward(out, r, t, m)
		case t.isPage(r):
			t.servePage(out, r)
		default:
			t.readRequest(r, m)
			t.answerHTTP(out, r, w.serve(r.Context(), t, m))
		}
	})
	if t.Hop == inboxed {
		handler = w.ledger.around(t, handler)
	}
	if t.Mistake != noHandler && (t.Hop != inboxed || t.Inbox.UnderHandler) {
		handler = retryhttp.Handler(handler)
	}
	handler.ServeHTTP(&redirectCounter{out, t, m}, r)
}

func (w *world) hopRPC(ctx context.Context, number int, m message, send func() error) error {
	t := w.trial(number)
	t.arrive(m, false)
	work := ctx
	if t.Mistake == noHandler {
		work = retry.NewWorkflow(ctx)
	}
	return answerRPC(ctx, w.serve(work, t, m), send)
}

func (w *world) backClient(t *trial) *client {
	return &client{caller: &t.Back, trial: t, visit: t.newNumber(), clock: retrytest.NewClock(), link: w.back, to: w.origin}
}

// afterthoughts are what a service may answer when a step fails after its write, or by habit.
var afterthoughts = []answer{
	{429, false}, {429, true}, {429, true}, {401, false}, {401, false}, {403, false}, {403, true}, {403, true}, {503, false}, {500, false},
	{307, false}, {307, false}, {308, false}, {301, false}, {302, false}, {303, false},
}

// serve is the second service. It mostly passes the origin's last status on as its own.
func (w *world) serve(ctx context.Context, t *trial, m message) (a answer) {
	c := w.backClient(t)
	defer func() { t.note(c.visit, "answers", a) }()
	passed := message{key: m.key, condition: m.condition, later: m.later}
	if t.Hop == inboxed {
		passed.key = ""
	}
	err := c.call(ctx, passed)
	if a.status = http.StatusOK; err != nil {
		a.status = httpStatus(err)
	}
	switch {
	case t.inOutage() || t.random(3) > 0:
		return a
	case t.random(2) == 0:
		return t.anyClientError()
	}
	// A 302 or 303 after a failure would report a success.
	if other := afterthoughts[t.random(len(afterthoughts))]; err == nil || !other.dropsRequest() {
		return other
	}
	return a
}

func (w *world) forward(out http.ResponseWriter, r *http.Request, t *trial, m message) {
	c := w.backClient(t)
	m.visit, m.unseenCall = c.visit, 0
	if m.proxies++; m.proxies < t.Proxies {
		c.to = w.hop
	}
	p := httputil.ReverseProxy{Transport: c.transport(false, func() {}), ErrorLog: quiet, BufferPool: &buffers, Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "http", c.to.httpAddress
		r.Out.Header.Set(recordHeader, m.record())
		r.Out.Header.Del(uncountedHeader)
	}}
	if t.Front.Request == download {
		p.FlushInterval = -1 // or what comes before a cut would stay in a buffer
	}
	p.ServeHTTP(out, r.WithContext(c.withBudget(r.Context())))
}

var buffers = bufferPool{sync.Pool{New: func() any { return new([512]byte) }}}

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte  { return p.pool.Get().(*[512]byte)[:] }
func (p *bufferPool) Put(b []byte) { p.pool.Put((*[512]byte)(b)) }
