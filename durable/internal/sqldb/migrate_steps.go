package sqldb

import (
	"context"
	"regexp"
	"strings"
)

// A step is a paragraph of a migration: one statement or more, up to a blank line.
type step struct{ name, sql string }

var notCode = regexp.MustCompile(`'[^']*'|--.*`)

// steps splits a script at the blank lines between its statements. It knows
// nothing of dollar quoting, triggers or /* comments */.
func steps(script string) (list []step) {
	var text string
	for paragraph := range strings.SplitAfterSeq(script, "\n\n") {
		text += paragraph
		switch code := strings.TrimSpace(notCode.ReplaceAllString(text, "")); {
		case code == "":
			text = ""
		case strings.HasSuffix(code, ";") && !strings.Contains(code, "'"):
			list, text = append(list, newStep(text)), ""
		}
	}
	if text != "" { // it lacks its semicolon
		list = append(list, newStep(text))
	}
	return list
}

// newStep names a step by its first words.
func newStep(sql string) step {
	words := strings.Fields(notCode.ReplaceAllString(sql, ""))
	return step{strings.TrimSuffix(strings.Join(words[:min(len(words), 3)], " "), ";"), strings.TrimSpace(sql)}
}

type progressKey struct{}

// WithProgress returns a context under which a migration of existing tables
// tells progress what it is about to do. It waits, with its locks, for each call.
func WithProgress(ctx context.Context, progress func(line string)) context.Context {
	return context.WithValue(ctx, progressKey{}, progress)
}

// Progress passes line to the function of WithProgress, if ctx has one.
func Progress(ctx context.Context, line string) {
	if progress, ok := ctx.Value(progressKey{}).(func(string)); ok {
		progress(line)
	}
}
