package adapter

import (
	"errors"
	"sync"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/nest"
)

// A retry loop that is not ours shows only as one request after another. This
// file counts them as one call, so that the loop does not multiply our limits.

// A run is the sends of one request that follow one another, within one attempt of an op.
type run struct {
	sends      int
	call       string // Request.Call
	last       error  // nil if the last send succeeded
	at         time.Time
	mayHaveRun bool
	exhausted  bool // the server has used up its own retries
	resent     bool // not all of the sends were the loop's own
}

// maxPause is the longest pause within a run. A request that comes later is a
// new call, which is never refused.
const maxPause = time.Minute

// errReplyRejected is the failure of a success that the loop above sends again, as after a bad checksum.
var errReplyRejected = retry.Transient(errors.New("the server accepted the request, but the SDK did not accept its response"))

// runs holds the runs of one attempt.
type runs struct {
	mu     sync.Mutex
	open   recent[run]
	closed int // the most sends among the failed runs that are no longer in open
}

// Cost implements nest.AttemptMemo.
func (rs *runs) Cost() int {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return max(rs.closed, mostFailedSends(rs.open.newer), mostFailedSends(rs.open.older))
}

func mostFailedSends(runs map[string]run) (most int) {
	for _, r := range runs {
		most = max(most, r.cost())
	}
	return most
}

// cost is nothing for a run that has recovered.
func (r run) cost() int {
	if r.last == nil {
		return 0
	}
	return r.sends
}

// runs returns nil where there is neither an op nor a budget to count for.
func (c *call) runs() *runs {
	rs, _ := c.limits.Memo(func() nest.AttemptMemo { return new(runs) }).(*runs)
	return rs
}

func (c *call) runName() string {
	if c.Digest == nil {
		return c.name()
	}
	return c.name() + " " + c.Digest()
}

// latestRun returns the latest run of the same request, or the zero run.
func (c *call) latestRun() run {
	rs := c.runs()
	if rs == nil {
		return run{}
	}
	rs.mu.Lock()
	none := rs.open.empty()
	rs.mu.Unlock()
	if none {
		return run{} // and no digest is needed
	}
	name := c.runName()
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r, _ := rs.open.get(name)
	return r
}

// admitToRun finds the run that c continues, and refuses c if that has had its share.
func (c *call) admitToRun() *Ending {
	r := c.latestRun()
	switch sameCall := c.Call != "" && c.Call == r.call; {
	case r.sends == 0 || c.now().Sub(r.at) > maxPause:
		return nil
	case sameCall && r.last == nil:
		r.last, r.mayHaveRun = errReplyRejected, true
	case sameCall: // the SDK knows more than the status: AWS throttles with 400
		r.last = retry.After(r.last, 0)
	case r.last == nil || !mayBeRetried(r.last):
		return nil
	}
	if c.before = r; c.limits.Attempt == nil {
		return nil
	}

	// The loop's own limit is unknown, so it is not cut short in the op's first attempt.
	switch left := c.limits.Allowance(); {
	case r.exhausted:
		return r.refusal(retry.ErrExhausted, "the server has used up its own retries")
	case c.noRetries:
		return r.refusal(retry.ErrSuppressed, "retries are switched off")
	case left.NoRetries, (left.Spent > 0 || r.resent) && r.sends >= left.Largest-left.Spent:
		c.store(r)
		return r.refusal(retry.ErrExhausted, "the enclosing call has no attempts left")
	}
	return nil
}

// mayBeRetried reports whether a request that follows failure could be a retry of it.
func mayBeRetried(failure error) bool {
	v := retry.Classify(failure)
	return v.Effect != retry.EffectNone || v.Class == retry.ClassTransient || v.Class == retry.ClassThrottled
}

func (r run) refusal(reason error, why string) *Ending {
	end := &Ending{Reason: reason, Why: "not sent: " + why, Last: retry.Failure{Err: r.last}, Effect: retry.EffectNone}
	if r.mayHaveRun {
		end.Effect = retry.EffectUnknown
	}
	return end
}

// reopenRun takes c's sends back out of their run, so that they can be added again as a
// failure. That can happen twice: a redirect's body is cut off, and then its target fails.
func (c *call) reopenRun() {
	c.before.sends = max(c.latestRun().sends-c.sends, 0)
}

// extendRun adds c's sends to its run. E is its failure, or nil.
func (c *call) extendRun(e *retry.Error) {
	r := run{sends: c.before.sends + c.sends, call: c.Call, at: c.now()}
	switch {
	case e != nil:
		r.last, r.mayHaveRun = e, c.before.mayHaveRun || e.Effect != retry.EffectNone
		r.exhausted = c.last != nil && c.last.Exhausted
		r.resent = c.before.resent || c.last != nil && c.last.Resends > 0
	case c.before.sends > 0 && c.limits.Attempt != nil:
		c.limits.Attempt.Tell(&nest.Evidence{LastCount: r.sends})
	case c.Call == "" && c.latestRun().sends == 0:
		return // a plain success leaves nothing to remember
	}
	c.store(r)
}

func (c *call) store(r run) {
	rs := c.runs()
	if rs == nil {
		return
	}
	name := c.runName()
	rs.mu.Lock()
	defer rs.mu.Unlock()
	// A failed run that r does not continue stays charged to the op.
	if old, _ := rs.open.get(name); old.sends >= r.sends && r.last != nil || old.call != r.call && r.last == nil {
		rs.closed = max(rs.closed, old.cost())
	}
	rs.closed = max(rs.closed, mostFailedSends(rs.open.put(name, r)))
}
