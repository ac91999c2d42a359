// Package mask takes the secrets out of text that someone else wrote, such as an
// SDK's error, before the library quotes, logs or stores it.
//
// It goes by the text alone, since an error that was wrapped with %v has nothing else.
package mask

import "strings"

// hidden stands for what was taken out, as in url.URL.Redacted.
const hidden = "xxxxx"

// Text returns text with each URL cut to its scheme and host, and with "xxxxx" in
// place of the credentials of a DSN, the values of a query, the value of a name such
// as password or client_secret, and a token that its prefix or scheme gives away.
// All else is unchanged. It takes linear time.
func Text(text string) string {
	var out strings.Builder
	copied := 0
	for i := 0; i < len(text); {
		end := i + span(text[i:], isWordByte)
		if end == i {
			i += separator(text[i:])
			continue
		}
		w := word{before: text[:i], text: text[i:end], after: text[end:]}
		for _, rule := range rules {
			if with, rest, ok := rule(w); ok {
				out.WriteString(text[copied:i])
				out.WriteString(with)
				end = len(text) - len(rest)
				copied = end
				break
			}
		}
		i = end
	}
	if copied == 0 {
		return text
	}
	return out.String() + text[copied:]
}

// A word is a run of word bytes, with all the text on either side.
type word struct{ before, text, after string }

// Each rule knows one kind of secret by the word that it starts with. It returns what
// replaces the text from that word up to rest. To keep Text linear, a rule that
// declines may read only a bounded way ahead, or up to where it could next apply.
var rules = [...]func(word) (with, rest string, ok bool){
	absoluteURL, quotedURL, urlComplaint, setting, dsn, bearer, prefixedToken, privateKey,
}

// separator returns the length of what text starts with, which is no word. An escape
// such as \n or \u0026 counts whole, so that it does not join the word that follows.
func separator(text string) int {
	switch {
	case strings.HasPrefix(text, `\u00`) && len(text) >= len(`\u0026`):
		return len(`\u0026`)
	case hasPrefix(text, `\n`, `\r`, `\t`):
		return len(`\n`)
	}
	return 1
}

// opening returns the quotation mark that text starts with, or "". In text that
// was itself quoted, once or twice, the mark includes its backslashes.
func opening(text string) string {
	for _, mark := range [...]string{`"`, `\"`, `\\\"`, "'", "`"} {
		if strings.HasPrefix(text, mark) {
			return mark
		}
	}
	return ""
}

// closing returns where the quotation ends that mark opened just before text.
// One that was cut short ends with the text.
func closing(text, mark string) int {
	depth, slashes := len(mark)-1, 0
	for i := range len(text) {
		switch {
		case text[i] == '\\':
			slashes++
			continue
		case text[i] == mark[depth] && (slashes < depth || slashes%(2*depth+2) == depth):
			return i - min(slashes, depth)
		}
		slashes = 0
	}
	return len(text)
}

// bare returns the value that text starts with: all up to a space or a quotation
// mark, but for the punctuation of the sentence around it.
func bare(text string) string {
	return trimPunctuation(text[:span(text, isBareByte)])
}

func trimPunctuation(text string) string { return strings.TrimRight(text, `.,;:)]}>'\`+"`") }

// span returns how many of text's first bytes are in a class.
func span(text string, in func(byte) bool) int {
	for i := range len(text) {
		if !in(text[i]) {
			return i
		}
	}
	return len(text)
}

func hasPrefix(text string, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(text, prefix) {
			return true
		}
	}
	return false
}

func hasSuffix(text string, suffixes ...string) bool {
	for _, suffix := range suffixes {
		if strings.HasSuffix(text, suffix) {
			return true
		}
	}
	return false
}

func isDigit(c byte) bool    { return '0' <= c && c <= '9' }
func isLetter(c byte) bool   { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }
func isSpace(c byte) bool    { return c == ' ' }
func isWordByte(c byte) bool { return isLetter(c) || isDigit(c) || c == '_' || c == '-' }
func isBareByte(c byte) bool { return c > ' ' && c != '"' }

// isTokenByte reports whether c may be part of a bearer token, by RFC 6750.
func isTokenByte(c byte) bool { return isWordByte(c) || strings.IndexByte(".~+/=", c) >= 0 }
