package parity_test

import "net/http"

// A fault is what happens to one send of a call.
type fault struct {
	name  string
	stage stage
	only  version // empty for both
	// shared is set if the fault hits the connection, and so every request on it.
	shared bool
	// closes is set if the next send cannot use the connection.
	closes bool
	status int // of the answer, if that is the fault
}

func (f *fault) String() string { return f.name }

// A stage is how far a send has come when its fault strikes.
type stage int

const (
	dialling stage = iota
	picked         // the client has a connection, and has written nothing
	arrived        // the server has the headers
	applied        // the server has done what was asked
	replying       // the reply has begun
)

var (
	healthy = &fault{name: "no fault", stage: replying}

	refusedDial = &fault{name: "a refused dial", stage: dialling, shared: true, closes: true}

	goAwayAtPick = &fault{name: "GOAWAY before anything is written", stage: picked, only: http2Only, shared: true, closes: true}
	closedAtPick = &fault{name: "an idle close before anything is written", stage: picked, shared: true, closes: true}
	brokenAtPick = &fault{name: "a broken pipe on the first byte", stage: picked, only: http1Only, shared: true, closes: true}

	goAwayBelow   = &fault{name: "GOAWAY with a lower last stream", stage: arrived, only: http2Only, shared: true, closes: true}
	refusedStream = &fault{name: "REFUSED_STREAM", stage: arrived, only: http2Only}
	lostRequest   = &fault{name: "a reset before the effect", stage: arrived, shared: true, closes: true}
	silentBefore  = &fault{name: "a silent connection before the effect", stage: arrived, shared: true}
	throttled     = &fault{name: "429", stage: arrived, status: http.StatusTooManyRequests}
	hinted        = &fault{name: "429 with Retry-After", stage: arrived, status: http.StatusTooManyRequests}
	timedOut      = &fault{name: "408", stage: arrived, status: http.StatusRequestTimeout}
	unavailable   = &fault{name: "503", stage: arrived, status: http.StatusServiceUnavailable}

	lostReply     = &fault{name: "a close after the effect", stage: applied, shared: true, closes: true}
	silentAfter   = &fault{name: "a silent connection after the effect", stage: applied, shared: true}
	hung          = &fault{name: "no answer after the effect", stage: applied}
	internalError = &fault{name: "INTERNAL_ERROR after the effect", stage: applied, only: http2Only}
	protocolError = &fault{name: "PROTOCOL_ERROR after the effect", stage: applied, only: http2Only}
	serverError   = &fault{name: "500 after the effect", stage: applied, status: http.StatusInternalServerError}
	badGateway    = &fault{name: "502 after the effect", stage: applied, status: http.StatusBadGateway}
	lateGateway   = &fault{name: "504 after the effect", stage: applied, status: http.StatusGatewayTimeout}

	lastReply   = &fault{name: "a graceful shutdown that still answers", stage: replying, shared: true, closes: true}
	cutBody     = &fault{name: "a reset in the reply's body", stage: replying, shared: true, closes: true}
	stalledBody = &fault{name: "a silent connection in the reply's body", stage: replying, shared: true}
)

var faults = []*fault{
	refusedDial, goAwayAtPick, closedAtPick, brokenAtPick,
	goAwayBelow, refusedStream, lostRequest, silentBefore, throttled, hinted, timedOut, unavailable,
	lostReply, silentAfter, hung, internalError, protocolError, serverError, badGateway, lateGateway,
	lastReply, cutBody, stalledBody,
}
