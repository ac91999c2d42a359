// Package config reads, checks and writes the settings of a retry.Config.
// Package retry makes its errors match ErrInvalid.
package config

import (
	"fmt"
	"log/slog"
	"slices"
	"time"
)

// Settings is the part of a retry.Policy that can be set by name. Zero means what it does there.
type Settings struct {
	Name                string
	MaxAttempts, Budget int
	NoRetries           bool

	Timeout, AttemptTimeout, CommitTimeout, ResetAfter, RetryAfterMax time.Duration

	Curve    Curve
	Statuses []int // nil unless it was set
}

// A Curve converts to and from retry.Curve.
type Curve struct {
	Base, Cap      time.Duration
	Factor, Jitter float64
}

// Read lays v over s, and returns v in its usual spelling. After an error, s is of no use.
func (s *Settings) Read(v Values) (Values, error) { return s.read(v.entries()) }

func (s *Settings) read(entries []entry) (Values, error) {
	given, table := Values{}, s.table()
	for _, e := range entries {
		setting, err := findSetting(table, e.name)
		if err != nil {
			return nil, err
		}
		if given[setting.name] != nil {
			return nil, fmt.Errorf("%s is set twice", setting.name)
		}
		if err := setting.read(e.value); err != nil {
			return nil, err
		}
		given[setting.name] = setting.get()
	}
	return given, s.contradiction(given)
}

// contradiction looks only at pairs of which one was given, so that a valid Policy stays valid.
func (s *Settings) contradiction(given Values) error {
	for _, pair := range []struct {
		inner, outer string
		value, bound time.Duration
	}{
		{"base", "cap", s.Curve.Base, s.Curve.Cap},
		{"attempt_timeout", "timeout", s.AttemptTimeout, s.Timeout},
		{"commit_timeout", "attempt_timeout", s.CommitTimeout, s.AttemptTimeout},
		{"commit_timeout", "timeout", s.CommitTimeout, s.Timeout},
	} {
		if pair.bound > 0 && pair.value > pair.bound && len(given.among(pair.inner, pair.outer)) > 0 {
			return fmt.Errorf("%s is %v, which is longer than %s, %v", pair.inner, pair.value, pair.outer, pair.bound)
		}
	}
	return nil
}

// Attrs returns the settings for a log, without the statuses. OwnBackoff, unless
// it is empty, names a backoff that is no curve, and stands in the curve's place.
func (s *Settings) Attrs(ownBackoff string) []slog.Attr {
	var attrs []slog.Attr
	for _, setting := range s.table() {
		if setting.name != statusesName && (ownBackoff == "" || !slices.Contains(curveNames, setting.name)) {
			attrs = append(attrs, slog.Any(setting.name, setting.get()))
		}
	}
	if ownBackoff != "" {
		attrs = append(attrs, slog.String("backoff", ownBackoff))
	}
	return attrs
}
