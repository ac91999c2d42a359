package parity_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A scenario is some traffic, the faults that it meets, and the settings of the clients.
//
// Every client must meet the same faults, or one would win by luck. So faults follow the sends of
// a call and not the clock, and only the first call has any. The others suffer from sharing its
// connection, and only by its first fault, since until then all clients have done the same.
type scenario struct {
	seed    uint64
	version version
	secure  bool
	pool    pool
	idle    int // connections that were opened beforehand
	calls   []*call

	attempts int
	options  []option
}

type version string

const (
	http1Only version = "HTTP/1.1"
	http2Only version = "HTTP/2"
)

// A pool is the state of the idle connections when the calls begin.
type pool string

const (
	cold   pool = "no idle connection"
	warm   pool = "idle connections"
	closed pool = "idle connections that the server has closed"
	stale  pool = "idle connections that the server has forgotten" // the first byte gets a reset
)

var pools = []pool{cold, warm, closed, stale}

// A kind is a sort of request.
type kind string

const (
	get         kind = "GET"
	head        kind = "HEAD"
	query       kind = "QUERY"
	put         kind = "PUT"
	remove      kind = "DELETE"
	keyedPost   kind = "keyed POST"
	keylessPost kind = "keyless POST"
	searchPost  kind = "POST that is declared idempotent"
	upgrade     kind = "upgrade"
)

var kinds = []kind{get, head, query, put, remove, keyedPost, keylessPost, searchPost, upgrade}

func (k kind) method() string {
	switch k {
	case keyedPost, keylessPost, searchPost:
		return http.MethodPost
	case upgrade:
		return http.MethodGet
	default:
		return string(k)
	}
}

// A call is one request of the caller's, and how the server treats it.
type call struct {
	index  int
	kind   kind
	start  time.Duration
	source source
	upload body
	reply  body

	think  time.Duration // before the server answers
	eager  bool          // the server refuses without reading the upload
	etag   bool
	ranges bool
	script []*fault // one for each send; after that the server is healthy
}

// dice make the choices of one scenario.
type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func draw(seed uint64) *scenario {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	s := &scenario{
		seed: seed, version: oneOf(d, http1Only, http2Only), secure: d.oneIn(8),
		pool: oneOf(d, cold, cold, warm, warm, warm, warm, closed, stale), attempts: oneOf(d, 1, 2, 3, 3, 3, 5),
	}
	for _, o := range options {
		if d.oneIn(5) {
			s.options = append(s.options, o)
		}
	}
	crowd := 1
	switch {
	case s.pool == stale && s.version == http1Only: // calls would race for the dead connections
	case d.oneIn(100):
		crowd = 24 // more than it takes to open a breaker
	case d.oneIn(6):
		crowd = 2 + d.IntN(3)
	}
	if s.pool != cold {
		if s.idle = 1; s.version == http1Only {
			s.idle = oneOf(d, 1, 1, 2, 5)
		}
	}
	for i := range crowd {
		s.calls = append(s.calls, s.drawCall(d, i, crowd > 1))
	}
	lead := s.calls[0]
	for range oneOf(d, 0, 1, 1, 1, 1, 2, 2, 3) {
		f := oneOf(d, faults...)
		for !s.allows(f) {
			f = oneOf(d, faults...)
		}
		lead.script = append(lead.script, f)
	}
	return s
}

func (s *scenario) drawCall(d dice, index int, inCrowd bool) *call {
	c := &call{
		index: index, kind: oneOf(d, append([]kind{get, get, keylessPost, keylessPost}, kinds...)...),
		start: 10 * latency, source: noBody, reply: drawBody(d, index),
		think: oneOf(d, 0, 0, slowAnswer), eager: d.oneIn(2), etag: !d.oneIn(3), ranges: !d.oneIn(3),
	}
	if index > 0 { // around the first call, and each at an instant of its own
		c.start = time.Duration(d.IntN(14))*latency + time.Duration(index)*time.Microsecond
		c.think = oneOf(d, 0, slowAnswer, 2*slowAnswer, 2*slowAnswer)
	}
	switch {
	case c.kind == upgrade && s.version == http2Only:
		c.kind = get
	case c.kind == searchPost && !s.has(idempotent):
		c.kind = keylessPost
	}
	if c.kind != get && c.kind != head && c.kind != upgrade && !d.oneIn(5) {
		c.source, c.upload = oneOf(d, inMemory, inMemory, reopened, seekable, oneShot), drawBody(d, index+1)
		// A client that buffers a slow upload sends it later, and so would miss the fault of another call.
		// A Transport reads a seekable one under a mutex, and fake time stands still while anyone waits for that.
		c.upload.slow = c.upload.slow && !inCrowd && (c.source == reopened || c.source == oneShot)
		c.upload.chunked = c.upload.chunked && c.source != inMemory
	}
	return c
}

// allows reports whether f, as the next fault of the first call, would strike every client alike.
func (s *scenario) allows(f *fault) bool {
	before := s.calls[0].script
	first, alone := len(before) == 0, len(s.calls) == 1
	switch {
	case f.only != "" && f.only != s.version, f.shared && !first && !alone:
		return false
	case f.shared && !alone && s.version == http2Only: // calls that dial together race for a connection
		return s.pool == warm
	case f == refusedDial: // only where every client has to dial
		return alone && (first && (s.pool == cold || s.pool == closed) || !first && s.idle <= 1 && before[len(before)-1].closes)
	case f == brokenAtPick: // only where net/http shows that nothing was written, so the request must fit its buffer
		return first && alone && s.pool == warm && len(s.calls[0].upload.encoded()) < 1000
	}
	return true
}

func (s *scenario) has(o option) bool { return slices.Contains(s.options, o) }

func (s *scenario) String() string {
	words := []string{string(s.version)}
	if s.secure {
		words[0] += " over TLS"
	}
	words = append(words, fmt.Sprintf("%s (%d)", s.pool, s.idle), fmt.Sprintf("MaxAttempts %d", s.attempts))
	for _, o := range s.options {
		words = append(words, string(o))
	}
	if len(s.calls) > 1 {
		words = append(words, fmt.Sprintf("%d calls at once, of which the first meets %q", len(s.calls), s.calls[0].script))
	}
	return strings.Join(words, ", ")
}

func (c *call) String() string {
	request := string(c.kind)
	if c.source != noBody {
		request += fmt.Sprintf(" of %v, %s", c.upload, c.source)
	}
	return fmt.Sprintf("%s; answered after %v with %v (ETag %t, ranges %t, eager refusals %t); faults %q",
		request, c.think, c.reply, c.etag, c.ranges, c.eager, c.script)
}
