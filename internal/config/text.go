package config

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// parseEntries gives each name the words that follow it, up to the next name.
func parseEntries(text string) ([]entry, error) {
	words, err := splitWords(text)
	if err != nil {
		return nil, err
	}
	if len(words) == 1 && words[0].quoted && !words[0].name {
		return parseEntries(words[0].text) // a shell or an env file has left the quotes on
	}

	var entries []entry
	for len(words) > 0 {
		name := words[0]
		if !name.name {
			return nil, fmt.Errorf("%.40q has no value; write each setting as name=value", name.text)
		}
		var values []string
		for words = words[1:]; len(words) > 0 && !words[0].name; words = words[1:] {
			values = append(values, words[0].text)
		}
		e := entry{name: name.text}
		if len(values) == 1 {
			e.value = values[0]
		} else if len(values) > 1 {
			e.value = values
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// A word is a name or a value, without its quotes.
type word struct {
	text   string
	quoted bool
	name   bool // "=" or ":" follows it
}

func splitWords(text string) ([]word, error) {
	var words []word
	for {
		if len(words) > 0 {
			text = strings.TrimLeft(text, ";")
		}
		if text = strings.TrimLeftFunc(text, func(r rune) bool { return r != ';' && separates(r) }); text == "" {
			return words, nil
		}
		first, size := utf8.DecodeRuneInString(text)
		switch closer := closerOf(first); {
		case first == '#':
			_, text = cutLine(text)
		case first == ';':
			line, rest := cutLine(text)
			if strings.TrimFunc(line, separates) != "" {
				return nil, fmt.Errorf("%.40q may be a comment or a setting; start a comment with #, or remove the semicolon", line)
			}
			text = rest
		case assigns(first):
			if len(words) == 0 || words[len(words)-1].name {
				return nil, fmt.Errorf("%.40q%s has no name before it", text, afterLastName(words))
			}
			words[len(words)-1].name, text = true, text[size:]
		case closer != "":
			inside, rest, closed := strings.Cut(text[size:], closer)
			if !closed {
				return nil, fmt.Errorf("%.40q%s has no closing %s", text, afterLastName(words), closer)
			}
			words, text = append(words, word{text: inside, quoted: true}), rest
		default:
			rest := strings.TrimLeftFunc(text, func(r rune) bool { return !endsWord(r) })
			words, text = append(words, word{text: text[:len(text)-len(rest)]}), rest
		}
	}
}

// cutLine cuts text where its first line ends.
func cutLine(text string) (line, rest string) {
	if end := strings.IndexAny(text, "\r\n"); end >= 0 {
		return text[:end], text[end:]
	}
	return text, ""
}

// afterLastName says where in a text the words have got to, for a message.
func afterLastName(words []word) string {
	for _, w := range slices.Backward(words) {
		if w.name {
			return fmt.Sprintf(", after %.40q,", w.text)
		}
	}
	return ""
}

func separates(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }
func assigns(r rune) bool   { return r == '=' || r == ':' }
func endsWord(r rune) bool  { return separates(r) || assigns(r) }

// closerOf returns what closes the quote or bracket r, or "" if r is none.
func closerOf(r rune) string {
	return map[rune]string{'"': `"`, '\'': "'", '“': "”", '‘': "’", '[': "]", '{': "}"}[r]
}

// wordFor returns a valid value as splitWords reads it back.
func wordFor(value any) string {
	text, list := asWritten(value)
	first, _ := utf8.DecodeRuneInString(text)
	if text == "" {
		return "[]"
	}
	if first == '#' || closerOf(first) != "" || !list && strings.ContainsFunc(text, endsWord) {
		return `"` + text + `"`
	}
	return text
}
