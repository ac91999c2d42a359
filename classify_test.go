package retry_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

var (
	unknown   = retry.Verdict{}
	transient = retry.Verdict{Class: retry.ClassTransient}
	notSent   = retry.Verdict{Class: retry.ClassTransient, Effect: retry.EffectNone}
	throttled = retry.Verdict{Class: retry.ClassThrottled, Effect: retry.EffectNone}
	permanent = retry.Verdict{Class: retry.ClassPermanent}
	rejected  = retry.Verdict{Class: retry.ClassPermanent, Effect: retry.EffectNone}
	denied    = retry.Verdict{Class: retry.ClassDenied, Effect: retry.EffectNone}
)

func after(v retry.Verdict, d time.Duration) retry.Verdict {
	v.After = d
	return v
}

type awsResponseError struct {
	error
	status int
}

func (e awsResponseError) HTTPStatusCode() int { return e.status }
func (e awsResponseError) Unwrap() error       { return e.error }

type awsCodeError string

func (e awsCodeError) Error() string     { return string(e) }
func (e awsCodeError) ErrorCode() string { return string(e) }

type codedError int

func (e codedError) Error() string   { return "coded" }
func (e codedError) StatusCode() int { return int(e) }

type sqlError string

func (e sqlError) Error() string    { return string(e) }
func (e sqlError) SQLState() string { return string(e) }

func wrap(err error) error { return fmt.Errorf("while calling: %w", err) }

func dial(err error) error { return &net.OpError{Op: "dial", Net: "tcp", Err: err} }

func TestClassifyStatus(t *testing.T) {
	table := map[retry.Verdict][]int{
		transient: {408, 502, 503, 504, 520, 524, 529},
		throttled: {429},
		denied:    {401, 403, 407},
		permanent: {409, 499, 500, 501, 599},
		rejected:  {400, 404, 413, 422},
		unknown:   {-404, 0, 200, 304, 600},
	}
	for want, codes := range table {
		for _, code := range codes {
			assert.Equal(t, want, retry.ClassifyStatus(code), code)
			assert.Equal(t, want, retry.Classify(wrap(status(code))), code)
			for _, err := range []error{codedError(code), awsResponseError{errBoom, code}} { // they may follow other sends
				assert.Equal(t, retry.Verdict{Class: want.Class}, retry.Classify(wrap(err)), "%T %d", err, code)
			}
		}
	}
}

func TestClassifyTable(t *testing.T) {
	table := map[retry.Verdict][]error{
		transient: {
			context.DeadlineExceeded, os.ErrDeadlineExceeded, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE,
			dial(os.NewSyscallError("connect", syscall.ECONNREFUSED)), dial(syscall.Errno(10061)),
			&url.Error{Op: "Post", Err: io.EOF}, &net.OpError{Op: "read", Err: io.EOF},
			dial(&net.DNSError{IsTemporary: true}), dial(&net.DNSError{IsTimeout: true}),
			errors.New("stream error: stream ID 3; INTERNAL_ERROR; received from peer"),
			errors.New(`http2: server sent GOAWAY and closed the connection; LastStreamID=3, ErrCode=NO_ERROR, debug=""`),
			errors.New("http2: client connection lost"), errors.New("http: server closed idle connection"),
			awsResponseError{syscall.ECONNRESET, 0}, awsResponseError{io.ErrUnexpectedEOF, 200},
			sqlError("40001"), sqlError("40P01"), sqlError("57P03"), sqlError("53300"),
		},
		{Class: retry.ClassThrottled}: {
			awsResponseError{awsCodeError("ThrottlingException"), 400}, awsCodeError("ProvisionedThroughputExceededException"),
			awsResponseError{awsCodeError("SlowDown"), 503}, awsResponseError{awsCodeError("TransactionInProgressException"), 400},
		},
		permanent: {
			awsResponseError{awsCodeError("ValidationException"), 400},
			dial(&net.DNSError{IsNotFound: true}), &tls.CertificateVerificationError{Err: errBoom},
			x509.UnknownAuthorityError{}, x509.CertificateInvalidError{},
			&net.OpError{Op: "remote error", Err: errors.New("tls: bad certificate")},
		},
		unknown: {errBoom, io.EOF, context.Canceled, os.ErrNotExist, syscall.EACCES, sqlError("40003"), sqlError("08P01"), sqlError("23505")},
	}
	for want, errs := range table {
		for _, err := range errs {
			assert.Equal(t, want, retry.Classify(err), "%v", err)
			assert.Equal(t, want, retry.Classify(wrap(err)), "wrapped %v", err)
		}
	}
	assert.Equal(t, unknown, retry.Classify(nil))
}

