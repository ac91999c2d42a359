package mask

import "strings"

// longestPassword is how far a rule looks ahead for the "@" that ends a password.
const longestPassword = 256

// absoluteURL cuts a URL of any scheme, whose slashes JSON may have escaped.
func absoluteURL(w word) (with, rest string, ok bool) {
	slashes := schemeEnd(w.after)
	if slashes == "" {
		return "", "", false
	}
	rest = w.after[len(slashes):]
	address := bare(rest)
	if strings.HasPrefix(rest[len(address):], "]") && strings.Count(address, "[") > strings.Count(address, "]") {
		address = rest[:len(address)+1] // the bracket of an IPv6 address is no punctuation
	}
	if mark := openedBy(w.before); mark != "" {
		ahead := rest[:min(len(rest), len(address)+longestPassword)]
		if strings.ContainsAny(address, "/?") || strings.Contains(ahead[:closing(ahead, mark)], "@") {
			address = rest[:closing(rest, mark)] // its password or path may hold a space
		}
	}
	return w.text + slashes + host(address), rest[len(address):], true
}

// schemeEnd returns the "://" that text starts with, as it is spelled there, or "".
func schemeEnd(text string) string {
	for _, slashes := range [...]string{"://", `:\/\/`, `:\\/\\/`} {
		if strings.HasPrefix(text, slashes) {
			return slashes
		}
	}
	return ""
}

// openedBy returns the quotation mark that text ends with, or "".
func openedBy(text string) string {
	for _, mark := range [...]string{`\\\"`, `\"`, `"`, "'", "`"} {
		if strings.HasSuffix(text, mark) {
			return mark
		}
	}
	return ""
}

// host returns the host and port of a URL, given all that follows its scheme.
// A password with a slash in it ends the authority early, and then what stands
// in the host's place is part of the credentials: in doubt, host hides it.
func host(address string) string {
	end := span(address, func(c byte) bool { return strings.IndexByte(`/?#;\`, c) < 0 })
	authority, doubt := address[:end], strings.Contains(address[end:], "@")
	hosts := authority[strings.LastIndexByte(authority, '@')+1:]
	for name := range strings.SplitSeq(hosts, ",") {
		if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, ']') {
			if !isNumber(name[colon+1:]) {
				return hidden
			}
			name = name[:colon]
		}
		if doubt && !isSurelyHost(name) || strings.ContainsAny(name, " =&") {
			return hidden
		}
	}
	return hosts
}

func isSurelyHost(name string) bool {
	return name == "localhost" || strings.Contains(name, ".") || strings.HasPrefix(name, "[")
}

func isNumber(text string) bool { return text != "" && span(text, isDigit) == len(text) }

// quotedURL hides what net/http and net/url quote as a URL, though it is relative or malformed.
func quotedURL(w word) (with, rest string, ok bool) {
	switch w.text {
	case "Get", "Head", "Post", "Put", "Patch", "Delete", "Options", "parse", "header":
	default:
		return "", "", false
	}
	mark, ref, rest := quotation(w.after)
	switch scheme := span(ref, isWordByte); {
	case ref == "", scheme > 0 && schemeEnd(ref[scheme:]) != "": // that one is absoluteURL's
	case w.text == "header":
		ok = strings.HasSuffix(w.before, "Location ")
	case w.text == "parse":
		ok = hasPrefix(strings.TrimPrefix(rest, mark), ": net/url: ", ": first path segment", ": missing protocol scheme", ": missing ']'",
			": invalid UR", ": invalid port", ": invalid host", ": invalid IP-literal", ": invalid character "+mark)
	default:
		ok = strings.HasPrefix(rest, mark+": ") && strings.ContainsAny(ref, "/?@#")
	}
	return w.text + " " + mark + hidden, rest, ok
}

// urlComplaint hides the piece of a URL that net/url objects to, which is often the start of a password.
func urlComplaint(w word) (with, rest string, ok bool) {
	isPort, isEscape := w.text == "port", w.text == "escape"
	if !isPort && !isEscape {
		return "", "", false
	}
	mark, piece, rest := quotation(w.after)
	ok = isPort && strings.HasPrefix(rest, mark+" after host") || isEscape && strings.HasSuffix(w.before, "invalid URL ")
	return w.text + " " + mark + hidden, rest, ok && piece != ""
}

// quotation reads a space and a quotation from the start of text. The rest starts with its closing mark.
func quotation(text string) (mark, quoted, rest string) {
	text, spaced := strings.CutPrefix(text, " ")
	if mark = opening(text); !spaced || mark == "" {
		return "", "", ""
	}
	text = text[len(mark):]
	end := closing(text, mark)
	return mark, text[:end], text[end:]
}

// dsn hides the password of an address with no scheme, such as ann:pw@tcp(db:3306)/shop.
func dsn(w word) (with, rest string, ok bool) {
	if !strings.HasPrefix(w.after, ":") {
		return "", "", false
	}
	ahead := w.after[:min(len(w.after), longestPassword)]
	ahead = ahead[:span(ahead, isBareByte)]
	at := strings.LastIndexByte(ahead, '@')
	if at <= 1 || strings.Contains(ahead[:at], "://") {
		return "", "", false
	}
	// What follows tells it from user:ann@example.com and nginx:1@sha256:0a1b.
	place := ahead[at+1:]
	place = place[span(place, func(c byte) bool { return isWordByte(c) || c == '.' }):]
	port, hasPort := strings.CutPrefix(place, ":")
	ok = hasPrefix(place, "(", "/") || hasPort && isNumber(port[:span(port, isWordByte)])
	return w.text + ":" + hidden, w.after[at:], ok
}
