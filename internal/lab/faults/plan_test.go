package faults_test

import (
	"math/rand/v2"
	"net/http"
)

// A plan is what one call does, drawn at random.
type plan struct {
	Front    caller // the application
	Hop      hop
	Back     caller // the hop's own client, if there is a hop
	Proxies  int    // in a row, if the hop is a proxy
	Inbox    inboxPlan
	Download downloadPlan
	Timeout  timeout
	Outage   fault // if it is set, every request meets it, and the network is sound
	Mistake  mistake
}

// A caller is one tier's way of making its request.
type caller struct {
	Request  request
	Protocol protocol
	Ops      []op // outermost first
	Detached int  // how many of those do not pass their context on
	Decides  bool // the one that does not is a job queue's loop around Policy.Decide
	Adapter  adapter
	Attempts int     // of the Transport or the interceptors
	Loop     int     // the tries of an SDK's loop; 0 for no SDK
	Dialect  dialect // of the SDK's errors
	Budget   int     // 0 for none
	AddKey   bool
	Wrapper  wrapper
	Body     body
	Confirms bool // it asks CheckWrite, and not only Check
	Connect  bool // its HTTP requests are those of the Connect protocol
	Stream   bool // a gRPC server stream
}

type op struct {
	Kind     opKind
	Attempts int
}

type (
	request  string
	protocol string
	opKind   string
	adapter  string
	hop      string
	timeout  string
	mistake  string
)

const (
	read        request = "read"
	download    request = "download"
	put         request = "put"
	remove      request = "delete"
	conditional request = "conditional put"
	appending   request = "a put that appends"
	keyed       request = "keyed"
	madeUpKey   request = "keyed anew in each attempt"
	keyless     request = "keyless"

	http1, http2, gRPC protocol = "HTTP/1.1", "HTTP/2", "gRPC"

	idempotentOp, keyedOp, atMostOnceOp opKind = "idempotent", "keyed", "at most once"

	// What of ours a request passes through.
	transport    adapter = "Transport"
	newClient    adapter = "NewClient"
	guard        adapter = "Guard"
	interceptors adapter = "interceptors"
	noAdapter    adapter = "none"

	direct  hop = "direct"
	proxy   hop = "proxy"
	service hop = "service"
	gateway hop = "gateway" // a service that passes its caller's key to a Failover of two receivers
	inboxed hop = "inbox"   // a service whose own write has no key, behind a leased inbox

	// What ends the wait for a silent server.
	cancellation, attemptTimeout, opTimeout, callTimeout, clientTimeout timeout = "cancel", "attempt", "op attempt", "call", "client"

	// Mistakes show that the judge can fail. The run itself makes none.
	noMistake     mistake = ""
	misdeclared   mistake = "a keyless write is declared idempotent"
	noHandler     mistake = "a hop passes nothing on"
	anyPageWillDo mistake = "Check in place of CheckWrite"
	hiddenRepeat  mistake = "Base repeats a request out of sight"
	meddling      mistake = "Base alters bodies, and makes requests of its own"
	anyoneWillDo  mistake = "Account refuses nobody"
	bodyLeftOpen  mistake = "a response is not closed"
)

func (r request) isRead() bool { return r == read || r == download }