func TestMarkersAndJoins(t *testing.T) {
	const s = time.Second
	applied := retry.Verdict{Class: retry.ClassTransient, Effect: retry.EffectApplied}
	cases := map[string]struct {
		err  error
		want retry.Verdict
	}{
		"Transient":                     {retry.Transient(status(400)), transient},
		"NotSent":                       {retry.NotSent(errBoom), notSent},
		"Permanent":                     {retry.Permanent(status(429)), permanent},
		"Rejected":                      {retry.Rejected(status(503)), rejected},
		"the outermost wins":            {retry.Transient(wrap(retry.Rejected(errBoom))), transient},
		"a marker outranks a wrapper":   {&retry.StatusError{Code: 503, Err: retry.Rejected(errBoom)}, rejected},
		"a partial mark is completed":   {retry.Mark(status(503), retry.Verdict{Effect: retry.EffectNone}), notSent},
		"After keeps the effect":        {retry.After(retry.Rejected(errBoom), s), after(notSent, s)},
		"After keeps throttled":         {retry.After(status(429), s), after(throttled, s)},
		"After on the unknown":          {retry.After(errBoom, -s), transient},
		"Permanent over After":          {retry.Permanent(retry.After(errBoom, s)), after(permanent, s)},
		"the outermost After wins":      {retry.After(retry.After(errBoom, 5*s), s), after(transient, s)},
		"a header's hint is a floor":    {retry.After(hinted(503, "9"), s), after(transient, 9*s)},
		"a marker keeps the hint":       {retry.NotSent(hinted(503, "9")), after(notSent, 9*s)},
		"join, all retryable":           {errors.Join(errDown, status(429)), throttled},
		"join, one with an effect":      {errors.Join(errDown, errLost, errDown), transient},
		"join, one applied":             {errors.Join(errDown, retry.Mark(errBoom, applied)), applied},
		"join, applied and unknown":     {errors.Join(errLost, retry.Mark(errBoom, applied)), transient},
		"join, one permanent":           {errors.Join(errDown, retry.Rejected(errBoom)), rejected},
		"join, one unknown":             {wrap(errors.Join(errDown, errBoom)), unknown},
		"join, unknown after HTTP/2":    {errors.Join(errors.New("http2: client connection lost"), errBoom), unknown},
		"join, the longest hint":        {errors.Join(hinted(503, "2"), retry.After(errBoom, 7*s), hinted(429, "3")), after(retry.Verdict{Class: retry.ClassThrottled}, 7*s)},
		"join by two %w":                {fmt.Errorf("%w and %w", errDown, retry.Permanent(errBoom)), permanent},
		"a marker over a join":          {retry.NotSent(errors.Join(errBoom, retry.Permanent(errBoom))), notSent},
		"a status over an unknown join": {&retry.StatusError{Code: 503, Err: errors.Join(errBoom, errBoom)}, transient},
		"a hand-made Error":             {&retry.Error{Reason: retry.ErrExhausted, Err: status(429)}, retry.Verdict{Class: retry.ClassThrottled}},
	}
	for name, c := range cases {
		assert.Equal(t, c.want, retry.Classify(c.err), name)
	}
}

