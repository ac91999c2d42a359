package mask

import "strings"

// setting hides the value of a query's parameter, or of a name that suggests a
// secret: in JSON, in name=value text, in a header, or in a struct that fmt printed.
func setting(w word) (with, rest string, ok bool) {
	nameMark := opening(w.after)
	rest = w.after[len(nameMark):]
	rest = rest[span(rest, isSpace):]
	if !hasPrefix(rest, "=", ":") {
		return "", "", false
	}
	inQuery := strings.HasPrefix(w.after, "=") && hasSuffix(w.before, "?", "&", `\u0026`, "&amp;")
	if !inQuery && !isSecretName(w.text) {
		return "", "", false
	}
	sign, gap := rest[0], span(rest[1:], isSpace)
	rest = rest[1+gap:]
	// These may be prose, as in `read the token: EOF` and `secret "db-password": not found`.
	prose := sign == ':' && gap > 0

	var value string
	switch mark := opening(rest); {
	case strings.HasPrefix(w.after, "= "): // the value is empty
	case mark != "" && prose && nameMark == "" && w.text == "token": // a parser's
	case mark != "":
		rest = rest[len(mark):]
		value = rest[:closing(rest, mark)]
	case hasPrefix(rest, "[", "{"):
		value = rest[1:closingBracket(rest)]
		rest = rest[1:]
	case inQuery:
		value = trimPunctuation(rest[:span(rest, func(c byte) bool { return isBareByte(c) && c != '&' && c != '\\' })])
	case nameMark != "" && sign == ':':
		value = rest[:span(rest, isDigit)]
	case hasSuffix(w.text, "Authorization", "Cookie") && !strings.HasPrefix(rest, hidden):
		value = trimPunctuation(rest[:span(rest, func(c byte) bool { return c >= ' ' })])
	case prose:
		if looksRandom(rest) {
			value = bare(rest)
		}
	case strings.HasSuffix(w.before, ";"): // in a connection string, a value may hold spaces
		value = trimPunctuation(rest[:span(rest, func(c byte) bool { return c >= ' ' && c != ';' && c != '"' })])
	default:
		value = bare(rest[:nextSetting(rest)])
	}
	return w.text + w.after[:len(w.after)-len(rest)] + hidden, rest[len(value):], value != ""
}

func isSecretName(name string) bool {
	name = strings.ToLower(strings.Map(func(r rune) rune {
		if r == '_' || r == '-' {
			return -1
		}
		return r
	}, name))
	switch name {
	case "pass", "sig", "cvc", "cvv":
		return true
	}
	return hasSuffix(name, "password", "passwd", "pwd", "passphrase", "secret", "token", "signature",
		"credential", "credentials", "authorization", "cookie", "sessionid", "clientassertion",
		"apikey", "accesskey", "secretkey", "privatekey", "accountkey", "signingkey", "subscriptionkey")
}

// nextSetting returns where a bare value ends at the latest: at a space, or before the next name=.
func nextSetting(text string) int {
	for i := range len(text) {
		if !isBareByte(text[i]) {
			return i
		}
		if after := text[i+1:]; strings.IndexByte("&;,", text[i]) >= 0 && strings.HasPrefix(after[span(after, isWordByte):], "=") {
			return i
		}
	}
	return len(text)
}

// closingBracket returns where the bracket that text starts with is closed, or the end of text.
func closingBracket(text string) int {
	for i, depth := 0, 0; i < len(text); i++ {
		switch mark := opening(text[i:]); {
		case strings.HasSuffix(mark, `"`):
			i += len(mark)
			i += closing(text[i:], mark) + len(mark) - 1
		case text[i] == '[' || text[i] == '{':
			depth++
		case text[i] == ']' || text[i] == '}':
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return len(text)
}
