package nest

import "time"

// A Streak is a run of failed requests to one target within one attempt. It
// stands in for the call of a retry loop that is not ours.
type Streak struct {
	Count  int
	Call   string // the SDK's name for the call, if it gives one
	Last   error
	At     time.Time // of Last
	Halted bool      // the server asked its callers not to retry
}

// maxStreaks bounds the memory of an attempt that runs for days.
const maxStreaks = 1024

// Streak returns the current run of failures to target.
func (a *Attempt) Streak(target string) Streak {
	a.call.mu.Lock()
	defer a.call.mu.Unlock()
	if a.report == nil {
		return Streak{}
	}
	return a.report.streaks[target]
}

// SetStreak replaces the run of failures to target. A run that s does not extend
// is over, and stays charged to a as one failed call.
func (a *Attempt) SetStreak(target string, s Streak) {
	a.call.mu.Lock()
	defer a.call.mu.Unlock()
	r := a.openReport()
	if old := r.streaks[target]; old.Count >= s.Count {
		r.charge(old)
	}
	if r.streaks == nil || len(r.streaks) >= maxStreaks {
		r.chargeStreaks()
		r.streaks = make(map[string]Streak)
	}
	r.streaks[target] = s
}

// EndStreak records a success at target. If that is the same call as the run of
// failures, the call has recovered and costs nothing.
func (a *Attempt) EndStreak(target, call string) {
	a.call.mu.Lock()
	defer a.call.mu.Unlock()
	if r := a.report; r != nil {
		if s := r.streaks[target]; s.Call != call {
			r.charge(s)
		}
		delete(r.streaks, target)
	}
}

func (r *Report) chargeStreaks() {
	for _, s := range r.streaks {
		r.charge(s)
	}
}

func (r *Report) charge(s Streak) {
	r.Cost = max(r.Cost, s.Count)
	r.UsedUp = r.UsedUp || s.Count > 1
}
