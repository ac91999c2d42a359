package faults_test

import (
	"context"
	"io"
	"net/http"
	"time"

	"google.golang.org/grpc"
)

// The origin is the server whose effects are counted. It has nothing of ours in it, and it
// tells no lie: it never does the work and then gives a bare answer that says that it did not.

// A fault is how it treats one request.
type fault struct {
	acts bool
	answer
	manner manner
}

type manner string

const (
	answered    manner = ""
	early       manner = "before it has read the body"
	dropped     manner = "no reply"
	teased      manner = "a 1xx, and then no reply"
	silent      manner = "no reply until the caller has gone"
	late        manner = "silent, and only then the effect"
	truncated   manner = "the end of the reply is lost"
	stalled     manner = "the end of the reply never comes"
	tooLarge    manner = "the reply is too large" // for gRPC, grpc-gateway or Connect
	refusedLate manner = "a refusal after the reply has begun"
	corrected   manner = "a redirect to the same resource"
	anyStatus   manner = "any 4xx"
)

func does(status int, m manner) fault    { return fault{true, answer{status: status}, m} }
func doesNot(status int, m manner) fault { return fault{false, answer{status: status}, m} }

var (
	throttled = fault{answer: answer{429, true}}

	faults = []fault{
		doesNot(0, dropped), does(0, dropped), does(0, dropped), does(0, dropped), does(0, teased),
		doesNot(0, silent), does(0, silent), doesNot(0, late),
		does(200, truncated), does(200, truncated), doesNot(429, truncated), does(429, tooLarge),
		{true, answer{429, true}, refusedLate}, does(400, refusedLate),
		doesNot(503, answered), doesNot(503, answered), does(503, answered), does(504, answered), does(500, answered), does(499, answered),
		throttled, throttled, throttled, doesNot(429, answered), doesNot(429, early), {answer: answer{403, true}},
		doesNot(400, answered), doesNot(401, answered), doesNot(401, early), doesNot(409, answered),
		{manner: anyStatus}, {manner: anyStatus}, {manner: anyStatus},
		doesNot(301, answered), doesNot(302, answered), does(302, answered), does(303, answered), does(303, answered),
		doesNot(301, corrected), doesNot(302, corrected),
		doesNot(307, answered), doesNot(307, answered), doesNot(308, answered), doesNot(308, answered),
	}

	outages = []fault{
		doesNot(503, answered), doesNot(503, answered), doesNot(502, answered), doesNot(408, answered), doesNot(409, answered),
		throttled, {answer: answer{403, true}}, {answer: answer{413, true}}, doesNot(0, dropped), doesNot(0, dropped),
	}

	downloadFaults = []fault{
		does(200, truncated), does(200, truncated), does(200, truncated), does(200, truncated), does(200, truncated), does(200, truncated),
		doesNot(0, dropped), doesNot(0, silent), doesNot(503, answered), throttled, doesNot(307, answered),
	}
)

// nextFault draws one. Each trial has a rate of its own.
func (t *trial) nextFault(m message) (f fault) {
	defer func() { t.note(m.visit, "meets", f) }()
	switch {
	case t.inOutage():
		return t.Outage
	case t.random(100) >= t.faultPercent:
		return does(http.StatusOK, answered)
	case t.Front.Request == download && t.timesOutInBody() && t.random(20) == 0:
		return does(http.StatusOK, stalled)
	case t.Front.Request == download:
		return downloadFaults[t.random(len(downloadFaults))]
	}

	switch f = faults[t.random(len(faults))]; {
	case f.manner == anyStatus:
		f = fault{answer: t.anyClientError()}
		conflict := f.status == http.StatusConflict && t.Front.Request.method() != http.MethodPost // as good as a refusal
		f.acts = !f.refuses() && !conflict
	case f == doesNot(http.StatusFound, answered) && !t.lastCaller().Confirms:
		f.acts = true // only CheckWrite doubts it: to Check, a sign-in page is how frameworks report success
	}
	return f
}

