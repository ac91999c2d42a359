// Package formats_test decodes a retry.Config with the real libraries for files, the environment and flags.
package formats_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	burntsushi "github.com/BurntSushi/toml"
	goccy "github.com/goccy/go-yaml"
	"github.com/ilyakaznacheev/cleanenv"
	pelletier "github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	yaml2 "go.yaml.in/yaml/v2"
	yaml3 "go.yaml.in/yaml/v3"
	k8s "sigs.k8s.io/yaml"

	"github.com/retry/retry"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type file struct {
	Retry retry.Config `json:"retry" toml:"retry" yaml:"retry"`
}

type library struct {
	marshal   func(any) ([]byte, error)
	unmarshal func([]byte, any) error
	samples   samples
}

// samples are files that all mean the same, and bad ones with what their error says.
type samples struct {
	same []string
	bad  map[string]string

	nested, object string // a file with VALUE in three places, and an object to put there
}

const line = "max_attempts=5 no_retries=false timeout=0s base=250ms factor=2 jitter=0.5 retry_statuses=409,500"

var jsonSamples = samples{
	same: []string{
		`{"retry": "` + line + `"}`,
		`{"retry": {"max_attempts": 5, "noRetries": false, "timeout": 0, "base": "250ms", "factor": 2, "jitter": 0.5, "retry_statuses": [500, 409]}}`,
	},
	bad: map[string]string{
		`{"retry": {"max_retries": 3}}`: `unknown setting "max_retries"`,
		`{"retry": {"timeout": 10}}`:    `timeout is "10"`,
	},
	nested: `{"app": {"value": VALUE, "pointer": VALUE, "named": {"pay": VALUE}}}`,
	object: `{"max_attempts": 5, "no_retries": true}`,
}

var yaml = samples{
	nested: "app:\n  value: VALUE\n  pointer: VALUE\n  named:\n    pay: VALUE\n",
	object: "{max_attempts: 5, no_retries: true}",
	same: []string{
		"retry: " + line,
		"retry:\n  max_attempts: 5\n  no_retries: false\n  timeout: 0\n  base: 250ms\n  factor: 2\n  jitter: .5\n  retry_statuses:\n  - 500\n  - 409\n",
		"retry: {MaxAttempts: '5', no-retries: off, TIMEOUT: 0s, Base: 250MS, factor: 2.0, jitter: equal, retryStatuses: '500, 409'}",
		"retry: |\n  max_attempts=5 # was 3\n  no_retries=no, timeout=0\n  base=250ms factor=2 jitter=0.5\n  retry_statuses=409,500\n",
		"usual: &usual {max_attempts: 3, no_retries: no, timeout: 0, base: 250ms}\n" +
			"retry:\n  <<: *usual\n  max_attempts: 5\n  factor: 2\n  jitter: 0.5\n  retry_statuses: [409, 500]\n",
	},
	bad: map[string]string{
		"retry: {max_retries: 3}":                  `unknown setting "max_retries"`,
		"retry: {500: true}":                       `unknown setting "500"`,
		"retry: {timeout: 10}":                     `timeout is "10"`,
		"retry: timeout=10":                        `timeout is "10"`,
		"retry: {max_attempts: 0}":                 `max_attempts is "0"`,
		"retry: {base: 5s, cap: 1s}":               "longer than cap",
		"retry: {max_attempts: 1, maxAttempts: 2}": "max_attempts is set twice",
		"retry: [timeout=1s]":                      "want an object",
	},
}

var toml = samples{
	nested: "[app]\nvalue = VALUE\npointer = VALUE\n[app.named]\npay = VALUE\n",
	object: "{max_attempts = 5, no_retries = true}",
	same: []string{
		`retry = "` + line + `"`,
		"[retry]\nmax_attempts = 5\nno_retries = false\ntimeout = 0\nbase = '250ms'\nfactor = 2\njitter = 0.5\nretry_statuses = [500, 409]\n",
		`retry = {MaxAttempts = "5", no-retries = "no", TIMEOUT = "0s", Base = "250MS", factor = 2.0, jitter = "equal", retryStatuses = "500, 409"}`,
	},
	bad: map[string]string{
		"[retry]\nmax_retries = 3":                   `unknown setting "max_retries"`,
		"[retry]\ntimeout = 10":                      `timeout is "10"`,
		"retry = 'timeout=10'":                       `timeout is "10"`,
		"[retry.backoff]\nbase = '1s'":               `unknown setting "backoff"`,
		"retry = {base = '5s', cap = '1s'}":          "longer than cap",
		"[retry]\nmax_attempts = 1\nmaxAttempts = 2": "max_attempts is set twice",
	},
}

