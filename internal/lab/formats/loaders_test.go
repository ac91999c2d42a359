package formats_test

import (
	"flag"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"
	caarlos0 "github.com/caarlos0/env/v11"
	"github.com/go-viper/mapstructure/v2"
	"github.com/ilyakaznacheev/cleanenv"
	kelsey "github.com/kelseyhightower/envconfig"
	"github.com/knadh/koanf/v2"
	sethvargo "github.com/sethvargo/go-envconfig"
	"github.com/spf13/cobra"
	"github.com/spf13/viper"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/urfave/cli/v3"
	yaml3 "go.yaml.in/yaml/v3"
	"gopkg.in/ini.v1"

	"github.com/retry/retry"
)

func withViper(format string, options ...viper.DecoderConfigOption) func([]byte, any) error {
	return func(data []byte, into any) error {
		v := viper.New()
		v.SetConfigType(format)
		if err := v.ReadConfig(strings.NewReader(string(data))); err != nil {
			return err
		}
		return v.Unmarshal(into, options...)
	}
}

// beforeUnmarshalers makes mapstructure decode as it did before v2.5, which viper does not require.
func beforeUnmarshalers(c *mapstructure.DecoderConfig) { c.DisableUnmarshaler = true }

// yamlSource is a koanf.Provider.
type yamlSource []byte

func (s yamlSource) ReadBytes() ([]byte, error) { return s, nil }

func (s yamlSource) Read() (tree map[string]any, err error) {
	err = yaml3.Unmarshal(s, &tree)
	return tree, err
}

func withKoanf(data []byte, into any) error {
	k := koanf.New(".")
	if err := k.Load(yamlSource(data), nil); err != nil {
		return err
	}
	return k.Unmarshal("", into)
}

func withMapstructure(data []byte, into any) error {
	tree, err := yamlSource(data).Read()
	if err != nil {
		return err
	}
	return mapstructure.Decode(tree, into)
}

func TestViperLaysAFileAndTheEnvironmentOverItsDefaults(t *testing.T) {
	t.Setenv("RETRY_NO_RETRIES", "true")
	v := viper.New()
	v.SetDefault("retry.timeout", time.Minute)
	v.SetDefault("retry.no_retries", false)
	v.SetEnvKeyReplacer(strings.NewReplacer(".", "_"))
	v.AutomaticEnv()
	v.SetConfigType("yaml")
	require.NoError(t, v.ReadConfig(strings.NewReader("retry: {max_attempts: 5}")))

	var app struct{ Retry retry.Config }
	require.NoError(t, v.UnmarshalExact(&app))
	assert.Equal(t, "max_attempts=5 no_retries=true timeout=1m0s", app.Retry.String())
}

func TestAnOlderMapstructureRefusesALineUnlessItHasTheHook(t *testing.T) {
	var app struct{ Retry retry.Config }
	assert.ErrorContains(t, withViper("yaml", beforeUnmarshalers)([]byte("retry: "+line), &app), "Retry")

	hook := viper.DecodeHook(mapstructure.TextUnmarshallerHookFunc())
	require.NoError(t, withViper("yaml", beforeUnmarshalers, hook)([]byte("retry: "+line), &app))
	assert.Equal(t, line, app.Retry.String())
}

// The ini package's MapTo calls no method of a field, and passes over a map.
func TestFromASectionOfAnINIFile(t *testing.T) {
	f, err := ini.Load([]byte("[retry]\nmax_attempts = 5 ; was 3\n; no_retries = true\nretry_statuses = 500, 409"))
	require.NoError(t, err)
	var c retry.Config
	require.NoError(t, c.UnmarshalMapstructure(f.Section("retry").KeysHash()))
	assert.Equal(t, "max_attempts=5 retry_statuses=409,500", c.String())
}

var environments = map[string]func(t *testing.T, into any) error{
	"caarlos0":        func(_ *testing.T, into any) error { return caarlos0.Parse(into) },
	"cleanenv":        func(_ *testing.T, into any) error { return cleanenv.ReadEnv(into) },
	"kelseyhightower": func(_ *testing.T, into any) error { return kelsey.Process("", into) },
	"sethvargo":       func(t *testing.T, into any) error { return sethvargo.Process(t.Context(), into) },
}

