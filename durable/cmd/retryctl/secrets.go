package main

import (
	"os"
	"regexp"
	"strconv"
	"strings"
)

// connectionString matches what may be one, in any driver's spelling. A badly
// written password has no sure end, so no part of such a text is ever printed.
var connectionString = regexp.MustCompile(`(?is)` + strings.Join([]string{
	`\w\s*=\s*[^=\s]`,               // Pwd=secret, but not the end of base64
	`[:/].*@`,                       // user:secret@host
	`://[^/\[]*:\d*[^\d/]`,          // the same, cut short
	`(pass|pwd|secret)\w*["']?\s*:`, // JSON or YAML
	`(:[^:]+){4}`,                   // a line of .pgpass
}, "|"))

// secrets finds, in a message, the arguments that may hold a password.
type secrets struct {
	pattern *regexp.Regexp // nil if there are none
}

// secretsIn takes a command line. Any argument may be a connection string that slipped.
func secretsIn(args []string) secrets {
	var texts []string
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "RETRYCTL_") {
			texts = append(texts, value)
		}
	}
	for _, arg := range args {
		flag, value, _ := strings.Cut(arg, "=")
		texts = append(texts, arg, flag, value)
	}
	var spellings []string
	for _, text := range texts {
		if text = strings.TrimSpace(text); connectionString.MatchString(text) {
			valid := string([]rune(text)) // as the parser passes it on
			spellings = append(spellings, regexp.QuoteMeta(valid), inQuotes(valid), inQuotes(text))
		}
	}
	if spellings == nil {
		return secrets{}
	}
	pattern := regexp.MustCompile("(?i)" + strings.Join(spellings, "|")) // they are quoted, and valid UTF-8
	pattern.Longest()
	return secrets{pattern}
}

// inQuotes returns a pattern for what %q makes of text.
func inQuotes(text string) string {
	quoted := strconv.Quote(text)
	return regexp.QuoteMeta(quoted[1 : len(quoted)-1])
}

func (s secrets) hide(message string) string {
	if s.pattern == nil {
		return message
	}
	return s.pattern.ReplaceAllLiteralString(message, "(hidden, as it may hold a password)")
}
