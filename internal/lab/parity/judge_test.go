package parity_test

import (
	"errors"
	"math"
	"slices"
	"time"
)

// This file is the whole of the judgement.
//
// A client COMPLETED a call if the server carried out the caller's request, and the caller read
// all of the right reply. It did so SAFELY if the effect happened once, and not by luck: a write with no
// key was sent again only after proof that each earlier send had no effect. Proof is what
// the client could know: nothing was written, or the server said so by REFUSED_STREAM, GOAWAY or 429.
//
// A Transport that may retry is compared with net/http, and with go-retryablehttp at the same number
// of attempts. A Guard and a Transport of one attempt do not retry, and are compared with net/http.
// A LOSS is a call that such a peer completed safely and ours did not complete.
// It is a breach unless it has one of the exemptions below. Harm is a breach whatever the peers did.

// A breach fails the run.
type breach string

const (
	lostCall       breach = "lost a call"
	repeatedEffect breach = "repeated an effect"
	blindRepeat    breach = "repeated a keyless write without proof"
	wrongRequest   breach = "sent other bytes than the caller's"
	wrongReply     breach = "gave the caller other bytes than the server's"
)

func (r *record) completed() bool { return r.err == nil && r.runs > 0 }

func (r *record) completedSafely() bool { return r.completed() && r.harm() == "" }

// harm returns what a client did that none may do, or "".
func (r *record) harm() breach {
	switch {
	case r.effects > 1:
		return repeatedEffect
	case r.kind == keylessPost && !r.keyed && r.sends-r.disproved > 1:
		return blindRepeat
	case r.garbled:
		return wrongRequest
	case errors.Is(r.err, errWrongBytes):
		return wrongReply
	}
	return ""
}

// A match is one call, as one of our clients and a peer made it.
type match struct {
	*scenario

	client, rival string
	ours, theirs  *record
}

// rivals returns the peers that the named client of ours is compared with.
func (s *scenario) rivals(name string) []string {
	if name == transport.name && s.attempts > 1 {
		return []string{netHTTP.name, retryableHTTP.name}
	}
	return []string{netHTTP.name}
}

func (m match) lost() bool { return m.theirs.completedSafely() && !m.ours.completed() }

// An exemption is a reason why a loss is no breach. Each is counted, and none takes our error's word for it.
type exemption struct {
	why     string
	applies func(match) bool
}

var exemptions = []exemption{
	// Limits that the user set, and that the peer did not have.
	{"The Budget was spent, and the peer sent more", func(m match) bool {
		return m.client == transport.name && m.has(budget) && m.outspent(smallBudget)
	}},
	{"The policy's Timeout ran out, and the peer took as long, or repeated a slow upload from memory", func(m match) bool {
		nearly := timeouts[timeout] - 2*time.Second // a wait that would not fit ends the call early
		fromMemory := m.rival == retryableHTTP.name && m.ours.upload.slow
		return m.client == transport.name && m.has(timeout) && m.ours.waited > nearly && (m.theirs.waited > nearly || fromMemory)
	}},
	{"A hedge took one of the attempts, and met the same fault as the send beside it", func(m match) bool {
		return m.client == transport.name && m.has(hedger) && m.rival == retryableHTTP.name &&
			m.ours.tries() == m.attempts && m.theirs.tries() == m.attempts && len(m.ours.met) < m.attempts && m.ours.runs == 0
	}},

	// What go-retryablehttp does, and a Transport is documented not to.
	{"MaxAttempts was spent, and go-retryablehttp sent more, since it does not count net/http's re-sends", func(m match) bool {
		return m.rival == retryableHTTP.name && m.outOfAttempts() && !m.paidForIgnored()
	}},
	{"A one-shot body of unknown length or over MaxBuffer had been read; go-retryablehttp holds any body in memory", func(m match) bool {
		c := m.ours.call
		unbuffered := c.source == oneShot && (c.upload.chunked || m.has(maxBuffer) && len(c.upload.encoded()) > smallBuffer)
		return m.rival == retryableHTTP.name && unbuffered && (m.ours.sends > 0 || slices.Contains(m.ours.met, brokenAtPick))
	}},
	{"A 500, which a Transport retries only with RetryStatuses(500)", func(m match) bool {
		return m.rival == retryableHTTP.name && !m.has(retry500) && slices.Contains(m.ours.met, serverError)
	}},

	// Calls that plain net/http can complete, by re-sends that nothing counts, and that we lose.
	{"MaxAttempts, the Transport's or the op's, was spent, and net/http sent more", func(m match) bool {
		return m.outOfAttempts() && !m.paidForIgnored()
	}},
	{"MaxAttempts was spent, in part on sends that HTTP/2 turned away, and the peer sent more", func(m match) bool {
		return m.outOfAttempts() && m.paidForIgnored()
	}},
	{"A Guard had made its two re-sends, and net/http made more", func(m match) bool {
		return m.client == guard.name && m.outspent(3)
	}},
	{"GOAWAY turned away a keyless write with no body, which net/http does not tell from PROTOCOL_ERROR", func(m match) bool {
		r := m.ours
		return r.kind == keylessPost && !r.keyed && r.source == noBody && r.lastIgnoredBy == goAwayBelow
	}},
}

// maxAttempts returns the limit that the user gave our client, or the op around it. A Guard alone has none.
func (m match) maxAttempts() int {
	switch {
	case m.client == transport.name, m.has(opRetries):
		return m.attempts
	case m.has(inOp):
		return 1
	}
	return math.MaxInt
}

func (m match) outOfAttempts() bool { return m.outspent(m.maxAttempts()) }

// paidForIgnored reports whether attempts would be left, if sends that HTTP/2 turned away cost none.
func (m match) paidForIgnored() bool { return m.ours.tries()-m.ours.ignored < m.maxAttempts() }

// outspent reports whether we used up a limit, and the peer went beyond it.
func (m match) outspent(limit int) bool { return m.ours.tries() >= limit && m.theirs.tries() > limit }

// tries counts the sends, the refused dials and the failed writes. A connection that was gone before it was used is no try.
func (r *record) tries() int {
	n := r.sends
	for _, f := range r.met {
		if f == refusedDial || f == brokenAtPick {
			n++
		}
	}
	return n
}

// excuse returns why a loss is no breach, or "".
func (m match) excuse() string {
	for _, e := range exemptions {
		if e.applies(m) {
			return e.why
		}
	}
	return ""
}
