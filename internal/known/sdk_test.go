//nolint:bodyclose // these responses have no body
package known_test

import (
	"errors"
	"io"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
	"github.com/retry/retry/internal/known"
)

type fieldError struct {
	failed
	StatusCode  int
	Code        string
	RawResponse *http.Response
	Err         error
}

func (e *fieldError) Unwrap() error { return e.Err }

type (
	ownResponse struct {
		StatusCode int
		Header     http.Header
	}
	resource    struct{ LastResponse *ownResponse }
	stripeError struct {
		failed
		*resource
		HTTPStatusCode int
	}
)

type httpCodeError int

func (httpCodeError) Error() string   { return "coded" }
func (e httpCodeError) HTTPCode() int { return int(e) }

type markedError struct {
	error
	retryable bool
}

func (e markedError) Retryable() bool { return e.retryable }
func (e markedError) Unwrap() error   { return e.error }

type waitError time.Duration

func (waitError) Error() string               { return "wait" }
func (e waitError) RetryAfter() time.Duration { return time.Duration(e) }

func TestAnySDK(t *testing.T) {
	type (
		Code struct {
			failed
			Code int
		}
		Text struct {
			failed
			StatusCode, Response string
		}
		Hidden struct {
			failed
			response *http.Response
		}
		Wait struct {
			failed
			RetryAfter time.Duration
		}
		Flag struct {
			failed
			Retriable bool
		}
	)
	verdicts{
		"429 proves nothing":        {&fieldError{StatusCode: 429}, throttled},
		"nor does 404":              {&fieldError{StatusCode: 404}, permanent},
		"401":                       {&fieldError{StatusCode: 401}, denied},
		"500":                       {&fieldError{StatusCode: 500}, transient},
		"501":                       {&fieldError{StatusCode: 501}, permanent},
		"a response alone":          {&fieldError{RawResponse: response(503, "Retry-After-Ms", "1500")}, after(transient, 1500*time.Millisecond)},
		"its reset header":          {&fieldError{RawResponse: response(429, "x-ratelimit-reset-tokens", "6s")}, after(throttled, 6*s)},
		"its advice":                {&fieldError{RawResponse: response(500, "X-Should-Retry", "false")}, permanent},
		"a success's advice":        {&fieldError{RawResponse: response(200, "X-Should-Retry", "true")}, unknown},
		"an embedded response":      {stripeError{resource: &resource{&ownResponse{429, header("Retry-After", "2")}}}, after(throttled, 2*s)},
		"a nil embedded one":        {stripeError{HTTPStatusCode: 503}, transient},
		"HTTPCode":                  {httpCodeError(429), throttled},
		"HTTPCode of a gRPC error":  {httpCodeError(-1), unknown},
		"a field named Code":        {Code{Code: 503}, unknown},
		"fields of other types":     {Text{StatusCode: "503", Response: "busy"}, unknown},
		"an unexported field":       {Hidden{response: response(503)}, unknown},
		"no HTTP status":            {&fieldError{StatusCode: 5030}, unknown},
		"around a stated status":    {&fieldError{StatusCode: 500, Err: status(429)}, noEffect(throttled)},
		"around a lost connection":  {&fieldError{StatusCode: 400, Err: syscall.ECONNRESET}, transient},
		"a RetryAfter field":        {Wait{RetryAfter: 3 * s}, after(throttled, 3*s)},
		"a RetryAfter method":       {waitError(3 * s), after(throttled, 3*s)},
		"a negative one":            {waitError(-s), unknown},
		"a Retriable field":         {Flag{Retriable: true}, transient},
		"that is false":             {Flag{}, unknown},
		"Retryable, with a status":  {markedError{status(404), true}, noEffect(transient)},
		"the outermost says no":     {markedError{markedError{errBoom, true}, false}, unknown},
		"no outranks a field":       {markedError{&fieldError{StatusCode: 500}, false}, permanent},
		"and a wait":                {markedError{Wait{RetryAfter: s}, false}, after(permanent, s)},
		"no does not hide the rest": {markedError{status(503), false}, transient},
	}.check(t)

	assert.Equal(t, transient, retry.RetryStatuses(404)(&fieldError{StatusCode: 404}))
}

