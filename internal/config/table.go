package config

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
)

// A setting is one field of a Settings, under its name.
type setting struct {
	name string
	field
}

const statusesName = "retry_statuses"

var curveNames = []string{"base", "cap", "factor", "jitter"}

// table has what a Config can set. Where zero in a Policy stands for
// a default or for no limit, a setting refuses it: a person who writes 0 means neither.
func (s *Settings) table() []setting {
	return []setting{
		{"name", labelField(&s.Name)},
		{"max_attempts", limitField(&s.MaxAttempts, unlimitedAttempts)},
		{"budget", limitField(&s.Budget, 0)},
		{"no_retries", switchField(&s.NoRetries)},
		{"timeout", durationField(&s.Timeout)},
		{"attempt_timeout", durationField(&s.AttemptTimeout)},
		{"commit_timeout", durationField(&s.CommitTimeout)},
		{"reset_after", durationField(&s.ResetAfter)},
		{"retry_after_max", waitField(&s.RetryAfterMax)},
		{"base", waitField(&s.Curve.Base)},
		{"cap", waitField(&s.Curve.Cap)},
		{"factor", numberField(&s.Curve.Factor, ValidFactor, nil, "a number of 1 or more, such as 1.5")},
		{"jitter", numberField(&s.Curve.Jitter, ValidJitter, map[string]float64{"none": 0, "equal": 0.5, "full": 1},
			`a number from 0 to 1, or "none", "equal" or "full"`)},
		{statusesName, statusesField(&s.Statuses)},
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
	return setting{}, fmt.Errorf("unknown setting %.40q; want one of %s", name, strings.Join(names, ", "))
}

// read sets s to a value as a decoder gives it.
func (s setting) read(value any) error {
	text, list := asWritten(value)
	switch {
	case value == nil:
		return fmt.Errorf("%s has no value; want %s", s.name, s.want)
	case reflect.TypeOf(value).Kind() == reflect.Map:
		return fmt.Errorf("%s has an object; want %s", s.name, s.want)
	case len(text) > maxSize:
		return fmt.Errorf("%s is longer than %d bytes", s.name, maxSize)
	case list && s.name != statusesName:
		return fmt.Errorf("%s is a list or several words, %.40q; want %s", s.name, text, s.want)
	case !s.set(strings.TrimSpace(text)):
		return fmt.Errorf("%s is %.40q; want %s", s.name, text, s.want)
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
