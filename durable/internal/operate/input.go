package operate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/google/uuid"

	"github.com/retry/retry"
)

// ID reads an operation's ID as people paste one: in any letter case, broken over
// lines, or in the quotes of a header. It reports whether text is one.
func ID(text string) (retry.Key, bool) {
	id, err := uuid.Parse(strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.In(r, unicode.Cf, unicode.Quotation_Mark) {
			return -1
		}
		return r
	}, text))
	if err != nil {
		return "", false
	}
	return retry.Key(id.String()), true
}

// Key reads a key, perhaps with the space that came along when it was copied. No key holds one.
func Key(text string) retry.Key { return retry.Key(strings.TrimSpace(text)) }

// Number reads a whole number. It is always decimal, so 010 is ten.
func Number(text string) (int64, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number that it can take; write the digits 0 to 9 alone", text)
	}
	return n, nil
}

// States reads names of states as people write them: in any letter case, with
// either spelling of cancelled, and several to a value with commas or spaces
// between. Each must be among known. Only nil is every state, so that an unset
// variable in a script widens nothing.
func States[S ~string](values []string, known []S) ([]S, error) {
	var states []S
	for name := range strings.FieldsFuncSeq(strings.Join(values, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		state := S(strings.Replace(strings.ToLower(name), "canceled", "cancelled", 1))
		if !slices.Contains(known, state) {
			if strings.ContainsAny(name, "=:/@") { // a piece of a connection string, perhaps
				name = "…"
			}
			return nil, Invalid("there is no state %q; want one of %s", name, strings.Trim(fmt.Sprint(known), "[]"))
		}
		states = append(states, state)
	}
	if values != nil && states == nil {
		return nil, Invalid("Filter.States is empty; give a state, or leave it out for all")
	}
	return states, nil
}
