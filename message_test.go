package retry_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
	"github.com/retry/retry/retrytest"
)

const (
	longestMessage = 1024
	findOut        = "; outcome uncertain: find out whether it happened before repeating it"
)

func returning(err error) runFunc { return func(context.Context) error { return err } }

// failedCall returns the error of a call of one attempt that failed with err.
func failedCall(t *testing.T, err error) error {
	return instant(1).Do(t.Context(), retry.Idempotent(returning(err)))
}

// failedCalls returns the errors of n calls that each got a 503.
func failedCalls(t *testing.T, n int) []error {
	errs := make([]error, n)
	for i := range errs {
		errs[i] = failedCall(t, status(503))
	}
	return errs
}

func inRequest(err error) error { return &url.Error{Op: "Get", URL: "https://api.example/a", Err: err} }

// aroundJoin has the ways in which an op may wrap the join that it returns.
var aroundJoin = map[string]func(error) error{
	"bare":   func(err error) error { return err },
	"marked": retry.Transient,
	"%w":     wrap,
	"lazy":   inRequest,
}

func bytesAllocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestManyJoinedFailuresAreCheapAndShort(t *testing.T) {
	for how, around := range aroundJoin {
		for _, n := range []int{1000, 4000} {
			err := failedCall(t, around(errors.Join(failedCalls(t, n)...)))
			var text string
			assert.Less(t, bytesAllocatedBy(func() { text = err.Error() }), uint64(n*4096), how)
			require.Less(t, len(text), 200, how)
			assert.Contains(t, text, fmt.Sprintf("gave up after 1 attempt: 503 Service Unavailable; and %d more; try again later", n-1), how)
		}
	}
}

func TestNestedGroupsOfFailuresAreShort(t *testing.T) {
	for how, around := range aroundJoin {
		leaves := 0
		run := func(context.Context) error {
			if leaves++; leaves == 200 {
				return status(502)
			}
			return status(503)
		}
		for range 8 {
			call := calling(instant(1), retry.Idempotent(run))
			run = func(ctx context.Context) error { return around(errors.Join(call(ctx), call(ctx))) }
		}
		text := instant(1).Do(t.Context(), retry.Idempotent(run)).Error()
		require.Less(t, len(text), 600, how)
		assert.Regexp(t, `gave up after 1 attempt: 503 Service Unavailable; [^;]*502 Bad Gateway; and 254 more; try again later$`, text, how)
	}
}

func TestAFewJoinedFailuresAreAllQuoted(t *testing.T) {
	named := func(name string) error {
		return retry.Policy{Name: name, MaxAttempts: 1}.Do(t.Context(), retry.Idempotent(returning(errLost)))
	}
	few := errors.Join(errDown, named("a"), named("b"), errLost, errLost)
	const want = "not connected; a: gave up after 1 attempt: reply lost; b: reply lost; reply lost; reply lost; try again later"
	assert.EqualError(t, failedCall(t, few), "retry: "+want)
	assert.EqualError(t, failedCall(t, wrap(few)), "retry: while calling: "+want)
}

func TestARareFailureIsNotHiddenByCommonOnes(t *testing.T) {
	errs := failedCalls(t, 1000)
	errs[900] = failedCall(t, errDown)
	for i, err := range errs {
		errs[i] = fmt.Errorf("item %d: %w", i, err)
	}
	for how, around := range aroundJoin {
		err := failedCall(t, around(errors.Join(errs...)))
		assert.True(t, strings.HasSuffix(err.Error(), "503 Service Unavailable; item 900: not connected; and 998 more; try again later"), how)
		assert.ErrorIs(t, err, errs[999], "a failure that is not quoted is still there")
	}
}

func TestRepliesThatEndAlikeAreToldApart(t *testing.T) {
	reply := func(code string) error { return fmt.Errorf(`send: {"code": %q, "param": null}`, code) }
	errs := append(slices.Repeat([]error{reply("busy")}, 9), reply("quota"))
	assert.Equal(t, reply("busy").Error()+"; "+reply("quota").Error()+"; and 8 more", adapter.Describe(errors.Join(errs...)))
}

func TestOnlyWhatAWrapperListsIsCounted(t *testing.T) {
	twice := fmt.Errorf("%w: %w", errDown, errBoom)
	assert.Equal(t, "while calling: not connected: boom; and 8 more", adapter.Describe(wrap(errors.Join(slices.Repeat([]error{twice}, 9)...))))
	assert.Equal(t, "all 9 failed", adapter.Describe(fmt.Errorf("all 9 failed%.0w", errors.Join(failedCalls(t, 9)...))))
}

func TestLongFailuresShareTheRoom(t *testing.T) {
	var errs []error
	for i := range 7 {
		errs = append(errs, fmt.Errorf("failure %d %s", i, strings.Repeat("long ", 1000)))
	}
	errs[3] = errBoom
	text := adapter.Describe(errors.Join(errs...))
	assert.InDelta(t, longestMessage-20, len(text), 20)
	assert.Regexp(t, `^failure 0 [^;]+…; failure 1 [^;]+…; failure 2 [^;]+…; boom; failure 4 [^;]+…; and 2 more$`, text)
}

