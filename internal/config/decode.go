package config

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// maxSize bounds a text, and each value of a decoder.
const maxSize = 64 << 10

// Set adds the settings in text, which retry.ParseConfig describes.
// Like the other methods that add settings, it leaves v as it was on a failure.
func (v *Values) Set(text string) error {
	if len(text) > maxSize {
		return fmt.Errorf("it is longer than %d bytes", maxSize)
	}
	entries, err := parseEntries(strings.TrimPrefix(text, "\uFEFF"))
	if err != nil {
		return err
	}
	return v.add(entries)
}

// Decode adds what a decoder has read: a map, or a text. Null changes nothing, as is usual.
func (v *Values) Decode(value any) error {
	switch read := reflect.Indirect(reflect.ValueOf(value)); read.Kind() {
	case reflect.Invalid:
		return nil
	case reflect.String:
		return v.Set(read.String())
	case reflect.Map:
		var entries []entry
		for name, member := range read.Seq2() {
			entries = append(entries, entry{fmt.Sprint(name), member.Interface()})
		}
		slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
		return v.add(entries)
	default:
		return fmt.Errorf("it is %.40q; want an object, or a line such as max_attempts=5", fmt.Sprint(value))
	}
}

// DecodeJSON adds an object, or a text.
func (v *Values) DecodeJSON(data []byte) error {
	var value any
	if len(data) > maxSize || json.Unmarshal(data, &value) != nil {
		// sethvargo/go-envconfig comes here with a line that UnmarshalText refused, and reports only this error.
		return v.Set(string(data))
	}
	if _, isObject := value.(map[string]any); !isObject {
		return v.Decode(value)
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
		return err
	}
	return v.add(entries)
}

// FromYAML returns a YAML node as [Values.Decode] takes it. Its error is unmarshal's own.
func FromYAML(unmarshal func(any) error) (any, error) {
	var value any
	if err := unmarshal(&value); err != nil {
		return nil, err
	}
	var members map[string]yamlValue
	if unmarshal(&members) == nil {
		written := Values{}
		for name, member := range members {
			written[name] = member.value
		}
		value = written
	}
	return value, nil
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
