package retry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Set implements [flag.Value]. It reads text as [ParseConfig] does.
func (c *Config) Set(text string) error {
	if len(text) > maxConfigSize {
		return errConfigTooLong
	}
	entries, err := parseEntries(strings.TrimPrefix(text, "\uFEFF"))
	if err != nil {
		return err
	}
	return c.add(entries)
}

// Get returns c. It implements [flag.Getter], which urfave/cli requires.
func (c Config) Get() any { return c }

// Type returns the word for a flag's value in a usage message. pflag and cobra require it.
func (Config) Type() string { return "settings" }

// UnmarshalText is [Config.Set].
func (c *Config) UnmarshalText(text []byte) error { return c.Set(string(text)) }

// UnmarshalJSON reads an object, or a string for [ParseConfig], of up to 64 KiB.
func (c *Config) UnmarshalJSON(data []byte) error {
	var value any
	if len(data) > maxConfigSize || json.Unmarshal(data, &value) != nil {
		// sethvargo/go-envconfig comes here with a line that UnmarshalText refused, and reports only this error.
		return c.UnmarshalText(data)
	}
	if _, isObject := value.(map[string]any); !isObject {
		return c.decode(value)
	}

	// The map has kept only the last of a repeated name, so read the members one by one.
	var entries []entry
	members := json.NewDecoder(bytes.NewReader(data))
	_, err := members.Token()
	for err == nil && members.More() {
		var name, value any
		if name, err = members.Token(); err == nil {
			err = members.Decode(&value)
		}
		entries = append(entries, entry{fmt.Sprint(name), value})
	}
	if err != nil {
		return badConfig("%v", err)
	}
	return c.add(entries)
}

// UnmarshalYAML reads a mapping, or a string for [ParseConfig]. Versions 2 and 3
// of the yaml package call it. A key that is repeated letter for letter is theirs to
// refuse, which version 2 and sigs.k8s.io/yaml do only in UnmarshalStrict.
func (c *Config) UnmarshalYAML(unmarshal func(any) error) error {
	var value any
	if err := unmarshal(&value); err != nil {
		return err
	}
	var members map[string]yamlValue
	if unmarshal(&members) == nil {
		written := Config{}
		for name, member := range members {
			written[name] = member.value
		}
		value = written
	}
	return c.decode(value)
}

// A yamlValue keeps a scalar as it is written, where YAML would make 8 of 010 and false of no.
type yamlValue struct{ value any }

func (v *yamlValue) UnmarshalYAML(unmarshal func(any) error) error {
	var text string
	if unmarshal(&text) != nil {
		return unmarshal(&v.value)
	}
	v.value = text
	return nil
}

// UnmarshalTOML reads a table, or a string for [ParseConfig]. BurntSushi/toml calls it.
func (c *Config) UnmarshalTOML(value any) error { return c.decode(value) }

// UnmarshalMapstructure reads a map, or a string for [ParseConfig]. mapstructure,
// which viper and koanf use, calls it from v2.5.
func (c *Config) UnmarshalMapstructure(value any) error { return c.decode(value) }

// decode adds what a decoder has read. Null changes nothing, as is usual.
func (c *Config) decode(value any) error {
	switch v := reflect.Indirect(reflect.ValueOf(value)); v.Kind() {
	case reflect.Invalid:
		return nil
	case reflect.String:
		return c.Set(v.String())
	case reflect.Map:
		var entries []entry
		for name, member := range v.Seq2() {
			entries = append(entries, entry{fmt.Sprint(name), member.Interface()})
		}
		slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
		return c.add(entries)
	default:
		return badConfig("it is %.40q; want an object, or a line such as max_attempts=5", fmt.Sprint(value))
	}
}

// add lays the entries over c's, if the result is valid. It makes a new map, since a copy of c may share the old one.
func (c *Config) add(entries []entry) error {
	if c == nil {
		return badConfig("the decoder did not allocate a nil *Config; declare a retry.Config instead")
	}
	all := Config{}
	for _, layer := range [][]entry{c.entries(), entries} {
		given, err := new(draft).read(layer)
		if err != nil {
			return err
		}
		maps.Copy(all, given)
	}
	if _, err := new(draft).read(all.entries()); err != nil {
		return err
	}
	*c = all
	return nil
}