type awsError struct {
	failed
	status   int
	code     string
	Response *struct{ *http.Response }
}

func (e awsError) HTTPStatusCode() int { return e.status }
func (e awsError) ErrorCode() string   { return e.code }

func aws(status int, code string, headers ...string) error {
	return awsError{status: status, code: code, Response: &struct{ *http.Response }{response(status, headers...)}}
}

func TestAWS(t *testing.T) {
	verdicts{
		"500":                    {aws(500, "InternalError"), transient},
		"500 with no response":   {awsError{status: 500, code: "InternalError"}, transient},
		"its hint":               {aws(400, "Throttling", "X-Amz-Retry-After", "2000"), after(throttled, 2*s)},
		"a body that never came": {aws(400, "RequestTimeout"), transient},
		"a request's timeout":    {aws(400, "RequestTimeoutException"), transient},
		"a statement's timeout":  {aws(400, "StatementTimeoutException"), permanent},
		"a model's timeout":      {aws(408, "ModelTimeoutException"), transient},
		"expired":                {aws(400, "ExpiredTokenException"), denied},
		"not allowed":            {aws(400, "AccessDeniedException"), denied},
		"another client of S3":   {&fieldError{StatusCode: 400, Code: "SlowDown"}, throttled},
	}.check(t)
}

// OperationError is what the AWS SDK puts around the failure of each call.
type OperationError struct {
	failed
	Err error
}

func (*OperationError) Operation() string { return "SendMessage" }
func (e *OperationError) Unwrap() error   { return e.Err }

func TestAWSNumbersItsAttempts(t *testing.T) {
	type InvalidParamsError struct{ failed }
	call := func(status int, code, attempt string, change func(*http.Request)) error {
		resp := response(status)
		resp.Request = &http.Request{Method: http.MethodPost, Body: io.NopCloser(nil), Header: header("Amz-Sdk-Request", attempt)}
		change(resp.Request)
		return &OperationError{Err: awsError{status: status, code: code, Response: &struct{ *http.Response }{resp}}}
	}
	asSent := func(*http.Request) {}
	first := func(change func(*http.Request)) error { return call(400, "Throttling", "attempt=1; max=3", change) }
	verdicts{
		"the first":               {first(asSent), noEffect(throttled)},
		"a read":                  {first(func(r *http.Request) { r.Method, r.Body = http.MethodGet, nil }), noEffect(throttled)},
		"a setting named timeout": {call(400, "InvalidTimeoutException", "attempt=1", asSent), noEffect(permanent)},
		"invalid input":           {&OperationError{Err: InvalidParamsError{}}, noEffect(permanent)},

		"the tenth":                {call(400, "Throttling", "attempt=10; max=10", asSent), throttled},
		"no number":                {call(400, "Throttling", "", asSent), throttled},
		"no refusal":               {call(503, "SlowDown", "attempt=1", asSent), throttled},
		"work that may go on":      {call(400, "StatementTimeoutException", "attempt=1", asSent), permanent},
		"a body to send again":     {first(func(r *http.Request) { r.GetBody = func() (io.ReadCloser, error) { return r.Body, nil } }), throttled},
		"no body":                  {first(func(r *http.Request) { r.Body = http.NoBody }), throttled},
		"a redirect":               {first(func(r *http.Request) { r.Response = response(307) }), throttled},
		"a call for credentials":   {&OperationError{Err: first(asSent)}, throttled},
		"invalid input to that":    {&OperationError{Err: &OperationError{Err: InvalidParamsError{}}}, unknown},
		"invalid input to no call": {InvalidParamsError{}, unknown},
	}.check(t)
}

func TestUnfinishedAWSCode(t *testing.T) {
	const code = "TransactionInProgressException"
	for body, want := range map[string]string{
		`{"__type":"com.amazonaws.dynamodb.v20120810#` + code + `","Message":"cut sh`: code,
		` { "message": {"code": 1}, "code": "` + code + `" }`:                         code,
		"\n<Error><Code>" + code + "</Code></Error>":                                  code,

		`{"__type":"ValidationException","message":"` + code + `"}`: "",
		`{"__type":7}`: "", `["__type"]`: "", `{`: "", "<html>": "", "": "",
	} {
		assert.Equal(t, want, known.UnfinishedAWSCode(nil, func() []byte { return []byte(body) }), body)
	}
	assert.Equal(t, code, known.UnfinishedAWSCode(header("x-amzn-ErrorType", code+":http://example.com/"), nil))
}

