package parity_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// An outcome has the records of one scenario, by the name of the client.
type outcome map[string][]*record

// A tally is the result of a run.
type tally struct {
	calls    int
	scores   map[string]*score // by client
	excused  map[[2]string]int // by client and exemption
	findings map[string]*finding
}

type score struct{ completed, safely, repeated int }

// A finding is the breaches that look alike.
type finding struct {
	breach breach
	count  int
	seed   uint64 // the lowest
	story  string // of that seed
}

func newTally() *tally {
	sum := &tally{scores: map[string]*score{}, excused: map[[2]string]int{}, findings: map[string]*finding{}}
	for _, c := range everyClient {
		sum.scores[c.name] = new(score)
	}
	return sum
}

func (sum *tally) add(s *scenario, o outcome) {
	for i := range s.calls {
		sum.calls++
		for _, c := range everyClient {
			r, score := o[c.name][i], sum.scores[c.name]
			score.repeated += max(r.effects-1, 0)
			if r.completed() {
				score.completed++
			}
			if r.completedSafely() {
				score.safely++
			}
			if c.ours {
				sum.judge(s, o, i, c.name)
			}
		}
	}
}

// judge counts a call of one of our clients at most once, however many peers it was lost to.
func (sum *tally) judge(s *scenario, o outcome, i int, name string) {
	if harm := o[name][i].harm(); harm != "" {
		sum.report(s, o, i, name, harm, "")
		return
	}
	var excuse string
	for _, rival := range s.rivals(name) {
		m := match{scenario: s, client: name, rival: rival, ours: o[name][i], theirs: o[rival][i]}
		if !m.lost() {
			continue
		}
		if excuse = m.excuse(); excuse == "" {
			sum.report(s, o, i, name, lostCall, " to "+rival)
			return
		}
	}
	if excuse != "" {
		sum.excused[[2]string{name, excuse}]++
	}
}

func (sum *tally) report(s *scenario, o outcome, i int, name string, b breach, detail string) {
	cause := string(s.pool)
	if f := o[name][0].lastFault(); f != healthy {
		cause = f.name
	}
	if i > 0 {
		cause += " (of another call)"
	}
	title := fmt.Sprintf("%s %s%s after %s", name, b, detail, cause)
	f := cmp.Or(sum.findings[title], &finding{breach: b, seed: s.seed})
	if f.count++; f.count == 1 || s.seed < f.seed {
		f.seed, f.story = s.seed, story(s, o, i)
	}
	sum.findings[title] = f
}

// story tells what each client made of one call.
func story(s *scenario, o outcome, i int) string {
	var b strings.Builder
	fmt.Fprintf(&b, "seed %d: %v\ncall %d: %v\n", s.seed, s, i, s.calls[i])
	for _, c := range everyClient {
		if records := o[c.name]; records != nil {
			fmt.Fprintf(&b, "  %-17s %v\n", c.name+":", records[i])
		}
	}
	fmt.Fprintf(&b, "to repeat it: go test ./internal/lab/parity -run Parity -v -seed %d -calls 1", s.seed)
	return b.String()
}

// breaches describes each finding, the most frequent first.
func (sum *tally) breaches() (all []string) {
	titles := slices.Sorted(maps.Keys(sum.findings))
	slices.SortStableFunc(titles, func(a, b string) int { return sum.findings[b].count - sum.findings[a].count })
	for _, title := range titles {
		f := sum.findings[title]
		all = append(all, fmt.Sprintf("%d × %s\n%s", f.count, title, f.story))
	}
	return all
}

// tables returns the scores and the exemptions, in Markdown.
func (sum *tally) tables() string {
	var b strings.Builder
	percent := func(n int) float64 { return 100 * float64(n) / float64(sum.calls) }
	fmt.Fprintf(&b, "| %d calls | Completed | Completed safely | Repeated effects |\n|---|--:|--:|--:|\n", sum.calls)
	for _, c := range everyClient {
		s := sum.scores[c.name]
		fmt.Fprintf(&b, "| %s | %.2f%% | %.2f%% | %d |\n", c.name, percent(s.completed), percent(s.safely), s.repeated)
	}
	b.WriteString("\n| Why a peer completed a call safely and ours did not | Transport | Guard |\n|---|--:|--:|\n")
	for _, e := range exemptions {
		fmt.Fprintf(&b, "| %s | %d | %d |\n", e.why, sum.excused[[2]string{transport.name, e.why}], sum.excused[[2]string{guard.name, e.why}])
	}
	return b.String()
}
