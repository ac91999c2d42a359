package config

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// A field reads and writes one kind of value.
type field struct {
	want string                 // what set accepts
	set  func(text string) bool // reports whether text is valid
	get  func() any             // in a form whose text set accepts
}

// unlimitedAttempts is retry.Unlimited.
const unlimitedAttempts = -1

// ValidFactor reports whether a curve can grow by f.
func ValidFactor(f float64) bool { return f >= 1 && !math.IsInf(f, 0) }

// ValidJitter reports whether j is a share of a wait.
func ValidJitter(j float64) bool { return j >= 0 && j <= 1 }

func labelField(to *string) field {
	const longest = 256
	return field{
		want: fmt.Sprintf("1 to %d printable bytes, with no double quote inside; quote a name that has a space", longest),
		get:  func() any { return *to },
		set: func(text string) bool {
			*to = text
			return text != "" && len(text) <= longest && utf8.ValidString(text) &&
				!strings.ContainsFunc(text, func(r rune) bool { return r == '"' || !unicode.IsPrint(r) })
		},
	}
}

// limitField is a count, in which the value unlimited lifts the limit.
func limitField(to *int, unlimited int) field {
	return field{
		want: `a whole number of 1 or more (1 is no retry), or "unlimited"`,
		get: func() any {
			if *to == unlimited {
				return "unlimited"
			}
			return *to
		},
		set: func(text string) bool {
			n, err := strconv.Atoi(strings.TrimSuffix(text, ".0"))
			if n == unlimitedAttempts || strings.EqualFold(text, "unlimited") {
				*to = unlimited
				return true
			}
			*to = n
			return err == nil && n > 0
		},
	}
}

func switchField(to *bool) field {
	return field{
		want: "true or false",
		get:  func() any { return *to },
		set: func(text string) bool {
			text = strings.ToLower(text)
			*to = slices.Contains([]string{"true", "yes", "on", "1"}, text)
			return *to || slices.Contains([]string{"false", "no", "off", "0"}, text)
		},
	}
}

func durationField(to *time.Duration) field {
	return field{
		want: "a duration with a unit (ms, s, m or h), not negative, such as 250ms or 1m30s",
		get:  func() any { return to.String() },
		set: func(text string) bool {
			d, err := time.ParseDuration(strings.ToLower(text))
			*to = d
			return err == nil && d >= 0
		},
	}
}

// waitField is a duration that cannot be zero.
func waitField(to *time.Duration) field {
	duration := durationField(to)
	return field{
		want: "a duration with a unit (ms, s, m or h), above zero, such as 1ms or 1m30s",
		get:  duration.get,
		set:  func(text string) bool { return duration.set(text) && *to > 0 },
	}
}

func numberField(to *float64, valid func(float64) bool, words map[string]float64, want string) field {
	return field{
		want: want,
		get:  func() any { return *to },
		set: func(text string) bool {
			n, err := strconv.ParseFloat(text, 64)
			if named, ok := words[strings.ToLower(text)]; ok {
				n, err = named, nil
			}
			*to = n
			return err == nil && valid(n)
		},
	}
}

func statusesField(to *[]int) field {
	return field{
		want: "HTTP statuses from 400 to 599, such as 500,409",
		get:  func() any { return *to },
		set: func(text string) bool {
			statuses := []int{}
			for item := range strings.FieldsFuncSeq(text, separates) {
				status, err := strconv.Atoi(strings.Trim(item, `"'`))
				if err != nil || status < 400 || status > 599 {
					return false
				}
				statuses = append(statuses, status)
			}
			slices.Sort(statuses)
			*to = slices.Compact(statuses)
			return true
		},
	}
}
