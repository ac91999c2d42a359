package operate

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/dustin/go-humanize"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/retry/retry/durable/outbox"
)

// Visible spells out, as JSON would, each character that could steer a terminal,
// reorder a line or hide in it. So it also leaves a line of JSON meaning the same.
func Visible(text string) string {
	var out strings.Builder
	for _, r := range text { // invalid UTF-8 comes as U+FFFD
		switch {
		case r == '\n':
			out.WriteString(`\n`)
		case r == '\t':
			out.WriteString(`\t`)
		case r == '\u200c', r == '\u200d': // joiners, which Persian and emoji need
			out.WriteRune(r)
		case unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp):
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&out, `\u%04x`, unit)
			}
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Shorten cuts text to limit characters. It cuts the middle, because an error ends with its cause.
func Shorten(text string, limit int) string {
	runes := []rune(text)
	if len(runes) <= limit {
		return text
	}
	head := limit / 3
	return string(runes[:head]) + "…" + string(runes[len(runes)-(limit-head-1):])
}

// Payload returns stored JSON indented, with every digit and the order of its
// fields kept. What is damaged, or nested too deep to indent, stays on one line.
func Payload(stored []byte) string {
	if !shallow(stored) {
		return Visible(string(stored))
	}
	indented, err := jsontext.AppendFormat(nil, stored, jsontext.WithIndent("  "))
	if err != nil {
		return Visible(string(stored))
	}
	lines := strings.Split(string(indented), "\n")
	for i := range lines {
		lines[i] = Visible(lines[i])
	}
	return strings.Join(lines, "\n")
}

// shallow guards against indenting, whose cost is the size times the depth.
func shallow(stored []byte) bool {
	decoder := jsontext.NewDecoder(bytes.NewReader(stored))
	for decoder.StackDepth() <= 16 {
		if _, err := decoder.ReadToken(); err != nil {
			return true
		}
	}
	return false
}

// Span returns d in at most two units, such as "45s" or "2d4h".
func Span(d time.Duration) string {
	switch d = max(d, 0); {
	case d >= day:
		return strings.Replace(fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour), "d0h", "d", 1)
	case d >= time.Hour:
		return strings.Replace(fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute), "h0m", "h", 1)
	case d >= time.Minute:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d >= time.Second, d == 0:
		return fmt.Sprintf("%ds", d/time.Second)
	}
	return fmt.Sprintf("%dms", max(d.Milliseconds(), 1))
}

// Age is Span in whole seconds.
func Age(d time.Duration) string { return Span(d.Truncate(time.Second)) }

// Time returns t in UTC, to the second.
func Time(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

// Moment is Time, with the distance from now.
func Moment(t, now time.Time) string {
	switch d := now.Sub(t).Truncate(time.Second); {
	case d > 0:
		return Time(t) + " (" + Span(d) + " ago)"
	case d < 0:
		return Time(t) + " (in " + Span(-d) + ")"
	}
	return Time(t) + " (now)"
}

// Count returns a count such as "1,204" or "100,000+".
func Count(c outbox.Count) string {
	if c.More {
		return humanize.Comma(c.Count) + "+"
	}
	return humanize.Comma(c.Count)
}

// Several returns a number with the words that fit it, such as "1 key is" or "1,204 keys are".
func Several(n int64, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return humanize.Comma(n) + " " + many
}

// Capitalize is for our own sentences, which begin with an ASCII character.
func Capitalize(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

// either returns names with "or" between them.
func either[S ~string](names []S) string {
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i] = quote(string(name))
	}
	return strings.Join(texts, " or ")
}

var plainName = regexp.MustCompile(`^[\w@%+:./-]+$`)

// quote puts a name in quotes if it would otherwise hide a space, or run into the words around it.
func quote(name string) string {
	if plainName.MatchString(name) && !fieldName.MatchString(name) {
		return name
	}
	return strconv.Quote(name)
}