func TestMarkersLoseNothing(t *testing.T) {
	markers := []func(error) error{
		retry.Transient, retry.NotSent, retry.Permanent, retry.Rejected,
		func(err error) error { return retry.After(err, time.Second) },
	}
	for _, mark := range markers {
		assert.NoError(t, mark(nil))
		assert.ErrorIs(t, mark(errBoom), errBoom)
		assert.EqualError(t, mark(errBoom), "boom")
		assert.True(t, os.IsTimeout(mark(context.DeadlineExceeded)))
	}

	other := errors.New("cleanup failed")
	failure := errors.Join(wrap(retry.Permanent(errBoom)), other)
	p := retry.Policy{Classifier: retry.RetryAll}
	err := p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(failure).Run))
	assert.Equal(t, 1, asError(t, err).Attempts)
	assert.Equal(t, failure, asError(t, err).Err)
	assert.ErrorIs(t, err, errBoom)
	assert.ErrorIs(t, err, other)
}

func TestClassifierPrecedence(t *testing.T) {
	p := retry.Policy{Classifier: func(err error) retry.Verdict {
		switch {
		case errors.Is(err, errBoom):
			return notSent
		case errors.Is(err, io.ErrUnexpectedEOF):
			return permanent
		case errors.Is(err, syscall.ECONNRESET):
			return retry.Verdict{After: time.Second}
		}
		return retry.Verdict{}
	}}
	classify := func(err error) retry.Verdict { return p.Classify(retry.Op{}, err) }

	assert.Equal(t, notSent, classify(wrap(errBoom)))
	assert.Equal(t, permanent, classify(io.ErrUnexpectedEOF), "it outranks the table")
	assert.Equal(t, throttled, classify(status(429)), "a zero verdict passes")
	assert.Equal(t, after(transient, time.Second), classify(syscall.ECONNRESET), "a partial one is completed")
	assert.Equal(t, permanent, classify(wrap(retry.Permanent(errBoom))), "markers outrank it")
	assert.Equal(t, unknown, classify(errors.Join(errBoom, io.EOF)), "it is asked about each part")
}

func TestRetryAllAndRetryStatuses(t *testing.T) {
	assert.Equal(t, transient, retry.RetryAll(errBoom))
	assert.Equal(t, notSent, retry.RetryAll(status(404)))
	assert.Equal(t, throttled, retry.RetryAll(status(429)))
	assert.Equal(t, permanent, retry.RetryAll(retry.Permanent(errBoom)))
	assert.Equal(t, unknown, retry.RetryAll(nil))

	statuses := retry.RetryStatuses(500, 404)
	assert.Equal(t, transient, statuses(wrap(codedError(500))))
	assert.Equal(t, notSent, statuses(status(404)))
	assert.Equal(t, unknown, statuses(status(501)))
	assert.Equal(t, unknown, retry.RetryStatuses(0)(errBoom))

	p := instant(0)
	p.Classifier = retry.RetryAll
	assert.Equal(t, 3, asError(t, p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(errBoom).Run))).Attempts)
	assert.Equal(t, 1, asError(t, p.Do(t.Context(), retry.AtMostOnce(retrytest.NewScript(errBoom).Run))).Attempts, "safety still applies")
}

func TestRetryIf(t *testing.T) {
	always, never := retry.RetryIf(func(error) bool { return true }), retry.RetryIf(func(error) bool { return false })
	for name, c := range map[string]struct {
		err           error
		always, never retry.Verdict
	}{
		"nil":             {nil, unknown, unknown},
		"unknown":         {errBoom, transient, permanent},
		"a refusal":       {status(404), notSent, rejected},
		"denied":          {status(401), notSent, denied},
		"throttled":       {hinted(429, "2"), after(throttled, 2*time.Second), after(rejected, 2*time.Second)},
		"a lost reply":    {syscall.ECONNRESET, transient, permanent},
		"marked to stop":  {retry.Permanent(errBoom), permanent, permanent},
		"marked to go on": {retry.NotSent(errBoom), notSent, notSent},
		"marked to wait":  {retry.After(errBoom, time.Second), after(transient, time.Second), after(transient, time.Second)},
		"a join":          {errors.Join(status(404), status(429)), throttled, rejected},
		"a marked part":   {errors.Join(errBoom, retry.Permanent(errBoom)), permanent, permanent},
	} {
		assert.Equal(t, c.always, always(c.err), name)
		assert.Equal(t, c.never, never(c.err), name)
		assert.Equal(t, c.always, retry.Policy{Classifier: always}.Classify(retry.Op{}, c.err), name)
		assert.Equal(t, c.never, retry.Policy{Classifier: never}.Classify(retry.Op{}, c.err), name)
	}

	p := instant(0)
	p.Classifier = always
	assert.Equal(t, 3, asError(t, p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(errBoom).Run))).Attempts)
	assert.Equal(t, 1, asError(t, p.Do(t.Context(), retry.AtMostOnce(retrytest.NewScript(errBoom).Run))).Attempts, "safety still applies")
	p.Classifier = never
	assert.Equal(t, 1, asError(t, p.Do(t.Context(), keyed("k", retrytest.NewScript(status(409)).Run))).Attempts)
}

