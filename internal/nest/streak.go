package nest

import "time"

// A Streak is a run of failed requests to one target within one attempt. It
// stands in for the call of a retry loop that is not ours.
type Streak struct {
	Count  int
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

// SetStreak replaces the run of failures to target, and charges it to a as one
// failed call. The zero Streak ends the run.
func (a *Attempt) SetStreak(target string, s Streak) {
	a.call.mu.Lock()
	defer a.call.mu.Unlock()
	if s.Count == 0 {
		if a.report != nil {
			delete(a.report.streaks, target)
		}
		return
	}
	r := a.openReport()
	if r.streaks == nil || len(r.streaks) >= maxStreaks {
		r.streaks = make(map[string]Streak)
	}
	r.streaks[target] = s
	r.Cost = max(r.Cost, s.Count)
	r.UsedUp = r.UsedUp || s.Count > 1
}
