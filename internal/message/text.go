package message

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/retry/retry/internal/mask"
)

// padding is what a line loses at its ends.
const padding = "; \t\r\n"

// clause returns text fit to be a short part of a message.
func clause(text string) string { return cut(oneLine(mask.Text(text)), maxClause) }

// cut returns text in at most room bytes, and ends it with "…" if it was longer.
// Mask it first: half of a secret may no longer look like one.
func cut(text string, room int) string {
	const ellipsis = "…"
	if len(text) <= room {
		return text
	}
	end := max(room-len(ellipsis), 0)
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + ellipsis
}

// oneLine keeps other people's text from breaking a log line or steering a terminal.
func oneLine(text string) string {
	var lines []string
	for line := range strings.Lines(text) {
		if line = strings.Trim(line, padding); line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.In(r, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
			return ' '
		}
		return r
	}, strings.Join(lines, "; "))
}

// textOf is err.Error(), even if that panics on a nil pointer.
func textOf(err error) (text string) {
	defer func() {
		if recover() != nil {
			text = fmt.Sprintf("a %T with a nil pointer", err)
		}
	}()
	return err.Error()
}
