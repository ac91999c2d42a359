package retry_test

import (
	"encoding/json"
	"errors"
	"flag"
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

func parsed(t *testing.T, text string) retry.Config {
	t.Helper()
	c, err := retry.ParseConfig(text)
	require.NoError(t, err, text)
	return c
}

func configured(t *testing.T, p retry.Policy, text string) retry.Policy {
	t.Helper()
	p, err := parsed(t, text).Apply(p)
	require.NoError(t, err, text)
	return p
}

const everySetting = `name="pay: EU" max_attempts=unlimited budget=9 no_retries=true timeout=1m0s attempt_timeout=10s ` +
	`commit_timeout=2s reset_after=5s retry_after_max=30s base=250ms cap=4s factor=1.5 jitter=0.2`

func TestConfigSetsEverySettingAndZeroOverrides(t *testing.T) {
	p := configured(t, retry.Policy{}, everySetting)
	assert.Equal(t, retry.Policy{
		Name: "pay: EU", MaxAttempts: retry.Unlimited, Budget: 9, NoRetries: true, Timeout: time.Minute, AttemptTimeout: 10 * time.Second,
		CommitTimeout: 2 * time.Second, ResetAfter: 5 * time.Second, RetryAfter: retry.RetryAfter{Max: 30 * time.Second},
		Backoff: retry.Curve{Base: 250 * time.Millisecond, Cap: 4 * time.Second, Factor: 1.5, Jitter: 0.2},
	}, p)
	assert.Equal(t, everySetting, parsed(t, everySetting).String())
	assert.Equal(t, p, configured(t, p, ""))
	assert.Equal(t, retry.Policy{
		Name: p.Name, MaxAttempts: retry.Unlimited, RetryAfter: p.RetryAfter, Backoff: retry.Curve{Base: 250 * time.Millisecond, Cap: 4 * time.Second, Factor: 1.5},
	}, configured(t, p, `budget=unlimited no_retries=false timeout=0 attempt_timeout=0 commit_timeout=0s reset_after=0 jitter=0 retry_statuses=[]`))
}

const cleanConfig = "max_attempts=5 no_retries=false base=250ms retry_statuses=409,500"

var typedConfigs = []string{
	"max_attempts=5,no_retries=false,base=250ms,retry_statuses=409,500,",
	"max_attempts=05;no_retries=false;\n;\nbase='250ms';; retry_statuses=409;500 ;",
	"retry_statuses=500, 409, 500, max_attempts=5; no_retries=no; base=0.25s",
	"\uFEFF# payments\r\nmax_attempts = 5 # was 3\r\n\r\nno_retries = off\r\nbase = 250ms\r\nretry_statuses = 500 409\r\n",
	"MAX_ATTEMPTS=5\tNO_RETRIES=FALSE\u00a0BASE=250MS RETRY_STATUSES=500,409",
	"maxAttempts: 5.0\nno-retries: 0\nBase: 250ms\nRetryStatuses: [500, 409]",
	`max_attempts="5" 'no_retries'='false' base=“250ms” retry_statuses="500, 409"`,
	`"max_attempts=5 no_retries=false base='250ms' retry_statuses=500,409"`,
	`{"max_attempts": 5, "no_retries": false, "base": " 250ms ", "retry_statuses": ["500", 409]}`,
}

func TestConfigAsPeopleTypeIt(t *testing.T) {
	for _, text := range typedConfigs {
		assert.Equal(t, parsed(t, cleanConfig), parsed(t, text), text)
	}
	assert.Equal(t, "max_attempts=unlimited", parsed(t, "max_attempts=-1").String())
}

var badConfigs = map[string]string{
	"max_retries=3":                        `unknown setting "max_retries"; want one of name, max_attempts,`,
	"timeout=10":                           `timeout is "10"; want a duration with a unit`,
	"timeout=-1s":                          `timeout is "-1s"`,
	"timeout=1d":                           `timeout is "1d"`,
	"timeout=9999999h":                     `timeout is "9999999h"`,
	"base=1,5s":                            `base is a list or several words, "1,5s"`,
	"budget=1,000":                         `budget is a list or several words, "1,000"`,
	"budget=1.000":                         `budget is "1.000"`,
	"budget=-2":                            `budget is "-2"`,
	"max_attempts=0":                       `max_attempts is "0"; want a whole number of 1 or more (1 is no retry), or "unlimited"`,
	"budget=0":                             `budget is "0"`,
	"base=0":                               `base is "0"`,
	"cap=0s":                               `cap is "0s"`,
	"factor=0":                             `factor is "0"`,
	"retry_after_max=0":                    `retry_after_max is "0"`,
	"; no_retries=true":                    `"; no_retries=true" may be a comment`,
	"budget=5\r\n;no_retries=true\r\n":     `";no_retries=true" may be a comment`,
	"budget=5;\n  ;; no_retries=true":      `";; no_retries=true" may be a comment`,
	"budget=5 ; no_retries=true":           `"; no_retries=true" may be a comment`,
	"budget=5\n// no_retries=true":         `budget is a list or several words, "5,//"`,
	"max_attempts=2.5":                     `max_attempts is "2.5"`,
	"max_attempts=-2":                      `max_attempts is "-2"`,
	"max_attempts=99999999999999999999":    `max_attempts is "9999`,
	"timeout= base=1s":                     "timeout has no value",
	`name=""`:                              `name is ""`,
	`timeout=""`:                           `timeout is ""`,
	"no_retries":                           `"no_retries" has no value`,
	"no_retries=maybe":                     `no_retries is "maybe"`,
	"factor=0.5":                           `factor is "0.5"`,
	"factor=inf":                           `factor is "inf"`,
	"jitter=20":                            `jitter is "20"`,
	"jitter=NaN":                           `jitter is "NaN"`,
	"retry_statuses=5xx":                   `retry_statuses is "5xx"`,
	"retry_statuses=200":                   `retry_statuses is "200"`,
	"retry_statuses=[500":                  `after "retry_statuses", has no closing ]`,
	"cap==2s":                              `after "cap", has no name before it`,
	"=5":                                   `"=5" has no name before it`,
	"name=\x1b[2J":                         `name is "\x1b[2J"`,
	"max_attempts=5 MaxAttempts=5":         "max_attempts is set twice",
	"base=5s cap=2s":                       "base is 5s, which is longer than cap, 2s",
	"timeout=1s attempt_timeout=2s":        "attempt_timeout is 2s, which is longer than timeout, 1s",
	"timeout=1s commit_timeout=2s":         "commit_timeout is 2s, which is longer than timeout, 1s",
	"attempt_timeout=1s commit_timeout=2s": "commit_timeout is 2s, which is longer than attempt_timeout, 1s",
}

func TestBadConfigNamesTheSetting(t *testing.T) {
	for text, want := range badConfigs {
		c, err := retry.ParseConfig(text)
		assert.ErrorIs(t, err, retry.ErrInvalid, text)
		assert.ErrorContains(t, err, want)
		assert.Zero(t, c)
	}
}

func TestConfigSizeLimit(t *testing.T) {
	full := "budget=1" + strings.Repeat(" ", 64<<10-8)
	assert.Equal(t, "budget=1", parsed(t, full).String())

	var c retry.Config
	assert.ErrorContains(t, c.UnmarshalText([]byte(full+" ")), "longer than 65536 bytes")
	assert.ErrorContains(t, c.UnmarshalJSON([]byte(`{"name":"`+full+`"}`)), "longer than 65536 bytes")
	assert.ErrorContains(t, c.UnmarshalTOML(map[string]any{"name": full + " "}), "name is longer than 65536 bytes")
}

func TestApplyKeepsTheKindOfCurve(t *testing.T) {
	const s = time.Second
	own := retry.BackoffFunc(func(int, float64) time.Duration { return s })
	for _, c := range []struct {
		from retry.Backoff
		text string
		want retry.Backoff
	}{
		{nil, "cap=9s", retry.FullJitter{Cap: 9 * s}},
		{nil, "base=9s", retry.FullJitter{Base: 9 * s}},
		{nil, "factor=3", retry.Curve{Factor: 3, Jitter: 1}},
		{retry.FullJitter{Base: s}, "cap=9s", retry.FullJitter{Base: s, Cap: 9 * s}},
		{retry.FullJitter{Base: s}, "jitter=None", retry.Curve{Base: s}},
		{retry.EqualJitter{Base: s}, "cap=9s", retry.EqualJitter{Base: s, Cap: 9 * s}},
		{retry.Exponential{Cap: 9 * s}, "base=1s", retry.Exponential{Base: s, Cap: 9 * s}},
		{retry.Curve{Base: s, Factor: 3, Jitter: 0.1}, "cap=9s", retry.Curve{Base: s, Cap: 9 * s, Factor: 3, Jitter: 0.1}},
		{retry.Constant(s), "base=2s", retry.Constant(2 * s)},
		{retry.Constant(0), "cap=9s jitter=full", retry.Constant(0)},
		{retry.Constant(s), "jitter=equal", retry.Curve{Base: s, Factor: 1, Jitter: 0.5}},
		{own, "base=1s cap=9s factor=2 jitter=full", retry.Curve{Base: s, Cap: 9 * s, Factor: 2, Jitter: 1}},
	} {
		assert.Equal(t, c.want, configured(t, retry.Policy{Backoff: c.from}, c.text).Backoff, "%#v with %s", c.from, c.text)
	}

	_, err := parsed(t, "cap=9s").Apply(retry.Policy{Backoff: own})
	assert.ErrorContains(t, err, "cap cannot change a Backoff of type retry.BackoffFunc")
}

func TestApplyRefusesOnlyTheContradictionsThatItMakes(t *testing.T) {
	odd := retry.Policy{Backoff: retry.FullJitter{Base: time.Minute, Cap: time.Second}, Timeout: time.Second, AttemptTimeout: time.Minute}
	assert.Equal(t, 7, configured(t, odd, "max_attempts=7 jitter=full").MaxAttempts)

	p, err := parsed(t, "max_attempts=7 base=2s").Apply(odd)
	assert.ErrorContains(t, err, "base is 2s, which is longer than cap, 1s")
	assert.Equal(t, odd, p)

	_, err = retry.Config{}.Apply(retry.Policy{Budget: -1})
	assert.ErrorContains(t, err, "Policy.Budget")
}

func TestRetryStatusesComposeWithAClassifier(t *testing.T) {
	errBusy := errors.New("busy")
	own := func(err error) retry.Verdict {
		if errors.Is(err, errBusy) {
			return retry.Verdict{Class: retry.ClassThrottled}
		}
		return retry.Verdict{}
	}
	calls := func(classifier retry.Classifier, declare func(runFunc) retry.Op, err error) int {
		p, script := instant(3), retrytest.NewScript(err)
		p.Classifier = classifier
		require.Error(t, configured(t, p, "retry_statuses=500,404").Do(t.Context(), declare(script.Run)))
		return script.Calls()
	}
	for _, classifier := range []retry.Classifier{nil, own, retry.Classify} {
		assert.Equal(t, 3, calls(classifier, retry.Idempotent, status(500)))
		assert.Equal(t, 1, calls(classifier, retry.Idempotent, status(501)))
		assert.Equal(t, 1, calls(classifier, retry.Idempotent, retry.Permanent(status(500))))
		assert.Equal(t, 1, calls(classifier, retry.AtMostOnce, status(500)), "it may have had an effect")
		assert.Equal(t, 3, calls(classifier, retry.AtMostOnce, status(404)))
	}
	assert.Equal(t, 3, calls(own, retry.Idempotent, errBusy))

	wary := func(error) retry.Verdict { return retry.Verdict{Class: retry.ClassPermanent} }
	assert.Equal(t, 1, calls(wary, retry.AtMostOnce, status(404)), "the classifier still judges the effect")
}

func TestConfigFromJSON(t *testing.T) {
	want := parsed(t, cleanConfig)
	encoded, err := json.Marshal(want)
	require.NoError(t, err)
	for _, data := range []string{string(encoded), `"` + cleanConfig + `"`, `{"MaxAttempts":"5","no-retries":false,"base":"250ms","retry_statuses":"500,409"}`} {
		c := parsed(t, "max_attempts=1")
		require.NoError(t, json.Unmarshal([]byte(data), &c), data)
		assert.Equal(t, want, c, data)
	}

	c := parsed(t, cleanConfig)
	require.NoError(t, c.UnmarshalJSON([]byte("null")))
	for data, problem := range map[string]string{
		`{"budget":1,"budget":2}`:   "budget is set twice",
		`{"timeout":10000000000}`:   `timeout is "10000000000"`,
		`{"timeout":null}`:          "timeout has no value",
		`{"backoff":{"base":"1s"}}`: `unknown setting "backoff"`,
		`{"name":{"first":"a"}}`:    "name has an object",
		`{"retry_statuses":[null]}`: "retry_statuses is",
		`"timeout=10"`:              `timeout is "10"`,
		`5`:                         "want an object",
		`{`:                         "no closing }",
	} {
		assert.ErrorContains(t, c.UnmarshalJSON([]byte(data)), problem)
	}
	assert.Equal(t, want, c, "neither null nor a failure changes it")
}

// jsonAsYAML stands in for the function that a YAML library passes; internal/lab/formats has the real ones.
func jsonAsYAML(text string) func(any) error {
	return func(into any) error { return json.Unmarshal([]byte(text), into) }
}

func TestConfigFromYAML(t *testing.T) {
	var c retry.Config
	require.NoError(t, c.UnmarshalYAML(jsonAsYAML(`{"Budget": 4, "cap": "2s", "retry_statuses": [500]}`)))
	require.NoError(t, c.UnmarshalYAML(jsonAsYAML(`"timeout=3s"`)))
	assert.ErrorIs(t, c.UnmarshalYAML(func(any) error { return io.ErrUnexpectedEOF }), io.ErrUnexpectedEOF)
	assert.Equal(t, "budget=4 timeout=3s cap=2s retry_statuses=500", c.String())
}

func TestConfigFromAnyKindOfMap(t *testing.T) {
	var c retry.Config
	for _, value := range []any{map[any]any{"Budget": 4}, map[string]string{"cap": "2s"}, &retry.Config{"timeout": time.Minute}, (*retry.Config)(nil)} {
		require.NoError(t, c.UnmarshalMapstructure(value))
	}
	assert.Equal(t, "budget=4 timeout=1m0s cap=2s", c.String())
	assert.ErrorContains(t, (*retry.Config)(nil).Set("budget=1"), "nil *Config")
}

func TestALaterListOfStatusesReplacesAnEarlierOne(t *testing.T) {
	calls := func(p retry.Policy, code int) int {
		script := retrytest.NewScript(status(code))
		require.Error(t, p.Do(t.Context(), retry.Idempotent(script.Run)))
		return script.Calls()
	}
	c := parsed(t, "retry_statuses=500")
	require.NoError(t, c.Set("retry_statuses=[]"))
	p, err := c.Apply(instant(3))
	require.NoError(t, err)
	assert.Equal(t, 1, calls(p, 500))

	inCode := instant(3)
	inCode.Classifier = retry.RetryStatuses(501)
	first := configured(t, inCode, "retry_statuses=500")
	for later, want := range map[string][3]int{"budget=9": {3, 3, 1}, "retry_statuses=[]": {1, 3, 1}, "retry_statuses=404": {1, 3, 3}} {
		p := configured(t, first, later)
		assert.Equal(t, want, [3]int{calls(p, 500), calls(p, 501), calls(p, 404)}, later)
	}
}

// The outbox gives each zero field a default of its own.
func TestApplyLeavesZeroWhatNobodyNamed(t *testing.T) {
	const s = time.Second
	for text, want := range map[string]retry.Policy{
		"jitter=full":        {Backoff: retry.FullJitter{}},
		"jitter=equal":       {Backoff: retry.Curve{Jitter: 0.5}},
		"jitter=none":        {Backoff: retry.Curve{}},
		"base=1s":            {Backoff: retry.FullJitter{Base: s}},
		"cap=1s":             {Backoff: retry.FullJitter{Cap: s}},
		"factor=3":           {Backoff: retry.Curve{Factor: 3, Jitter: 1}}, // a Curve's zero Jitter is none, not the default
		"name=a":             {Name: "a"},
		"max_attempts=2":     {MaxAttempts: 2},
		"budget=2":           {Budget: 2},
		"no_retries=true":    {NoRetries: true},
		"timeout=1s":         {Timeout: s},
		"attempt_timeout=1s": {AttemptTimeout: s},
		"commit_timeout=1s":  {CommitTimeout: s},
		"reset_after=1s":     {ResetAfter: s},
		"retry_after_max=1s": {RetryAfter: retry.RetryAfter{Max: s}},
		"retry_statuses=[]":  {},
	} {
		assert.Equal(t, want, configured(t, retry.Policy{}, text), text)
	}
}

func TestConfigWrittenInGoIsCheckedWhenUsed(t *testing.T) {
	assert.Equal(t, "timeout=2s retry_statuses=500", retry.Config{"Timeout": 2 * time.Second, "retry_statuses": []int{500}}.String())

	bad := retry.Config{"timeout": 2}
	_, err := bad.Apply(retry.Policy{})
	assert.ErrorContains(t, err, `timeout is "2"`)
	assert.ErrorContains(t, bad.Set("budget=1"), `timeout is "2"`)
	_, encoding := json.Marshal(bad)
	assert.ErrorIs(t, encoding, retry.ErrInvalid)
	assert.Equal(t, err.Error(), bad.String())
}

func TestConfigAsAFlag(t *testing.T) {
	defaults := parsed(t, "max_attempts=5 cap=2s")
	c, flags := defaults, flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Var(&c, "retry", "")

	require.NoError(t, flags.Parse([]string{"-retry", "MaxAttempts=2", "-retry", "timeout=3s"}))
	assert.ErrorContains(t, flags.Parse([]string{"-retry", "base=3s"}), "longer than cap")
	assert.ErrorContains(t, flags.Parse([]string{"-retry", "base=3"}), `base is "3"`)
	assert.Equal(t, "max_attempts=2 timeout=3s cap=2s", c.String())
	assert.Equal(t, "max_attempts=5 cap=2s", defaults.String())
	assert.Equal(t, c, flags.Lookup("retry").Value.(flag.Getter).Get())
	assert.Equal(t, "settings", c.Type())
}

func TestPolicyLogsItsEffectiveSettings(t *testing.T) {
	logged := func(p retry.Policy) string {
		var out strings.Builder
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "policy", p)
		_, settings, _ := strings.Cut(out.String(), `"policy":`)
		return strings.TrimSuffix(settings, "}\n")
	}
	assert.JSONEq(t, `{"name":"","max_attempts":3,"budget":"unlimited","no_retries":false,"timeout":"0s","attempt_timeout":"0s",
		"commit_timeout":"0s","reset_after":"0s","retry_after_max":"1m0s","base":"100ms","cap":"2s","factor":2,"jitter":1,
		"backoff_for":false,"classifier":false,"throttle":false,"breaker":false}`, logged(retry.Policy{}))
	assert.Contains(t, logged(retry.Policy{Backoff: retry.Constant(0)}), `"base":"0s","cap":"0s","factor":1,"jitter":0`)
	assert.Contains(t, logged(retry.Policy{Backoff: retry.BackoffFunc(nil), Breaker: new(retry.Breaker)}),
		`"1m0s","backoff":"retry.BackoffFunc","backoff_for":false,"classifier":false,"throttle":false,"breaker":true`)
}

// Whatever is accepted gives a valid policy and reads back the same. The rest is refused in one safe line.
func FuzzParseConfig(f *testing.F) {
	for _, text := range append(typedConfigs, everySetting, `name="#1"`, `name="[a"`, `name=''`, "retry_statuses=[]", "factor=1e300") {
		f.Add(text)
	}
	for text := range badConfigs {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := retry.ParseConfig(text)
		if err != nil {
			require.ErrorIs(t, err, retry.ErrInvalid)
			require.Less(t, len(err.Error()), 1000)
			require.False(t, strings.ContainsFunc(err.Error(), unicode.IsControl), "%q", err)
			return
		}
		require.Equal(t, c, parsed(t, c.String()))

		encoded, err := json.Marshal(c)
		require.NoError(t, err)
		var decoded retry.Config
		require.NoError(t, json.Unmarshal(encoded, &decoded))
		require.Equal(t, c, decoded)

		p, err := c.Apply(retry.Policy{})
		require.NoError(t, err)
		if p.Backoff != nil {
			require.GreaterOrEqual(t, p.Backoff.Delay(len(text), 0.5), time.Duration(0))
		}
	})
}