func TestFromTheEnvironment(t *testing.T) {
	const object = `{"max_attempts": 5, "no_retries": false, "timeout": 0, "base": "250ms", "factor": 2, "jitter": 0.5, "retry_statuses": [500, 409]}`
	type app struct {
		Payments struct {
			Retry retry.Config `env:"PAYMENTS_RETRY"`
		}
	}
	for name, load := range environments {
		t.Run(name, func(t *testing.T) {
			for _, text := range []string{line, object} {
				t.Setenv("PAYMENTS_RETRY", text)
				var a app
				require.NoError(t, load(t, &a))
				assert.Equal(t, line, a.Payments.Retry.String())
			}
			for text, want := range badLines {
				t.Setenv("PAYMENTS_RETRY", text)
				assert.ErrorContains(t, load(t, new(app)), want)
			}
		})
	}
}

func TestFromTheEnvironmentByPointer(t *testing.T) {
	t.Setenv("RETRY", line)
	type app struct {
		Retry *retry.Config `env:"RETRY"`
	}
	for name, load := range environments {
		t.Run(name, func(t *testing.T) {
			var a app
			if name == "kelseyhightower" || name == "cleanenv" { // they call a method of the nil pointer
				assert.ErrorContains(t, load(t, &a), "declare a retry.Config")
				a.Retry = new(retry.Config)
			}
			require.NoError(t, load(t, &a))
			assert.Equal(t, line, a.Retry.String())
		})
	}
}

func TestFromTheEnvironmentInAMap(t *testing.T) {
	t.Setenv("RETRY", "pay:max_attempts=5 cap=2s,search:no_retries=true")
	for name, load := range environments {
		t.Run(name, func(t *testing.T) {
			var a struct {
				Retry map[string]retry.Config `env:"RETRY"`
			}
			if name == "caarlos0" { // its maps hold only the types that it has parsers for
				assert.ErrorContains(t, load(t, &a), "no parser found")
				return
			}
			require.NoError(t, load(t, &a))
			assert.Equal(t, "max_attempts=5 cap=2s", a.Retry["pay"].String())
			assert.Equal(t, "no_retries=true", a.Retry["search"].String())
		})
	}
}

var badLines = map[string]string{
	"max_retries=3":   `unknown setting "max_retries"`,
	"timeout=10":      `timeout is "10"`,
	`{"timeout": 10}`: `timeout is "10"`,
}

// Each parses a command line that has the flag --retry.
var commandLines = map[string]func(t *testing.T, args ...string) (retry.Config, error){
	"flag": func(_ *testing.T, args ...string) (c retry.Config, err error) {
		flags := flag.NewFlagSet("app", flag.ContinueOnError)
		flags.SetOutput(io.Discard)
		flags.Var(&c, "retry", "")
		err = flags.Parse(args)
		return c, err
	},
	"cobra and pflag": func(_ *testing.T, args ...string) (c retry.Config, err error) {
		var command cobra.Command
		command.Flags().Var(&c, "retry", "")
		err = command.ParseFlags(args)
		return c, err
	},
	"urfave": func(t *testing.T, args ...string) (c retry.Config, err error) {
		command := cli.Command{Flags: []cli.Flag{&cli.GenericFlag{Name: "retry", Value: &c}}, Writer: io.Discard, ErrWriter: io.Discard}
		err = command.Run(t.Context(), append([]string{"app"}, args...))
		return c, err
	},
	"kong": func(_ *testing.T, args ...string) (retry.Config, error) {
		var app struct{ Retry retry.Config }
		_, err := kong.Must(&app).Parse(args)
		return app.Retry, err
	},
	"kong by pointer": func(_ *testing.T, args ...string) (retry.Config, error) {
		var app struct{ Retry *retry.Config }
		if _, err := kong.Must(&app).Parse(args); err != nil {
			return nil, err
		}
		return *app.Retry, nil
	},
}

func TestFromACommandLine(t *testing.T) {
	for name, parse := range commandLines {
		t.Run(name, func(t *testing.T) {
			c, err := parse(t, "--retry", line)
			require.NoError(t, err)
			assert.Equal(t, line, c.String())

			c, err = parse(t, "--retry", "max_attempts=5 retry_statuses=500", "--retry=cap=2s retry_statuses=[]")
			require.NoError(t, err)
			assert.Equal(t, "max_attempts=5 cap=2s retry_statuses=[]", c.String())

			for text, want := range badLines {
				_, err := parse(t, "--retry", text)
				assert.ErrorContains(t, err, want)
			}
		})
	}
}
