package nest

import (
	"sync"
	"time"
)

// A Journal is what a call remembers, across its attempts, of the requests
// made beneath it. It is safe for concurrent use.
type Journal struct {
	mu         sync.Mutex
	keyExpires time.Time
	doubts     map[string]error  // by target: the failure that left a write's outcome unknown
	requests   map[string]string // by key: a digest of the request that carried it
	spent      map[string]bool   // the expiring keys whose writes did or may have taken effect
	last       error
}

// Journal returns the journal of the nearest call or, outside any call, of the
// nearest budget. It returns nil if there is neither.
func (s Scope) Journal() *Journal {
	switch {
	case s.Attempt != nil:
		return s.Attempt.call.lockedJournal()
	case s.budgets != nil:
		return &s.budgets.journal
	}
	return nil
}

// KeyJournal returns the journal of the outermost call whose key covers key,
// or nil if there is none.
func (s Scope) KeyJournal(key string) *Journal {
	var owner *Call
	for a := s.Attempt; a != nil; a = a.outer() {
		if covers(a.call.key, key) {
			owner = a.call
		}
	}
	if owner == nil {
		return nil
	}
	return owner.lockedJournal()
}

// KeyLife returns when the receiver forgets key, by what the calls that cover it
// know, or the zero time. Spent reports that a write under it may have taken effect.
func (s Scope) KeyLife(key string) (expires time.Time, spent bool) {
	for a := s.Attempt; a != nil; a = a.outer() {
		if covers(a.call.key, key) {
			expires = Earliest(expires, a.call.KeyExpires())
		}
	}
	if expires.IsZero() {
		return expires, false
	}
	j := s.KeyJournal(key)
	if j == nil { // its call has just returned
		return expires, false
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return expires, j.spent[key]
}

// SpendKey records that a write under key did or may have taken effect.
func (s Scope) SpendKey(key string) {
	j := s.KeyJournal(key)
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.spent == nil {
		j.spent = make(map[string]bool)
	}
	j.spent[key] = true
}

// ExpireKey records that the receiver forgets c's key at that time, or sooner.
func (c *Call) ExpireKey(at time.Time) { c.lockedJournal().expireKey(at) }

// KeyExpires returns the earliest time at which the receiver of c, or of a
// write beneath it, forgets its key; or the zero time.
func (c *Call) KeyExpires() time.Time {
	c.mu.Lock()
	j := c.journal
	c.mu.Unlock()
	if j == nil {
		return time.Time{}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.keyExpires
}

func (c *Call) lockedJournal() *Journal {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.openJournal()
}

func (c *Call) openJournal() *Journal {
	if c.journal == nil {
		c.journal = new(Journal)
	}
	return c.journal
}

// Bind ties key to the first digest given for it, and reports whether this is that digest.
func (j *Journal) Bind(key, digest string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if first, ok := j.requests[key]; ok {
		return first == digest
	}
	if j.requests == nil {
		j.requests = make(map[string]string)
	}
	j.requests[key] = digest
	return true
}

// AddDoubt records that a write to target failed with an unknown outcome.
func (j *Journal) AddDoubt(target string, failure error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.doubts == nil {
		j.doubts = make(map[string]error)
	}
	j.doubts[target] = failure
}

// Doubt returns the failure given to AddDoubt for target, or nil.
func (j *Journal) Doubt(target string) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.doubts[target]
}

// SetLast records how the latest request ended; nil is success.
func (j *Journal) SetLast(failure error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.last = failure
}

// Last returns what was last given to SetLast.
func (j *Journal) Last() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.last
}

func (j *Journal) expireKey(at time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.keyExpires = Earliest(j.keyExpires, at)
}

func (j *Journal) absolve() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.doubts, j.spent, j.keyExpires = nil, nil, time.Time{}
}

// Earliest returns the earlier of two times, where zero means never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
