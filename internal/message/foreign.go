package message

import (
	"cmp"
	"strings"
	"unicode"

	"github.com/retry/retry/internal/mask"
)

// readForeign returns the masked text of someone else's error, and how many failures it holds.
// The messages of nested calls are already in that text, so one pass takes their own words out.
func (q *quoter) readForeign(err error) (text string, failures int) {
	e := editor{rest: textOf(err)}
	for _, link := range q.appendCalls(nil, err) {
		c := q.Call(link)
		speaker := q.speaker(c)
		var why, advice string
		if link == q.explains { //nolint:errorlint // the very same
			q.explains = nil
		} else if Failure(speaker.Err) != nil {
			why = q.why(speaker)
		}
		if advice = q.advice(speaker); advice != "" {
			advice = "; " + advice
		}
		e.dropOpening(cmp.Or(oneLine(c.Name), q.why(speaker)))
		e.drop(why, advice)
	}
	return mask.Text(strings.TrimRight(e.done.String()+e.rest, padding)), q.count(err)
}

// appendCalls appends the outermost calls in err, in order.
func (r *Reader) appendCalls(calls []error, err error) []error {
	for ; err != nil; err = r.Chain.Next(err) {
		if r.Call(err) != nil {
			return append(calls, err)
		}
		for _, part := range partsOf(err) {
			calls = r.appendCalls(calls, part)
		}
	}
	return calls
}

// An editor goes once through a text that holds messages.
type editor struct {
	done strings.Builder
	rest string
}

// dropOpening goes on to the next message, and takes out its opening. In the middle of a
// sentence, as in "will not retry: disk full", it is one only if the call's first words follow.
func (e *editor) dropOpening(first string) {
	for {
		before, rest, found := strings.Cut(e.rest, opening)
		e.done.WriteString(before)
		e.rest = rest
		words := strings.TrimSuffix(before, " ")
		inSentence := strings.TrimRightFunc(words, unicode.IsLetter) != words
		if !found || !inSentence || strings.HasPrefix(rest, first) {
			return
		}
		e.done.WriteString(opening)
	}
}

// drop takes why and advice out of that message, as far as they are there.
func (e *editor) drop(why, advice string) {
	for _, words := range [...]string{why, advice} {
		message, _, _ := strings.Cut(e.rest[:min(len(e.rest), maxEscaped)], "\n")
		if at := strings.Index(message, words); at >= 0 {
			e.done.WriteString(e.rest[:at])
			e.rest = e.rest[at+len(words):]
		}
	}
}

// maxEscaped is how far a message reaches in a wrapper's text, which may have it in quotes.
const maxEscaped = 2 * maxMessage
