package outgoing

import (
	"errors"
	"net/http"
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
	latest     int    // those of them that the latest request made
	call       string // Request.Call
	last       error  // nil if the last send succeeded
	at         time.Time
	mayHaveRun bool
	committed  bool
	told       Signals // by the server, with the last send
	resent     bool    // not all of the sends were the loop's own
}

// maxPause is the longest pause within a run. A request that comes later is a
// new call, which is never refused.
const maxPause = time.Minute

// maxFirstPause is the longest that SDKs wait before a first retry. A server's word that it has used up its
// own retries is about one call, so it binds only a request that comes as soon as that.
const maxFirstPause = 2 * time.Second

// errReplyRejected is the failure of a success that the loop above sends again, as after a bad checksum.
var errReplyRejected = retry.Transient(errors.New("the server accepted the request, but the SDK did not accept its response"))

// runs holds the runs of one attempt, in two generations. The older is dropped
// only when all of it is past maxPause, and so can no longer be continued.
type runs struct {
	mu           sync.Mutex
	newer, older map[id]run
	since        time.Time // when newer was started
	closed       int       // the most sends among the failed runs that are no longer held
}

// minGeneration is the number of runs under which none is dropped.
const minGeneration = 1024

// Cost implements nest.AttemptMemo.
func (rs *runs) Cost() int {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return max(rs.closed, mostFailedSends(rs.newer), mostFailedSends(rs.older))
}

func mostFailedSends(runs map[id]run) (most int) {
	for _, r := range runs {
		most = max(most, r.cost())
	}
	return most
}

func (rs *runs) get(name id) run {
	if r, ok := rs.newer[name]; ok {
		return r
	}
	return rs.older[name]
}

func (rs *runs) put(name id, r run, now time.Time) {
	delete(rs.older, name)
	if rs.newer == nil || len(rs.newer) >= minGeneration && now.Sub(rs.since) > maxPause {
		rs.closed = max(rs.closed, mostFailedSends(rs.older))
		rs.older, rs.newer, rs.since = rs.newer, make(map[id]run), now
		delete(rs.older, name)
	}
	rs.newer[name] = r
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

func (c *call) runName() id {
	if c.Digest == nil {
		return idOf(c.name(), "")
	}
	return idOf(c.name(), c.Digest())
}

// latestRun returns the latest run of the same request, or the zero run.
func (c *call) latestRun() run {
	rs := c.runs()
	if rs == nil {
		return run{}
	}
	rs.mu.Lock()
	none := rs.newer == nil
	rs.mu.Unlock()
	if none {
		return run{} // and no digest is needed
	}
	name := c.runName()
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.get(name)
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
	case r.told.Exhausted && !r.told.Final && c.now().Sub(r.at) > max(maxFirstPause, retry.Classify(r.last).After):
		return nil
	}
	r.resent = r.resent || c.Resent
	if c.before = r; c.limits.Attempt == nil {
		return nil
	}

	// The loop's own limit is unknown, so it is not cut short in the op's first attempt.
	switch left := c.limits.Allowance(); {
	case r.committed:
		return r.refusal(retry.ErrNotRetryable, "the output of an earlier send has been committed")
	case r.told.Final:
		return r.refusal(retry.ErrUncertain, "the server says that a repeat could have its effect again")
	case r.told.Exhausted:
		return r.refusal(retry.ErrExhausted, "the server has used up its own retries")
	case c.noRetries:
		return r.refusal(retry.ErrSuppressed, "retries are switched off")
	case left.OneAttempt, c.limits.GivesWay(c.writer(), r.mayHaveRun), (left.Spent > 0 || r.resent) && r.sends >= left.Largest-left.Spent:
		c.store(r)
		return r.refusal(retry.ErrExhausted, "the enclosing call has no attempts left")
	}
	c.limits.CountAttempt()
	return nil
}

// mayBeRetried reports whether a request that follows failure could be a retry of it.
func mayBeRetried(failure error) bool {
	if status, ok := errors.AsType[*retry.StatusError](failure); ok && status.Code == http.StatusConflict {
		return true // many SDKs retry it, whatever the method
	}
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
	r := c.latestRun()
	c.before.sends = r.sends - r.latest
	c.before.resent = r.resent || c.sends > max(r.latest, 1) // a success does not report its re-sends
}

// extendRun adds c's sends to its run. E is its failure, or nil.
func (c *call) extendRun(e *retry.Error) {
	r := run{sends: c.before.sends + c.sends, latest: c.sends, call: c.Call, at: c.now(), resent: c.before.resent}
	switch {
	case e != nil:
		r.last, r.mayHaveRun, r.committed = e, c.before.mayHaveRun || e.Effect != retry.EffectNone, c.committed
		if c.last != nil {
			r.told, r.resent = c.last.Signals, r.resent || c.last.Resends > 0
		}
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
	if old := rs.get(name); old.sends >= r.sends && r.last != nil || old.call != r.call && r.last == nil {
		rs.closed = max(rs.closed, old.cost())
	}
	rs.put(name, r, c.now())
}
