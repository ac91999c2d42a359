// Package report runs the lab's experiments in virtual time, and writes their
// results into the manual.
package report

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
)

// Main runs a command as a test and exits, because only a test can use
// testing/synctest.
func Main(name string, command func(*testing.T)) {
	everything := func(string, string) (bool, error) { return true, nil }
	testing.Main(everything, []testing.InternalTest{{Name: name, F: command}}, nil, nil)
}

// Virtual returns the result of an experiment run in virtual time, where waits
// are exact and cost nothing.
func Virtual[T any](t *testing.T, experiment func() T) (result T) {
	t.Helper()
	synctest.Test(t, func(*testing.T) { result = experiment() })
	return result
}

// Table returns a Markdown table whose first row is its heading.
func Table(rows [][]string) string {
	var out strings.Builder
	for i, row := range rows {
		out.WriteString("| " + strings.Join(row, " | ") + " |\n")
		if i == 0 {
			out.WriteString("|---|" + strings.Repeat("--:|", len(row)-1) + "\n")
		}
	}
	return out.String()
}

// Count spells a number that is not negative, with commas between thousands.
func Count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", Count(n/1000), n%1000)
}

// Splice puts text between the lines "<!-- name -->" and "<!-- /name -->" of a page.
func Splice(page, name, text string) error {
	old, err := os.ReadFile(page)
	if err != nil {
		return fmt.Errorf("%w; run this from the repository's root", err)
	}
	start, end := "<!-- "+name+" -->", "<!-- /"+name+" -->"
	before, rest, _ := strings.Cut(string(old), start)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return fmt.Errorf("%s has no %s followed by %s", page, start, end)
	}
	return os.WriteFile(page, []byte(before+start+"\n\n"+text+"\n"+end+after), 0o644)
}