type llmError struct {
	failed
	StatusCode int
	Response   *http.Response
	Type       string
	raw        string
}

func (e llmError) RawJSON() string { return e.raw }

func TestLanguageModels(t *testing.T) {
	verdicts{
		"409":                  {llmError{StatusCode: 409}, transient},
		"501":                  {llmError{StatusCode: 501}, transient},
		"unless told not to":   {llmError{Response: response(501, "X-Should-Retry", "false")}, permanent},
		"no quota":             {llmError{StatusCode: 429, Type: "insufficient_quota"}, denied},
		"no credit":            {llmError{StatusCode: 400, raw: `{"error":{"message":"Your credit balance is too low.","details":7}}`}, denied},
		"a spending cap":       {llmError{StatusCode: 429, raw: `{"error":{"details":{"error_code":"enforced_spend_limit_reached"}}}`}, denied},
		"a 400 with no JSON":   {llmError{StatusCode: 400, raw: "Your credit balance is too low."}, permanent},
		"overloaded mid-reply": {llmError{StatusCode: 200, raw: `{"error":{"type":"overloaded_error"}}`}, throttled},
		"invalid mid-reply":    {llmError{StatusCode: 200, raw: `{"error":{"type":"invalid_request_error"}}`}, unknown},
		"untyped mid-reply":    {errors.New(`received error while streaming: {"type":"server_error"}`), transient},
	}.check(t)
}

func TestOtherVendors(t *testing.T) {
	type (
		item   struct{ Reason string }
		Google struct {
			failed
			Code    int
			Header  http.Header
			Details []any
			Errors  []item
		}
		APIError struct {
			failed
			Code    int
			Details []map[string]any
		}
		details   struct{ RetryAfterSeconds int32 }
		apiStatus struct {
			Code    int32
			Details *details
		}
		Kubernetes struct {
			failed
			ErrStatus apiStatus
		}
		timestamp      struct{ time.Time }
		rate           struct{ Reset timestamp }
		RateLimitError struct {
			failed
			Rate     rate
			Response *http.Response
		}
		AbuseRateLimitError struct {
			failed
			Response   *http.Response
			RetryAfter *time.Duration
		}
	)
	retryInfo := map[string]any{"retryDelay": "7s"}
	verdicts{
		"Google":                   {&Google{Code: 503, Header: header("Retry-After", "2")}, after(transient, 2*s)},
		"Google's 501":             {&Google{Code: 501}, transient},
		"Google's RetryInfo":       {&Google{Code: 429, Details: []any{nil, "text", retryInfo}}, after(throttled, 7*s)},
		"Google's rate limit":      {&Google{Code: 403, Errors: []item{{"userRateLimitExceeded"}}}, throttled},
		"Google's denial":          {&Google{Code: 403, Errors: []item{{"forbidden"}}}, denied},
		"Gemini":                   {APIError{Code: 429, Details: []map[string]any{retryInfo}}, after(throttled, 7*s)},
		"Kubernetes":               {&Kubernetes{ErrStatus: apiStatus{429, &details{3}}}, after(throttled, 3*s)},
		"Kubernetes, no details":   {&Kubernetes{ErrStatus: apiStatus{Code: 404}}, permanent},
		"GitHub":                   {&RateLimitError{Rate: rate{timestamp{now.Add(9 * s)}}, Response: response(403)}, after(throttled, 9*s)},
		"GitHub's secondary limit": {&AbuseRateLimitError{Response: response(403), RetryAfter: new(4 * s)}, after(throttled, 4*s)},
		"with no wait named":       {&AbuseRateLimitError{Response: response(403)}, after(throttled, time.Minute)},
		"Stripe behind a proxy":    {errors.New("Couldn't deserialize JSON (response status: 502, body sample: '<html>')"), transient},
	}.check(t)
}