// timesOutInBody reports whether the application's Transport has a timeout of its own.
func (t *trial) timesOutInBody() bool {
	return t.Timeout == attemptTimeout || t.Timeout == callTimeout && len(t.Front.attached()) == 0
}

// lastCaller returns the one that follows the origin's redirects.
func (t *trial) lastCaller() *caller {
	if t.Hop == direct || t.Hop == proxy {
		return &t.Front
	}
	return &t.Back
}

// keepSilent waits until the caller has given up.
func (t *trial) keepSilent(ctx context.Context, f fault, m message) {
	for ctx.Err() == nil {
		t.outlastCaller()
		select {
		case <-ctx.Done():
		case <-time.After(time.Second): // behind a proxy, the application may not have been waiting yet
		}
	}
	if f.manner == late {
		t.act(m)
	}
}

// outlastCaller brings about what ends the application's wait.
func (t *trial) outlastCaller() {
	switch {
	case t.Timeout == cancellation, t.over.Load():
		t.cancel()
	case t.Timeout == attemptTimeout, t.Timeout == opTimeout:
		t.clock.Advance(attemptTime)
	case t.Timeout == callTimeout:
		t.clock.Advance(callTime)
	}
}

func (w *world) originHTTP(out http.ResponseWriter, r *http.Request) {
	t, m := w.trialOf(r), messageOf(r)
	out = &redirectCounter{out, t, m}
	if t.arriveHTTP(r, m, true); t.isPage(r) {
		t.servePage(out, r)
		return
	}
	f := t.nextFault(m)
	if f.manner != early {
		t.readRequest(r, m)
	}
	if f.acts {
		if refusal := t.act(m); refusal != 0 {
			f = doesNot(refusal, answered)
		}
	}
	if t.Front.Request == download && f.status == http.StatusOK {
		t.serveFile(out, r, f)
		return
	}

	switch f.manner {
	case teased:
		out.WriteHeader(http.StatusEarlyHints)
		panic(http.ErrAbortHandler)
	case silent, late:
		t.keepSilent(r.Context(), f, m)
		panic(http.ErrAbortHandler)
	case truncated:
		out.Header().Set("Content-Length", "100")
		t.answerHTTP(out, r, f.answer)
		_ = http.NewResponseController(out).Flush()
		panic(http.ErrAbortHandler)
	case dropped:
		panic(http.ErrAbortHandler)
	case refusedLate:
		_, _ = io.WriteString(out, throttledMessage)
	case tooLarge:
		answerTooLarge(out, r)
	case corrected:
		out.Header().Set("Location", t.sameResource(r))
		fallthrough
	default:
		t.answerHTTP(out, r, f.answer)
	}
}

// answerTooLarge answers as connect-go does to a Connect client, and as grpc-gateway does to any other.
func answerTooLarge(out http.ResponseWriter, r *http.Request) {
	if out.Header().Set("Content-Type", "application/json"); r.Header.Get(connectHeader) == "" {
		out.Header().Set("Grpc-Metadata-Content-Type", "application/grpc")
	}
	out.WriteHeader(http.StatusTooManyRequests)
	_, _ = io.WriteString(out, `{"code":"resource_exhausted"}`)
}

func (w *world) originRPC(ctx context.Context, number int, m message, send func() error) error {
	t := w.trial(number)
	t.arrive(m, true)
	f := t.nextFault(m)
	if f.acts {
		t.act(m)
	}

	switch f.manner {
	case silent, late:
		t.keepSilent(ctx, f, m)
	case dropped, teased:
		from := w.front
		if m.visit > 0 {
			from = w.back
		}
		from.trap.Store(new(trap))
	case truncated:
		_ = send()
	case refusedLate:
		if t.random(2) == 0 {
			_ = send()
		} else {
			_ = grpc.SendHeader(ctx, nil)
		}
		return answerRPC(ctx, f.answer, nil)
	default:
		return answerRPC(ctx, f.answer, send)
	}
	return answerRPC(ctx, answer{status: http.StatusServiceUnavailable}, nil)
}