func (r request) method() string {
	switch r {
	case read, download:
		return http.MethodGet
	case put, conditional, appending:
		return http.MethodPut
	case remove:
		return http.MethodDelete
	default:
		return http.MethodPost
	}
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func oneIn(r *rand.Rand, n int) bool { return r.IntN(n) == 0 }

// draw returns a plan that lies within the promise. The request, the hop and a missing
// guard come first, so that those which few callers suit are no rarer for it.
func draw(r *rand.Rand) plan {
	what := pick(r, read, download, download, put, remove, conditional, appending, keyed, keyed, keyed, madeUpKey, keyless, keyless, keyless, keyless)
	via := pick(r, hopsFor(what)...)
	unguarded := via == direct && what != conditional && oneIn(r, 6)
	for {
		if p := drawPlan(r, what, via); p.Front.unguarded() == unguarded && p.possible() && p.unseeable() == "" {
			return p
		}
	}
}

func hopsFor(what request) []hop {
	switch what {
	case download, remove:
		return []hop{direct, proxy}
	case appending:
		return []hop{direct, service}
	case keyed:
		return []hop{direct, direct, proxy, service, gateway, inboxed}
	case keyless:
		return []hop{direct, direct, direct, direct, proxy, proxy, service, service, service, inboxed}
	default:
		return []hop{direct, direct, proxy, service}
	}
}

func drawPlan(r *rand.Rand, what request, via hop) plan {
	p := plan{Front: drawCaller(r, what), Hop: via, Timeout: pick(r, cancellation, attemptTimeout, attemptTimeout, opTimeout, callTimeout)}
	if oneIn(r, 100) {
		p.Timeout = clientTimeout // seldom, as it takes real time
	}
	if oneIn(r, 12) {
		p.Outage = pick(r, outages...)
	}
	if what == download {
		p.Download = drawDownload(r)
	}
	switch via {
	case proxy:
		p.Proxies = pick(r, 1, 1, 1, 2)
		if p.inOutage() {
			p.Proxies = 1 + r.IntN(4)
		}
		p.Back = caller{
			Request: what, Protocol: pick(r, http1, http2), Adapter: transport, Attempts: 1 + r.IntN(3),
			Budget: pick(r, 0, 0, 1, 2), Wrapper: drawWrapper(r),
		}
	case service, gateway:
		if what == appending {
			what = keyless
		}
		p.Back = drawCaller(r, what)
	case inboxed:
		p.Back, p.Inbox = drawCaller(r, keyless), drawInbox(r)
	case direct:
	}
	return p
}

func (p *plan) inOutage() bool { return p.Outage != fault{} }

func drawCaller(r *rand.Rand, what request) caller {
	c := caller{
		Request: what, Protocol: pick(r, http1, http1, http2, http2, gRPC, gRPC), Attempts: 1 + r.IntN(4), Loop: pick(r, 0, 0, 0, 0, 2, 3, 4),
		Budget: pick(r, 0, 0, 0, 0, 1, 2, 3, 5), AddKey: oneIn(r, 2), Confirms: !oneIn(r, 3), Connect: oneIn(r, 3), Stream: oneIn(r, 3),
		Wrapper: drawWrapper(r), Body: drawBody(r),
	}
	for range pick(r, 0, 0, 1, 1, 2, 2, 3) {
		c.Ops = append(c.Ops, op{pick(r, idempotentOp, keyedOp, atMostOnceOp), 1 + r.IntN(5)})
	}
	if len(c.Ops) > 0 && oneIn(r, 5) {
		c.Detached = 1 + r.IntN(len(c.Ops))
		c.Decides = c.Detached == 1 && oneIn(r, 3)
	}

	switch {
	case c.Protocol == gRPC:
		c.Adapter, c.Dialect = interceptors, pick(r, wrapping, opaque)
	case c.Loop == 0:
		c.Adapter = pick(r, transport, transport, transport, newClient, newClient, noAdapter)
	case oneIn(r, 3):
		c.Adapter, c.Dialect = noAdapter, pick(r, opaque, aws, aws, statusField, sqlPool)
	default:
		c.Adapter, c.Dialect = guard, pick(r, wrapping, opaque, aws, statusField)
	}
	switch {
	case c.Adapter == newClient:
		c.AddKey = false
	case c.plain():
		// net/http cannot repeat this body by itself, which nothing of ours would see.
		c.AddKey, c.Wrapper, c.Body = false, bare, buffered
	case c.unguarded():
		c.AddKey, c.Wrapper, c.Body = false, bare, replayable
	}
	if c.Adapter == noAdapter && c.Decides && len(c.Ops) == 1 {
		c.Budget = 0 // nothing of ours would spend it
	}
	return c
}
