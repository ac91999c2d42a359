package known_test

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

// Error has the shape of connect-go's.
type Error struct {
	code    uint32
	err     error
	details []*errorDetail
	meta    http.Header
	wireErr bool
}

func (*Error) Error() string             { return "connect" }
func (e *Error) Code() uint32            { return e.code }
func (e *Error) Unwrap() error           { return e.err }
func (e *Error) Message() string         { return errors.Join(e.err, errBoom).Error() }
func (e *Error) Details() []*errorDetail { return e.details }

func (e *Error) Meta() http.Header {
	if e.meta == nil {
		e.meta = http.Header{}
	}
	return e.meta
}

type errorDetail struct{ bytes string }

func (*errorDetail) Type() string    { return "google.rpc.RetryInfo" }
func (d *errorDetail) Bytes() []byte { return []byte(d.bytes) }

func TestConnect(t *testing.T) {
	const unknownCode, exhausted, internal, unavailable, unauthenticated = 2, 8, 13, 14, 16
	info := func(bytes string) error { return &Error{code: exhausted, details: []*errorDetail{{bytes}}} }
	shared := &Error{code: unavailable}
	verdicts{
		"Unavailable":            {shared, transient},
		"Unauthenticated":        {&Error{code: unauthenticated}, denied},
		"no hint":                {&Error{code: exhausted}, permanent},
		"Retry-After":            {&Error{code: exhausted, meta: header("Retry-After", "2")}, after(throttled, 2*s)},
		"a pushback of no wait":  {&Error{code: exhausted, meta: header("Grpc-Retry-Pushback-Ms", "0")}, throttled},
		"a pushback that stops":  {&Error{code: unavailable, meta: header("Grpc-Retry-Pushback-Ms", "-1")}, permanent},
		"a doubt":                {&Error{code: unavailable, meta: header("Outcome-Uncertain", "true")}, transient},
		"RetryInfo":              {info("\x0a\x04\x08\x02\x10\x05"), after(throttled, 2*s+5*time.Nanosecond)},
		"an empty one":           {info(""), throttled},
		"one that is cut short":  {info("\x0a\x04\x08\x80"), throttled},
		"around a cut reply":     {&Error{code: internal, err: io.ErrUnexpectedEOF}, transient},
		"around a certificate":   {&Error{code: unavailable, err: x509.UnknownAuthorityError{}}, permanent},
		"around an SDK's status": {&Error{code: internal, err: &fieldError{StatusCode: 503}}, transient},
		"a proxy's 429":          {&Error{code: unavailable, err: errors.New("429 Too Many Requests")}, throttled},
		"a proxy's 408":          {&Error{code: unknownCode, err: errors.New("HTTP status 408 Request Timeout")}, transient},
		"the server's own words": {&Error{code: unknownCode, err: errors.New("408 items are missing"), wireErr: true}, permanent},
	}.check(t)
	assert.Nil(t, shared.meta, "an error is only read")
}

func TestANestedRefusalSpeaksOnlyForACodeThatItCanGive(t *testing.T) {
	const notFound, unimplemented, unavailable = 5, 12, 14
	p := retry.Policy{Clock: retrytest.NewClock()}
	for code, uncertain := range map[uint32]bool{notFound: false, unimplemented: false, unavailable: true, 99: true} {
		err := p.Do(t.Context(), retry.AtMostOnce(func(ctx context.Context) error {
			_ = p.Do(ctx, retry.AtMostOnce(retrytest.NewScript(status(404)).Run))
			return &Error{code: code}
		}))
		assert.Equal(t, uncertain, errors.Is(err, retry.ErrUncertain), code)
		assert.ErrorContains(t, err, "after 1 attempt", code)
	}
}
