package config

import (
	"errors"
	"maps"
	"slices"
	"strings"
)

// Values holds settings by name, each of its Go type or as text. It converts to and from retry.Config.
type Values map[string]any

// Line returns v as one line that [Values.Set] reads back.
func (v Values) Line() (string, error) {
	var s Settings
	given, err := s.Read(v)
	if err != nil {
		return "", err
	}
	var line []string
	for _, setting := range s.table() {
		if value, ok := given[setting.name]; ok {
			line = append(line, setting.name+"="+wordFor(value))
		}
	}
	return strings.Join(line, " "), nil
}

// CurveNames returns the names of the curve's settings that v has in their
// usual spelling, and whether those are all of them.
func (v Values) CurveNames() (names []string, all bool) {
	names = v.among(curveNames...)
	return names, len(names) == len(curveNames)
}

// An entry is a setting as it was written.
type entry struct {
	name  string
	value any // as a decoder gives it
}

func (v Values) entries() []entry {
	var entries []entry
	for _, name := range slices.Sorted(maps.Keys(v)) {
		entries = append(entries, entry{name, v[name]})
	}
	return entries
}

// among returns those of the names that v has.
func (v Values) among(names ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return v[name] == nil })
}

// add lays the entries over v's, if the result is valid. It makes a new map, since a copy of v may share the old one.
func (v *Values) add(entries []entry) error {
	if v == nil {
		return errors.New("the decoder did not allocate a nil *Config; declare a retry.Config instead")
	}
	all := Values{}
	for _, layer := range [][]entry{v.entries(), entries} {
		given, err := new(Settings).read(layer)
		if err != nil {
			return err
		}
		maps.Copy(all, given)
	}
	if _, err := new(Settings).Read(all); err != nil {
		return err
	}
	*v = all
	return nil
}
