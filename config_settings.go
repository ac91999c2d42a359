package retry

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// A setting is one field of a draft, under its name in a Config.
type setting struct {
	name string
	field
}

// A field reads and writes one value of a draft.
type field struct {
	want string                 // what set accepts
	set  func(text string) bool // reports whether text is valid
	get  func() any             // in a form whose text set accepts
}

const statusesName = "retry_statuses"

var curveNames = []string{"base", "cap", "factor", "jitter"}

// settings is the table of what a Config can set. Where zero in a Policy stands for
// a default or for no limit, a setting refuses it: a person who writes 0 means neither.
func (d *draft) settings() []setting {
	return []setting{
		{"name", labelField(&d.Name)},
		{"max_attempts", limitField(&d.MaxAttempts, Unlimited)},
		{"budget", limitField(&d.Budget, 0)},
		{"no_retries", switchField(&d.NoRetries)},
		{"timeout", durationField(&d.Timeout)},
		{"attempt_timeout", durationField(&d.AttemptTimeout)},
		{"commit_timeout", durationField(&d.CommitTimeout)},
		{"reset_after", durationField(&d.ResetAfter)},
		{"retry_after_max", waitField(&d.RetryAfter.Max)},
		{"base", waitField(&d.curve.Base)},
		{"cap", waitField(&d.curve.Cap)},
		{"factor", numberField(&d.curve.Factor, func(f float64) bool { return f != 0 && validFactor(f) }, nil, "a number of 1 or more, such as 1.5")},
		{"jitter", numberField(&d.curve.Jitter, validJitter, map[string]float64{"none": 0, "equal": 0.5, "full": 1},
			`a number from 0 to 1, or "none", "equal" or "full"`)},
		{statusesName, statusesField(&d.statuses)},
	}
}

func findSetting(settings []setting, name string) (setting, error) {
	bare := strings.NewReplacer("_", "", "-", "").Replace
	var names []string
	for _, s := range settings {
		if strings.EqualFold(bare(s.name), bare(strings.TrimSpace(name))) {
			return s, nil
		}
		names = append(names, s.name)
	}
	return setting{}, badConfig("unknown setting %.40q; want one of %s", name, strings.Join(names, ", "))
}

// read sets s to a value as a decoder gives it.
func (s setting) read(value any) error {
	text, list := asWritten(value)
	switch {
	case value == nil:
		return badConfig("%s has no value; want %s", s.name, s.want)
	case reflect.TypeOf(value).Kind() == reflect.Map:
		return badConfig("%s has an object; want %s", s.name, s.want)
	case len(text) > maxConfigSize:
		return badConfig("%s is longer than %d bytes", s.name, maxConfigSize)
	case list && s.name != statusesName:
		return badConfig("%s is a list or several words, %.40q; want %s", s.name, text, s.want)
	case !s.set(strings.TrimSpace(text)):
		return badConfig("%s is %.40q; want %s", s.name, text, s.want)
	}
	return nil
}

// asWritten returns a decoded value as a person would write it, and whether it is a list.
func asWritten(value any) (text string, list bool) {
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.Float64:
		return strconv.FormatFloat(v.Float(), 'f', -1, 64), false
	case reflect.Slice:
		items := make([]string, v.Len())
		for i := range items {
			items[i] = fmt.Sprint(v.Index(i))
		}
		return strings.Join(items, ","), true
	default:
		return fmt.Sprint(value), false
	}
}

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
			if n == Unlimited || strings.EqualFold(text, "unlimited") {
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