func TestALongMessageKeepsItsReasonAndAdvice(t *testing.T) {
	long := strings.Repeat("long ", 1000)
	errLong := retry.Transient(errors.New(long))

	ctx, cancel := context.WithCancelCause(t.Context())
	cancelled := retry.Policy{Name: long}.Do(ctx, retry.AtMostOnce(func(context.Context) error {
		cancel(errors.Join(errors.New(long), errBoom))
		return errLong
	}))
	once := instant(3).Do(t.Context(), retry.AtMostOnce(returning(errLong)))
	ending := adapter.Ending{Reason: retry.ErrUncertain, Attempts: 1, Last: retry.Failure{Err: errLong}, Why: "cut off " + long, Advice: long}

	for _, c := range []struct {
		err    error
		reason string
	}{
		{once, "retry: not repeated after 1 attempt, because it has no idempotency key: long"},
		{failedCall(t, fmt.Errorf("%s: %w", long, once)), "retry: not repeated after 1 attempt, because it has no idempotency key: long"},
		{instant(1).Do(t.Context(), reconciled(retry.AtMostOnce(returning(errLong)), new(int), retry.EffectUnknown, errLong)), "…; Reconcile failed: long"},
		{cancelled, "…; boom) after 1 attempt: long"},
		{adapter.NewError(retry.Policy{Name: long}, adapter.Request{}, ending), "…: cut off long"},
	} {
		text := c.err.Error()
		require.LessOrEqual(t, len(text), longestMessage, c.reason)
		assert.Contains(t, text, c.reason)
		assert.True(t, strings.HasSuffix(text, findOut), text)
	}
}

func TestAnSDKsLongMessageStaysWhole(t *testing.T) {
	said := "operation error S3: PutObject" + strings.Repeat(", detail; detail", 50)
	assert.EqualError(t, failedCall(t, wrap(failedCall(t, retry.Transient(errors.New(said))))),
		"retry: while calling: gave up after 1 attempt: "+said+"; try again later")
}

func TestACutBreaksNoSecretAndNoCharacter(t *testing.T) {
	// The first two are known as secrets only by what follows them.
	for _, secret := range []string{"ann:s3cret-s3cret@tcp(db:3306)/shop", "https://s3cret:1234@db/shop", "password=s3cret", "日本語のエラー"} {
		for pad := 900; pad < longestMessage; pad++ {
			err := errors.New(strings.Repeat(".", pad) + secret + strings.Repeat(" and so on", 20))
			text := failedCall(t, retry.Transient(err)).Error()
			require.LessOrEqual(t, len(text), longestMessage)
			require.NotContains(t, text, "s3")
			require.True(t, utf8.ValidString(text), text)
		}
	}
}

func TestASecretOfSeveralLinesIsMaskedBeforeAJoinIsTakenApart(t *testing.T) {
	key := errors.New("bad key -----BEGIN PRIVATE KEY-----\ns3cret\n-----END PRIVATE KEY-----")
	for how, around := range aroundJoin {
		assert.NotContains(t, failedCall(t, around(errors.Join(append(failedCalls(t, 9), key)...))).Error(), "s3c", how)
	}
}

// A countedError counts how often its text is asked for.
type countedError struct{ reads int }

func (e *countedError) Error() string {
	e.reads++
	return "boom"
}

// A groupError is someone else's join, which makes its text when asked.
type groupError []error

func (g groupError) Error() string   { return "group: " + errors.Join(g...).Error() }
func (g groupError) Unwrap() []error { return g }

func TestDeepLazyWrappersAreEachReadOnce(t *testing.T) {
	const depth = 12
	for how, around := range map[string]func(error) error{
		"url":         inRequest,
		"join":        func(err error) error { return errors.Join(errBoom, err) },
		"url of join": func(err error) error { return inRequest(errors.Join(errBoom, err)) },
		"group":       func(err error) error { return groupError{errBoom, err} },
	} {
		leaf := new(countedError)
		var err error = leaf
		for range depth {
			err = failedCall(t, around(err))
		}
		leaf.reads = 0
		assert.LessOrEqual(t, len(err.Error()), longestMessage, how)
		assert.LessOrEqual(t, leaf.reads, 5*depth, how) // the advice of each call looks at it too
	}
}

func TestWrappersOwnWordsStayAsTheyAre(t *testing.T) {
	inner := layers(retrytest.NewScript(errLost).Run, 1)(t.Context())
	for wrapper, want := range map[string]string{
		"will not retry: disk full: %w": "retry: gave up after 2 attempts: will not retry: disk full: reply lost; try again later",
		"while calling %w":              "retry: gave up after 2 attempts: while calling reply lost; try again later",
	} {
		assert.EqualError(t, layers(retrytest.NewScript(fmt.Errorf(wrapper, inner)).Run, 2)(t.Context()), want)
	}
}

func TestNestedNameWithStrayWhiteSpaceReadsLikeACleanOne(t *testing.T) {
	message := func(name string) string {
		p := instant(1)
		p.Name = name
		inner := p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(errLost).Run))
		return failedCall(t, fmt.Errorf("load failed %w", inner)).Error()
	}
	assert.Equal(t, message("db"), message("db\n"))
}