var libraries = map[string]library{
	"encoding/json": {json.Marshal, json.Unmarshal, jsonSamples},
	"yaml v2":       {yaml2.Marshal, yaml2.Unmarshal, yaml},
	"yaml v3":       {yaml3.Marshal, yaml3.Unmarshal, yaml},
	"sigs.k8s.io":   {k8s.Marshal, func(data []byte, into any) error { return k8s.Unmarshal(data, into) }, yaml},
	"goccy":         {goccy.Marshal, goccy.Unmarshal, yaml},
	"BurntSushi":    {burntsushi.Marshal, burntsushi.Unmarshal, toml},
	"pelletier":     {pelletier.Marshal, pelletier.Unmarshal, toml},
	"viper, JSON":   {json.Marshal, withViper("json"), jsonSamples},
	"viper, YAML":   {yaml3.Marshal, withViper("yaml"), yaml},
	"viper, TOML":   {pelletier.Marshal, withViper("toml"), toml},
	"koanf":         {yaml3.Marshal, withKoanf, yaml},
	"cleanenv":      {yaml3.Marshal, func(data []byte, into any) error { return cleanenv.ParseYAML(bytes.NewReader(data), into) }, yaml},
	"mapstructure":  {yaml3.Marshal, withMapstructure, yaml},
}

// load returns the file's settings as one line, and base under them.
func (l library) load(text string, base retry.Policy) (string, retry.Policy, error) {
	var f file
	if err := l.unmarshal([]byte(text), &f); err != nil {
		return "", base, err
	}
	p, err := f.Retry.Apply(base)
	return f.Retry.String(), p, err
}

func TestEveryLibraryGivesTheSamePolicy(t *testing.T) {
	config, err := retry.ParseConfig(line)
	require.NoError(t, err)
	base := retry.Policy{NoRetries: true, Timeout: time.Second, Budget: 9}

	for name, l := range libraries {
		t.Run(name, func(t *testing.T) {
			written, err := l.marshal(file{config})
			require.NoError(t, err)
			for _, text := range append([]string{string(written)}, l.samples.same...) {
				settings, p, err := l.load(text, base)
				require.NoError(t, err, text)
				assert.Equal(t, line, settings, text)
				p.Classifier = nil
				assert.Equal(t, retry.Policy{MaxAttempts: 5, Budget: 9, Backoff: retry.Curve{Base: 250 * time.Millisecond, Factor: 2, Jitter: 0.5}}, p, text)
			}
		})
	}
}

func TestEveryLibraryNamesABadSetting(t *testing.T) {
	for name, l := range libraries {
		for text, want := range l.samples.bad {
			_, _, err := l.load(text, retry.Policy{})
			assert.ErrorContains(t, err, want, "%s: %s", name, text)
		}
	}
}

func TestEveryLibraryKeepsEverySettingAtAnyDepth(t *testing.T) {
	const want = "max_attempts=5 no_retries=true"
	check := func(t *testing.T, unmarshal func([]byte, any) error, text string) {
		var f struct {
			App struct {
				Value   retry.Config
				Pointer *retry.Config
				Named   map[string]retry.Config
			}
		}
		require.NoError(t, unmarshal([]byte(text), &f), text)
		assert.Equal(t, want, f.App.Value.String(), text)
		assert.Equal(t, want, f.App.Pointer.String(), text)
		assert.Equal(t, want, f.App.Named["pay"].String(), text)
	}
	for name, l := range libraries {
		t.Run(name, func(t *testing.T) {
			for _, value := range []string{l.samples.object, `"` + want + `"`} {
				check(t, l.unmarshal, strings.ReplaceAll(l.samples.nested, "VALUE", value))
			}
		})
	}
	check(t, withViper("yaml", beforeUnmarshalers), strings.ReplaceAll(yaml.nested, "VALUE", yaml.object))
}

func TestEveryLibraryKeepsTheSettingsThatWereThere(t *testing.T) {
	for name, l := range libraries {
		for _, text := range l.samples.same[:2] {
			defaults, err := retry.ParseConfig("name=pay max_attempts=2")
			require.NoError(t, err)
			f := file{defaults}
			require.NoError(t, l.unmarshal([]byte(text), &f), name)
			assert.Equal(t, "name=pay "+line, f.Retry.String(), name)
		}
	}
}

func TestYAMLValuesAreReadAsTheyAreWritten(t *testing.T) {
	for _, l := range []library{libraries["yaml v2"], libraries["yaml v3"]} {
		settings, _, err := l.load("retry: {name: no, max_attempts: 010}", retry.Policy{})
		require.NoError(t, err)
		assert.Equal(t, "name=no max_attempts=10", settings)

		_, _, err = l.load("retry:\n  timeout:\n", retry.Policy{})
		assert.ErrorContains(t, err, "timeout has no value")
	}
}

func TestAKeyRepeatedLetterForLetterIsTheLibrarysToRefuse(t *testing.T) {
	twice := []byte("retry: {budget: 1, budget: 2}")
	assert.ErrorContains(t, yaml3.Unmarshal(twice, new(file)), "budget")
	assert.ErrorContains(t, yaml2.UnmarshalStrict(twice, new(file)), "budget")
	assert.ErrorContains(t, k8s.UnmarshalStrict(twice, new(file)), "budget")

	twice = []byte("[retry]\nbudget = 1\nbudget = 2")
	assert.ErrorContains(t, burntsushi.Unmarshal(twice, new(file)), "budget")
	assert.ErrorContains(t, pelletier.Unmarshal([]byte("[retry]\nbudget = '1'\nbudget = '2'"), new(file)), "budget")
}
