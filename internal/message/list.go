package message

import (
	"fmt"
	"slices"
	"strings"
)

// A list keeps the few failures that a message quotes, and counts the rest.
// Up to maxQuoted are all quoted. Of more, only the first of each kind is.
type list struct {
	failures int
	all      []string // while there are few
	distinct []string
}

const andMore = "and %d more"

// isEarlierCount reports whether part is andMore in the message of a nested call.
func isEarlierCount(part string) bool {
	count, ok := strings.CutPrefix(part, "and ")
	return ok && strings.HasPrefix(strings.TrimLeft(count, "0123456789"), " more")
}

// add takes one masked line that tells of so many failures.
func (l *list) add(line string, failures int) {
	if line == "" {
		return
	}
	if !strings.Contains(line, "; ") {
		failures = 1 // a wrapper has summed them up
	}
	if l.failures += failures; l.failures <= maxQuoted {
		l.all = append(l.all, line)
	}
	if failures == 1 {
		l.addIfDistinct(line)
		return
	}
	for part := range strings.SplitSeq(line, "; ") {
		if !isEarlierCount(part) {
			l.addIfDistinct(part)
		}
	}
}

func (l *list) addIfDistinct(failure string) {
	kind := ending(failure)
	if len(l.distinct) < maxQuoted && !slices.ContainsFunc(l.distinct, func(other string) bool { return ending(other) == kind }) {
		l.distinct = append(l.distinct, failure)
	}
}

// ending returns what failed, without the "item 7: " that wrappers put before it. A JSON body counts whole.
func ending(failure string) string {
	prose, _, _ := strings.Cut(failure, "{")
	if at := strings.LastIndex(prose, ": "); at >= 0 {
		return failure[at+len(": "):]
	}
	return failure
}

// text returns the list in at most room bytes, and whether nothing was left out.
func (l *list) text(room int) (text string, whole bool) {
	quoted, more := l.all, ""
	if l.failures > maxQuoted {
		quoted = l.distinct
		more = "; " + fmt.Sprintf(andMore, l.failures-len(quoted))
	}
	longest := share(quoted, room-len(more)-len("; ")*(len(quoted)-1))
	parts := make([]string, len(quoted))
	for i, failure := range quoted {
		parts[i] = cut(failure, longest)
	}
	return strings.Join(parts, "; ") + more, more == "" && slices.Equal(parts, quoted)
}

// share returns the length to cut texts to, so that they fit in room. Short ones leave more to the others.
func share(texts []string, room int) int {
	shortFirst := slices.SortedFunc(slices.Values(texts), func(a, b string) int { return len(a) - len(b) })
	for i, text := range shortFirst {
		if each := room / (len(texts) - i); len(text) > each {
			return each
		}
		room -= len(text)
	}
	return maxMessage
}