func TestRetryIfKeepsWhatANestedCallSaw(t *testing.T) {
	always, never := retry.RetryIf(func(error) bool { return true }), retry.RetryIf(func(error) bool { return false })
	for name, c := range map[string]struct {
		classifier    retry.Classifier
		seen, failure error
		attempts      int
		want          retry.Verdict
	}{
		"worth it":           {always, status(404), codedError(404), 3, notSent},
		"not worth it":       {never, status(429), codedError(429), 1, rejected},
		"an opaque error":    {always, status(429), errBoom, 3, throttled},
		"another write":      {always, status(404), errBoom, 1, transient},
		"another reply":      {always, status(404), codedError(429), 1, retry.Verdict{Class: retry.ClassThrottled}},
		"a lost reply":       {always, errLost, errBoom, 1, transient},
		"another classifier": {func(error) retry.Verdict { return transient }, status(404), codedError(404), 1, transient},
	} {
		p := instant(0)
		p.Classifier = c.classifier
		err := p.Do(t.Context(), retry.AtMostOnce(func(ctx context.Context) error {
			_ = instant(1).Do(ctx, retry.AtMostOnce(retrytest.NewScript(c.seen).Run))
			return c.failure
		}))
		assert.Equal(t, c.attempts, asError(t, err).Attempts, name)
		assert.Equal(t, c.want, retry.Classify(err), name)
	}
}

func ExampleRetryIf() {
	errLocked := errors.New("the report is locked")
	policy := retry.Policy{Classifier: retry.RetryIf(func(err error) bool { return errors.Is(err, errLocked) })}

	read := retrytest.NewScript(errLocked, nil)
	fmt.Println(policy.Do(context.Background(), retry.Idempotent(read.Run)))

	// That a retry is useful does not make it safe.
	write := retrytest.NewScript(errLocked, nil)
	fmt.Println(errors.Is(policy.Do(context.Background(), retry.AtMostOnce(write.Run)), retry.ErrUncertain))
	// Output:
	// <nil>
	// true
}

func TestConflictIsTransientOnlyWithAKey(t *testing.T) {
	script := func() runFunc { return retrytest.NewScript(errLost, status(409), nil).Run }
	assert.NoError(t, instant(0).Do(t.Context(), keyed("k", script())))
	assert.ErrorIs(t, instant(0).Do(t.Context(), retry.Idempotent(script())), retry.ErrNotRetryable)
}

func TestRealNetworkFailures(t *testing.T) {
	get := func(client *http.Client, url string) *retry.Error {
		return asError(t, instant(0).Do(t.Context(), retry.Idempotent(func(ctx context.Context) error {
			req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
			require.NoError(t, err)
			resp, err := client.Do(req)
			if err == nil {
				return resp.Body.Close()
			}
			return err
		})))
	}
	for _, http2 := range []bool{false, true} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
		server.EnableHTTP2, server.Config.ErrorLog = http2, log.New(io.Discard, "", 0)
		server.StartTLS()

		assert.Equal(t, 3, get(server.Client(), server.URL).Attempts, "no reply")
		assert.Equal(t, 1, get(&http.Client{Transport: &http.Transport{}}, server.URL).Attempts, "an untrusted certificate")
		server.Close()
		assert.Equal(t, 3, get(server.Client(), server.URL).Attempts, "connection refused")
	}
}

func TestNames(t *testing.T) {
	assert.Equal(t, "denied applied give up invalid", fmt.Sprint(retry.ClassDenied, retry.EffectApplied, retry.EventGiveUp, retry.Class(99)))
}
